"""The jobs that the command line and sweeps run, with their options as plain values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ketmix.compression.api import compress
from ketmix.compression.memory import as_memory
from ketmix.compression.result import Compression
from ketmix.compression.solver import Solver
from ketmix.compression.targets import with_targets
from ketmix.compression.training import Training
from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress
from ketmix.core.results import LEVEL, Question, Summary
from ketmix.io.tables.numbers import amount
from ketmix.jobs import names
from ketmix.measurements.counts import check_size
from ketmix.measurements.gates import as_gate, named_gate
from ketmix.planning.plan import guessed, plan
from ketmix.planning.result import Plan
from ketmix.planning.study import CONTINUOUS, Study, average_fidelity
from ketmix.reporting.summaries import summarize
from ketmix.shadows.result import Shadow, shadow
from ketmix.sources.random import KINDS, random_states
from ketmix.tomography.api import estimate, require_a_state
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.priors.prior import PRIOR_NAMES
from ketmix.tomography.processes.api import estimate_process, require_a_process
from ketmix.tomography.processes.result import Process

PRIOR_STATES = 100_000
"""The size of the priors in the estimation paper's Figures 1 to 3."""
Finder = Callable[..., Any]
"""Calls one of the functions of `names` with the arguments that follow, perhaps from a cache."""


