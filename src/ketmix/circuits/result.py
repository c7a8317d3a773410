"""What `to_circuits` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ketmix.circuits.simulate import Run
from ketmix.compression.result import Compression
from ketmix.core import checks
from ketmix.core.ensemble import SourceLike
from ketmix.core.printing import fidelity_text
from ketmix.core.results import Question, Result, Summary, attributes

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

ROLES = ("encoder", "decoder")


@dataclass(frozen=True, eq=False, repr=False)
class Circuits(Result):
    """Qiskit circuits of U and CNOT gates for an encoder and a decoder.

    The encoder takes qubits 0..n-1 to the latent qubits 0..k-1, and the decoder takes those back.
    All other qubits start in |0> and are discarded. States are Qiskit's own `Statevector`s.

    runs: the simulation of each circuit.
    compression: the channels that the circuits were simulated to be, and their fidelity.
    optimum: the fidelity of the result that the circuits were made for.
    dynamic_dropped: whether dynamic circuits were asked for, and short static ones made instead.

    >>> circuits = km.to_circuits(km.keep_and_reset(np.eye(4)[:2], 1), rng=0)
    >>> circuits.qasm("decoder").splitlines()[0]
    'OPENQASM 3.0;'
    """

    encoder: "QuantumCircuit"
    decoder: "QuantumCircuit"
    runs: tuple[Run, ...]
    compression: Compression
    optimum: float
    dynamic_dropped: bool = False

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

    def score(self, source: SourceLike) -> float:
        """The circuits' average fidelity on other states."""
        return self.compression.score(source)

    def round_trip(self) -> "QuantumCircuit":
        """One circuit that encodes, resets every qubit but the latent ones, and decodes."""
        from qiskit import QuantumCircuit

        pair = self.encoder, self.decoder
        circuit = QuantumCircuit(max(c.num_qubits for c in pair), max(c.num_clbits for c in pair))
        circuit.compose(self.encoder, inplace=True)
        circuit.reset(range(self.compression.k, self.encoder.num_qubits))
        return circuit.compose(self.decoder)

    def qasm(self, role: str) -> str:
        """The "encoder" or the "decoder" as OpenQASM 3, with its qubits' roles in a comment."""
        from qiskit import qasm3

        index = ROLES.index(checks.choice("role", role, ROLES))
        version, rest = qasm3.dumps(getattr(self, role), disable_constants=True).split("\n", 1)
        return (
            f"{version}\n// {role}: {self._describe(index)}\n// Other qubits start in |0> and are "
            f"discarded.\n{rest}"
        )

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
        return attributes(self, "fidelity optimum dynamic_dropped") | {
            role: {"qubits": getattr(self, role).num_qubits, **attributes(run, "cnots depth")}
            for role, run in zip(ROLES, self.runs, strict=True)
        }

    def summary(self, question: Question) -> Summary:
        return self.compression.scored(super().summary(question), question)

    def headline(self) -> str:
        return (
            f"Circuits of {self.cnots[0]} and {self.cnots[1]} CNOTs keep "
            f"{self.compression.objective} {fidelity_text(self.fidelity)}."
        )

    def rows(self) -> list[tuple[str, str]]:
        return [
            *((role, self._describe(index)) for index, role in enumerate(ROLES)),
            ("simulated", f"{self.fidelity:.9f}  (1 - F = {1 - self.fidelity:.3e})"),
            ("any CNOT count", f"{self.optimum:.9f}"),
        ]

    def notes(self) -> list[str]:
        dropped = (
            "These circuits are static, though dynamic ones were asked for. Only exact circuits "
            "can be dynamic, and the limit on CNOTs or the coupling called for short ones. For "
            "dynamic circuits, raise the limit or leave it out, and give no coupling."
        )
        return [dropped] * self.dynamic_dropped + self.compression.notes()
