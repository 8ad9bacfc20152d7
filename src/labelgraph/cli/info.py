"""Describe a saved model or, with no model, this installation.

For a model it shows the method, the classes, the columns and the estimated accuracy. For the
installation it shows the version, the threads and the vector instructions in use.

examples:
  labelgraph info mail.lgz
  srun --cpus-per-task 8 labelgraph info
"""

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

# More names than this would not be read.
_NAMED = 20


def add_arguments(parser: ArgumentParser) -> None:
    about = "a file from --model or --distill, or from labelgraph.save in Python"
    parser.add_argument("model", type=Path, nargs="?", metavar="MODEL", help=about)


def run(options: Namespace) -> None:
    print(*(_of_file(options.model) if options.model else _of_installation()), sep="\n")


def _of_installation() -> Iterator[str]:
    from labelgraph._core.threads import available_threads, thread_limits
    from labelgraph._kernels import build_info

    yield f"labelgraph: {version('labelgraph')}"
    yield f"threads: {available_threads()}"
    yield "limits: " + ", ".join(f"{name} {count}" for name, count in thread_limits().items())
    yield f"OpenMP: {'yes' if build_info.has_openmp() else 'no'}"
    yield f"vector instructions: {build_info.vector_instructions()}"
    yield f"Python: {platform.python_version()} on {platform.machine()}"
    for package in ("numpy", "scipy", "scikit-learn", "pandas"):
        yield f"{package}: {version(package)}"


def _size_of(weights: Any) -> str:
    return f"It has {weights.shape[0]:,} rows and {weights.nnz // 2:,} edges."


def _of_file(path: Path) -> Iterator[str]:
    from labelgraph.advice.summary import printable
    from labelgraph.graph.public import Graph
    from labelgraph.io.graphs import is_graph
    from labelgraph.io.matrix_files import read_sparse
    from labelgraph.io.model_files import kind_of_model, load_any

    if is_graph(path):
        yield "The file holds a graph from `labelgraph graph`, for `fit --graph`."
        yield _size_of(read_sparse(path))
        return
    model, source, rounds = load_any(path)
    yield f"The file holds {kind_of_model(model)}."
    if isinstance(model, Graph):
        yield _size_of(model.weights)
        return
    defaults = type(model)().get_params(deep=False)
    settings = [
        f"{name}={' '.join(repr(value).split())}"
        for name, value in model.get_params(deep=False).items()
        if name not in ("n_jobs", "verbose", "unlabeled") and repr(value) != repr(defaults[name])
    ]
    yield printable(f"Settings: {', '.join(settings) or 'the defaults'}")
    if model.__sklearn_is_fitted__():
        yield from _of_fit(model, source, rounds)


def _of_fit(model: Any, source: Any, rounds: Any) -> Iterator[str]:
    from labelgraph._core.frames import some_of
    from labelgraph._estimator import inputs_of, result_of
    from labelgraph.cli.findings import Findings
    from labelgraph.inference.fit import Fit
    from labelgraph.inference.result import Result
    from labelgraph.select.student import Student
    from labelgraph.tables.encoding import Encoding
    from labelgraph.tables.reader import TableReader

    fit = result_of(model)
    inputs = TableReader(encoding=fit) if isinstance(fit, Encoding) else inputs_of(model)
    if isinstance(fit, Result) and not fit.placement.takes_features:
        yield "It was fitted on a given graph, and reads no features."
    elif names := inputs.encoding.names if inputs.encoding else inputs.names:
        yield f"Columns that it reads: {some_of(names, _NAMED)}"
    else:
        yield f"Columns that it reads: {model.n_features_in_:,}, with no names"
    if inputs.layer:
        yield f"Entry of AnnData: {inputs.layer!r}"
    if source and source.ids:
        yield f"Columns of ids: {some_of(source.ids, _NAMED)}"
    if source and source.label:
        yield f"Column of labels: {source.label!r}"
    if isinstance(fit, Fit | Student):
        yield f"Classes: {some_of(model.classes_, _NAMED)}"
    if isinstance(fit, Student):
        yield f"It agrees with the full model on {fit.agreement:.1%} of that model's rows."
    if isinstance(fit, Result):
        if source and source.is_of_a_folder:
            yield "If it labelled a folder, the counts below are those of the sample that it holds."
        advice = "`labelgraph report MODEL TABLE` lists the labels to check."
        yield f"\n{Findings(model, rounds=rounds).overview(check_labels=advice)}"
