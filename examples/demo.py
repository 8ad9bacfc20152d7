"""Labels 1,797 handwritten digits, starting from no labels, in rounds of ten."""

import numpy as np
from sklearn.datasets import load_digits

import labelgraph as lg

# The true digits answer in place of a person.
X, truth = load_digits(return_X_y=True)
y = np.full(len(X), -1)
rows = lg.suggest_first_labels(X, 20)
y[rows] = truth[rows]
model = lg.GraphClassifier().fit(X, y)

print("labels  estimated  true   accepted at 98%  of which right")
for _ in range(6):
    rows = model.suggest_labels(10)
    y[rows] = truth[rows]
    results = model.update(y).results(accept=0.98)[y == -1]
    right, accepted = results["prediction"] == truth[y == -1], results["accepted"]
    quality = f"{right[accepted].mean():.1%}" if accepted.any() else ""
    print(
        f"{np.sum(y >= 0):6}  {model.estimated_accuracy_:9.1%}  {right.mean():.1%}"
        f"  {accepted.sum():15,}  {quality:>14}"
    )
print(f"\n{model.summary()}")
