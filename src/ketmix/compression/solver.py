"""The default method: preconditioned L-BFGS on the encoder's and decoder's isometries together.

It minimises 1 - F(E, D), with F as in `objective`. E (rows, s) and D (operators * s, m) are the
stacked Kraus operators, each the orthonormalised columns of a free matrix. The starts are noisy
copies of keep and reset (Appendix H of the compression paper).

Budgets count multiplications, not seconds, so that results do not depend on the machine. With w
those of one gradient (`objective.work`), e the effort and s_m the spectral bound,

    rows   = e STEP_BUDGET / (s (2 N + 5 s)),    N = min(vectors, COUNTED_VECTORS), rows >= 3 s,
    starts = e STARTS_BUDGET (1 - s_m)^2 / w,    at most MOST_STARTS or MOST_NARROW_STARTS,
    steps  = e RUN_BUDGET / w,                   from LEAST_STEPS to LEAST_STEPS + e MOST_STEPS.

With noise or targets s_m says nothing of the local optima, and 1 stands for 1 - s_m.

The constants are heuristics, not derived, unless they say otherwise. They trade time for nearness
to the optimum, and never enter a reported fidelity, which is measured on the final channels.
benchmarks/compress.py and benchmarks/table2.py are where to see the effect of a change.
"""

from dataclasses import dataclass, replace

import numpy as np

from ketmix.compression import objective, starts
from ketmix.compression.architecture import Architecture
from ketmix.compression.memory import Memory
from ketmix.compression.objective import Blocks
from ketmix.compression.problem import Problem
from ketmix.compression.result import Stop
from ketmix.compression.surface import Surface
from ketmix.core import checks
from ketmix.core.arrays import Device, to_numpy
from ketmix.core.checks import Progress
from ketmix.core.threads import serial_blas
from ketmix.numerics.lbfgs import Lbfgs

STEP_BUDGET = 3e9
"""For one gradient. Past it the family of encoders is reduced, and the result says so."""
RUN_BUDGET = 1.5e11
"""For one descent: 50 steps of the largest size."""
STARTS_BUDGET = 2e7
"""For one gradient of all the starts together."""
NOISY_STEP_LIMIT = 3e10
"""For one gradient under noise, where no reduced family stands in."""
DECODER_BUDGET = 2**23
"""The entries to which the decoder's Kraus operators may grow: 128 MiB."""
COUNTED_VECTORS = 2000
"""More states than this do not narrow the family of encoders further."""
LEAST_STEPS, MOST_STEPS = 25, 5000
"""Every descent may take five windows, and a cheap one still ends."""
MOST_STARTS, MOST_NARROW_STARTS = 8, 32
"""An encoder with fewer operators than dimensions has many more local optima."""
SECOND_START_BELOW, ALL_DECODERS_BELOW = 5e4, 2e5
"""Gradients so cheap that a second start, or all decoder operators at once, cost little."""
SCATTER = 0.1, 0.5, 3.0, 3.0
"""The norm of the noise on each start's unit columns, in turn: two near, two almost random."""
UNUSED_OPERATOR = 1e-2
"""A singular value of the decoder's operators below which one of them counts as unused."""
SINGLE_PRECISION_ABOVE, SINGLE_PRECISION_LOSS = 1e8, 1e-3
"""Single precision serves for more work than this, if 1 - s_m stands well above its rounding."""
SINGLE_NOISE, DOUBLE_NOISE = 2e-7, 1e-15
"""The rounding in an infidelity: a few machine epsilons, which are 1.2e-7 and 2.2e-16."""
MEMORY, SHORT_MEMORY, SHORT_MEMORY_FROM = 12, 6, 2**17
"""The pairs that L-BFGS remembers: fewer, to save space, for an encoder of so many entries."""
FIRST_STEP = 0.5
"""The inverse curvature of |x|^2, which the column scales make the infidelity resemble."""
CATCH_UP, GAIN_DECAY = 30, 0.3
"""A start is dropped if 30 windows of max(its gain, 0.3 its previous gain) leave it behind."""
SERIAL_BELOW = 5e6
"""Below this work BLAS gets one thread, since the products are too small to share."""
LEAST_EFFORT = 1e-3
"""The least `Solver.effort`, which keeps the budgets positive."""
NEGLIGIBLE = 1e-10
"""A start this close to the upper bound has met it."""
WINDOW = 5
"""Steps between looks at the progress, each of which waits for the device."""


