"""`hingejax sweep`: its results, resuming after any stop, and sharing the work."""

import json
import shutil
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby
from types import SimpleNamespace
from unittest import mock

import pytest

import hingejax
from hingejax._fitting.fitter import Fitter
from hingejax.cli.sweep.cluster import joined
from hingejax.cli.sweep.journal import Journal
from hingejax.cli.sweep.plan import Job, owners
from hingejax.model import Model
from tests.commands import refusal, report, run, started, write_corpora

# So many fits that a process is still at work when its partner is killed.
ENDLESS = {"Cs": ",".join(str(1 + i / 100) for i in range(1000))}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    files = write_corpora(tmp_path_factory.mktemp("corpora"))
    return files | {"objectives": "log+l1,hinge+l2", "Cs": "0.5,500,2,8"}


@pytest.fixture(scope="module")
def reference(flags, tmp_path_factory):
    """The folder and the table of a sweep that ran undisturbed."""
    out = tmp_path_factory.mktemp("reference")
    outcome = run("sweep", out=out, **flags)
    assert outcome.status == 0, outcome.err
    return out, outcome.out


def rows_in(out):
    return json.loads((out / "results.json").read_text())


def untimed(out):
    return [row | {"seconds": None} for row in rows_in(out)]


def fits_in(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "fits").glob("*.model")}