class _Frozen(dict[str, Any]):
    """A mapping that can be an argument of a cached `Finder`."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


def directly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """Options, in which `loaded` puts what a name stands for in place of that name."""

    seed: int = 0
    device: str = "cpu"

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        """The task with those of `given` that are its options."""
        return cls(
            **{field.name: given[field.name] for field in fields(cls) if field.name in given}
        )

    @abstractmethod
    def loaded(self, find: Finder = directly) -> Self: ...

    @abstractmethod
    def run(self, progress: Progress = None) -> Any: ...

    def summary(self, result: Any) -> Summary:
        return summarize(result)

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Compress(Task):
    states: Any
    k: int
    encoder_ancillas: int | None = None
    decoder_ancillas: int | None = None
    architecture: str | None = None
    noise: str | None = None
    targets: Any = None
    test: Any = None
    test_targets: Any = None
    sheet: str | None = None
    columns: dict[str, str] | None = None
    method: str = "solver"
    starts: int | None = None
    effort: float = Solver.effort
    epochs: int = Training.epochs
    learning_rate: float = Training.learning_rate
    runs: int = Training.runs

    def loaded(self, find: Finder = directly) -> Self:
        # Only the encoding of images depends on k, so other sources are read once for all k.
        def source(name: str, sheet: str | None, strict: bool) -> Any:
            k = self.k if name.startswith("mnist:") else 1
            return find(names.find_source, name, k, sheet, _Frozen(self.columns or {}), strict)

        states = source(self.states, self.sheet, True)
        test = None if self.test is None else source(self.test, None, False)
        if test is not None and test.dim != states.dim:
            raise ValueError(
                f"the test states have dimension {test.dim}; the others have {states.dim}"
            )
        if (self.test_targets is None) != (self.test is None or self.targets is None):
            raise ValueError(
                "give test_targets (--test-targets) if, and only if, you give both targets and test"
            )
        as_memory(self.noise, self.k)
        targets, test_targets = (
            None if name is None else source(name, None, False)
            for name in (self.targets, self.test_targets)
        )
        return replace(self, states=states, test=test, targets=targets, test_targets=test_targets)

    def run(self, progress: Progress = None) -> Compression:
        methods: dict[str, Solver | Training] = {
            "solver": Solver(self.starts, effort=self.effort),
            "training": Training(
                self.epochs, learning_rate=self.learning_rate, runs=self.runs, monitor=self.test
            ),
        }
        return compress(
            self.states,
            self.k,
            self.encoder_ancillas,
            self.decoder_ancillas,
            self.seed,
            noise=self.noise,
            targets=self.targets,
            architecture=self.architecture,
            method=methods[checks.choice("method", self.method, methods)],
            cross_validate=self.test is None,
            device=self.device,
            progress=progress,
        )

    @property
    def scored(self) -> Any:
        """The test states, with their targets."""
        return None if self.test is None else with_targets("test", self.test, self.test_targets)

    def summary(self, result: Compression) -> Summary:
        return summarize(result, test=self.scored)


def _several(texts: Any) -> tuple[str, ...]:
    """An option that the command line repeats, and a sweep gives once."""
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


@dataclass(frozen=True, eq=False, kw_only=True)
class OnCounts(Task):
    """A task that starts from files of counts."""

    counts: Any
    add: Any = None
    target: Any = None
    circular: str | None = None
    sheet: str | None = None
    columns: dict[str, str] | None = None
    shots: int | None = None
    plates: str | None = None
    bases: str | None = None
    condition: str | None = None
    readout_error: str | None = None
    readout_calibration: str | None = None
    level: float = LEVEL

    @property
    def files(self) -> list[str | None]:
        readout = self.readout_error, self.readout_calibration
        return [self.counts, *_several(self.add), self.bases, *readout]

    def with_counts(self, find: Finder, *more: str) -> Self:
        checks.number("level", self.level, 0, 1)
        wanted = ("circular", "sheet", "shots", "plates", "bases", "condition", *more)
        options = {name: getattr(self, name) for name in wanted}
        options["columns"] = self.columns and _Frozen(self.columns)
        counts = find(
            names.find_counts,
            (self.counts, *_several(self.add)),
            _Frozen(options),
            self.readout_error,
            self.readout_calibration,
        )
        return replace(self, counts=counts, add=None, readout_error=None, readout_calibration=None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(OnCounts):
    prior: Any = "adaptive"
    observables: Any = None
    entanglement: bool = False
    sites: str | None = None
    widen: bool = True
    fit_apparatus: bool = True

    def loaded(self, find: Finder = directly) -> Self:
        task = self.with_counts(find)
        require_a_state(counts := task.counts)
        sites = self.sites
        dims = counts.dims
        if kept := names.whole_numbers("sites", sites):
            dims = tuple(dims[site] for site in checks.sites("sites", kept, len(dims)))
            if counts.tally.multinomial and counts.apparatus.local:
                counts, sites = counts.marginal(kept), None
        check_size(counts.dims)
        target = None if self.target is None else find(names.find_target, self.target, dims)
        asked = _several(self.observables)
        if asked:
            asked = find(names.find_observables, asked, checks.qubits("the state", math.prod(dims)))
        prior = find(names.find_prior, self.prior, PRIOR_NAMES)
        return replace(
            task, counts=counts, sites=sites, target=target, prior=prior, observables=asked
        )

    def run(self, progress: Progress = None) -> Posterior:
        posterior = estimate(
            self.counts,
            self.prior,
            self.seed,
            widen=self.widen,
            fit_apparatus=self.fit_apparatus,
            device=self.device,
            progress=progress,
        )
        kept = names.whole_numbers("sites", self.sites)
        return posterior.reduced(kept) if kept else posterior

    def summary(self, result: Posterior) -> Summary:
        asked = _several(self.observables), self.entanglement
        return result.summary(Question(self.target, None, self.level, *asked))


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimateProcess(OnCounts):
    states: str | None = None
    lossy: bool | None = None
    preparation_error: float | str | None = None
    widen: bool = True
    fit_apparatus: bool = True

    def loaded(self, find: Finder = directly) -> Self:
        task = self.with_counts(find, "states", "lossy")
        require_a_process(counts := task.counts)
        if self.preparation_error is not None:
            errors = [amount("error", text) for text in str(self.preparation_error).split(",")]
            counts = counts.with_preparation_error(errors if len(errors) > 1 else errors[0])
        inputs = counts.apparatus.input_dim
        target = self.target and find(names.find_gate, self.target)
        if target is not None:
            target = as_gate(target, inputs, counts.dim // inputs, counts.apparatus.lossy)
            target = target[0] if len(target) == 1 else target
        return replace(task, counts=counts, target=target, preparation_error=None)

    def run(self, progress: Progress = None) -> Process:
        return estimate_process(
            self.counts,
            self.seed,
            widen=self.widen,
            fit_apparatus=self.fit_apparatus,
            device=self.device,
            progress=progress,
        )

    def summary(self, result: Process) -> Summary:
        return summarize(result, target=self.target, level=self.level)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shadowing(OnCounts):
    observables: Any = None
    energy: str | None = None
    entropy: bool = False
    sites: str | None = None

    def loaded(self, find: Finder = directly) -> Self:
        task, kept = self.with_counts(find), names.whole_numbers("sites", self.sites)
        counts = task.counts.marginal(kept) if kept else task.counts
        n = len(counts.dims)
        asked = find(names.find_observables, _several(self.observables), n)
        asked += (find(names.find_energy, self.energy, n),) if self.energy else ()
        target = self.target and find(names.find_large_target, self.target, n)
        return replace(task, counts=counts, target=target, observables=asked, energy=None)

    def run(self, progress: Progress = None) -> Shadow:
        return shadow(self.counts)

    @property
    def question(self) -> Question:
        return Question(self.target, None, self.level, self.observables, self.entropy)

    def summary(self, result: Shadow) -> Summary:
        return result.summary(self.question)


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
            asked = find(names.find_observables, _several(self.observables), guess)
            asked += (find(names.find_energy, self.energy, guess),) if self.energy else ()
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
            observables=_several(self.observables or self.energy) or None,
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


TASKS: dict[str, type[Task]] = {
    "compress": Compress,
    "estimate": Estimate,
    "process": EstimateProcess,
    "shadow": Shadowing,
    "plan": Planning,
    "simulate": Simulate,
}
