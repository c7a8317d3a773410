"""What the benchmarks share."""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil


def data(*parts):
    """A path under the folder that KETMIX_DATA names."""
    if "KETMIX_DATA" not in os.environ:
        raise SystemExit("set KETMIX_DATA to the data folder; see docs/performance.md")
    return Path(os.environ["KETMIX_DATA"]).joinpath(*parts)


def timed(function, *args, **kwargs):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def product_rate(dtype, size=2000):
    """This machine's best rate for a large matrix product, in real operations a second."""
    a = np.ones((size, size), dtype)
    operations = 2 * size**3 * (4 if np.iscomplexobj(a) else 1)
    return operations / min(timed(np.matmul, a, a.copy())[0] for _ in range(5))


def watched(command, folder=None):
    """A command's seconds, the peak GB of all its processes together, and its standard output."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors, cwd=folder)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(min(0.005 + (time.perf_counter() - start) / 200, 0.05))
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed: {errors.read().decode()[-2000:]}")
        return seconds, peak / 1e9, output.read().decode()


def ketmix(*arguments, folder=None):
    """`watched` for a ketmix command, with its JSON."""
    seconds, peak, output = watched([sys.executable, "-m", "ketmix", *arguments, "--json"], folder)
    return seconds, peak, json.loads(output)


def decaying_kets(rng, count, n, power=1.0):
    """Kets of full rank whose average state has eigenvalues that fall as rank^(-2 power)."""
    kets = (rng.normal(size=(count, 2**n)) + 1j * rng.normal(size=(count, 2**n))) / np.arange(
        1, 2**n + 1
    ) ** power
    kets = np.fft.fft(kets[:, rng.permutation(2**n)])
    return kets / np.linalg.norm(kets, axis=1, keepdims=True)
