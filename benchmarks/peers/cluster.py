"""Labels Fashion-10M from Parquet files on two small workers, for "ten-million-files".

The files are sorted by class, and the labels are those of the fit on one node in the speed table.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import labelgraph as lg
from benchmarks import data
from benchmarks.peers.fits import mapped
from benchmarks.runner import peak_gigabytes
from labelgraph.cluster.labelling import MAX_ROWS

FILE_ROWS, WORKER_BYTES = 250_000, 1.5e9


def write_files(folder: Path, X: np.ndarray, y: np.ndarray, partial: np.ndarray) -> None:
    """The rows in the order of their classes. The column `id` has their positions in X."""
    order = np.argsort(y, kind="stable")
    for at, start in enumerate(range(0, len(order), FILE_ROWS)):
        rows = order[start : start + FILE_ROWS]
        columns = {f"x{j}": column for j, column in enumerate(X[rows].T)}
        table = pa.table(
            {"id": rows, "label": pa.array(partial[rows], mask=partial[rows] < 0)} | columns
        )
        pq.write_table(table, folder / f"{at:03}.parquet", use_dictionary=False)


def two_workers() -> LocalCluster:
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **local)


def accuracy(output: Path, y: np.ndarray) -> float:
    rows = pq.read_table(output, columns=["id", "prediction", "labeled"])
    ids, predicted, is_labeled = (column.to_numpy() for column in rows.columns)
    if not np.array_equal(np.sort(ids), np.arange(len(y))):
        raise ValueError("The output does not hold each row once.")
    return float(np.mean((predicted == y[ids])[~is_labeled]))


def files(n_transforms: int) -> Path:
    """The folder, which is written on first use."""
    folder = data.CACHE / f"fashion-{n_transforms}-transforms"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_files(folder, *mapped(n_transforms, 70_000 * n_transforms))
        (folder / "_SUCCESS").touch()
    return folder


def measure(n_transforms: int, max_rows: int) -> dict:
    """The files must be there already, or writing them counts in the client's memory."""
    source = files(n_transforms)
    with TemporaryDirectory() as name, two_workers() as cluster, Client(cluster) as client:
        output, workers, start = Path(name), set(client.nthreads()), time.time()
        lg.cluster.label(
            lg.Harmonic(verbose=1),
            source,
            "label",
            output,
            id="id",
            max_rows=max_rows,
            client=client,
        )
        end, model = time.time(), (output / "_model.lgz").stat()
        peaks, own_peak = client.run(peak_gigabytes), peak_gigabytes()
        if set(peaks) != workers:
            raise MemoryError("A worker was restarted, so its peak is not known.")
        y = data.fashion_10m(n_transforms)[1]
        return {
            "rows": len(y),
            "seconds": end - start,
            "seconds to the model": model.st_mtime - start,
            "accuracy": accuracy(output, y),
            "worker GB": max(peaks.values()),
            "client GB": own_peak,
            "output bytes": sum(file.stat().st_size for file in output.glob("part-*")),
        }


def job(n_transforms: int) -> dict:
    """A row of the speed table, whose own processes may not start workers."""
    command = [sys.executable, "-m", __name__, f"--transforms={n_transforms}"]
    found = json.loads(subprocess.check_output(command))
    note = f"accuracy {found['accuracy']:.1%}"
    return {"seconds": found["seconds"], "note": note, "stages": described(found, MAX_ROWS)}


def described(found: dict, max_rows: int) -> str:
    rows, fitting = found["rows"], found["seconds to the model"]
    labelling, times = found["seconds"] - fitting, 1e9 / rows
    lines = [
        ("", f"{rows:,} rows, measured", "10⁹ rows, extrapolated"),
        ("---",) * 3,
        (
            f"Drawing {max_rows:,} rows, and fitting them",
            f"{fitting:.0f} s",
            f"under {2 * fitting * times / 3600:.1f} core-hours",
        ),
        (
            "Labelling the rest",
            f"{labelling:.0f} s",
            f"{2 * labelling * times / 3600:.1f} core-hours",
        ),
        ("Peak memory of a worker", f"{found['worker GB']:.1f} GB", "the same"),
        ("Peak memory of the client", f"{found['client GB']:.1f} GB", "the same"),
        (
            "Output",
            f"{found['output bytes'] / 1e6:.0f} MB",
            f"{found['output bytes'] / rows:.0f} GB",
        ),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transforms", type=int, default=147, help="each gives 70,000 rows")
    parser.add_argument("--max-rows", type=int, default=MAX_ROWS)
    parser.add_argument("--files", action="store_true", help="only write the files")
    options = parser.parse_args()
    if options.files:
        files(options.transforms)
        return
    command = [sys.executable, "-m", __spec__.name, "--files", f"--transforms={options.transforms}"]
    subprocess.run(command, check=True)
    print(json.dumps(measure(options.transforms, options.max_rows)))


if __name__ == "__main__":
    main()
