"""What `GraphClassifier` does after a fit: it takes rows, and gives shares and a small model."""

import numpy as np
import pandas as pd

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.parameters import seed_of
from labelgraph._estimator import inputs_of, on_one_fit, result_of, with_result
from labelgraph.advice.shares import class_shares
from labelgraph.estimators.small import SmallClassifier, distilled
from labelgraph.inference.additions import Addition
from labelgraph.inference.classifier import Classifier
from labelgraph.select.additions import Grown
from labelgraph.select.classes import ClassFit


class AfterTheFit(Classifier):
    def _grown(self, addition: Addition) -> tuple[ClassFit, bool]:
        grown = Grown.of(result_of(self), addition, self._graph)
        return grown.classes(result_of(self), addition), grown.is_stale

    @on_one_fit
    @with_shared_entries
    def class_shares(self) -> pd.DataFrame:
        """Estimate each class's share of all the fitted rows.

        Simply counting the predictions would favour the large classes. So the count is corrected by
        the errors that the model makes on held-out labels. That needs at least 30 labels of rows
        that were picked at random. Labels that were suggested, or that look chosen in some other
        way, are not used for it.

        Returns
        -------
        DataFrame
            For each class, its `share`, and a 95% interval from `low` to `high`.

        Raises
        ------
        ValueError
            If too few labels are of random rows. The message says how many more to label. Give
            those to `update`, since a new fit could not tell them from the others.

        References
        ----------
        A. N. Angelopoulos, S. Bates, C. Fannjiang, M. I. Jordan and T. Zrnic, "Prediction-Powered
        Inference", Science 382, 2023.

        Examples
        --------
        >>> import labelgraph as lg
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, truth = load_breast_cancer(return_X_y=True)
        >>> y = [label if row % 5 == 0 else None for row, label in enumerate(truth)]
        >>> shares = lg.GraphClassifier(effort="low").fit(X, y).class_shares()
        >>> bool(shares["low"][1] < truth.mean() < shares["high"][1])
        True
        """
        with self._running():
            return class_shares(result_of(self))

    @on_one_fit
    @with_shared_entries
    def distill(self) -> SmallClassifier:
        """Train a small classifier on this one's predictions, to deploy or to share.

        A fitted `GraphClassifier` holds all of its rows. The small classifier holds no row and no
        id. It keeps a word or a category only if many rows have it, and they are of more than one
        of the fit's `groups`. It does hold the names of the classes and of the columns that it
        reads, and their rounded medians and their spreads. It gives no formal guarantee of privacy.
        A warning says if it is much less accurate than this model.

        Returns
        -------
        classifier
            It has `predict`, `predict_proba` and `score` for the same input, and `classes_`. Its
            `agreement_` is the share of the fitted rows on which it agrees with this model. `save`
            stores it.

        Examples
        --------
        {example_iris}
        >>> small = lg.GraphClassifier(effort="low").fit(X, y).distill()
        >>> small.predict([[5.0, 3.4, 1.5, 0.3]])
        array([0])
        """
        with self._running():
            student, inputs = distilled(
                result_of(self), inputs_of(self), seed_of(self.random_state)
            )
        small = SmallClassifier(n_jobs=self.n_jobs, verbose=self.verbose)
        names = getattr(self, "feature_names_in_", None)
        if names is not None and inputs.encoding is not None:
            names = np.array(inputs.encoding.names, object)
        return with_result(small, student, self.n_features_in_, names, inputs)
