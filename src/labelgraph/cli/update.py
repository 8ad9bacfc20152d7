"""Add a sheet's labels to a saved model, and label the table's rows again.

examples:
  labelgraph update mail.lgz mail.csv --labels second.xlsx --output out.csv --suggest third.xlsx
"""

import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    about = "from `labelgraph fit --model`; it is replaced"
    parser.add_argument("model", type=Path, metavar="MODEL", help=about)
    shared.add_outputs(parser, of_a_fit=True)
    shared.add_table(parser, labelled=True)
    shared.add_running(parser)


def _version(path: Path) -> tuple[int, int]:
    return path.stat().st_ino, path.stat().st_mtime_ns


def run(options: Namespace) -> None:
    import numpy as np
    import pandas as pd

    from labelgraph._core.exceptions import InputError
    from labelgraph.cli import outputs, tables
    from labelgraph.inference.fit import fit_of
    from labelgraph.io import label_text
    from labelgraph.io.fitted_rows import find_fitted_rows
    from labelgraph.io.models import load_fitted, save_with_source

    if not options.sheets:
        raise InputError("Name the sheet of new labels with --labels.")
    outputs.check_outputs(options, [options.model], options.sheets)
    version, tell = _version(options.model), partial(shared.note, options)
    model, source = load_fitted(options.model)
    files = tables.label_files(options)
    dataset = tables.read_fitted_rows(model, source, options)
    order = find_fitted_rows(model, source, dataset)

    known = fit_of(model).labels
    old = np.array([*known.classes.tolist(), None], object)[known.codes[order]]
    new = tables.with_label_files(old, files, dataset, options)
    label_text.check_classes(new, options.unlabeled)
    label_text.point_out_slips(new, known.classes.tolist(), tell, partial(tell, kind="warning"))
    outputs.check_texts(options, dataset, new)
    tell(f"{pd.notna(new).sum() - len(known.indices)} labels are added to {len(known.indices)}.")

    # The labels have been cleaned, so no value of them may be taken for a blank.
    own = {name: model.get_params()[name] for name in ("unlabeled", "n_jobs", "verbose")}
    model.set_params(unlabeled=None, **shared.running_settings(options))
    start = time.perf_counter()
    model.update(new[np.argsort(order)])
    outputs.write_fit(options, model, dataset, time.perf_counter() - start, order)
    # The model goes last, so that whatever fails or is killed before then leaves the old one.
    if _version(options.model) != version:
        raise InputError(
            f"Another command has replaced {options.model} meanwhile. Run this one again, so that "
            "the labels of both are kept."
        )
    save_with_source(model.set_params(**own), source, options.model)
    if not options.quiet and hasattr(model, "summary"):
        print(model.summary())
