"""The limits that a machine sets: BLAS threads, memory and CPUs."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ketmix.core import checks, memory, threads
from ketmix.core.threads import blas_threads, serial_blas

GB = 10**9


def run(script):
    subprocess.run([sys.executable, "-c", script], check=True)


def limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture
def users():
    with threadpool_limits(3, "blas"):
        if 3 not in limits():
            pytest.skip("this BLAS has no limit to set")
        yield limits()


def overlap(read):
    """What two threads read while both hold the limit, when the first has ended, and both have."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        calls = {first: ExitStack(), second: ExitStack()}
        for thread, call in calls.items():
            thread.submit(call.enter_context, serial_blas()).result()
        seen = [[thread.submit(read).result() for thread in calls]]
        for ending, call in calls.items():
            ending.submit(call.close).result()
            seen.append([thread.submit(read).result() for thread in calls])
    return seen


def test_the_limit_holds_until_the_last_call_ends(users):
    both, one, neither = overlap(limits)
    assert set(both[0] + both[1] + one[1]) == {1}
    assert neither[0] == neither[1]
    assert limits() == users


def test_the_users_setting_is_known_while_the_limit_is_held(users):
    assert overlap(blas_threads) == [[blas_threads()] * 2] * 3
    with serial_blas():
        assert blas_threads() == 3


def test_the_limit_returns_after_an_error_and_a_new_setting_stays(users):
    with pytest.raises(KeyError), serial_blas():
        raise KeyError
    assert limits() == users
    with serial_blas():
        threadpool_limits(2, "blas")
    assert max(limits()) == 2


def test_a_limit_for_each_thread_returns_on_each(monkeypatch):
    class Pool(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

        def info(self, debugging_info):
            return {"thread_limit_scope": "current_thread"}

    blas = threads._Blas(Pool())
    monkeypatch.setattr(threads, "_libraries", lambda: [blas])
    assert overlap(lambda: blas.pool.num_threads) == [[1, 1], [4, 1], [4, 4]]


def test_a_library_that_is_loaded_later_is_limited_too():
    run("""
from threadpoolctl import threadpool_info, threadpool_limits
from ketmix.core.threads import serial_blas
with serial_blas():
    import scipy.linalg
threadpool_limits(2)
with serial_blas():
    assert all(pool["num_threads"] == 1 for pool in threadpool_info() if pool["user_api"] == "blas")
""")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes the files of a process on a host that has 100 GB free."""
    monkeypatch.setattr(memory, "PROCESS", tmp_path)
    host = SimpleNamespace(virtual_memory=lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(memory, "psutil", host)

    def write(cgroup, kind, root, files):
        mounts = f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 {root} {tmp_path}/fs rw - {kind} x rw\n"
        files = {f"fs/{name}": text for name, text in files.items()}
        for name, text in (files | {"cgroup": cgroup, "mountinfo": mounts}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(("job", "step", "free"), [(8, "max", 5), (8, 3, 2), ("max", "max", 100)])
def test_version_2_limits_of_a_job_and_its_step(machine, job, step, free):
    job, step = (size if size == "max" else size * GB for size in (job, step))
    files = {
        "job/memory.max": job,
        "job/memory.current": 6 * GB,
        "job/memory.stat": f"file {4 * GB}\nshmem {GB}\nactive_file {GB}\ninactive_file {2 * GB}",
        "job/step/memory.max": step,
        "job/step/memory.current": GB,
        "other/memory.max": 0,
        "other/memory.current": 0,
    }
    machine("0::/job/step", "cgroup2", "/", files)
    checks.memory("this", free * GB)
    where = "$" if free == 100 else " under this container's or job's limit"
    with pytest.raises(checks.TooLargeError, match=f"and {free} GB is free{where}"):
        checks.memory("this", free * GB + 1)


@pytest.mark.parametrize(("root", "folder"), [("/", "docker/a/"), ("/docker/a", "")])
@pytest.mark.parametrize(("hidden", "free"), [(9, 3), (3, 2), (1, 0)])
def test_version_1_limits_from_the_host_and_in_a_container(machine, root, folder, hidden, free):
    stats = f"inactive_file 0\ntotal_inactive_file {GB}\nhierarchical_memory_limit {hidden * GB}"
    files = {"limit_in_bytes": 4 * GB, "usage_in_bytes": 2 * GB, "stat": stats}
    files = {f"{folder}memory.{name}": text for name, text in files.items()}
    machine("4:memory:/docker/a\n3:cpu,cpuacct:/\n0::/", "cgroup", root, files)
    assert memory.free_memory()[0] == free * GB


def test_a_system_with_neither_cgroups_nor_rlimits(machine):
    assert memory.free_memory() == (100 * GB, "")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no limit on the address space")
def test_a_limit_on_the_address_space():
    run("""
import psutil, pytest
from ketmix.core import checks
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8,) * 2)
checks.memory("this", 8e7)
pytest.raises(checks.TooLargeError, checks.memory, "this", 1.2e8).match("ulimit -v")
""")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity")
def test_workers_follow_the_cpus_that_the_process_may_use():
    run("""
import os
from ketmix.jobs.runner import _Processes
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
assert _Processes(None, 100).width == 1
""")
