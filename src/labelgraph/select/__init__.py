"""The engine of `GraphClassifier` and `GraphRegressor`. `road.py` runs its steps in order."""
