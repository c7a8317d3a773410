"""The jobs that come before an experiment."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress
from ketmix.jobs import names
from ketmix.jobs.tasks.task import Finder, Task, directly, pauli_sums, several
from ketmix.measurements.gates import as_gate, named_gate
from ketmix.planning.plan import guessed, plan
from ketmix.planning.result import Plan
from ketmix.planning.study import CONTINUOUS, Study, average_fidelity
from ketmix.sources.random import KINDS, random_states

PRIOR_STATES = 100_000
"""The size of the priors in the estimation paper's Figures 1 to 3."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Planning(Task):
    guess: Any
    shots: int | None = None
    std: float | None = None
    target: Any = None
    noise: float = 0.0
    dims: str | None = None
    process: bool = False
    preparations: str | None = None
    observables: Any = None
    energy: str | None = None
    settings: int | None = None

    def loaded(self, find: Finder = directly) -> Self:
        dims = names.whole_numbers("dims", self.dims)
        if self.process:
            guess = find(names.find_gate, self.guess)
            guess = named_gate(guess, 2) if isinstance(guess, str) else guess
            guess = guess if isinstance(guess, Channel) else Channel(guess)
        else:
            guess = find(names.find_guess, self.guess, dims)
        if isinstance(guess, int):
            target = self.target and find(names.find_large_target, self.target, guess)
            asked = pauli_sums(find, self.observables, self.energy, guess)
            return replace(self, guess=guess, target=target, observables=asked, energy=None)
        state, dims, inputs = guessed(guess, dims)
        noise, d = checks.number("noise", self.noise, 0, 1), len(state)
        state = (1 - noise) * state + noise * np.eye(d) / d
        if inputs:
            sizes = 2**inputs, d // 2**inputs
            target = self.target and as_gate(find(names.find_gate, self.target), *sizes)
            return replace(self, guess=Channel.from_choi(sizes[0] * state, sizes[0]), target=target)
        target = self.target and find(names.find_target, self.target, dims)
        return replace(self, guess=state, target=target, dims=",".join(map(str, dims)))

    @property
    def qudits(self) -> bool:
        return set(names.whole_numbers("dims", self.dims) or [2]) != {2}

    def run(self, progress: Progress = None) -> Plan:
        return plan(
            self.guess,
            self.shots,
            target=self.target,
            std=self.std,
            dims=names.whole_numbers("dims", self.dims),
            preparations=self.preparations,
            observables=several(self.observables or self.energy) or None,
            settings=self.settings,
            rng=self.seed,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulate(Task):
    """A named prior is continuous, unless `size` asks for that many draws from it."""

    prior: Any = "haar"
    dim: int | None = None
    size: int | None = None
    measurement: Any = "haar"
    shots: int = 100
    experiments: int = 1000
    estimator: str = "mean"

    def loaded(self, find: Finder = directly) -> Self:
        prior = find(names.find_prior, self.prior, KINDS)
        return replace(
            self, prior=prior, measurement=find(names.find_measurement, self.measurement)
        )

    def drawn(self) -> Self:
        """This task with its finite prior drawn, if it has one."""
        if not isinstance(self.prior, str):
            return self
        dim = 2 if self.dim is None else checks.integer("dim", self.dim, 2)
        if self.size is None and self.prior in CONTINUOUS:
            return replace(self, dim=dim)
        size = PRIOR_STATES if self.size is None else self.size
        return replace(self, prior=random_states(self.prior, dim, size, self.seed))

    def run(self, progress: Progress = None) -> Study:
        task = self.drawn()
        return average_fidelity(
            task.prior,
            self.measurement,
            self.shots,
            self.experiments,
            self.estimator,
            self.seed,
            dim=task.dim,
            device=self.device,
            progress=progress,
        )
