"""What `to_circuits` returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ketmix.circuits import qasm
from ketmix.circuits.noise import Noise
from ketmix.circuits.noisy import Estimate
from ketmix.circuits.simulate import Run
from ketmix.compression.result import Compression
from ketmix.core import checks
from ketmix.core.ensemble import SourceLike
from ketmix.core.fields import SLACK
from ketmix.core.printing import fidelity_text, plus_minus
from ketmix.core.results import Question, Result, Summary, attributes

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

ROLES = ("encoder", "decoder")


@dataclass(frozen=True)
class UnderNoise:
    """Fidelities under a noise `model`, each a value and its sampling error.

    round_trip: as Aer would find it, where a qubit that waits for other qubits' gates is perfect.
    waiting, stored: with a storage time, the round trip with those waits counted, and the fidelity
        of keeping all n qubits for that time.
    """

    model: Noise
    round_trip: Estimate
    waiting: Estimate | None = None
    stored: Estimate | None = None

    @property
    def verdict(self) -> str:
        """Whether compressing beats storing, by more than two sampling errors."""
        if self.waiting is None or self.stored is None:
            return ""
        lead = self.waiting.value - self.stored.value
        if abs(lead) <= 2 * math.hypot(self.waiting.stderr, self.stored.stderr):
            return "is within sampling error of"
        return "beats" if lead > 0 else "loses to"


def _sampled_text(found: Estimate) -> str:
    return plus_minus(*found) if found.stderr else fidelity_text(found.value)


@dataclass(frozen=True, eq=False, repr=False)
class Circuits(Result):
    """Qiskit circuits of U and CNOT gates for an encoder and a decoder.

    The encoder takes qubits 0..n-1 to the latent qubits 0..k-1, and the decoder takes those back.
    All other qubits start in |0> and are discarded. States are Qiskit's own `Statevector`s.

    runs: the simulation of each circuit.
    compression: the channels that the circuits were simulated to be, and their fidelity.
    optimum: the fidelity of the result that the circuits were made for.
    dynamic_dropped: whether dynamic circuits were asked for, and short static ones made instead.
    curve: (CNOTs, fidelity) of the best pair of each length that the search found.
    qubits: the physical qubit of each wire, if a coupling or a back end was given.

    >>> circuits = km.to_circuits(km.keep_and_reset(np.eye(4)[:2], 1), rng=0)
    >>> circuits.qasm("decoder").splitlines()[0]
    'OPENQASM 3.0;'
    """

    encoder: QuantumCircuit
    decoder: QuantumCircuit
    runs: tuple[Run, ...]
    compression: Compression
    optimum: float
    dynamic_dropped: bool = False
    curve: tuple[tuple[int, float], ...] = ()
    qubits: tuple[int, ...] | None = None
    noise: UnderNoise | None = None
    remarks: tuple[str, ...] = ()

    @property
    def baseline(self) -> float:
        """The fidelity of sending nothing, and preparing the best fixed state."""
        return self.compression.baseline

    @property
    def noisy_fidelity(self) -> float | None:
        """Under `cnot_error` or the `backend`. `noise.round_trip.stderr` is its sampling error."""
        return None if self.noise is None else self.noise.round_trip.value

    def on_device(self) -> QuantumCircuit:
        """The round trip whose noise was modelled, on the back end's own qubits and gates."""
        if self.noise is None or self.noise.model.backend is None:
            raise ValueError("these circuits were made for no device; give to_circuits a backend")
        return self.noise.model.round_trip(self.encoder, self.decoder, self.compression.k)

    @property
    def fidelity(self) -> float:
        return self.compression.fidelity

    @property
    def cnots(self) -> tuple[int, ...]:
        """The encoder's and the decoder's CNOTs in one shot."""
        return tuple(run.cnots for run in self.runs)

    @property
    def depth(self) -> tuple[int, ...]:
        return tuple(run.depth for run in self.runs)

    def score(self, source: SourceLike, targets: SourceLike | None = None) -> float:
        """The circuits' average fidelity on other states."""
        return self.compression.score(source, targets)

    def round_trip(self) -> QuantumCircuit:
        """One circuit that encodes, resets every qubit but the latent ones, and decodes."""
        from qiskit import QuantumCircuit

        pair = self.encoder, self.decoder
        circuit = QuantumCircuit(max(c.num_qubits for c in pair), max(c.num_clbits for c in pair))
        circuit.compose(self.encoder, inplace=True)
        circuit.reset(range(self.compression.k, self.encoder.num_qubits))
        return circuit.compose(self.decoder)

    def qasm(self, role: str, framework: str | None = None) -> str:
        """The "encoder" or the "decoder" as OpenQASM 3, with its qubits' roles in a comment.

        The text loads in Qiskit and Cirq. PennyLane needs `framework="pennylane"`.
        """
        index = ROLES.index(checks.choice("role", role, ROLES))
        comments = [
            f"{role}: {self._describe(index)}",
            "Other qubits start in |0> and are discarded.",
        ]
        if self.qubits:
            comments.append(f"The physical qubits, from qubit 0: {list(self.qubits)}.")
        return qasm.text(getattr(self, role), comments, framework)

    def _describe(self, index: int) -> str:
        shape, run = self.compression.architecture, self.runs[index]
        ends = [
            f"input q[0..{shape.n - 1}]",
            f"latent q[0..{shape.k - 1}]",
            f"output q[0..{shape.n - 1}]",
        ]
        circuit = getattr(self, ROLES[index])
        cnots = f"{run.cnots} CNOTs{' a shot' * bool(circuit.num_clbits)}"
        return (
            f"{ends[index]} to {ends[index + 1]}; {circuit.num_qubits} qubits, {cnots}, "
            f"depth {run.depth}"
        )

    takes = "test"

    def figures(self) -> dict[str, Any]:
        figures = attributes(self, "fidelity optimum baseline dynamic_dropped curve qubits") | {
            role: {"qubits": getattr(self, role).num_qubits, **attributes(run, "cnots depth")}
            for role, run in zip(ROLES, self.runs, strict=True)
        }
        figures["below_baseline"] = self._below_baseline
        if noise := self.noise:
            figures |= {
                "noisy_fidelity": self.noisy_fidelity,
                "noisy_stderr": noise.round_trip.stderr,
            }
        if noise and noise.waiting and noise.stored:
            figures["storage"] = {
                "compressed": noise.waiting._asdict(),
                "uncompressed": noise.stored._asdict(),
                "verdict": noise.verdict,
            }
        return figures

    def summary(self, question: Question) -> Summary:
        return self.compression.scored(super().summary(question), question)

    def headline(self) -> str:
        sentence = (
            f"Circuits of {self.cnots[0]} and {self.cnots[1]} CNOTs keep "
            f"{self.compression.objective} {fidelity_text(self.fidelity)}"
        )
        if self.noise is None:
            return f"{sentence}."
        sentence += f", and {_sampled_text(self.noise.round_trip)} under noise."
        if self.noise.verdict:
            time, n = self.noise.model.storage_time, self.compression.architecture.n
            sentence += (
                f" Over {time:g} s, compressing {self.noise.verdict} storing all {n} qubits."
            )
        return sentence

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            *((role, self._describe(index)) for index, role in enumerate(ROLES)),
            ("simulated", f"{self.fidelity:.9f}  (1 - F = {1 - self.fidelity:.3e})"),
            ("any CNOT count", f"{self.optimum:.9f}"),
            ("sending nothing", f"{self.baseline:.9f}  (if the state were prepared perfectly)"),
        ]
        if self.qubits:
            rows.append(("physical qubits", ", ".join(map(str, self.qubits))))
        if noise := self.noise:
            found = {
                "under noise": noise.round_trip,
                "with idle time": noise.waiting,
                "storing all": noise.stored,
            }
            rows += [(label, _sampled_text(value)) for label, value in found.items() if value]
        return rows

    @property
    def _below_baseline(self) -> bool:
        """By the least favourable figure that is reported."""
        found = self.noise and (self.noise.waiting or self.noise.round_trip)
        return (found.value if found else self.fidelity) < self.baseline - SLACK

    def notes(self) -> list[str]:
        dropped = (
            "These circuits are static, though dynamic ones were asked for. Only exact circuits "
            "can be dynamic, and the limit on CNOTs or the coupling called for short ones. For "
            "dynamic circuits, raise the limit or leave it out, and give no coupling."
        )
        notes = [*self.remarks, *[dropped] * self.dynamic_dropped]
        if self._below_baseline and self.baseline <= self.fidelity:
            notes.append(
                "Under noise these circuits do worse than a perfectly prepared fixed state."
            )
        return notes + self.compression.notes()
