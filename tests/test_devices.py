"""The kernels on the other array libraries, and on whichever GPUs are at hand."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.core.arrays import Gpu, find_device, namespace, to_numpy
from ketmix.core.checks import TooLargeError
from ketmix.core.linalg import Orthonormalizer, inverse_cholesky
from ketmix.numerics.lbfgs import Lbfgs

torch = pytest.importorskip("torch")


class CudaRules(torch.overrides.TorchFunctionMode):
    """Refuse on the CPU what only works because the tensors are in the host's memory."""

    MAKERS = frozenset(
        {"arange", "as_tensor", "asarray", "empty", "eye", "full", "ones", "tensor", "zeros"}
    )

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        result = function(*args, **kwargs)
        if name == "__array__":
            raise TypeError("a tensor was given to NumPy")
        if name not in self.MAKERS:
            if holds_numpy([args, list(kwargs.values())]):
                raise TypeError(f"{name} has a NumPy operand")
        # CUDA takes the host's scalars, and array_api_compat promotes types with empty tensors.
        elif kwargs.get("device") is None and result.ndim and result.numel():
            raise TypeError(f"{name} made an array without a device")
        return result


def holds_numpy(value):
    if isinstance(value, list | tuple):
        return any(map(holds_numpy, value))
    return isinstance(value, np.ndarray)


def reach(name):
    try:
        return find_device(name)
    except ValueError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["torch:cpu", "cuda", "cupy"])
def device(request, monkeypatch):
    """A device's name. PyTorch's CPU runs under CUDA's rules, in a study's threads too."""
    reach(request.param)
    strict = request.param == "torch:cpu"
    if strict:
        pool = partial(ThreadPoolExecutor, initializer=lambda: CudaRules().__enter__())
        monkeypatch.setattr("ketmix.planning.study.ThreadPoolExecutor", pool)
    with CudaRules() if strict else nullcontext():
        yield request.param


@pytest.fixture(params=["cuda", "cupy"])
def gpu(request):
    return reach(request.param)


@pytest.mark.parametrize(("count", "d"), [(40, 8), (30, 64)])
def test_solver(rng, device, count, d):
    kets = ref.kets(rng, count, d, 1.5)
    ours, theirs = (
        km.compress(kets, 1, rng=0, cross_validate=False, device=name) for name in ("cpu", device)
    )
    assert theirs.fidelity == pytest.approx(ours.fidelity, abs=1e-6)


def test_exact_source_and_training(rng, device):
    assert km.compress(km.sources.haar(3), 1, rng=0, device=device).fidelity == pytest.approx(1 / 6)
    kets, method = ref.kets(rng, 70, 4), km.Training(3)
    ours, theirs = (
        km.compress(kets, 1, rng=0, method=method, device=name) for name in ("cpu", device)
    )
    assert np.allclose(ours.curves, theirs.curves)


@pytest.mark.parametrize(
    ("count", "mixed", "noise"),
    [(4, 1, None), (4, 1, "damping:0.1"), (4, 0, "depolarizing:0.1"), (3000, 0, "damping:0.1")],
)
@pytest.mark.parametrize("aimed", [False, True])
def test_noise_and_targets(rng, device, count, mixed, noise, aimed):
    states = [ref.density(rng, 4, 2) for _ in range(count)] if mixed else ref.kets(rng, count, 4, 2)
    options = {"noise": noise, "targets": ref.kets(rng, count, 4, 2) if aimed else None}
    ours, theirs = (
        km.compress(np.array(states), 1, rng=0, cross_validate=False, device=name, **options)
        for name in ("cpu", device)
    )
    assert theirs.fidelity == pytest.approx(ours.fidelity, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "d", "measurement", "estimator"),
    [
        ("haar", 8, "haar", "optimal"),
        ("bures", 3, "mub", "mean"),
        ("mixed-rank", 2, "haar", "optimal"),
        ("hilbert-schmidt", 2, "sic", "mle"),
        ("haar", 2, "adaptive", "mean"),
        ("hilbert-schmidt", 6, "haar", "mean"),
    ],
)
def test_studies(device, kind, d, measurement, estimator):
    prior = km.sources.random_states(kind, d, 2000, rng=0)
    ours, theirs = (
        km.average_fidelity(prior, measurement, 20, 20, estimator, 1, device=name)
        for name in ("cpu", device)
    )
    assert theirs.values == pytest.approx(ours.values, abs=2e-3)


