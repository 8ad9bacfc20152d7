"""Measures the serial share and simulates more cores: python -m benchmarks.scaling [--write]

The measured share needs two idle cores. `--lines 64` needs none: it lists the lines that take the
longest on 64 simulated cores, with their seconds of work, and those that hold Python's lock.
"""

import numpy as np
import pandas as pd

from benchmarks.runner import Cells, experiment_parser, markdown, processor, publish
from benchmarks.scaling.jobs import JOBS, replayed, serial_share

_CORES = (2, 16, 64)


def figures(name: str, quick: bool) -> dict[str, str]:
    share, expected = serial_share(name, quick)
    totals = {}
    for n_cores in _CORES:
        places, result = replayed(name, quick, n_cores)
        if not np.array_equal(result, expected):
            raise RuntimeError(f"{name} gave another result as recorded for {n_cores} cores.")
        totals[n_cores] = places.sum()
    # Work that more threads add is no gain.
    work = min(total.work for total in totals.values())
    return {
        "Seconds of work": f"{work:.3g}",
        "Serial share, measured": f"{share:.0%}",
        "Serial share, simulated": f"{2 * totals[2].replay / totals[2].work - 1:.0%}",
        **{f"Simulated gain, {n} cores": f"{work / totals[n].replay:.1f}×" for n in _CORES[1:]},
    }


def slowest_lines(name: str, quick: bool, n_cores: int, count: int) -> str:
    places = replayed(name, quick, n_cores, by_line=True)[0]
    total, lost = places.sum(), places.replay - places.work / n_cores
    files = places.index.get_level_values("place").str.partition(":").get_level_values(0)
    folders = places.groupby(files.str.partition("/").get_level_values(0)).sum()
    tables = folders.sort_values("replay", ascending=False), places.loc[lost.nlargest(count).index]
    serial = places.xs("serial", level="kind").work.sum()
    return "\n\n".join(
        [
            f"{JOBS[name][0]}: {total.work:.2f} s of work, {serial / total.work:.1%} of it outside "
            f"any region; {total.replay:.3f} s on {n_cores} simulated cores, "
            f"a gain of {total.work / total.replay:.1f}×",
            *(table.to_string(float_format="{:.4f}".format, sparsify=False) for table in tables),
        ]
    )


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, help="some jobs")
    parser.add_argument("--lines", type=int, metavar="CORES", help="list the slowest lines")
    parser.add_argument("--top", type=int, default=30, help="how many lines to list")
    options = parser.parse_args()
    names = options.only or (["100"] if options.quick or options.lines else JOBS)
    if options.lines:
        for name in names:
            print(slowest_lines(name, options.quick, options.lines, options.top), end="\n\n")
        return
    cells = Cells(options.results, "scaling-quick" if options.quick else "scaling")
    for name in names:
        cells.put(name, figures(name, options.quick))
    rows = {title: cells.kept[name] for name, (title, *_) in JOBS.items() if name in cells.kept}
    text = f"{markdown(pd.DataFrame(rows).T, 'Job')}\n\nProcessor: {processor()}."
    publish(text, "performance.md", "scaling", options.write)


if __name__ == "__main__":
    main()
