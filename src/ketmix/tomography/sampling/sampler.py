"""Draw from the posterior until the diagnostics are met, with nothing for the user to tune.

The density is p(W | n) proportional to p(W) prod_x mu_x^(n_x) exp(-mu_x), where W = rate * rho and
mu_x = e_x tr(E_x W) + b_x. `Chart` gives its coordinates, and `numerics.hmc` the draws.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ketmix.core.arrays import Array, namespace, to_numpy
from ketmix.core.checks import Progress
from ketmix.core.fields import Fields
from ketmix.core.linalg import dagger, pack, trace
from ketmix.core.records import Recordable
from ketmix.numerics.diagnostics import diagnose
from ketmix.numerics.hmc import LEAST_DRAWS, MAX_LEAPS, Chains, Tuning
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.chart import Chart
from ketmix.tomography.sampling.warmup import CHAINS, WINDOW, Warmup

EFFECTIVE_DRAWS = 400
R_HAT = 1.01
"""Both as advised by Vehtari et al. (arXiv:1903.08008): a mean is then good to 5% of its spread."""
FOR_A_MEAN = 40
"""Effective draws where only the mean is wanted, with R-hat 1.1 (Gelman et al., Bayesian Data
Analysis, 3rd ed., 11.5). Its squared error is then at most 2.5% above the exact mean's."""
MAX_GRADIENTS = 200_000
"""The budget for a chain: about a hundred times what complete data takes."""
MAX_STORED = 2**27
"""Numbers kept as draws. Past this the chains are thinned."""
RESTARTS = 3
"""How often a run that mixes badly is tuned afresh, with longer trajectories."""


def _for_quantiles(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"wanted": EFFECTIVE_DRAWS}


@dataclass(frozen=True)
class Diagnostics(Recordable, kind="sampler diagnostics", version=2, upgrades=[_for_quantiles]):
    """The worst R-hat and effective sample size over the monitored quantities.

    wanted: the effective draws that were asked for. R-hat - 1 may be 4 over that.
    """

    r_hat: float
    effective_draws: float
    gradients: int
    wanted: int = EFFECTIVE_DRAWS

    @property
    def _most_r_hat(self) -> float:
        return 1 + (R_HAT - 1) * EFFECTIVE_DRAWS / self.wanted

    @property
    def converged(self) -> bool:
        return self.r_hat <= self._most_r_hat and self.effective_draws >= self.wanted

    def describe(self) -> str:
        if not self.gradients:
            return f"{self.effective_draws:.0f} independent draws"
        return f"R-hat {self.r_hat:.3f}, {self.effective_draws:.0f} effective draws"

    def notes(self) -> list[str]:
        note = (
            f"The sampler did not reach R-hat {self._most_r_hat:g} and {self.wanted} effective "
            "draws. Do not quote these figures."
        )
        return [] if self.converged else [note]

    def to_record(self) -> dict[str, Any]:
        return {
            "r_hat": self.r_hat,
            "effective_draws": self.effective_draws,
            "gradients": self.gradients,
            "wanted": self.wanted,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(
            fields.number("r_hat"),
            fields.number("effective_draws"),
            fields.integer("gradients"),
            fields.integer("wanted", 1),
        )


def sample(
    likelihood: Likelihood,
    prior: Prior,
    maximum: np.ndarray,
    rng: np.random.Generator,
    threads: int = 1,
    progress: Progress = None,
    patience: float = math.inf,
    wanted: int = EFFECTIVE_DRAWS,
) -> tuple[np.ndarray, Diagnostics]:
    """Packed (chains, draws, d^2) states, from a start near the maximum-likelihood `maximum`."""
    warmup, tuning = (
        Warmup(likelihood, prior, maximum, rng, threads, progress),
        Tuning(patience=patience),
    )
    walkers, centre = warmup.start(), maximum
    # Small problems are cheap a step, and the slow ones among them need very many steps.
    budget = int(MAX_GRADIENTS * np.clip(8 / len(maximum), 1, 4))
    for restart in range(RESTARTS + 1):
        chart, chains = warmup.run(
            walkers, centre, tuning, WINDOW if wanted > FOR_A_MEAN else WINDOW // 2
        )
        draws, diagnostics = _draw(
            chart, chains, tuning, budget, restart < RESTARTS, wanted, progress
        )
        if diagnostics.converged or tuning.gradients > budget:
            break
        walkers = chart.decode(chains.point)
        centre = (walkers.factors @ dagger(walkers.factors)).mean(axis=0)
        tuning.duration *= 2
    return draws, diagnostics


def _draw(
    chart: Chart,
    chains: Chains,
    tuning: Tuning,
    budget: int,
    may_stall: bool,
    wanted: int,
    progress: Progress,
) -> tuple[np.ndarray, Diagnostics]:
    xp, d = namespace(chains.point), len(chart.basis)
    basis = chart.likelihood.device.put(chart.basis)
    draws: list[Array] = []
    watched: list[Array] = []
    stride, target, lengthened = 1, min(LEAST_DRAWS, wanted // 2), 0
    while True:
        while len(watched) < target:
            chains.advance(tuning)
            lower = chart.triangle(chains.point)[0]
            state = lower @ dagger(lower)
            state = state / trace(state)[:, None, None]
            if len(watched) % stride == 0:
                draws.append(pack(basis @ state @ dagger(basis)))
            watched.append(_monitors(state))
            if len(draws) * CHAINS * d * d > MAX_STORED:
                draws, stride = draws[::2], 2 * stride
            if progress:
                progress(f"sampling: {len(watched)} of at least {target} draws a chain")
        series = to_numpy(xp.stack(watched, axis=-1)).swapaxes(0, 1)
        r_hat, effective = diagnose(
            series[len(chart.centring) == 1 :]
        )  # a pure state's purity is constant
        diagnostics = Diagnostics(
            float(r_hat.max()), float(effective.min()), tuning.gradients, wanted
        )
        stalled = may_stall and target >= 400 and effective.min() < target / 10
        if diagnostics.converged or stalled or tuning.gradients > budget:
            return to_numpy(xp.stack(draws, axis=1)), diagnostics
        if effective.min() < 0.2 * CHAINS * target and lengthened < 3 and tuning.leaps < MAX_LEAPS:
            tuning.duration *= 1.5
            lengthened += 1
        target = int(target * np.clip(wanted / effective.min(), 1.1, 2))


def _monitors(states: Array) -> Array:
    """Purity, the first and last populations, and two coherences of the leading eigenvector."""
    xp, d = namespace(states), states.shape[-1]
    flat = states.reshape((states.shape[0], -1))
    populations = xp.real(xp.linalg.diagonal(states))
    parts = [xp.real(xp.vecdot(flat, flat))[:, None], populations[:, :3], populations[:, -1:]]
    return xp.concat([*parts, xp.real(flat[:, 1:2]), xp.imag(flat[:, d - 1 : d])], axis=1)
