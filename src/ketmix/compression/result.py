"""What `compress` returns."""

from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketmix.compression import objective
from ketmix.compression.architecture import Architecture
from ketmix.compression.baseline import best_fixed_state, fixed_state_fidelity
from ketmix.compression.memory import Memory
from ketmix.compression.targets import Targeted, wanted, with_targets
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Ensemble, Source, SourceLike, as_ensemble
from ketmix.core.fields import SLACK, Fields, close
from ketmix.core.origin import Origin
from ketmix.core.printing import decimals, fidelity_text, plus_minus, rounded_up
from ketmix.core.records import Recordable
from ketmix.core.results import Question, Result, Summary, attributes, reading_figures

RESCORING_WORK, RESCORING_VECTORS = 2**27, 2**16
"""The most multiplications, and vectors, for which loading finds the fidelity again."""
NOTABLE_GAP = 1e-7
"""Closer than this to the bound, a search that was cut short has too little to gain for a note."""


class Stop(StrEnum):
    """Why a run ended."""

    BOUND = "met the upper bound"
    CONVERGED = "converged"
    STEP_LIMIT = "reached the step limit"
    RESTRICTED = "searched a reduced family of encoders"
    EPOCHS = "finished its epochs"
    CONSTRUCTED = "constructed, not optimised"


_RECORDED_STOPS = {
    Stop.BOUND: "bound",
    Stop.CONVERGED: "converged",
    Stop.STEP_LIMIT: "step limit",
    Stop.RESTRICTED: "restricted",
    Stop.EPOCHS: "epochs",
    Stop.CONSTRUCTED: "constructed",
}


@dataclass(frozen=True)
class HeldOut(Recordable, kind="held-out fidelity"):
    """The cross-validated fidelity of `states` states, each left out of the fit that scored it.

    Repeats count as one state. `mean` +- 2 `stderr` is built to cover the fidelity on new states
    at least 90% of the time, so `stderr` holds more than the scatter of the scores.

    >>> km.compress(np.eye(4)[:3], k=1, rng=0).held_out.states
    3
    """

    mean: float
    stderr: float
    states: int

    def to_record(self) -> dict[str, Any]:
        return {"mean": self.mean, "stderr": self.stderr, "states": self.states}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(fields.fraction("mean"), fields.number("stderr"), fields.integer("states", 1))


def _add_noise(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"noise": None, "unaware_fidelity": None}


