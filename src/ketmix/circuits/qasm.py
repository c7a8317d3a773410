"""Circuits of U and CNOT gates as OpenQASM 3 text that other frameworks load.

No text with a CNOT suits all three importers. Qiskit knows a CNOT only from `include` or from
`ctrl @`; PennyLane refuses the first, and Cirq the second.
"""

from collections.abc import Iterator
from typing import Any

from ketmix.core import checks

FRAMEWORKS = ("qiskit", "cirq", "pennylane")

_BIT_ORDER = (
    "Bit order: qubit 0 is the least significant bit of an amplitude's index.",
    "Qiskit: Statevector has this order.",
    "Cirq: give qubit_order from the highest qubit down, as in [q_2, q_1, q_0].",
    "PennyLane: give the wires from the highest qubit down, as in [q2, q1, q0].",
)


def text(circuit: Any, comments: list[str], framework: str | None = None) -> str:
    """The circuit, with `comments` and then the bit order below the version line.

    With no `framework`, or "cirq", the text loads in both Qiskit and Cirq, and each gate of a
    branch has its own `if`. "qiskit" keeps a branch in one block, which hardware runs sooner.
    "pennylane" has no `include`, and names its qubits q0, q1, ...

    >>> from qiskit import QuantumCircuit
    >>> from ketmix.circuits.qasm import text
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.cx(1, 0)
    >>> text(circuit, ["one gate"]).splitlines()[-3:]
    ['include "stdgates.inc";', 'qubit[2] q;', 'cx q[1], q[0];']
    """
    framework = checks.choice("framework", "cirq" if framework is None else framework, FRAMEWORKS)
    form = "{}{}" if framework == "pennylane" else "{}[{}]"
    names = {qubit: form.format("q", index) for index, qubit in enumerate(circuit.qubits)}
    names |= {bit: form.format("c", index) for index, bit in enumerate(circuit.clbits)}
    remarks = [f"// {line}" for remark in (*comments, *_BIT_ORDER) for line in remark.splitlines()]
    lines = ["OPENQASM 3.0;", *remarks, *_declarations(circuit, framework)]
    for step in circuit.data:
        if step.name == "if_else":
            lines += _branch(step, circuit, names, framework)
        else:
            lines.append(_statement(step, names, framework))
    return "\n".join(lines) + "\n"


def _declarations(circuit: Any, framework: str) -> list[str]:
    qubits, bits = circuit.num_qubits, circuit.num_clbits
    if framework == "pennylane":
        # Its importer can neither measure nor map the members of a register.
        return [f"qubit q{i};" for i in range(qubits)] + [f"bit c{i};" for i in range(bits)]
    return ['include "stdgates.inc";', f"qubit[{qubits}] q;"] + [f"bit[{bits}] c;"] * bool(bits)


def _statement(step: Any, names: dict[Any, str], framework: str) -> str:
    on = ", ".join(names[qubit] for qubit in step.qubits)
    if step.name == "u":
        angles = ", ".join(repr(float(angle)) for angle in step.params)
        return f"{'u3' if framework == 'pennylane' else 'U'}({angles}) {on};"
    if step.name == "measure":
        return f"{names[step.clbits[0]]} = measure {on};"
    if step.name in ("cx", "reset"):
        return f"{step.name} {on};"
    raise ValueError(f"the circuit holds {step.name!r}; transpile it to the gates 'u' and 'cx'")


def _branch(step: Any, circuit: Any, names: dict[Any, str], framework: str) -> Iterator[str]:
    register, value = step.operation.condition
    body, *otherwise = step.operation.blocks
    whole = circuit.cregs == [register] and len(register) == circuit.num_clbits
    if otherwise or not whole or set(body.count_ops()) - {"u", "cx"}:
        raise ValueError(
            "a branch must compare the circuit's one register with a number, have no else, and "
            "hold only the gates 'u' and 'cx'; rewrite it so"
        )
    inner = {own: names[outer] for own, outer in zip(body.qubits, step.qubits, strict=True)}
    gates = [_statement(gate, inner, framework) for gate in body.data]
    test = f"c == {value}"
    if framework == "pennylane":
        test = " & ".join(f"(c{i} == {value >> i & 1})" for i in range(len(register)))
    if framework == "cirq":
        yield from (f"if ({test}) {gate}" for gate in gates)
    else:
        yield from (f"if ({test}) {{", *(f"  {gate}" for gate in gates), "}")
