"""Find the posterior's bulk, and the coordinates, metric and step that suit it.

Each stage sets the mass matrix to the energy's curvature, which is the Fisher information of the
counts plus the prior's, adapts the step to it, and moves the chart to the draws. The windows follow
Stan's warm-up, but are far shorter, since the curvature is computed and not learnt from draws.
Every constant here changes only the speed: the diagnostics decide when the draws will do.
"""

import math

import numpy as np

from ketmix.core.arrays import to_numpy
from ketmix.core.checks import Progress
from ketmix.core.linalg import dagger, eigh_descending, ginibre, psd_power, trace
from ketmix.numerics.hmc import MAX_LEAPS, Chains, Tuning
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors import densities
from ketmix.tomography.priors.prior import Prior, resolved, up_to_last
from ketmix.tomography.sampling.chart import Chart, Walkers

CHAINS = 4
"""The fewest that Vehtari et al. (arXiv:1903.08008) advise for R-hat."""
MAX_STAGES = 10
WINDOW = 24
"""Trajectories in a stage, of which the first has half. A quarter of them are discarded."""
RETUNED = 2.5
"""A stage that changes the step by this factor is not the last."""
PROBE = 1e-4
"""The step of a finite difference of gradients, in posterior widths."""
FLATTEST = 0.03
"""Added to the scaled curvature, so that no direction's step is over six times the usual."""
SLOW, WANTED = 0.3, 0.6
"""One minus the lag-one correlation below which trajectories are lengthened, and their aim."""
DENSE_UP_TO = 300
"""The most coordinates for which a dense metric pays."""