def test_a_study_that_needs_the_sampler(device):
    ours, theirs = (
        km.average_fidelity("bures", "mub", 3000, 2, rng=0, dim=2, device=name)
        for name in ("cpu", device)
    )
    assert 1 - theirs.values == pytest.approx(1 - ours.values, rel=0.3)


@pytest.mark.parametrize(("d", "prior"), [(16, None), (4, "bures"), (4, "haar")])
def test_tomography(rng, device, d, prior):
    (ket,) = ref.kets(rng, 1, d)
    counts = km.Counts.from_pauli(
        ref.pauli_counts(rng, 0.9 * ref.outer(ket) + 0.1 * np.eye(d) / d, 100)
    )
    assert np.allclose(
        km.maximum_likelihood(counts, device=device), km.maximum_likelihood(counts), atol=1e-4
    )
    ours, theirs = (
        km.estimate(counts, prior, 0, device=name).fidelity(ket) for name in ("cpu", device)
    )
    assert theirs.mean == pytest.approx(ours.mean, abs=0.3 * ours.std)


def drifting(rng):
    names = [a + b for a in "HVDARL" for b in "HVDARL"]
    kets = dict(zip("DARLHV", np.hstack(list(ref.BASES.values())).T, strict=True))
    rho = ref.density(rng, 4, 2)
    chances = [(k.conj() @ rho @ k).real for k in (np.kron(kets[a], kets[b]) for a, b in names)]
    counts = rng.poisson(1e5 * np.linspace(0.8, 1.2, 36) * chances)
    return km.Counts.from_projectors(names, counts, circular="R=H+iV")


def random_bases(rng):
    bases = {f"u{i}": ref.kraus(rng, 1, 2, 2)[0] for i in range(120)}
    rho, table = ref.density(rng, 8, 2), {}
    for names in np.reshape(list(bases), (-1, 3)).tolist():
        basis = reduce(np.kron, [bases[name] for name in names])
        table[tuple(names)] = rng.multinomial(200, np.diag(basis.conj().T @ rho @ basis).real)
    return km.Counts.from_bases(table, bases)


def test_a_thin_posterior(device):
    posterior = km.estimate(km.Counts.from_pauli({"Z": [700_000, 300_000]}), rng=0, device=device)
    assert posterior.prior.name == "bootstrap"
    assert posterior.mean[0, 0] == pytest.approx(0.7, abs=1e-3)


def test_listed_settings(rng, device):
    counts = random_bases(rng)
    assert km.fidelity(*(km.maximum_likelihood(counts, device=x) for x in ("cpu", device))) > 0.9999


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr("ketmix.tomography.sampling.default.EFFECTIVE_DRAWS", 40)


@pytest.mark.usefixtures("few_draws")
def test_a_flawed_apparatus(rng, device):
    counts = drifting(rng)
    ours, theirs = (km.estimate(counts, rng=0, device=name) for name in ("cpu", device))
    assert theirs.flaws
    assert km.fidelity(ours.mean, theirs.mean) > 0.999


@pytest.mark.usefixtures("few_draws")
def test_process(rng, device):
    kraus = ref.kraus(rng, 2, 2, 2)
    kets = {"0": [1, 0], "1": [0, 1], "+": ref.BASES["X"][:, 0], "r": ref.BASES["Y"][:, 0]}
    counts = km.Counts.from_preparations(
        {x: ref.pauli_counts(rng, ref.apply(kraus, ref.outer(kets[x])), 2000) for x in kets}
    )
    ours, theirs = (km.estimate_process(counts, 0, device=name) for name in ("cpu", device))
    state = ref.density(rng, 2)
    assert np.allclose(*(ref.apply(p.mean.kraus, state) for p in (ours, theirs)), atol=5e-3)


def test_a_missing_device_is_an_error():
    for missing in "cuda:99", "cupy:99", "gpu":
        with pytest.raises(ValueError, match="device"):
            km.compress(km.sources.haar(2), 1, device=missing)


