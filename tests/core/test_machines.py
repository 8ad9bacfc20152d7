"""What batch jobs meet: bound threads, forks, shared folders, full disks and signals."""

import errno
import os
import re
import signal
import subprocess
import sys
import textwrap

import pytest

import labelgraph as lg
from labelgraph._core.atomic import replacing
from labelgraph.cli.main import run
from labelgraph.storage import checkpoint
from tests.samples import blobs

X, Y, _ = blobs()
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork and affinity masks")
_CAPS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")


def printed(program, **variables):
    """What a program prints in a new process, whose threads nothing caps but `variables`."""
    environment = {name: value for name, value in os.environ.items() if name not in _CAPS}
    line = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(line, env=environment | variables, capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.fixture
def cores():
    from joblib import cpu_count

    if not 1 < cpu_count() == len(os.sched_getaffinity(0)):
        pytest.skip("it needs several whole cores")
    return sorted(os.sched_getaffinity(0))


@on_linux
@pytest.mark.parametrize(
    ("first", "variables"),
    [("sklearn", {"OMP_PROC_BIND": "true"}), ("labelgraph._kernels", {"OMP_PLACES": "cores"})],
)
def test_bound_threads_keep_all_their_cores(first, variables, cores):
    program = f"""
        import os, {first}, sklearn, numpy as np
        from labelgraph._core.threads import n_threads, parallel_map
        from labelgraph._kernels import distances
        from labelgraph.cli.main import run

        masks = list(parallel_map(lambda _: sorted(os.sched_getaffinity(0)), range(2)))
        ends = np.zeros(5000, "i4")
        before = set(os.listdir("/proc/self/task"))
        distances.edge_lengths(distances.Rows(np.ones((1, 1)), np.ones(1)), ends, ends, n_threads())
        team = [0, *(set(os.listdir("/proc/self/task")) - before)]
        print(masks[0], sorted(set().union(*(os.sched_getaffinity(int(one)) for one in team))))
        run(["info"])
    """
    lines = printed(program, **variables).splitlines()
    assert lines[0] == f"{cores} {cores}"
    assert f"threads: {len(cores)}" in lines


def test_the_first_number_of_a_list_caps_the_threads(monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    run(["info"])
    assert "OMP_NUM_THREADS 1\n" in capsys.readouterr().out


@on_linux
def test_a_full_disk_under_a_workbook_gives_one_line(tmp_path):
    import resource

    (tmp_path / "in.csv").write_text("a,kind\n1,ant\n2,\n3,\n8,\n9,bee\n")
    line = "-m labelgraph fit in.csv --label kind --method Harmonic --output o.xlsx --quiet"
    done = subprocess.run(
        [sys.executable, "-B", *line.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert done.returncode == 1
    assert done.stderr == "labelgraph: error: o.xlsx: could not be written (File too large)\n"


@pytest.mark.parametrize("package", ["python_calamine", "openpyxl"])
def test_the_extra_with_a_missing_package_is_named(package, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "in.xlsx").touch()
    assert run(["fit", "in.xlsx", "--label", "kind", "--output", "o.xlsx"]) == 2
    assert f"package {package}. Install labelgraph's 'io' extra" in capsys.readouterr().err


@on_linux
@pytest.mark.parametrize("own", [{}, {"OMP_NUM_THREADS": "1"}], ids=["uncapped", "capped"])
@pytest.mark.slow
def test_a_local_dask_cluster_caps_only_its_workers(own, cores):
    program = """
        from distributed import Client
        with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
            from labelgraph._core.threads import available_threads
            print(available_threads(), client.submit(available_threads).result())
    """
    assert printed(program, **own) == f"{1 if own else len(cores)} 1"


@on_linux
@pytest.mark.numba
@pytest.mark.parametrize("early", ["labelgraph._core.threads", "os"], ids=["imported", "not yet"])
@pytest.mark.slow
def test_a_fit_ends_in_a_fork_of_a_process_whose_numba_ran_threads(early):
    program = f"""
        import os, signal, numba, numpy as np, {early}

        numba.njit(parallel=True)(lambda x: (x + 1).sum())(np.ones(10_000))
        if (child := os.fork()) == 0:
            signal.alarm(60)
            import labelgraph as lg
            X = np.random.default_rng(0).random((20_000, 3))
            y = np.where(np.arange(len(X)) < 200, X[:, 0] > 0.5, -1)
            found = lg.Harmonic(n_jobs=2).fit(X, y).transduction_
            os._exit(int(np.mean(found == (X[:, 0] > 0.5)) < 0.9))
        print(os.waitpid(child, 0)[1])
    """
    assert printed(program, NUMBA_THREADING_LAYER="omp", NUMBA_NUM_THREADS="2") == "0"


def test_a_second_job_on_a_checkpoint_is_told_so_and_touches_nothing(tmp_path):
    with checkpoint.checkpointing(tmp_path, data=1):
        (writing := tmp_path / ".partial-0123abcd-scores-0123456789abcdef.lgz").touch()
        with pytest.raises(ValueError, match="Another job is using the checkpoint"):
            lg.Harmonic().fit(X, Y, checkpoint=tmp_path)
        assert writing.exists()
    (model := tmp_path / ".partial-0123abcd-model.lgz").touch()
    with checkpoint.checkpointing(tmp_path, data=1):
        assert model.exists() and not writing.exists()


@pytest.mark.parametrize("number", [errno.ENOSYS, 524])
def test_a_checkpoint_works_on_a_file_system_without_locks(number, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    (writing := tmp_path / ".partial-0123abcd-scores-0123456789abcdef.lgz").touch()
    lg.Harmonic().fit(X, Y, checkpoint=tmp_path)
    assert writing.exists() and len(list(tmp_path.glob("neighbors-*"))) == 1


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), OSError("80 requested and 0 written")]
)
def test_a_failed_write_names_its_file_and_its_cause(error, tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    cause = re.escape(f"could not be written ({error.args[-1]}): '{path}'")
    with pytest.raises(OSError, match=cause), replacing(path):
        raise error
    assert path.read_text() == "old"


def test_a_write_into_no_folder_names_the_file_and_not_its_temporary_one(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        lg.save(lg.KNNGraph().fit(X), tmp_path / "nowhere" / "model.lgz")
    assert caught.value.filename == str(tmp_path / "nowhere" / "model.lgz")


@pytest.mark.parametrize(
    ("line", "promise"),
    [
        ("fit X.npy --labels y.npy --output out.csv", "no work was kept; with --checkpoint"),
        ("fit X.npy --labels y.npy --output out.csv --checkpoint work", "resumes from"),
        ("predict model.lgz X.npy --output out.csv", "no work was kept\n"),
        ("sweep grid.toml X.npy --labels y.npy", "resumes from"),
    ],
)
def test_a_stopped_command_promises_to_resume_only_if_it_can(line, promise):
    program = f"""
        import signal
        from labelgraph.cli import main, {line.split()[0]} as command
        command.run = lambda options: signal.raise_signal({signal.SIGTERM})
        main.main({line.split()})
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True)
    assert done.returncode == 75
    assert promise in done.stderr.decode()
