"""`TableEncoder`, the public transformer round an `Encoding`."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import with_parameters
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import Table
from labelgraph.storage.records import register
from labelgraph.tables.columns import Reading
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.fitting import learn_encoding
from labelgraph.tables.inputs import GivenTable, kinds_named


class Features(np.ndarray):
    """An array with the index of the frame that it was made from. Its slices and copies have none.

    By that index, the next step of a pipeline finds the rows of a Series of labels.
    """

    row_index: pd.Index | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple:
        return _with_index, (np.asarray(self), self.row_index)

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return self.__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _with_index(table: Any, index: pd.Index | None) -> Table:
    table = table.view(Features) if isinstance(table, np.ndarray) else table
    table.row_index = index
    return table


def _on_the_rows_of(X: Any, table: Table) -> Table:
    return _with_index(table, X.index) if isinstance(X, pd.DataFrame | pd.Series) else table


@with_shared_entries
@with_parameters
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, dates, text and empty values into numeric features.

    Every estimator of labelgraph does this by itself for a frame that needs it. Use the encoder to
    say what a column holds, by putting it first in a pipeline, or to give such a table to an
    estimator of another library. It takes frames of pandas, polars and pyarrow, matches the columns
    of new rows by name, and never looks at the labels.

    - Numbers are standardised, and extreme values are compressed. An empty value gets the column's
      median. A table that holds only numbers keeps its units.
    - Each category becomes a feature. One that the fit did not see is equally far from all others.
    - A date gives the time as a number, and its place in the day, the week and the year.
    - The texts of a row are joined. They give the TF-IDF of their words and the pieces of those, or
      the embeddings of `text_model`.
    - An image gives the embedding of `image_model`.
    - A list of numbers, such as an embedding, is scaled by one factor, which keeps its geometry.

    A value that can be read in two ways, such as a word among many numbers, raises a `ValueError`
    that names its row and column.

    Parameters
    ----------
    numeric : list of column names, optional
        Columns to read as numbers, even if they look like row ids.
    categorical : list of column names, optional
        Columns to read as categories, such as postcodes or other numeric codes.
    text : list of column names, optional
        Columns to read as text, however short their values are.
    ignore : list of column names, optional
        Columns to leave out. Empty columns are always left out. So are those that look like row
        ids, with a warning.
    {text_model}
    {image_model}

    Attributes
    ----------
    columns_ : DataFrame
        A row for each `column` of the table: the `kind` that it was read as, how many empty values
        (`gaps`) it has, how many `features` it gives, and its `treatment` in words.
    {columns}

    References
    ----------
    G. Salton and C. Buckley, "Term-weighting approaches in automatic text retrieval", Information
    Processing & Management 24, 1988.

    Examples
    --------
    >>> import pandas as pd, labelgraph as lg
    >>> table = pd.DataFrame({"age": [31, None, 58], "town": ["Oslo", "Rome", "Oslo"]})
    >>> lg.TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'age is missing', 'town=oslo', 'town=rome']
    """

    _: KW_ONLY
    numeric: Any = None
    categorical: Any = None
    text: Any = None
    ignore: Any = None
    text_model: Any = None
    image_model: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide what each column holds, and learn its medians, categories or words.

        Parameters
        ----------
        X : frame or array-like of shape (n_rows, n_columns)
            All rows, labelled or not.
        y : ignored
            It is not used, and is here because a pipeline passes it.

        Returns
        -------
        self
            The fitted encoder.

        Examples
        --------
        >>> import pandas as pd, labelgraph as lg
        >>> table = pd.DataFrame({"zip": [10115, 80331], "day": ["2024-01-31", "2024-02-01"]})
        >>> lg.TableEncoder(categorical=["zip"]).fit(table).columns_["kind"].tolist()
        ['category', 'date']
        """
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Table:
        """Fit, and give the features of the same rows. Each text is embedded only once.

        Parameters
        ----------
        X : frame or array-like of shape (n_rows, n_columns)
            All rows, labelled or not.
        y : ignored
            It is not used, and is here because a pipeline passes it.

        Returns
        -------
        ndarray or csr_array of shape (n_rows, n_features)
            The features, as from `transform`.

        Examples
        --------
        >>> import labelgraph as lg
        >>> lg.TableEncoder().fit_transform([["a"], ["b"]]).shape
        (2, 2)
        """
        return _on_the_rows_of(X, self._learn(X))

    def _learn(self, X: Any) -> Table:
        reading = Reading(text_model=self.text_model, image_model=self.image_model)
        kinds = kinds_named(self.get_params(), reading)
        with using_threads(None):
            table, self._result = learn_encoding(GivenTable(GivenTable.of(X).cells, kinds, reading))
        return table

    def transform(self, X: Any) -> Table:
        """Give the features of some rows.

        Parameters
        ----------
        X : frame or array-like of shape (n_rows, n_columns)
            The rows. A frame's columns may be in any order, and extra columns are ignored.

        Returns
        -------
        ndarray or csr_array of shape (n_rows, n_features)
            The features. They are sparse if each word has one. If X is a frame, they carry its
            index to the next step of a pipeline, which can then match a Series of labels to it.

        Examples
        --------
        >>> import pandas as pd, labelgraph as lg
        >>> encoder = lg.TableEncoder().fit(pd.DataFrame({"town": ["Oslo", "Rome"]}))
        >>> encoder.transform(pd.DataFrame({"town": ["rome", "Lima"]})) > 0
        array([[False,  True],
               [False, False]])
        """
        check_is_fitted(self)
        return _on_the_rows_of(X, self._result.transform(GivenTable.of(X)).table)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the features' names. Each begins with the name of its column.

        Parameters
        ----------
        input_features : array-like of shape (n_columns,), optional
            Names for the columns, if the fit had none.

        Returns
        -------
        ndarray of shape (n_features,)
            The names, in the order of the features.

        Examples
        --------
        >>> import labelgraph as lg
        >>> lg.TableEncoder().fit([["a"], ["b"]]).get_feature_names_out(["kind"]).tolist()
        ['kind=a', 'kind=b']
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", input_features)
        if names is None:
            names = [f"x{at}" for at in range(self.n_features_in_)]
        if input_features is not None and list(input_features) != list(names):
            raise InputError(
                "input_features is not equal to feature_names_in_. Leave it out to use the fit's "
                "names."
            )
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}.")
        return np.array(self._result.feature_names(names), dtype=object)

    @property
    def columns_(self) -> pd.DataFrame:
        return self._result.report()

    @property
    def n_features_in_(self) -> int:
        return len(self._result.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(isinstance(name, str) for name in self._result.names):
            raise AttributeError("The columns of the fit had no names.")
        return np.array(self._result.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def encoder_holding(encoding: Encoding | None, parameters: dict | None = None) -> TableEncoder:
    encoder = TableEncoder(**parameters or {})
    if encoding is not None:
        encoder.__dict__.update(_result=encoding)
    return encoder


register(
    "table_encoder",
    TableEncoder,
    lambda one: {"parameters": one.get_params(), "encoding": vars(one).get("_result")},
    encoder_holding,
)
