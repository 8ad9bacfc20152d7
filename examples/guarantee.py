"""
Labels with a guarantee
=======================

Label 1,797 handwritten digits so that 95% are right. The true digits answer in place of a person.
"""

from sklearn.datasets import load_digits

import labelgraph as lg

X, truth = load_digits(return_X_y=True)
done = lg.label_all(X, lambda rows: truth[rows], accuracy=0.95)
print(done.summary())
print(f"In fact {(done.results['label'] == truth).mean():.1%} are right.")

# %%
# The model forecasts what a higher target would cost.
lg.plot.questions(done.model)
