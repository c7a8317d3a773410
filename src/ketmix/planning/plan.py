"""What to measure, and how often."""

import math
import re
from collections.abc import Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.checks import Seed
from ketmix.core.linalg import projectors
from ketmix.core.origin import seeded
from ketmix.core.states import StateLike, as_density, as_state
from ketmix.core.threads import serial_blas
from ketmix.measurements.counts import Counts
from ketmix.measurements.gates import GateLike, as_gate
from ketmix.measurements.limits import check_size
from ketmix.measurements.named import ObservableLike, TargetLike, target_factors
from ketmix.planning import many
from ketmix.planning import settings as choices
from ketmix.planning.result import Plan
from ketmix.planning.shares import Forecast, check_shots, shots_for, whole
from ketmix.tomography import functions
from ketmix.tomography.intervals.method import Intervals
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.processes.functions import choi_kets, transfer_matrices
from ketmix.tomography.processes.result import Process

FIRST_TRY = 1000
"""Shots a setting, at which the search for a given `std` starts."""


def plan(
    guess: Posterior | StateLike | Process | Channel | int | Sequence[str],
    shots: int | None = None,
    *,
    target: TargetLike | GateLike | None = None,
    std: float | None = None,
    dims: Sequence[int] | None = None,
    preparations: str | None = None,
    observables: Sequence[ObservableLike] | ObservableLike | None = None,
    settings: int | None = None,
    rng: Seed = 0,
) -> Plan:
    """Which settings to measure, and how often: with `shots` in all, or as many as reach `std`.

    With a `target` the Pauli settings share the shots so that the fidelity's error is least. With
    none, product bases are chosen to learn the state itself, and `std` is the largest error of an
    element of its matrix. A wrong `guess` costs precision, but every interval still holds.

    dims: the subsystems of a guess that is a state. By default they are qubits, or one qudit.
    preparations: for a guess that is a `Process` or a `Channel` on qubits, those that each qubit
        may have. By default they are all six, "01+-rl". The matrix is then the transfer matrix.

    For `shadow`, give the number of qubits as the guess. The `settings`, 200 by default, are then
    chosen for the `observables`, or for a `target` that is "ghz" or a stabiliser state, or else at
    random. A list of whole Pauli strings may stand for both the guess and the observables.

    >>> guess = 0.95 * np.outer(*[km.sources.ghz(3)] * 2) + 0.05 * np.eye(8) / 8
    >>> plan = km.plan(guess, target="ghz", std=0.005)
    >>> max(plan.shots, key=plan.shots.get), round(plan.std, 3)
    ('ZZZ', 0.005)
    """
    if (shots is None) == (std is None):
        raise ValueError("give either shots, the number in all, or std, the error to reach")
    generator, origin = seeded("plan", rng)
    if isinstance(guess, list | tuple) and guess and all(isinstance(x, str) for x in guess):
        guess, observables = len(re.sub(r"^[+-]", "", guess[0])), guess
    if isinstance(guess, Integral):
        if dims is not None or preparations is not None:
            raise ValueError("dims and preparations go with a guess of a state or of a process")
        design = many.design(int(guess), target, observables, settings, shots, generator)
        return design.planned(shots, std, origin)
    if observables is not None or settings is not None:
        raise ValueError("with observables or settings, give the number of qubits as the guess")
    state, sizes, inputs = guessed(guess, dims)
    if preparations is not None and not inputs:
        raise ValueError("preparations are for a process; give the guess as a Channel")
    wanted = None
    if target is not None and inputs:
        wanted = choi_kets(as_gate(target, 2**inputs, len(state) // 2**inputs))
    elif target is not None:
        wanted = target_factors(target, sizes)
    with serial_blas(len(state) <= 32):
        adapt = wanted is None and not inputs
        chosen = (
            choices.adapted(state, sizes, generator) if adapt else choices.standard(sizes[inputs:])
        )
        prepared = choices.preparations(preparations, inputs)
        forecast = Forecast.of(chosen, prepared, state)
        count = forecast.count

        @cache
        def shares(decade: int) -> np.ndarray:
            """They change with the total only where counts are few."""
            if wanted is None:
                weights = np.tile(list(chosen.shares.values()), len(prepared or "."))
                return weights / weights.sum()
            slope = functions.fidelity(wanted, state[None])[1][0]
            pure = len(wanted) == 1
            return forecast.shares(projectors(wanted[0]) if pure else slope, max(10**decade, count))

        def allotted(total: int) -> np.ndarray:
            return whole(shares(min(round(math.log10(total)), len(str(FIRST_TRY * count)))), total)

        @cache
        def spread(total: int) -> float:
            return _spread(forecast, allotted(total), wanted)

        if std is not None:
            goal = checks.number("std", std, 1e-7, 1)
            shots = shots_for(goal, spread, count, FIRST_TRY * count)
        else:
            check_shots(shots, count)
        total = checks.integer("shots", shots)
        equal = None
        if wanted is not None:
            equal = _spread(forecast, np.full(count, total / count), wanted)
        numbers = allotted(total)
        return Plan(
            list(chosen.shares) * len(prepared or "."),
            [name for name in prepared for _ in chosen.shares],
            numbers,
            chosen.bases,
            "largest element" if wanted is None else "fidelity",
            spread(total),
            equal,
            bool(np.linalg.eigvalsh(state)[-1] > 1 - 1e-9),
            origin=origin,
        )


def guessed(guess: Any, dims: Sequence[int] | None) -> tuple[np.ndarray, tuple[int, ...], int]:
    """The state, its subsystems, and for a process how many of those are its input."""
    if isinstance(guess, Process | Channel):
        if dims is not None or (isinstance(guess, Process) and guess.lossy):
            raise ValueError("a plan is for a process on qubits that loses nothing")
        channel = guess.mean if isinstance(guess, Process) else guess
        outputs, inputs = (checks.qubits("the process", size) for size in channel.shape[1:])
        check_size(sizes := (2,) * (inputs + outputs))
        return channel.choi() / 2**inputs, sizes, inputs
    if isinstance(guess, Posterior):
        if dims is not None and tuple(dims) != guess.dims:
            raise ValueError(f"dims was {dims}; the posterior has {guess.dims}")
        return guess.mean, guess.dims, 0
    if isinstance(guess, Counts | str):
        raise ValueError(
            f"guess was {guess!r}; it must be an estimate, a state such as km.sources.ghz(3), or a "
            "Channel"
        )
    state = as_state("guess", guess)
    check_size(sizes := checks.subsystems(dims, len(state)))
    return as_density("guess", state), sizes, 0


def _spread(forecast: Forecast, shots: np.ndarray, target: np.ndarray | None) -> float:
    """What `estimate` would quote, were the counts their means. `target` is a state's factors."""
    intervals = Intervals(forecast.grid(shots))
    if target is None and (inputs := forecast.template.inputs.bit_length() - 1):
        view = partial(transfer_matrices, inputs, len(forecast.template.dims) - inputs)
        return float(intervals.errors(forecast.state, view).max())
    if target is None:
        return float(intervals.element_errors(forecast.state).view(float).max())
    return intervals.fidelity(target).std
