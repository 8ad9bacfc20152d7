"""The engine of `GraphClassifier` and `GraphRegressor`. `engine.run` shows its stages."""
