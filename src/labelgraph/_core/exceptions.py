"""The warnings that labelgraph gives, beside scikit-learn's ConvergenceWarning."""


class UnreachedWarning(UserWarning):
    """No label reaches some rows, so their prediction is only the class frequencies."""


class LowRecallWarning(UserWarning):
    """The approximate search missed many true neighbours, even after working harder."""