@dataclass(frozen=True)
class Solver:
    """Tuning for the default method of `compress`.

    starts: how many starting points to try. By default up to 32, fewer as the problem grows.
    tolerance: stop when five steps lower the infidelity by less than this fraction of it.
    effort: scales the work allowed. On large problems more effort buys more steps and a wider
        family of encoders.

    >>> method = km.Solver(starts=4, effort=2)
    >>> round(km.compress(km.sources.phase(2), 1, method=method, rng=0).fidelity, 6)
    0.75
    """

    starts: int | None = None
    tolerance: float = 1e-8
    effort: float = 1.0

    def __post_init__(self) -> None:
        if self.starts is not None:
            checks.integer("starts", self.starts, 1)
        checks.number("tolerance", self.tolerance, 0, 1)
        checks.number("effort", self.effort, LEAST_EFFORT)


@dataclass(frozen=True, eq=False)
class Solution:
    """An encoder (rows, s) and a decoder (operators * s, m), and how the run ended."""

    encoder: np.ndarray
    decoder: np.ndarray
    blocks: Blocks
    stop: Stop
    steps: int = 0
    infidelity: float = 0.0


@dataclass(frozen=True, eq=False)
class Search:
    """One call's problem and settings."""

    problem: Problem
    architecture: Architecture
    method: Solver
    rng: np.random.Generator
    device: Device
    progress: Progress

    def both(self) -> Solution:
        """The best encoder and decoder."""
        problem = self.problem
        s, m = problem.span, problem.latent
        blocks = self._blocks()
        if s == m and problem.plain:
            return Solution(*starts.keep_and_reset(problem, blocks, 1), blocks, Stop.BOUND)
        # A decoder that leaves a Kraus operator unused would not gain from more, and nearly all
        # use just one. So all but tiny problems start with two, and double while all are in use.
        allowed = min(self.architecture.decoder_operators, m)
        decoders = allowed if self._work(blocks, allowed) < ALL_DECODERS_BELOW else min(allowed, 2)
        best = self._restarts(blocks, *starts.keep_and_reset(problem, blocks, decoders))
        restricted = len(blocks) > 1
        while decoders < allowed and best.stop is Stop.CONVERGED:
            if np.linalg.svdvals(best.decoder.reshape(decoders, -1))[-1] < UNUSED_OPERATOR:
                break
            decoders *= 2
            if decoders * len(problem.basis) * m > DECODER_BUDGET * self.method.effort:
                restricted = True
                break
            padded = np.vstack([best.decoder, np.zeros_like(best.decoder)])
            wider = self._descend(blocks, best.encoder, padded, np.array(SCATTER[:1]))
            gain = best.infidelity - wider.infidelity
            best = replace(wider, steps=best.steps + wider.steps)
            if gain <= self.method.tolerance * best.infidelity:
                break
        if restricted and best.stop is not Stop.BOUND:
            return replace(best, stop=Stop.RESTRICTED)
        return best

    def through_noise(self, encoder: np.ndarray, decoder: np.ndarray) -> Solution:
        """The best pair under the problem's noise, and no worse than these Kraus operators.

        A decoder needs an operator for each error that it tells apart, so it gets them all.
        """
        s, m, received = self.problem.span, self.problem.latent, self.problem.received
        blocks = ((min(self.architecture.encoder_operators, s), m),)
        decoders = min(self.architecture.decoder_operators_for(received), received)
        if (work := self._work(blocks, decoders)) > NOISY_STEP_LIMIT * self.method.effort:
            raise checks.TooLargeError(
                f"a step through this noise takes {work:.0e} multiplications and the limit is "
                f"{NOISY_STEP_LIMIT:.0e}; lower k or the ancillas, or raise the effort"
            )
        pair = starts.stacked(encoder, blocks[0][0]), starts.stacked(decoder, decoders)
        found = self._restarts(blocks, *pair)
        if found.stop is Stop.STEP_LIMIT and (idle := self._with_an_idle_qubit(encoder, decoder)):
            pair = starts.stacked(idle[0], blocks[0][0]), starts.stacked(idle[1], decoders)
            other = self._descend(blocks, *pair, np.array(SCATTER[:1]))
            best = min(found, other, key=lambda solution: solution.infidelity)
            return replace(best, steps=found.steps + other.steps)
        return found

    def _with_an_idle_qubit(
        self, encoder: np.ndarray, decoder: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The best Kraus operators that leave a spare first qubit in |0>, and discard it.

        That smaller search gets more steps, so that a further qubit never makes a code worse.
        """
        problem, shape, s = self.problem, self.architecture, self.problem.span
        assert problem.noise
        first, *sites = problem.noise.sites
        if not sites or shape.k <= shape.n:
            return None
        fewer = replace(problem, noise=Memory(sites), latent=problem.latent // 2)
        smaller = replace(shape, k=shape.k - 1, encoder_ancillas=shape.encoder_ancillas - 1)
        found = replace(self, problem=fewer, architecture=smaller).through_noise(
            encoder[:, : fewer.latent], decoder[..., : fewer.received]
        )
        return (
            np.kron(np.eye(2, 1), found.encoder.reshape(-1, fewer.latent, s)),
            np.kron(np.eye(first.shape[1])[:, None], found.decoder.reshape(-1, s, fewer.received)),
        )

    def decoder_for(self, kraus: np.ndarray) -> Solution:
        """The best decoder for an encoder with these (operators, m, s) Kraus operators."""
        s, m = self.problem.span, self.problem.latent
        decoder = np.eye(min(self.architecture.decoder_operators, m) * s, m, dtype=complex)
        return self._restarts(((len(kraus), m),), kraus.reshape(-1, s), decoder, "encoder")

    def encoder_for(self, kraus: np.ndarray) -> Solution:
        """The best encoder for a decoder with these (operators, s, m) Kraus operators."""
        s, m = self.problem.span, self.problem.latent
        count = min(self.architecture.encoder_operators, s)
        encoder = np.eye(count * m, s, dtype=complex)
        return self._restarts(((count, m),), encoder, kraus.reshape(-1, m), "decoder")

    def _work(self, blocks: Blocks, decoders: int) -> float:
        if noise := self.problem.noise:
            return min(objective.noisy_work(self.problem.terms, blocks[0][0], decoders, noise))
        return min(objective.work(self.problem.rows, self.problem.span, blocks, decoders))

    def _blocks(self) -> Blocks:
        """All the Kraus operators that can help or, past the budget, some whole and some as rows.

        A row measures one direction and resets it, which is most of what the later operators of
        an optimal encoder do.
        """
        s, m = self.problem.span, self.problem.latent
        count = 1 if s == m and self.problem.plain else min(self.architecture.encoder_operators, s)
        per_row = s * (2 * min(self.problem.rows, COUNTED_VECTORS) + 5 * s)
        rows = max(STEP_BUDGET * self.method.effort / per_row, 3 * s)
        full = max(int(rows - count) // (m - 1), -(-s // m))
        return ((count, m),) if full >= count else ((full, m), (count - full, 1))

    def _restarts(
        self, blocks: Blocks, encoder: np.ndarray, decoder: np.ndarray, fixed: str = ""
    ) -> Solution:
        """Descend from as many starts as are affordable, near the given pair and far from it."""
        work = self._work(blocks, len(decoder) // self.problem.span)
        # Local optima are many where the encoder has fewer operators than dimensions, and what
        # separates them grows with the weight that does not fit in the latent space.
        narrow = blocks[0][0] < self.problem.span and len(blocks) == 1
        plain = self.problem.plain
        budget = (
            STARTS_BUDGET * self.method.effort * ((1 - self.problem.bound) ** 2 if plain else 1)
        )
        most = MOST_NARROW_STARTS if narrow or not plain else MOST_STARTS
        least = 1 + (work < SECOND_START_BELOW) if plain else len(SCATTER)
        count = self.method.starts or int(np.clip(budget // work, least, most))
        sizes = np.resize(SCATTER, count) + (1.0 if fixed else 0.0)
        return self._descend(blocks, encoder, decoder, sizes, fixed)

    def _descend(
        self,
        blocks: Blocks,
        encoder: np.ndarray,
        decoder: np.ndarray,
        sizes: np.ndarray,
        fixed: str = "",
    ) -> Solution:
        """The best of the optima near scattered copies of a pair, and of the pair itself."""
        problem = self.problem
        decoders = len(decoder) // problem.span
        work = self._work(blocks, decoders)
        single = (
            work > SINGLE_PRECISION_ABOVE
            and 1 - problem.bound > SINGLE_PRECISION_LOSS
            and not problem.noise
        )
        dtype, noise = (np.complex64, SINGLE_NOISE) if single else (np.complex128, DOUBLE_NOISE)
        memory = MEMORY if encoder.size < SHORT_MEMORY_FROM else SHORT_MEMORY
        size = (
            (2 * memory + 16) * len(sizes) * (encoder.size + decoder.size) * (8 if single else 16)
        )
        self.device.require(f"solving for {len(encoder)} x {problem.span} isometries", size)
        most = MOST_STEPS * self.method.effort + LEAST_STEPS
        limit = int(np.clip(self.method.effort * RUN_BUDGET / work, LEAST_STEPS, most))

        with serial_blas(work * len(sizes) < SERIAL_BELOW):
            gradients = objective.gradients(
                problem.terms, blocks, decoders, self.device, dtype, problem.noise
            )
            surface = Surface(gradients, encoder, decoder, fixed, self.device, dtype)
            scales = self._scales(blocks, encoder, decoder, fixed, 100 * noise)
            given = surface.point([encoder[None], decoder[None]], scales)
            given_value = float(surface(given)[0][0])
            if given_value <= 1 - problem.bound + NEGLIGIBLE and not single:
                return Solution(encoder, decoder, blocks, Stop.BOUND)
            scattered = [starts.scatter(x, sizes, self.rng) for x in (encoder, decoder)]
            run = Lbfgs(surface, surface.point(scattered, scales), FIRST_STEP, memory)
            stop = self._converge(run, limit, noise)
            value = float(run.value[0])
            if value < given_value - noise:
                encoder, decoder = surface.isometries(run.point)
            return Solution(encoder, decoder, blocks, stop, run.steps, min(value, given_value))

    def _scales(
        self, blocks: Blocks, encoder: np.ndarray, decoder: np.ndarray, fixed: str, floor: float
    ) -> list[np.ndarray]:
        """Column scales that even out the curvature, which follows each column's weight."""
        spectrum, m = self.problem.spectrum, self.problem.latent
        inputs = np.concatenate([spectrum[:m], spectrum[m:] * spectrum[0]])
        if self.problem.noise:
            # The start says little of which latent states the optimum will use.
            inputs, latent = spectrum, np.full(decoder.shape[1], 1 / decoder.shape[1])
        elif fixed == "encoder":
            latent = (abs(encoder) ** 2 @ spectrum).reshape(blocks[0][0], m).sum(axis=0)
        else:
            latent = np.resize(spectrum, len(decoder)) @ abs(decoder) ** 2
        return [np.sqrt(np.maximum(weights, floor * spectrum[0])) for weights in (inputs, latent)]

    def _converge(self, run: Lbfgs, limit: int, noise: float) -> Stop:
        """Step until one start is left and has settled, dropping those that cannot catch up."""
        floor = 1 - self.problem.bound
        previous, last_gain = to_numpy(run.value), np.inf
        while True:
            run.run(WINDOW)
            values = to_numpy(run.value)
            gains, best = previous - values, int(values.argmin())
            enough = self.method.tolerance * abs(values[best]) + noise
            if self.progress:
                self.progress(f"step {run.steps}: infidelity {values[best]:.6g}")
            # A window without any gain may be a string of rejected steps, so it takes two.
            settled = (gains <= enough) & ((gains > 0) | (last_gain <= enough))
            reach = CATCH_UP * np.maximum(gains, GAIN_DECAY * last_gain)
            alive = values - reach < values[best] - enough
            alive[best] = False
            stop = None
            if values[best] <= floor + noise:
                stop = Stop.BOUND
            elif settled[best] and not (alive & ~settled).any():
                stop = Stop.CONVERGED
            elif run.steps >= limit:
                stop = Stop.CONVERGED if settled[best] else Stop.STEP_LIMIT
            kept = [best] if stop else [best, *np.flatnonzero(alive & ~settled).tolist()]
            if len(kept) < len(values):
                run.keep(kept)
            else:
                kept = list(range(len(values)))
            if stop:
                return stop
            previous, last_gain = values[kept], gains[kept]