def test_results_table_figure_and_models(flags, reference):
    out, table = reference
    rows = rows_in(out)
    assert [row["C"] for row in rows] == [500, 8, 2, 0.5] * 2
    assert set(rows[0]) == {
        *("loss", "penalty", "C", "objective", "gap", "converged", "nonzero"),
        *("dev_accuracy", "test_accuracy", "seconds", "selected"),
    }
    assert all(row["converged"] and row["gap"] <= 1e-3 for row in rows)
    for name, path in ("log+l1", rows[:4]), ("hinge+l2", rows[4:]):
        (best,) = (row for row in path if row["selected"])
        assert best == max(path, key=lambda row: row["dev_accuracy"])
        saved = out / f"{name}.model"
        assert Model.load(saved).nonzero == best["nonzero"]
        for split in "dev", "test":
            measured = report("evaluate", model=saved, input=flags[split])["accuracy"]
            assert measured == best[f"{split}_accuracy"]
        (line,) = (line for line in table.splitlines() if name in line)
        assert f"{best['test_accuracy']:.2%}" in line and f"{best['gap']:.1e}" in line
    assert (out / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert len(list((out / "fits").iterdir())) == 8


def test_a_killed_sweep_resumes_to_the_same_table(flags, reference, tmp_path):
    with started("sweep", out=tmp_path, **flags) as process:
        assert any("[2/8]" in line for line in process.stderr)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    done = fits_in(tmp_path)
    assert len(done) >= 2
    assert run("sweep", out=tmp_path, **flags).out == reference[1]
    assert done.items() <= fits_in(tmp_path).items()
    assert untimed(tmp_path) == untimed(reference[0])


def test_a_full_disk_loses_only_the_fit_in_hand(flags, reference, tmp_path):
    def fsync(_):
        if len(fits_in(tmp_path)) == 6:
            raise OSError(28, "No space left on device")

    with mock.patch("os.fsync", fsync):
        assert "No space left on device" in refusal("sweep", out=tmp_path, **flags)
    assert run("sweep", out=tmp_path, **flags).err.count("already done") == 6
    assert untimed(tmp_path) == untimed(reference[0])


def test_a_folder_without_its_starts_resumes_and_fits_nothing_twice(flags, reference, tmp_path):
    out = shutil.copytree(reference[0], tmp_path / "out")
    for C in 2.0, 0.5:
        (out / "fits" / f"log+l1-C{C}.model").unlink()
    (out / "fits" / "log+l1-C8.0.dual.npy").touch()  # where the first release kept a start
    done = fits_in(out)
    assert run("sweep", out=out, **flags).err.count("already done") == 6
    assert done.items() <= fits_in(out).items() and len(list((out / "fits").iterdir())) == 8
    for row, expected in zip(rows_in(out), rows_in(reference[0]), strict=True):
        assert row["objective"] == pytest.approx(expected["objective"], rel=2e-3)


def test_threads_change_no_result(flags, tmp_path, monkeypatch):
    monkeypatch.setattr("hingejax._fitting.continuation.THREAD_WORK", 0)
    flags = flags | {"objectives": "squared_hinge+l1,hinge+l2", "Cs": "64,32,16,8,4,2,1"}
    for n_jobs in 1, 3:
        assert run("sweep", out=tmp_path / str(n_jobs), n_jobs=n_jobs, **flags).status == 0
    assert untimed(tmp_path / "1") == untimed(tmp_path / "3")
    assert len(list((tmp_path / "3" / "fits").iterdir())) == 14


def test_ctrl_c_is_one_line(flags, tmp_path):
    with mock.patch.object(Fitter, "fit", side_effect=KeyboardInterrupt):
        assert refusal("sweep", out=tmp_path, **flags) == "hingejax: interrupted"


def test_a_folder_is_claimed_by_its_first_fit(flags, tmp_path):
    assert "not a label" in refusal("sweep", out=tmp_path, class_weight="ZZ:2", **flags)
    fit = Fitter.fit

    def fit_while_another_sweep_starts(*arguments, **options):
        Journal(tmp_path, {"--seed": 7})
        return fit(*arguments, **options)

    with mock.patch.object(Fitter, "fit", fit_while_another_sweep_starts):
        assert "different --seed" in refusal("sweep", out=tmp_path, **flags)
    assert not fits_in(tmp_path)


def test_other_data_or_settings_are_refused(flags, reference, tmp_path):
    out = shutil.copytree(reference[0], tmp_path / "out")
    changes = {"tol": 1e-2, "Cs": "1", "objectives": "log+l1", "seed": 1, "fit_intercept": True}
    changes |= {"window": 2}
    for name, value in (changes | {"train": flags["test"], "dev": flags["test"]}).items():
        assert (
            f"--{name}" in refusal("sweep", out=out, **flags | {name: value}).split("different")[1]
        )
    (tmp_path / "moved.conllu").write_text(flags["train"].read_text(), newline="\r\n")
    assert run("sweep", out=out, **flags | {"train": tmp_path / "moved.conllu"}).out == reference[1]
    (out / "sweep.json").unlink()
    assert "no sweep.json" in refusal("sweep", out=out, **flags)
    assert rows_in(out) == rows_in(reference[0])


def test_a_sweep_begun_without_normalization_goes_on_so(flags, tmp_path):
    (train := tmp_path / "a.conllu").write_text(flags["train"].read_text().replace("ran", "İn"))
    flags = flags | {"train": train, "out": tmp_path / "out", "objectives": "log+l1", "Cs": 2}
    with mock.patch("hingejax.cli.sweep.normalizes", return_value=False):
        table = run("sweep", **flags).out
    resumed = run("sweep", **flags)
    assert resumed.out == table and "already done" in resumed.err


@pytest.mark.parametrize("processes", [1, 2, 3, 4, 7, 40])
def test_processes_get_equal_runs_of_neighbouring_C(processes):
    objectives = [(loss, penalty) for loss in ("hinge", "log") for penalty in ("l1", "l2")]
    jobs = [Job(*objective, 2.0**-i) for objective in objectives for i in range(8)]
    owner_of = owners(jobs, processes)
    loads = Counter(owner_of[job] for job in jobs for _ in range(job.cost))
    assert set(loads) <= set(range(processes))
    assert max(loads.values()) < loads.total() / processes + max(job.cost for job in jobs)
    runs = [key for key, _ in groupby((job.objective, owner_of[job]) for job in jobs)]
    assert len(runs) == len(set(runs)) < len(objectives) + processes


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def slurm_variables(port, process_id):
    """What `srun` tells each of two tasks on this machine."""
    return {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_PROCID": str(process_id),
        "SLURM_LOCALID": str(process_id),
        "JAX_COORDINATOR_PORT": str(port),
    }


@pytest.fixture
def pair(flags, port, tmp_path):
    """Starts two processes, each with its own folder as if on two machines."""

    def start(slurm=False, **changes):
        processes = []
        for i in range(2):
            place = {"coordinator": f"127.0.0.1:{port}", "num_processes": 2, "process_id": i}
            if slurm:
                place = {"distributed": True, "variables": slurm_variables(port, i)}
            command = started("sweep", out=tmp_path / str(i), **flags | changes | place)
            processes.append(stack.enter_context(command))
        return processes

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("slurm", [False, True])
def test_two_processes_write_the_results_of_one(pair, reference, tmp_path, slurm):
    processes = pair(slurm)
    tables, logs = zip(*(process.communicate(timeout=300) for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0], logs
    assert "hinge+l2" in tables[0] and not tables[1]
    shares = [set(fits_in(tmp_path / name)) for name in "01"]
    assert all(shares) and sorted([*shares[0], *shares[1]]) == sorted(fits_in(reference[0]))
    for row, expected in zip(rows_in(tmp_path / "0"), rows_in(reference[0]), strict=True):
        assert row["C"] == expected["C"]
        assert row["objective"] == pytest.approx(expected["objective"], rel=2e-3)
        if row["selected"]:
            model = Model.load(tmp_path / "0" / f"{row['loss']}+{row['penalty']}.model")
            assert model.outcome["objective"] == row["objective"]


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_other_says_so(pair, port, tmp_path, victim):
    processes = pair(**ENDLESS)
    while not all((tmp_path / name / "sweep.json").exists() for name in "01"):
        assert all(process.poll() is None for process in processes)
        time.sleep(0.1)
    # All of 127.0.0.0/8 is this machine, so a coordinator on every interface would answer.
    with pytest.raises(OSError):
        socket.create_connection(("127.0.0.2", port), timeout=1)
    processes[victim].kill()
    _, log = processes[1 - victim].communicate(timeout=300)
    assert processes[1 - victim].returncode != 0
    # A fit that was under way may still report, but nothing else may follow.
    said = [line for line in log.splitlines() if not line.startswith("[")]
    assert said[-1].startswith("hingejax: another process of the cluster died"), log[-2000:]


def test_cluster_mistakes_are_refused_before_joining(flags, port, tmp_path):
    cluster = flags | {"out": tmp_path, "coordinator": f"127.0.0.1:{port}"}
    assert "missing --num_processes, --process_id" in refusal("sweep", **cluster)
    assert "less than" in refusal("sweep", num_processes=2, process_id=2, **cluster)
    with socket.create_server(("127.0.0.1", port)):
        assert "cannot listen" in refusal("sweep", num_processes=2, process_id=0, **cluster)


def test_behind_nat_the_coordinator_listens_where_it_is_told(flags, port, tmp_path, monkeypatch):
    cluster = {"coordinator": "gateway:61234", "num_processes": 2, "process_id": 0, "out": tmp_path}
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", f"127.0.0.1:{port}")
    with (
        mock.patch("socket.create_server", side_effect=RuntimeError("asked")) as listen,
        mock.patch("socket.create_connection", side_effect=RuntimeError("asked")) as dial,
    ):
        assert "asked" in refusal("sweep", **cluster, **flags)
        assert "asked" in refusal("sweep", **cluster | {"process_id": 1}, **flags)
        monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.1")
        assert "BIND_ADDRESS: expected HOST:PORT" in refusal("sweep", **cluster, **flags)
    assert dial.call_args.args[0] == ("gateway", 61234)
    assert listen.call_args.args[0] == ("127.0.0.1", port)


SLURM = {"SLURM_JOB_ID": "4099", "SLURM_NTASKS": "4", "SLURM_PROCID": "3", "SLURM_LOCALID": "1"}
MPI = {f"OMPI_COMM_WORLD_{k}": v for k, v in {"SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}.items()}


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        (SLURM | {"SLURM_STEP_NODELIST": "node"}, "node"),
        (SLURM | {"SLURM_STEP_NODELIST": "node1,other[2-3]"}, "node1"),
        (SLURM | {"SLURM_STEP_NODELIST": "node[001,007-015],other"}, "node001"),
        (MPI | {"OMPI_MCA_orte_hnp_uri": "12288.0;tcp://127.0.0.1,127.0.0.2:34911"}, "127.0.0.1"),
        (MPI | {"OMPI_MCA_orte_hnp_uri": "12288.0;tcp6://[::1,::2]:43370"}, "::1"),
    ],
)
def test_a_detected_cluster_listens_only_on_its_address(flags, tmp_path, variables, host):
    cluster = flags | {"out": tmp_path, "distributed": True}
    with (
        mock.patch.dict("os.environ", clear=True) as environment,
        mock.patch("socket.getaddrinfo", side_effect=RuntimeError("asked")) as resolve,
        mock.patch("jax.config.update") as update,
    ):
        assert "detects no cluster" in refusal("sweep", **cluster)
        environment.update(variables)
        assert "Process 3 of 4" in run("sweep", **cluster).err
        assert "asked" in refusal("sweep", process_id=0, **cluster)
    assert [call.args[:2] for call in resolve.call_args_list] == [(host, 61443)] * 2
    update.assert_any_call("jax_cuda_visible_devices", "1")


def member(port, size, process_id):
    place = {"coordinator": ("127.0.0.1", port), "num_processes": size, "process_id": process_id}
    with joined(SimpleNamespace(distributed=False, **place)) as cluster:
        return cluster.gather(process_id)


def test_processes_join_in_any_order_and_strangers_are_ignored(port):
    with ThreadPoolExecutor(3) as pool:
        members = [pool.submit(member, port, 3, process_id) for process_id in (2, 0)]
        for message in b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n":
            while not members[1].done():
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as stranger:
                    stranger.sendall(message)
                    break
                time.sleep(0.05)
        members.append(pool.submit(member, port, 3, 1))
        assert [each.result() for each in members] == [[0, 1, 2]] * 3


def test_processes_that_disagree_on_their_number_both_stop(port):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(member, port, 2, 0), pool.submit(member, port, 3, 1)
        assert "--num_processes" in str(first.exception())
        assert "another process" in str(second.exception())


@pytest.mark.parametrize("process_id", [0, 1])
def test_a_process_does_not_wait_for_ever_to_be_joined(port, process_id, monkeypatch):
    monkeypatch.setattr("hingejax.cli.sweep.cluster._JOIN_SECONDS", 0.1)
    with pytest.raises(TimeoutError, match="in time"):
        member(port, 2, process_id)


def test_a_range_is_proven_saved_and_resumed(flags, tmp_path):
    flags = {name: flags[name] for name in ("train", "dev")} | {
        "objectives": "log+l1",
        "between": "1,3",
    }
    first, path = run("sweep", out=tmp_path, **flags), hingejax.Path.load(tmp_path / "log+l1.path")
    assert first.status == 0 and path.at(1.234).converged
    assert [
        row["C"] for row in json.loads((tmp_path / "results.json").read_text())
    ] == path.Cs.tolist()
    assert run("sweep", out=tmp_path, **flags).out == first.out