def test_cudas_rules_catch_what_cuda_would():
    ours, theirs = np.ones(2), torch.ones(2)
    for slip in lambda: theirs * ours, lambda: np.exp(theirs), lambda: torch.zeros(2):
        with CudaRules(), pytest.raises(TypeError):
            slip()


def test_inverse_cholesky_is_nan_only_where_it_fails(device):
    good = np.array([[2, 1j], [-1j, 3]])
    inverses = to_numpy(inverse_cholesky(find_device(device).put([good, [[1, 2], [2, 1]]])))
    assert np.allclose(inverses[0], inverse_cholesky(good))
    assert np.isnan(inverses[1]).any()


def test_a_descent_recovers_from_nan(device):
    def objective(x):
        xp = namespace(x)
        gap = xp.where(x < 3, x - 1, xp.nan)
        return xp.sum(gap**2, axis=1), 2 * gap

    run = Lbfgs(objective, find_device(device).put(np.zeros((1, 2))), step=10)
    run.run(20)
    assert np.allclose(to_numpy(run.point), 1)


def test_orthonormalizing_does_not_wait_for_the_gpu(rng):
    matrices = reach("cuda").put(ref.kets(rng, 64, 4).reshape(4, 16, 4))
    orthonormalize = Orthonormalizer(4, matrices)
    torch.cuda.set_sync_debug_mode("error")
    try:
        orthonormalize(matrices)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_gpu_that_is_too_small_says_so(gpu):
    gpu.require("this", 2**27)
    with pytest.raises(TooLargeError, match="of the GPU's memory"):
        gpu.require("this", 1e13)
    with pytest.raises(TooLargeError, match="GPU ran out"), gpu.running():
        gpu.xp.empty(10**13, device=gpu.handle)


@pytest.fixture
def mock_cupy(monkeypatch):
    """As much of CuPy as choosing a GPU takes. `current` is the stack of devices made current."""
    current = []

    class Handle:
        mem_info = 10**8, 10**9

        def __init__(self, index):
            self.id = index

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *error):
            current.pop()

    cupy = SimpleNamespace(
        __version__="14.0.0",
        current=current,
        asarray=lambda values, device: values,
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 10**8),
        cuda=SimpleNamespace(Device=Handle, memory=SimpleNamespace(OutOfMemoryError=BufferError)),
    )
    for name in "cupy", "array_api_compat.cupy":
        monkeypatch.setitem(sys.modules, name, cupy)
    return cupy


def test_an_old_cupy_is_an_error(mock_cupy):
    mock_cupy.__version__ = "13.6.0"
    with pytest.raises(ValueError, match=r"cupy 14 or later, and 13\.6\.0"):
        find_device("cupy")


def test_the_memory_check_sees_the_gpu(mock_cupy):
    device = find_device("cupy")
    assert isinstance(device, Gpu)
    with pytest.raises(TooLargeError, match=r"0\.3 GB of the GPU's memory and 0\.2 GB is free"):
        device.require("this", 3e8)


COUNTS = km.Counts.from_pauli({"X": [5, 5], "Y": [7, 3], "Z": [9, 1]})


@pytest.mark.parametrize(
    ("kernel", "job"),
    [
        ("compression.solver.Search.both", partial(km.compress, np.eye(4), 1)),
        ("planning.particles.Particles.weights", partial(km.average_fidelity, np.eye(2))),
        ("tomography.likelihood.Likelihood.__init__", partial(km.estimate, COUNTS)),
        ("tomography.likelihood.Likelihood.__init__", partial(km.maximum_likelihood, COUNTS)),
    ],
)
def test_jobs_run_on_the_chosen_gpu_and_say_if_it_runs_out(mock_cupy, monkeypatch, kernel, job):
    def exhaust(*args):
        assert mock_cupy.current[-1] == 3
        raise mock_cupy.cuda.memory.OutOfMemoryError

    monkeypatch.setattr(f"ketmix.{kernel}", exhaust)
    with pytest.raises(TooLargeError, match="GPU ran out"):
        job(device="cupy:3")
    assert not mock_cupy.current