@dataclass(frozen=True, eq=False, repr=False)
class Compression(Result, Recordable, kind="compression", version=2, upgrades=[_add_noise]):
    """An encoder and decoder for a source, and how good they are.

    fidelity: the source's average of <psi| decoder(encoder(psi)) |psi>, or for mixed states of
        the entanglement fidelity.
    upper_bound: the spectral bound s_m, which no encoder and decoder exceed.
    span: the dimension that the source's states span.
    held_out: the fidelity to expect on new states, if the source is finite.
    curves: under `Training`, each run's infidelity after each epoch.
    noise: the channel between the two, on all the latent qubits.
    unaware_fidelity: what the pair that is best without that noise keeps through it.
    origin: the method, its version and the seed.

    >>> result = km.compress(np.eye(4)[:2], k=1, rng=0)
    >>> result.decoder.shape, result.converged
    ((1, 4, 2), True)
    >>> result.score_each(np.eye(4)[1:3]).round(6)
    array([1., 0.])
    """

    source: Source
    architecture: Architecture
    encoder: Channel
    decoder: Channel
    fidelity: float
    upper_bound: float
    span: int
    stop: Stop
    steps: int
    held_out: HeldOut | None = None
    curves: np.ndarray | None = None
    origin: Origin | None = field(default=None, kw_only=True)
    noise: Memory | None = field(default=None, kw_only=True)
    unaware_fidelity: float | None = field(default=None, kw_only=True)

    @property
    def targets(self) -> np.ndarray | None:
        """The (N, d) kets that the states are to become, if those are not the states."""
        return self.source.targets if isinstance(self.source, Targeted) else None

    @property
    def plain(self) -> bool:
        """Whether this is compression alone: through fewer, perfect qubits, and back."""
        return self.noise is None and self.targets is None

    @property
    def k(self) -> int:
        return self.architecture.k

    @property
    def encoder_ancillas(self) -> int:
        return self.architecture.encoder_ancillas

    @property
    def decoder_ancillas(self) -> int:
        return self.architecture.decoder_ancillas

    @property
    def converged(self) -> bool:
        return self.stop in (Stop.BOUND, Stop.CONVERGED)

    @property
    def objective(self) -> str:
        return "fidelity" if wanted(self.source).pure else "entanglement fidelity"

    @property
    def small_sample(self) -> bool:
        """Whether the states are fewer than the d^2 that it takes to fix a channel."""
        # A single mixed state is no sample: it names the entanglement that is to be kept.
        if not isinstance(self.source, Ensemble) or (
            len(self.source) == 1 and not self.source.pure
        ):
            return False
        return bool(1 / (self.source.weights**2).sum() < self.source.dim**2 - 1e-6)

    @property
    def isometric_guarantee(self) -> float | None:
        """The fraction of the optimum that an isometric decoder is sure to reach.

        For pure states this is 1 - (1 - 1/m)(1 - s_m), by Theorem H.2 of the compression paper. For
        mixed states it is s_m, since keeping the top eigenvectors has entanglement fidelity at
        least s_m^2. With noise or targets the theorem does not apply, and this is None.
        """
        if not self.plain:
            return None
        return 1 - (1 - self.source.pure / 2**self.k) * (1 - self.upper_bound)

    @cached_property
    def fidelities(self) -> np.ndarray | None:
        """Each state's fidelity, or None for a continuous source."""
        if not isinstance(self.source, Ensemble):
            return None
        return self.score_each(self.source)

    @cached_property
    def baseline_state(self) -> np.ndarray:
        """The best ket to prepare when nothing is sent."""
        return best_fixed_state(wanted(self.source))

    @cached_property
    def baseline(self) -> float:
        """The fidelity of sending nothing and preparing `baseline_state`.

        It is the top eigenvalue of the average of rho^2: for pure states, of the average state.

        >>> round(km.keep_and_reset(np.eye(4), 1).baseline, 6)
        0.25
        """
        return self.baseline_on(self.source)

    def baseline_on(self, states: SourceLike, targets: SourceLike | None = None) -> float:
        """The fidelity of preparing that same `baseline_state` in place of other states.

        >>> result = km.keep_and_reset(km.Ensemble(np.eye(4)[:2], [3, 1]), 1)
        >>> round(result.baseline_on([[0.6, 0.8, 0, 0]]), 6)
        0.36
        """
        other = self._matching(with_targets("states", states, targets))
        return fixed_state_fidelity(self.baseline_state, wanted(other))

    @property
    def encoder_unitary(self) -> np.ndarray:
        """U of the compression paper's Definition 3.1, on n + n_B qubits.

        Input then ancillas go in; latent then discarded qubits come out.
        """
        return self.encoder.unitary(2**self.encoder_ancillas)

    @property
    def decoder_unitary(self) -> np.ndarray:
        """V of the compression paper's Definition 3.1, on k + n_E qubits.

        Latent qubits then ancillas go in; output then discarded qubits come out.
        """
        if self.decoder.shape[2] != 2**self.k:
            raise ValueError("the decoder's input is not k qubits; use decoder.stinespring()")
        return self.decoder.unitary(2**self.decoder_ancillas)

    def score(self, source: SourceLike, targets: SourceLike | None = None) -> float:
        """F on other states, (N, d) or (N, d, d), with their `targets` and the same noise."""
        terms = self._matching(with_targets("source", source, targets)).terms
        return objective.average_fidelity(terms, self.encoder, self.decoder, self.noise)

    def score_each(self, states: SourceLike, targets: SourceLike | None = None) -> np.ndarray:
        """The (N,) fidelities of some other states, (N, d) or (N, d, d)."""
        (term,) = self._matching(
            with_targets("states", as_ensemble("states", states), targets)
        ).terms
        return objective.term_fidelities(term, self.encoder, self.decoder, self.noise).clip(0, 1)

    def _matching(self, other: Source) -> Source:
        if self.targets is not None and not isinstance(other, Targeted):
            raise ValueError(
                "this pair maps states to targets, so other states need theirs: "
                "score(states, targets), or --test-targets with ketmix compress"
            )
        if other.dim != self.source.dim:
            raise ValueError(
                f"the states have dimension {other.dim}; the encoder takes {self.source.dim}"
            )
        return other

    takes = "test"

    def figures(self) -> dict[str, Any]:
        names = "fidelity upper_bound objective isometric_guarantee converged stop small_sample"
        return {
            **attributes(self, names),
            "baseline": self.baseline,
            **({"unaware_fidelity": self.unaware_fidelity} if self.noise else {}),
            **asdict(self.architecture),
            **reading_figures(self.source.reading),
            "held_out": self.held_out and asdict(self.held_out),
        }

    def summary(self, question: Question) -> Summary:
        return self.scored(super().summary(question), question)

    def scored(self, summary: Summary, question: Question) -> Summary:
        """`summary` with this pair's fidelity on the question's test states, if it has any."""
        if question.test is None:
            return summary
        score, baseline = self.score(question.test), self.baseline_on(question.test)
        row = "test states", f"{score:.9f}  (1 - F = {1 - score:.3e}; baseline {baseline:.6f})"
        return replace(
            summary,
            sentence=f"{summary.sentence} The test states keep {fidelity_text(score)}.",
            table=[*summary.table[:3], row, *summary.table[3:]],
            figures=summary.figures | {"test_fidelity": score, "test_baseline": baseline},
        )

    def headline(self) -> str:
        n, k, held = self.architecture.n, self.k, self.held_out
        new = f" New states can expect {plus_minus(held.mean, held.stderr)}." if held else ""
        task = f"Compressing {n} qubits to {k}"
        if not self.plain:
            goal = "" if self.targets is None else " to their targets"
            memory = f"{k} {'noisy ' * bool(self.noise)}qubit{'s' * (k > 1)}"
            task = f"Sending {n}-qubit states through {memory}{goal}"
        return (
            f"{task} keeps {self.objective} {fidelity_text(self.fidelity)}; "
            f"nothing can exceed {rounded_up(self.upper_bound, decimals(self.fidelity))}.{new}"
        )

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            ("source", repr(self.source)),
            ("ancillas", f"{self.encoder_ancillas} to encode, {self.decoder_ancillas} to decode"),
            (self.objective, f"{self.fidelity:.9f}  (1 - F = {1 - self.fidelity:.3e})"),
            (
                "upper bound",
                f"{self.upper_bound:.9f}  (gap {self.upper_bound - self.fidelity:.3e})",
            ),
            ("baseline", f"{self.baseline:.9f}  (sending nothing)"),
        ]
        if (share := self.isometric_guarantee) is not None:
            rows.append(("isometric decoder", f"reaches at least {share:.4%} of the optimum"))
        if self.noise and (unaware := self.unaware_fidelity) is not None:
            gain = f"{unaware:.9f}  (1 - F = {1 - unaware:.3e}; gain {self.fidelity - unaware:.3e})"
            rows += [("noise", repr(self.noise)), ("noiseless design", gain)]
        solver = f"{self.stop} after {self.steps} steps" if self.steps else str(self.stop)
        rows.append(("solver", solver))
        if self.held_out:
            figure = plus_minus(self.held_out.mean, self.held_out.stderr)
            loss = 1 - self.held_out.mean
            rows.insert(3, ("held out", f"{figure}  (cross-validated; 1 - F = {loss:.1e})"))
        return rows + (self.source.reading.rows() if self.source.reading else [])

    def notes(self) -> list[str]:
        notes = []
        if self.fidelity < self.baseline - SLACK:
            notes.append(
                f"This is worse than sending nothing: it keeps {fidelity_text(self.fidelity)}, and "
                f"preparing the best fixed state keeps {fidelity_text(self.baseline)}."
            )
        if self.small_sample:
            d = self.source.dim
            notes.append(
                f"The sample is too small to fix the encoder: that takes at least {d**2} states, "
                f"and these span {self.span} of {d} dimensions. The fidelity holds for these "
                "states; for new ones, go by a held-out figure."
            )
        if (held := self.held_out) and abs(self.fidelity - held.mean) > held.stderr:
            cause = "The pair is overfitted" if held.mean < self.fidelity else "The fit is unstable"
            notes.append(
                f"{cause}: it keeps {fidelity_text(self.fidelity)} of these states, but states "
                f"left out of the fit keep {plus_minus(held.mean, held.stderr)}. For new states, "
                "quote the held-out figure."
            )
        room = self.upper_bound - self.fidelity > NOTABLE_GAP
        if room and self.stop in (Stop.STEP_LIMIT, Stop.RESTRICTED):
            notes.append(
                f"The solver {self.stop}. The fidelity is achieved, but more effort may raise it."
            )
        return notes

    def to_record(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "architecture": self.architecture,
            "encoder": self.encoder,
            "decoder": self.decoder,
            "fidelity": self.fidelity,
            "upper_bound": self.upper_bound,
            "span": self.span,
            "stop": _RECORDED_STOPS[self.stop],
            "steps": self.steps,
            "held_out": self.held_out,
            "learning_curves": self.curves,
            "origin": self.origin,
            "noise": self.noise,
            "unaware_fidelity": self.unaware_fidelity,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        stops = {name: stop for stop, name in _RECORDED_STOPS.items()}
        source = fields.part("source", Source)
        result = cls(
            source,
            fields.part("architecture", Architecture),
            fields.part("encoder", Channel),
            fields.part("decoder", Channel),
            fields.fraction("fidelity"),
            fields.fraction("upper_bound"),
            fields.integer("span", 1, source.dim),
            stops[fields.choice("stop", stops)],
            fields.integer("steps"),
            fields.optional("held_out", fields.part, HeldOut),
            fields.optional("learning_curves", fields.fractions, [None, None]),
            origin=fields.optional("origin", fields.part, Origin),
            noise=fields.optional("noise", fields.part, Memory),
            unaware_fidelity=fields.optional("unaware_fidelity", fields.fraction),
        )
        result._check_shapes(fields)
        result._check_fidelity(fields)
        return result

    def _check_shapes(self, fields: Fields) -> None:
        shape, encoder, decoder = self.architecture, self.encoder.shape, self.decoder.shape
        d, m = 2**shape.n, 2**shape.k
        received, sent = self.noise.shape[1:] if self.noise else (m, m)
        fields.require(
            (self.source.dim, encoder[1:], sent, decoder[1:]) == (d, (m, d), m, (d, received)),
            f"the source and channels do not have the dimensions of the architecture {shape}",
        )
        # The channels of circuits may have more operators, from measured ancillas.
        most = shape.decoder_operators_for(received)
        within = encoder[0] <= shape.encoder_operators and decoder[0] <= most
        fields.require(
            within or self.stop is Stop.CONSTRUCTED,
            f"the channels need more ancillas than the architecture {shape} has",
        )

    def _check_fidelity(self, fields: Fields) -> None:
        claim = f"the fidelity {self.fidelity:.9f}"
        fields.require(
            self.fidelity <= self.upper_bound + SLACK,
            f"{claim} is above its bound, {self.upper_bound:.9f}",
        )
        source, (encoders, m, d), decoders = self.source, self.encoder.shape, self.decoder.shape[0]
        vectors = source.states.size // d if isinstance(source, Ensemble) else d
        work = vectors * m * (d * (encoders + decoders) + encoders * decoders)
        if work <= RESCORING_WORK and vectors <= RESCORING_VECTORS:
            found = self.score(source)
            fields.require(
                close(self.fidelity, found), f"{claim} is not that of the channels, {found:.9f}"
            )


def parts_of(result: Compression) -> dict[str, Any]:
    """The fields that `result` has as a `Compression`, without those of a subclass."""
    return {part.name: getattr(result, part.name) for part in fields(Compression)}
