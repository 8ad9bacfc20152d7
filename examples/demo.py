"""Labels two data sets that scikit-learn ships, from 50 labels each."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

import labelgraph as lg
from labelgraph.model_selection import draw_labels

MODELS = {
    "fixed graph": lg.Harmonic(),
    "learned graph": lg.Harmonic(graph=lg.RobustHL()),
    "GraphClassifier": lg.GraphClassifier(),
}

for title, load in (("Breast cancer", load_breast_cancer), ("Handwritten digits", load_digits)):
    X, truth = load(return_X_y=True)
    y = draw_labels(truth, total=50)
    print(f"\n{title}: accuracy on the {np.sum(y == -1):,} rows without a label")
    for name, model in MODELS.items():
        right = model.fit(X, y).transduction_ == truth
        print(f"  {name:16} {right[y == -1].mean():.1%}")
    print(MODELS["GraphClassifier"].summary())
