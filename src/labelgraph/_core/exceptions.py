"""The warnings that labelgraph gives, beside scikit-learn's ConvergenceWarning."""


class UnreachedWarning(UserWarning):
    """Some rows have no path to any label, so their prediction is only the class frequencies."""


class LowRecallWarning(UserWarning):
    """The approximate search missed many true neighbours, even after working harder."""