class Warmup:
    """Tuning for one `prior`, starting from the maximum-likelihood `maximum`."""

    def __init__(
        self,
        likelihood: Likelihood,
        prior: Prior,
        maximum: np.ndarray,
        rng: np.random.Generator,
        threads: int,
        progress: Progress,
    ) -> None:
        self.likelihood, self.rng, self.threads, self.progress = likelihood, rng, threads, progress
        values, self._basis = eigh_descending(maximum)
        self._values, d = values.clip(0), len(values)
        self.pure, self._fixed = prior.name == "haar", prior.basis
        self._density = prior.density(d, likelihood.device)
        self._rank = up_to_last(resolved(likelihood, self._values, self._basis))
        self._leading = 1 if prior.floors is None else len(prior.floors)
        self._shape = np.eye(d)
        if prior.basis is not None:
            self._shape = (prior.basis * prior.variances) @ dagger(prior.basis)

    def _shape_within(self, basis: np.ndarray) -> np.ndarray:
        """The bulk's shape in the span of some columns, with a mean eigenvalue of one."""
        shape = dagger(basis) @ self._shape @ basis
        return shape * len(shape) / trace(shape)

    def start(self) -> Walkers:
        """Keep the resolved eigenvalues, and draw the rest as a random bulk."""
        values, rank, d = self._values, self._rank, len(self._values)
        blur = values.sum() * d / (self.likelihood.total + d)
        if self.pure:
            noise = ginibre(self.rng, CHAINS, d, 1) * blur**0.5
            return Walkers(self._basis[:, :1] * values.sum() ** 0.5 + noise, np.zeros(CHAINS))
        rest, size = values[rank:].sum() + blur, d - rank
        factors = np.zeros((CHAINS, d, d), dtype=complex)
        factors[:, range(rank), range(rank)] = values[:rank] ** 0.5
        factors[:, rank:, rank:] = (
            psd_power(self._shape_within(self._basis[:, rank:]), 0.5)
            @ ginibre(self.rng, CHAINS, size, size)
            * rest**0.5
            / size
        )
        scale = (values[self._leading :].sum() + blur) / (d - self._leading) ** 2
        return Walkers(self._basis @ factors, np.full(CHAINS, math.log(scale)))

    def run(
        self, walkers: Walkers, centre: np.ndarray, tuning: Tuning, window: int = WINDOW
    ) -> tuple[Chart, Chains]:
        """Alternate between sampling and refitting to the samples, until that changes little."""
        for stage in range(MAX_STAGES):
            if self.progress:
                self.progress(f"warming up, stage {stage + 1}")
            # A named prior is the same in every basis, so its chart may centring the draws.
            basis = eigh_descending(centre)[1] if self._fixed is None else self._fixed
            chart, steps = self._chart(walkers, basis, self._density)
            start = chart.encode(walkers)
            whitening = self._whitening(chart, steps, start, dense=stage > 0)
            chains = Chains(
                chart.energy, start, whitening, self.rng, self.likelihood.device, self.threads
            )
            step = tuning.step
            points = chains.adapt(tuning, window if stage else WINDOW // 2)[window // 4 :]
            settled = 1 / RETUNED < tuning.step / step < RETUNED
            drift = abs(walkers.log_scales.mean() - to_numpy(points[..., -1]).mean())
            lengthened = stage > 0 and self._lengthen(tuning, to_numpy(points))
            if stage > 1 and settled and not (lengthened or (chart.prior.free_scale and drift > 1)):
                break
            visited = chart.decode(points[1::2].reshape((-1, chart.size)))
            centre = (visited.factors @ dagger(visited.factors)).mean(axis=0)
            walkers = chart.decode(points[-1])
        return chart, chains

    def _scores(self, state: np.ndarray) -> np.ndarray:
        """Draws of the likelihood's gradient under counting noise. They vary as the information."""
        likelihood = self.likelihood
        weights = likelihood.exposure / np.sqrt(likelihood.expected(state) + 1e-30)
        count = int(np.clip(2**14 // len(weights), 8, 32))
        return likelihood.born.adjoint(weights * self.rng.standard_normal((count, len(weights))))

    def _chart(
        self, walkers: Walkers, basis: np.ndarray, prior: densities.Density
    ) -> tuple[Chart, np.ndarray]:
        """A chart for where the walkers are, and the posterior's width along each coordinate."""
        lower = walkers.triangles(basis)
        _, d, c = lower.shape
        information = np.mean(
            [
                (abs(dagger(basis) @ (self._scores(f @ dagger(f)) @ f)) ** 2).mean(axis=0)
                for f in basis @ lower
            ],
            axis=0,
        )
        scale, lengths = math.exp(walkers.log_scales.mean()), d - np.arange(c)
        sizes = (abs(lower) ** 2).sum(axis=1).mean(axis=0)
        bulk, variances = np.zeros(c, bool), np.ones((d, c))
        if isinstance(prior, densities.Adaptive):
            bulk, variances = prior.bulk, np.where(prior.bulk, prior.variances[:, None], 1)
        centring = bulk / (1 + scale * np.tril(information * variances).sum(axis=0) / lengths)
        chart = Chart(self.likelihood, prior, basis, centring)
        # A diagonal entry has as many degrees of freedom as its whole column.
        shares = variances / (lengths * np.diagonal(variances) + np.tril(variances).sum(axis=0))
        information = information + 1 / (shares * sizes)
        diagonal = (abs(np.linalg.diagonal(lower)) ** 2).mean(axis=0)
        precision = 2 * information * scale**centring
        curvature = np.repeat(precision.ravel(), 2)[chart.slots]
        curvature[:c] = 4 * diagonal * np.diagonal(information)
        return chart, np.append(curvature, d)[: chart.size] ** -0.5

    def _whitening(
        self, chart: Chart, steps: np.ndarray, start: np.ndarray, dense: bool
    ) -> np.ndarray:
        """The inverse square root of the energy's curvature, or of its diagonal."""

        def curvature(directions: np.ndarray, point: np.ndarray) -> np.ndarray:
            probes = point + PROBE * np.vstack([np.zeros(chart.size), directions])
            slopes = to_numpy(chart.energy(self.likelihood.device.put(probes))[1])
            return (slopes[1:] - slopes[0]) * (1 / PROBE)

        if dense and chart.size <= DENSE_UP_TO:
            hessian = np.mean([curvature(np.diag(steps), point) for point in start], axis=0) * steps
            values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
            return (vectors / np.sqrt(abs(values) + FLATTEST)).T * steps
        if chart.prior.free_scale:
            along = np.eye(1, chart.size, chart.size - 1)
            steps[-1] = (
                np.mean([abs(curvature(along, point)[0, -1]) + 1 for point in start]) ** -0.5
            )
        return steps

    def _lengthen(self, tuning: Tuning, points: np.ndarray) -> bool:
        """Lengthen the trajectories if some coordinates move by much less than their spread."""
        jumps = (np.diff(points, axis=0) ** 2).mean(axis=(0, 1))
        slow = float(np.quantile(jumps / (2 * points.var(axis=(0, 1)) + 1e-300), 0.05))
        if slow > SLOW or tuning.leaps >= MAX_LEAPS:
            return False
        tuning.duration *= min(math.sqrt(WANTED / (slow + 1e-9)), 4)
        return True
