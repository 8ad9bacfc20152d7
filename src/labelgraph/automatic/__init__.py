"""The estimators that choose for themselves: their parameters, their docstrings and their calls."""
