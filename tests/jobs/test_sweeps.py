import csv
import json
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
import reference as ref
from distributed import LocalCluster
from threadpoolctl import threadpool_info

import ketmix as km
from ketmix.io import storage
from ketmix.jobs import code, points, runner
from ketmix.jobs.tasks import Compress
from ketmix.papers import compression as compression_paper
from ketmix.papers import estimation as estimation_paper

PLAN = (
    'task = "compress"\nstates = "states.npy"\nk = [1, 2]\nencoder_ancillas = [0, 1]\nseed = {}\n'
)


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"allowed_failures": 0},
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture(params=["local", "dask"])
def where(request):
    return (
        {"workers": 2}
        if request.param == "local"
        else {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    )


@pytest.fixture
def plan(tmp_path, rng):
    np.save(tmp_path / "states.npy", ref.kets(rng, 70, 8, 1))
    (tmp_path / "plan.toml").write_text(PLAN.format([0, 1]))
    return tmp_path / "plan.toml"


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def command(plan, out, where):
    ((name, value),) = where.items()
    return [sys.executable, "-m", "ketmix", "sweep", plan, "--out", out, f"--{name}", str(value)]


def test_results_do_not_depend_on_the_workers(plan, tmp_path, where):
    table = km.sweep(plan, tmp_path / "a", **where).table
    assert table == km.sweep(plan, tmp_path / "b", workers=1).table
    assert [
        (row["k"], row["encoder_ancillas"], row["seed"]) for row in rows(tmp_path / "a/results.csv")
    ][5] == ("2", "0", "1")
    direct = km.compress(np.load(tmp_path / "states.npy"), 2, 0, rng=1).fidelity
    assert (
        table[5]["fidelity"]
        == km.load(tmp_path / f"a/points/{table[5]['point']}.npz").fidelity
        == pytest.approx(direct)
    )


def test_a_killed_run_resumes_to_the_same_table(plan, tmp_path, where):
    plan.write_text(PLAN.format(list(range(20))))
    out = tmp_path / "out"
    process = subprocess.Popen(command(plan, out, where))
    while process.poll() is None and len(list(out.glob("points/*.json"))) < 2:
        time.sleep(0.005)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    kept = {path: path.stat().st_mtime_ns for path in out.glob("points/*.json")}
    assert 2 <= len(kept) < 80
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        time.sleep(0.05)
    subprocess.run(command(plan, out, where), check=True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert rows(out / "results.csv") == rows(km.sweep(plan, tmp_path / "whole").path)


def test_failures_are_recorded_and_the_others_go_on(plan, tmp_path, where):
    plan.write_text('task = "compress"\nstates = ["states.npy", "=SUM(A1).npy"]\nk = [1, 3]')
    assert subprocess.run(command(plan, tmp_path / "out", where)).returncode == 3
    table = rows(tmp_path / "out/results.csv")
    assert [row["status"] for row in table] == ["ok", "failed", "failed", "failed"]
    assert "less than n" in table[1]["error"]
    assert table[2]["states"] == "'=SUM(A1).npy"


def test_a_killed_worker_costs_only_its_own_point(tmp_path, where):
    @dataclass(frozen=True, eq=False, kw_only=True)
    class Fragile(Compress):
        def run(self, progress=None):
            assert {
                pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
            } == {1}
            if self.seed == 1:
                psutil.Process().kill()
            return Compress.run(self)

    tasks = [Fragile(states=km.sources.haar(2), k=1, seed=seed) for seed in range(5)]
    finished = runner.run_tasks(tasks, points.Store(tmp_path), **where)
    assert "worker died" in finished.pop(1).error
    assert [point.figures["fidelity"] for point in finished] == pytest.approx([0.4] * 4)


def test_a_failed_write_is_a_failed_point_that_is_tried_again(plan, tmp_path, where, monkeypatch):
    def save(result, path, summary):
        if result.k == 2:
            raise OSError(28, "No space left on device")
        km.save(result, path)

    with monkeypatch.context() as patch:
        patch.setattr(points, "save", save)
        failures = km.sweep(plan, tmp_path / "out", **where).failures
    assert [(row["k"], "No space" in row["error"]) for row in failures] == [(2, True)] * 4
    assert not km.sweep(plan, tmp_path / "out", **where).failures


def test_changed_contents_are_run_again(plan, tmp_path, rng):
    before = km.sweep(plan, tmp_path / "out").table[0]
    np.save(tmp_path / "states.npy", ref.kets(rng, 70, 8))
    assert km.sweep(plan, tmp_path / "out").table[0]["fidelity"] < before["fidelity"] - 0.1


SMALL = {"task": "compress", "states": "haar:2", "k": 1, "seed": [0, 1, 2, 3]}


@pytest.fixture
def empty(monkeypatch):
    monkeypatch.setattr(runner, "QUIET_SECONDS", 0.05)
    with local_cluster(0, processes=False, protocol="tcp://") as cluster:
        yield cluster


@pytest.mark.parametrize("listening", [True, False])
def test_a_sweep_says_that_it_waits_for_workers(tmp_path, empty, listening):
    lines = []

    def hear(line, *place):
        lines.append(str(line))
        empty.scale(1)

    with warnings.catch_warnings():
        warnings.showwarning = hear
        where = {"scheduler": empty.scheduler_address, "progress": hear if listening else None}
        assert not km.sweep(SMALL, tmp_path, **where).failures
    assert f"waiting for workers: the Dask scheduler at {where['scheduler']} has none" in lines[0]
    assert (lines[-1] == "4 of 4 points") if listening else (len(lines) == 1)


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_lost_scheduler_is_named_and_the_sweep_resumes(tmp_path, monkeypatch, end):
    monkeypatch.setattr(runner, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(runner, "ANSWER_SECONDS", 0.5)
    plan, file = SMALL | {"seed": list(range(40))}, tmp_path / "scheduler.json"
    km.sweep(SMALL, tmp_path, workers=1)
    options = ["--host=127.0.0.1", "--port=0", "--no-dashboard", f"--scheduler-file={file}"]
    options += ["--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen([sys.executable, "-m", "dask", "scheduler", *options]) as process:
        try:
            while process.poll() is None and not (file.exists() and file.stat().st_size):
                time.sleep(0.05)
            address = json.loads(file.read_text())["address"]
            stop = getattr(process, end)
            result = km.sweep(plan, tmp_path, scheduler=address, progress=lambda line: stop())
        finally:
            process.kill()
    (note,) = result.notes()
    assert note.startswith(f"36 of the points: the Dask scheduler at {address} was lost")
    assert not km.sweep(plan, tmp_path, workers=1).failures


def test_a_damaged_point_runs_again(tmp_path):
    table = km.sweep(SMALL, tmp_path, workers=1).table
    cut, changed, swapped, whole = (tmp_path / f"points/{row['point']}.npz" for row in table)
    cut.write_bytes(cut.read_bytes()[:-200])
    note = changed.with_suffix(".json")
    note.write_text(note.read_text().replace('"k": 1', '"k": 7'))
    for suffix in ".npz", ".json":
        swapped.with_suffix(suffix).write_bytes(whole.with_suffix(suffix).read_bytes())
    kept = whole.stat().st_ino
    assert km.sweep(SMALL, tmp_path, workers=1).table == table
    assert [km.load(path).origin.seed for path in (cut, changed, swapped)] == [0, 1, 2]
    assert storage.read(cut).reported.figures["fidelity"] == table[0]["fidelity"]
    assert whole.stat().st_ino == kept


def test_other_code_reuses_no_point_and_runs_none(tmp_path, where, monkeypatch):
    assert not km.sweep(SMALL, tmp_path, **where).failures
    for module in points, runner:
        monkeypatch.setattr(module, "CODE", "a later commit")
    assert all("other code" in row["error"] for row in km.sweep(SMALL, tmp_path, **where).table)


def test_the_code_is_known_by_its_contents(tmp_path):
    hashes = []
    for name, source in ("a", b"x = 1\n"), ("b", b"x = 1\r\n"), ("c", b"x = 2\n"):
        (tmp_path / name / "core").mkdir(parents=True)
        (tmp_path / name / "core/m.py").write_bytes(source)
        hashes.append(code.source_hash(tmp_path / name))
    assert hashes[0] == hashes[1] != hashes[2]
    assert code.source_hash(Path(km.__file__).parent) == code.CODE


def test_a_table_is_replaced_until_it_is_edited(tmp_path):
    (tmp_path / "points").mkdir()
    path = tmp_path / "results.csv"
    path.write_bytes(
        b"k,fidelity,status,stop,error,point\r\n1,0.4,ok,converged,,0f\r\n"
    )  # by 0.1.0
    for _ in range(2):
        km.sweep(SMALL, tmp_path, workers=1)
    path.write_bytes(path.read_bytes() + b"my remark")
    with pytest.raises(ValueError, match="edited"):
        km.sweep(SMALL, tmp_path)
    assert len(rows(km.sweep(SMALL, tmp_path, force=True).path)) == 4


def test_reproduce_replaces_only_its_own_files(tmp_path, monkeypatch):
    def full(figure, path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(estimation_paper, "QUICK", (8, 0.005))
    for name in "estimation-1.csv", "estimation-1.png":
        (tmp_path / name).write_text("mine")
        with pytest.raises(ValueError, match=f"{name}.*--force"):
            km.reproduce("estimation-1", tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [name]
        (tmp_path / name).rename(tmp_path / "estimation-1.png")
    assert not km.reproduce("estimation-1", tmp_path, force=True).failures
    assert not km.reproduce("estimation-1", tmp_path).failures
    (tmp_path / "estimation-1.csv").unlink()
    monkeypatch.setattr(km.plot, "save", full)
    assert "No space" in km.reproduce("estimation-1", tmp_path).failures["estimation-1"]
    assert rows(tmp_path / "estimation-1.csv")


def test_someone_elses_table_is_left_alone(plan, tmp_path):
    (tmp_path / "points").mkdir()
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="not from a sweep"):
        km.sweep(plan, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_studies_and_count_files(tmp_path):
    (study,) = km.sweep(
        {"task": "simulate", "dim": 3, "shots": [1], "experiments": 8}, tmp_path
    ).table
    assert study["fidelity"] == pytest.approx(6 / 16, abs=1e-3)
    (row,) = km.sweep({"task": "estimate", "counts": ["example"], "target": "ghz"}, tmp_path).table
    assert row["fidelity_low"] < 0.95625 < row["fidelity"] < row["fidelity_high"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('task = "compress"\nstates = "haar:2"', "needs k"),
        ('task = "compress"\nstates = "haar:2"\nk = 1\nseeds = 1', "'seeds'"),
        ('task = "compress"\nstates = "haar:2"\nk = ["one"]', "whole number"),
        ('task = "compress"\nstates = "haar:2"\nk = []', "empty"),
        ("task = compress", "line 1"),
        (f'task = "simulate"\nseed = {list(range(400))}\nshots = {list(range(400))}', "limit"),
    ],
    ids=range(6),
)
def test_a_bad_plan_is_refused_before_anything_runs(plan, tmp_path, text, cause):
    plan.write_text(text)
    with pytest.raises(ValueError, match=cause):
        km.sweep(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_reproduce_draws_every_exhibit(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(compression_paper, "QUICK", {"epochs": 2, "learning_rate": 0.03, "runs": 2})
    monkeypatch.setattr(compression_paper, "TRAIN", 64)
    monkeypatch.setattr(estimation_paper, "QUICK", (8, 0.005))
    np.savez(tmp_path / "images.npz", images=rng.random((1064, 8, 8)))
    result = km.reproduce(out=tmp_path, mnist=tmp_path / "images.npz")
    assert not result.failures
    assert len(list(tmp_path.glob("*.png"))) == len(list(tmp_path.glob("*.csv"))) - 1 == 12
    table = rows(tmp_path / "compression-table-2.csv")
    assert len(table) == 36
    assert all(float(row["solver_infidelity"]) < float(row["training_infidelity"]) for row in table)
    assert float(rows(tmp_path / "estimation-1.csv")[0]["fidelity"]) == pytest.approx(
        5 / 9, abs=0.02
    )
