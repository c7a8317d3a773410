"""The posterior over a finite prior for several experiments at once, at matrix-multiply speed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ketmix.core import bayes, metrics
from ketmix.core.arrays import Array, Device, namespace, to_numpy
from ketmix.core.ensemble import Ensemble
from ketmix.core.linalg import dagger, pack, packed_gram, psd_power, trace, unpack
from ketmix.planning.optimal import best_guess
from ketmix.planning.schemes import Record

SINGLE_PRECISION_SHOTS = 10_000
"""Up to here, single precision's error in a log-likelihood is below 1e-3."""
PACKED_DIM = 4
"""Up to here a packed matrix, of d^2 reals, costs no more than a ket's 4d real products."""
CPU_BLOCK, GPU_BLOCK = 2**18, 2**22
"""The entries in a block of the prior: a megabyte for a CPU's cache, and more to fill a GPU.

The second is a guess; no GPU has been timed.
"""
CPU_COLUMNS = 3840
"""The most states in a CPU's block, so that a tile's logarithms take a quarter of that cache."""
CPU_CHANCES = 150_000
"""About this many probabilities are formed at a time, to be multiplied while in the cache."""
SMALL_PRODUCT = 10**6
"""With AVX-512, OpenBLAS has a faster kernel for products of up to this many multiplications."""
RUN = 16
"""A draw picks a run of this many states, and then one of them."""
LEAST_LOG_WEIGHT = -40
"""Weights below e^-40 = 4e-18 of the largest are dropped before they become slow subnormals."""
GUESS_STEPS = 12
"""Steps from the mean towards the optimal estimate. Stopping short errs towards a low fidelity."""


