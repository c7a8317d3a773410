"""The fidelity that circuits keep under noise, and the choice among circuits that it guides."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketmix.circuits import densities, trajectories
from ketmix.circuits.densities import Trip
from ketmix.circuits.noise import Noise, Step
from ketmix.core import checks
from ketmix.core.checks import Progress, Seed
from ketmix.core.ensemble import Source

MAX_EXACT_QUBITS = 10
"""An operator on this many qubits takes 16 MiB."""
EXACT_WORK = 4e9
"""Updated entries of operators up to which a fidelity is exact: some tens of seconds at most."""
SAMPLED_WORK, FEWEST_SAMPLES, MOST_SAMPLES = 2e10, 32, 1000
"""Samples times steps times amplitudes at effort 1, between a count that still gives a standard
error to an eighth and one at which Python's overhead is the cost."""
EXHAUSTIVE_WORK, STEP_WORK = 1e9, 3e4
"""The work up to which `choose` simulates every candidate, and what a step's overhead adds."""
SAMPLED_TRIALS, TRIAL_SHARE = 8, 0.25
"""The most candidates that `choose` samples, and each one's share of a full estimate's samples."""
HARM, HARM_SPREADS = 0.7, (0.4, 0.2, 0.05)
"""A chosen prior for the share of errors that spoil the state: its mean, and its spread for a whole
curve, between budgets a factor e apart, and between neighbouring circuits."""
DOUBT, TIE = 3.0, 1e-9
"""A candidate is ruled out at this many standard deviations. Fidelities this close are equal."""


class Estimate(NamedTuple):
    """A fidelity and its standard error, which is zero if nothing was sampled."""

    value: float
    stderr: float


def noisy_fidelity(
    encoder: Any,
    decoder: Any,
    source: Source,
    k: int,
    model: Noise,
    rng: Seed = None,
    *,
    effort: float = 1.0,
    samples: int | None = None,
) -> Estimate:
    """The average fidelity of `model.round_trip(encoder, decoder, k)`, from a perfect input.

    It is exact up to 10 qubits, ancillas included, unless that is too much work, and sampled
    otherwise. For mixed states it is the entanglement fidelity, as without noise.

    effort: scales the number of samples, and above 1 also the work allowed for an exact value.
    samples: draw this many, even where an exact value is affordable.
    """
    trip = _trip(encoder, decoder, source, k, model)
    effort, rng = checks.number("effort", effort, 1e-3), checks.generator(rng)
    if samples is None and _exact_work(trip, source) <= EXACT_WORK * max(effort, 1):
        return _exact(trip, source)
    return _sampled(trip, source, _count(trip, effort) if samples is None else samples, rng)


def stored_fidelity(
    source: Source,
    model: Noise,
    rng: Seed = None,
    *,
    effort: float = 1.0,
    samples: int | None = None,
) -> Estimate:
    """The fidelity of leaving all n qubits for the storage time on the model's first n qubits."""
    n = checks.qubits("source", source.dim)
    effort, rng = checks.number("effort", effort, 1e-3), checks.generator(rng)
    if not (storage := model.storage(n, n)):
        return Estimate(1.0, 0.0)
    if samples is None and n <= MAX_EXACT_QUBITS:
        terms = source.terms
        # Complex entries cost about four times as much as the real ones of a round trip.
        if 8 * n * 4**n * sum(len(term.weights) for term in terms) <= EXACT_WORK * max(effort, 1):
            return Estimate(_unit(densities.stored(storage, terms)), 0.0)
    count = _count(Trip(n, n, storage, [], storage), effort) if samples is None else samples
    return _mean(lambda state: trajectories.stored(storage, state, rng), source, count, rng)


def choose(
    pairs: Sequence[tuple[Any, Any, float]],
    source: Source,
    k: int,
    model: Noise,
    rng: Seed = None,
    *,
    effort: float = 1.0,
    progress: Progress = None,
) -> tuple[int, Estimate]:
    """The (encoder, decoder, noiseless fidelity) that keeps most under noise, and what it keeps.

    Small cases are all simulated, and the first of equals wins. Otherwise a candidate with the
    noiseless fidelity F and the chance exp(-L) of no error is taken to keep F exp(-h L). The harm h
    is fitted to those simulated so far, and the candidate that might keep most is simulated next,
    until none might beat the best. A sampled winner is sampled afresh, so that its luck in the
    contest does not bias its figure.
    """
    if not pairs:
        raise ValueError("there are no circuits to choose from; give at least one pair")
    effort, rng = checks.number("effort", effort, 1e-3), checks.generator(rng)
    trips = [_trip(encoder, decoder, source, k, model) for encoder, decoder, _ in pairs]
    works = np.array([_exact_work(trip, source) for trip in trips])
    exact = works <= EXACT_WORK * max(effort, 1)
    overhead = STEP_WORK * sum(len(trip.sending) + len(trip.receiving) for trip in trips)

    def trial(index: int, share: float = TRIAL_SHARE) -> Estimate:
        if progress:
            progress(f"simulating noise on circuits {index + 1} of {len(trips)}")
        if exact[index]:
            return _exact(trips[index], source)
        return _sampled(trips[index], source, _count(trips[index], share * effort), rng)

    if exact.all() and works.sum() + overhead <= EXHAUSTIVE_WORK * effort:
        found = {index: trial(index) for index in range(len(trips))}
        best = _first_best(np.array([estimate.value for estimate in found.values()]))
    else:
        clean = np.array([fidelity for _, _, fidelity in pairs], dtype=float)
        best, found = _search(clean, np.array([_exposure(trip) for trip in trips]), trial)
    return best, found[best] if exact[best] else trial(best, 1.0)


