"""The posterior over a finite prior for several experiments at once, at matrix-multiply speed."""

from collections.abc import Iterable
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
LEAST_LOG_WEIGHT = -40
"""Weights below e^-40 = 4e-18 of the largest are dropped before they become slow subnormals."""
GUESS_STEPS = 12
"""Steps from the mean towards the optimal estimate. Stopping short errs towards a low fidelity."""


def effective_states(weights: Array) -> np.ndarray:
    """Each experiment's effective number of states, 1 / sum_a w_a^2."""
    return 1 / to_numpy(namespace(weights).vecdot(weights, weights))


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
        self._log_prior = device.put(np.log(prior.weights[self._order]).astype(self.real))
        width = prior.dim if self.kets else prior.dim**2
        device.require("the prior", 8 * width * len(prior))
        self._step = (
            GPU_BLOCK // min(width, 64)
            if device.xp is not np
            else int(np.clip(CPU_BLOCK // width, 64, 512))
        )
        # A mixed state's fidelity is averaged over this many posterior draws. It varies most,
        # and costs least, in few dimensions.
        self._count = 512 if prior.dim <= 3 else 256 if prior.dim <= 6 else 128
        self._blocks = []
        for start in range(0, len(self._order), self._step):
            rows = self._order[start : start + self._step]
            block = (
                prior.states[rows].astype(self.complex)
                if self.kets
                else pack(prior.block(rows)).astype(self.real)
            )
            self._blocks.append(device.put(block.T))

    def weights(self, truths: np.ndarray, records: Iterable[Record]) -> Array:
        """(experiments, states) posterior probabilities, p_a prod_x tr(E_x rho_a) normalised."""
        return self.normalized(self.updated(self.log_prior(len(truths)), truths, records))

    def log_prior(self, experiments: int) -> Array:
        return self.device.xp.stack([self._log_prior] * experiments)

    def normalized(self, logs: Array) -> Array:
        return bayes.normalized(logs, LEAST_LOG_WEIGHT)

    def updated(self, logs: Array, truths: np.ndarray, records: Iterable[Record]) -> Array:
        """`logs`, with the log-likelihoods added in place, up to a constant for each experiment."""
        xp = self.device.xp
        for record in records:
            rows = self._rows(truths, record)
            counts = (
                None if record.counts is None else self.device.put(record.counts.astype(self.real))
            )
            for index, block in enumerate(self._blocks):
                chances = rows @ block
                if not record.shared:
                    chances = chances.reshape((len(truths), -1, block.shape[1]))
                if counts is None:
                    chances = xp.prod(chances, axis=1)
                gains = xp.log(xp.abs(chances) + np.finfo(self.real).tiny)
                if counts is not None:
                    gains = counts @ gains if record.shared else (counts[:, None] @ gains)[:, 0]
                logs[:, index * self._step : (index + 1) * self._step] += (
                    2 * gains if self.kets else gains
                )
        return logs

    def _rows(self, truths: np.ndarray, record: Record) -> Array:
        """The effects as rows. The truth gives each probability one, so products stay in range."""
        effects = record.effects
        if record.counts is None:
            chances = (abs(effects @ dagger(truths)[:, None]) ** 2).sum(axis=(2, 3), keepdims=True)
            effects = effects / np.sqrt(chances)
        effects = effects.reshape(-1, *effects.shape[-2:])
        if self.kets:
            return self.device.put(effects[:, 0].conj().astype(self.complex))
        return self.device.put(packed_gram(effects).astype(self.real))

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
        ladders = xp.cumulative_sum(weights, axis=1, dtype=xp.float64)
        draws = self._draws(ladders, rng)
        if estimator == "optimal":
            # Fit to other draws than those that score it. Giving them the exact posterior mean
            # removes most of their sampling error.
            others = self._draws(ladders, rng)
            turn = (psd_power(estimates, 0.5) @ psd_power(xp.mean(others, axis=1), -0.5))[:, None]
            shares = self.device.put(np.full(self._count, 1 / self._count))
            estimates = best_guess(turn @ others @ dagger(turn), shares, GUESS_STEPS)
        return to_numpy(xp.mean(metrics.fidelities(draws, estimates[:, None]), axis=1))

    def _draws(self, ladders: Array, rng: np.random.Generator) -> Array:
        """(experiments, draws, d, d) states, one from each equal slice of the posterior."""
        xp, count = self.device.xp, self._count
        levels = self.device.put((np.arange(count) + rng.random((ladders.shape[0], count))) / count)
        picks = [
            xp.searchsorted(ladder, level * ladder[-1])
            for ladder, level in zip(ladders, levels, strict=True)
        ]
        return self.device.put(self.prior.states[self._order[to_numpy(xp.stack(picks))]])