def effective_states(weights: Array) -> np.ndarray:
    """Each experiment's effective number of states, 1 / sum_a w_a^2."""
    return 1 / to_numpy(namespace(weights).vecdot(weights, weights))


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rows c with c . squared(x) = (a . x)(b . x), for the rows a of `first` and b of `second`."""
    i, j = np.triu_indices(first.shape[-1])
    return first[..., i] * second[..., j] + (i != j) * first[..., j] * second[..., i]


def squared(columns: np.ndarray) -> np.ndarray:
    """The products x_i x_j with i <= j, for each column x."""
    i, j = np.triu_indices(len(columns))
    return columns[i] * columns[j]


def _columns(rows: int, width: int) -> int:
    """How many states a CPU multiplies by a (rows, width) matrix at a time."""
    # An odd multiple of 64: rows that are a large power of two apart share a cache's sets.
    cached, small = CPU_CHANCES // (64 * rows) | 1, SMALL_PRODUCT // (64 * rows * width)
    return 64 * (small if 1 < small < cached else cached)


class Particles:
    """A prior laid out on `device`, as kets or as packed density matrices."""

    def __init__(self, prior: Ensemble, effect_rank: int, shots: int, device: Device) -> None:
        self.prior, self.device, self.pure = prior, device, prior.pure
        self.complex: type = np.complex64 if shots <= SINGLE_PRECISION_SHOTS else np.complex128
        self.real: Any = np.finfo(self.complex).dtype
        self.kets = prior.states.ndim == 2 and prior.dim > PACKED_DIM and effect_rank == 1
        # In order of purity, evenly spaced draws are stratified by what moves fidelity most.
        self._order = (
            np.arange(len(prior)) if self.pure else metrics.purities(prior.states).argsort()
        )
        self._order = self._order[prior.weights[self._order] > 0]
        # The last run is filled up with copies that have no weight.
        spare = (0, -len(self._order) % RUN)
        logs = bayes.logarithms(np.pad(prior.weights[self._order], spare))
        self._order = np.pad(self._order, spare, "edge")
        self._log_prior = device.put(logs.astype(self.real))
        width = prior.dim if self.kets else prior.dim**2
        device.require("the prior", 8 * width * len(prior))
        self._step = (
            GPU_BLOCK // min(width, 64)
            if device.xp is not np
            else int(np.clip(CPU_BLOCK // width, 64, CPU_COLUMNS))
        )
        # A mixed state's fidelity is averaged over this many posterior draws. It varies most,
        # and costs least, in few dimensions.
        self._count = 512 if prior.dim <= 3 else 256 if prior.dim <= 6 else 128
        # A qubit's two probabilities cost less as one product of 10 terms than as two of 4.
        self._pairs = prior.dim == 2
        self._blocks, self._squares = [], []
        for start in range(0, len(self._order), self._step):
            rows = self._order[start : start + self._step]
            block = (
                prior.states[rows].astype(self.complex)
                if self.kets
                else pack(prior.block(rows)).astype(self.real)
            )
            self._blocks.append(device.put(block.T))
            if self._pairs:
                self._squares.append(device.put(squared(block.T)))

    def weights(self, truths: np.ndarray, records: Iterable[Record]) -> Array:
        """(experiments, states) posterior probabilities, p_a prod_x tr(E_x rho_a) normalised."""
        return self.normalize(self.updated(self.log_prior(len(truths)), truths, records))

    def log_prior(self, experiments: int) -> Array:
        return self.device.xp.stack([self._log_prior] * experiments)

    def normalize(self, logs: Array) -> Array:
        """The probabilities, in place of their `logs`: a second such array costs page faults."""
        step = max(CPU_CHANCES // logs.shape[1], 1) if self.device.xp is np else len(logs)
        for rows in (slice(start, start + step) for start in range(0, len(logs), step)):
            logs[rows] = bayes.normalized(logs[rows], LEAST_LOG_WEIGHT)
        return logs

    def updated(self, logs: Array, truths: np.ndarray, records: Iterable[Record]) -> Array:
        """`logs`, with the log-likelihoods added in place, up to a constant for each experiment."""
        for record in records:
            gains = self._single(truths, record) if record.counts is None else self._counted(record)
            for index, gain in enumerate(gains):
                logs[:, index * self._step : (index + 1) * self._step] += (
                    2 * gain if self.kets else gain
                )
        return logs

    def _single(self, truths: np.ndarray, record: Record) -> Iterator[Array]:
        """Each block's log-likelihoods, or half of them for kets, from outcomes seen once each.

        The truth is made to give each outcome probability one, so that products stay in range.
        """
        xp, effects = self.device.xp, record.effects
        chances = (abs(effects @ dagger(truths)[:, None]) ** 2).sum(axis=(2, 3), keepdims=True)
        # With the outcomes outermost, the product runs over long contiguous rows.
        rows = self._rows((effects / np.sqrt(chances)).swapaxes(0, 1))
        if self._pairs:
            if len(rows) % 2:
                rows = np.insert(rows, 0, pack(np.eye(2)), axis=0)
            rows = paired(rows[::2], rows[1::2])
        for parts in self._chances(rows, self._squares if self._pairs else self._blocks):
            yield self._log(xp.concat([part.prod(0) for part in parts], axis=1))

    def _counted(self, record: Record) -> Iterator[Array]:
        """As `_single`, for outcomes with counts."""
        xp, counts = self.device.xp, self.device.put(record.seen.astype(self.real))
        for parts in self._chances(self._rows(record.effects), self._blocks):
            logs = map(self._log, parts)
            yield xp.concat(
                [counts @ x if record.shared else (counts[:, None] @ x)[:, 0] for x in logs], axis=1
            )

    def _rows(self, effects: np.ndarray) -> np.ndarray:
        return effects[..., 0, :].conj() if self.kets else packed_gram(effects)

    def _chances(self, rows: np.ndarray, blocks: list[Array]) -> Iterator[Iterator[Array]]:
        """For each block, its product with the (..., width) `rows`, a few columns at a time."""
        shape, dtype = (*rows.shape[:-1], -1), self.complex if self.kets else self.real
        flat = self.device.put(rows.reshape(-1, rows.shape[-1]).astype(dtype))
        step = _columns(*flat.shape) if self.device.xp is np else self._step

        def parts(block: Array) -> Iterator[Array]:
            for start in range(0, block.shape[1], step):
                yield (flat @ block[:, start : start + step]).reshape(shape)

        return map(parts, blocks)

    def _log(self, chances: Array) -> Array:
        xp = self.device.xp
        return xp.log(xp.abs(chances) + np.finfo(self.real).tiny)

    def means(self, weights: Array) -> Array:
        """(experiments, d, d) posterior means."""
        xp = self.device.xp
        total: Array = 0.0
        for index, block in enumerate(self._blocks):
            part = weights[:, index * self._step : (index + 1) * self._step]
            if self.kets:
                scaled = (part[:, None] * block).reshape((-1, block.shape[1]))
                total = total + xp.astype(scaled @ dagger(block), xp.complex128)
            else:
                total = total + xp.astype(part @ block.mT, xp.float64)
        d = self.prior.dim
        means = total.reshape((-1, d, d)) if self.kets else unpack(total)
        return means / xp.linalg.trace(means)[:, None, None]

    def likeliest(self, weights: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
        """One experiment's `count` likeliest density matrices at most, and their weights."""
        shares = to_numpy(weights).astype(float)
        left = np.flatnonzero(shares)
        left = np.sort(left[np.argpartition(-shares[left], min(count, len(left)) - 1)[:count]])
        return self.prior.block(self._order[left]), shares[left]

    def fidelities(
        self, weights: Array, estimator: str | np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each experiment's posterior expected fidelity between the state and the estimate.

        `estimator` is "mean", "optimal", or the (experiments, d, d) estimates themselves.
        """
        xp, estimates = self.device.xp, self.means(weights)
        if not isinstance(estimator, str):
            means, estimates, estimator = estimates, self.device.put(estimator), "given"
            if self.pure:
                return to_numpy(trace(means @ estimates))
        if self.pure:
            values = xp.linalg.eigvalsh(estimates)
            return to_numpy(values[:, -1] if estimator == "optimal" else xp.sum(values**2, axis=1))
        picks = self._draws(weights, rng)
        if estimator == "optimal":
            # Fit to other draws than those that score it. Giving them the exact posterior mean
            # removes most of their sampling error.
            others = self.device.put(self.prior.states[self._draws(weights, rng)])
            turn = (psd_power(estimates, 0.5) @ psd_power(xp.mean(others, axis=1), -0.5))[:, None]
            shares = self.device.put(np.full(self._count, 1 / self._count))
            estimates = best_guess(turn @ others @ dagger(turn), shares, GUESS_STEPS)
        # A state that an experiment drew several times in a row is scored once.
        fresh = np.diff(picks, axis=1, prepend=-1) != 0
        states, owners = self.prior.states[picks[fresh]], fresh.nonzero()[0]
        scores = metrics.fidelities(self.device.put(states), estimates, self.device.put(owners))
        return to_numpy(scores)[fresh.cumsum() - 1].reshape(picks.shape).mean(axis=1)

    def _draws(self, weights: Array, rng: np.random.Generator) -> np.ndarray:
        """(experiments, draws) indices of the prior, one from each equal slice of the posterior.

        Only the runs' totals are accumulated in full, since a cumulative sum is not vectorised.
        """
        xp, put, count, size = self.device.xp, self.device.put, self._count, weights.shape[0]
        runs, steps = weights.reshape((size, -1, RUN)), put(np.tri(RUN, dtype=self.real).T)
        totals = runs @ put(np.ones(RUN, self.real))
        ladders = xp.cumulative_sum(xp.astype(totals, xp.float64), axis=1)
        levels = put((np.arange(count) + rng.random((size, count))) / count) * ladders[:, -1:]
        found = xp.stack([xp.searchsorted(*pair) for pair in zip(ladders, levels, strict=True)])
        at = put(np.arange(size)[:, None]), found
        rungs = runs[at] @ steps
        left = rungs[..., -1] - xp.astype(ladders[at] - levels, rungs.dtype)
        return self._order[to_numpy(RUN * found + xp.sum(rungs < left[..., None], axis=-1))]