def _search(
    clean: np.ndarray, exposure: np.ndarray, trial: Callable[[int], Estimate]
) -> tuple[int, dict[int, Estimate]]:
    """The best of the candidates that were tried, and the estimates of all of those."""
    clean, exposure = clean.clip(TIE), exposure.clip(TIE)
    found: dict[int, Estimate] = {}
    index = _first_best(clean * np.exp(-HARM * exposure))
    while True:
        found[index] = trial(index)
        harm, spread = _harm(clean, exposure, found)
        likely = np.full(len(clean), -np.inf)
        for tried, (value, stderr) in found.items():
            likely[tried] = (
                clean[tried] * np.exp(-harm[tried] * exposure[tried]) if stderr else value
            )
        hoped = clean * np.exp(-(harm - DOUBT * spread).clip(0) * exposure)
        hoped[list(found)] = -np.inf
        sampled = sum(estimate.stderr > 0 for estimate in found.values())
        if hoped.max() <= likely.max() + TIE or sampled >= SAMPLED_TRIALS:
            return _first_best(likely), found
        # With few trials left, they go to the likeliest winners and not to the least known.
        expected = np.where(hoped > likely.max(), clean * np.exp(-harm * exposure), -np.inf)
        index = _first_best(expected if sampled >= SAMPLED_TRIALS // 2 else hoped)


def _harm(
    clean: np.ndarray, exposure: np.ndarray, found: dict[int, Estimate]
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's h = log(F / noisy F) / L and its spread, by a Gaussian process in log L."""
    whole, smooth, own = np.square(HARM_SPREADS)
    gaps = np.subtract.outer(np.log(exposure), np.log(exposure))
    prior = whole + smooth * np.exp(-(gaps**2) / 2) + own * np.eye(len(clean))
    tried = list(found)
    values, errors = np.array(list(found.values())).T
    values = values.clip(TIE)
    seen = np.log(clean[tried] / values) / exposure[tried]
    # A noiseless fidelity is itself known only so well, which hides the harm of very rare errors.
    blur = ((errors + 1e3 * TIE) / values / exposure[tried]) ** 2
    gains = np.linalg.solve(prior[np.ix_(tried, tried)] + np.diag(blur), prior[tried])
    variance = prior.diagonal() - (gains * prior[tried]).sum(axis=0)
    return HARM + (seen - HARM) @ gains, np.sqrt(variance.clip(0))


def _first_best(values: np.ndarray) -> int:
    return int(np.argmax(values >= values.max() - TIE))


def _exposure(trip: Trip) -> float:
    """Minus the logarithm of the chance that no step has an error."""
    steps = trip.sending + trip.storage + trip.receiving
    return -sum(math.log(step.branches[0][0]) for step in steps)


def _trip(encoder: Any, decoder: Any, source: Source, k: int, model: Noise) -> Trip:
    n = checks.qubits("source", source.dim)
    k = checks.integer("k", k, 0, n)
    if (narrowest := min(encoder.num_qubits, decoder.num_qubits)) < n:
        raise ValueError(
            f"a circuit has {narrowest} qubits and the states have {n}; give the states that the "
            "circuits were made for"
        )
    sending = _ordered(_reaching(model.steps(encoder), k), k)
    receiving = _ordered([step.adjoint() for step in reversed(model.steps(decoder))], k)
    return Trip(n, k, sending, model.storage(k, encoder.num_qubits), receiving)


def _cone(steps: list[Step], wires: set[int]) -> list[Step]:
    """The steps that can affect these wires."""
    reached, cone = set(wires), []
    for step in reversed(steps):
        if not reached.isdisjoint(step.wires):
            reached.update(step.wires)
            cone.append(step)
    return cone[::-1]


def _reaching(steps: list[Step], k: int) -> list[Step]:
    """Channels preserve the trace, so those that never reach a latent qubit do not matter."""
    return _cone(steps, set(range(k)))


def _ordered(steps: list[Step], k: int) -> list[Step]:
    """The same channel in an order that is done with one qubit after another, halving the state."""
    ordered: list[Step] = []
    while wires := sorted({wire for step in steps for wire in step.wires if wire >= k}):
        cone = min((_cone(steps, {wire}) for wire in wires), key=len)
        done = set(cone)
        ordered, steps = ordered + cone, [step for step in steps if step not in done]
    return ordered + steps


def _exact_work(trip: Trip, source: Source) -> float:
    return densities.work(trip, source.terms) if trip.width <= MAX_EXACT_QUBITS else math.inf


def _exact(trip: Trip, source: Source) -> Estimate:
    return Estimate(_unit(densities.fidelity(trip, source.terms)), 0.0)


def _count(trip: Trip, effort: float) -> int:
    work = (len(trip.sending) + len(trip.receiving) + 1) * 2**trip.width
    count = effort * min(
        max(SAMPLED_WORK / trajectories.FAULTY / work, FEWEST_SAMPLES), MOST_SAMPLES
    )
    return max(round(count), FEWEST_SAMPLES // 4)


def _sampled(trip: Trip, source: Source, count: int, rng: np.random.Generator) -> Estimate:
    return _mean(lambda state: trajectories.round_trip(trip, state, rng), source, count, rng)


def _mean(
    sample: Callable[[np.ndarray], float], source: Source, count: int, rng: np.random.Generator
) -> Estimate:
    """The error is that of independent states, which evenly spaced ones usually improve on."""
    count = checks.integer("samples", count, 2)
    values = np.array([sample(state) for state in trajectories.states(source, count, rng)])
    return Estimate(_unit(values.mean()), float(values.std(ddof=1) / np.sqrt(count)))


def _unit(value: float) -> float:
    return min(max(float(value), 0.0), 1.0)
