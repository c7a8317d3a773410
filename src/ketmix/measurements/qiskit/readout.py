"""Qiskit's readout calibrations and mitigators, in the order of sites."""

from collections import defaultdict
from typing import Any

import numpy as np

from ketmix.core.reading import Reading
from ketmix.measurements.qiskit.records import Record, Source

SITE_QUBITS = "physical qubits by site"
"""The entry of a `Reading.used` that lists them, so that a mitigator can be matched later."""


def calibration_tallies(
    source: Source, records: list[Record], qubits: list[int] | None, n: int
) -> np.ndarray:
    """(sites, 2, 2) counts of reading x when y was prepared, for the n measured `qubits`."""
    if qubits is None and {(r.path, len(r.metadata["state_label"])) for r in records} != {
        (records[0].path, n)
    }:
        raise ValueError(
            "the readout calibration is not of just the measured qubits, and bare records do not "
            "say which those are; pass the whole ExperimentData, or its JSON, and not its .data()"
        )
    by_qubit: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((2, 2)))
    for record in records:
        calibrated = source.qubits(record.path, "physical_qubits") or range(n)
        prepared = list(zip(calibrated, record.metadata["state_label"][::-1], strict=True))
        for outcome, count in record.shots():
            for clbit, (qubit, bit) in enumerate(prepared):
                by_qubit[qubit][outcome >> clbit & 1, int(bit)] += count
    tallies = np.array([by_qubit[qubit] for qubit in reversed(qubits or range(n))])
    if not tallies.sum(axis=1).all():
        raise ValueError("the readout calibration must prepare each measured qubit in both 0 and 1")
    return tallies


def plain_confusion(confusion: Any, reading: Reading | None = None) -> Any:
    """One of Qiskit's readout mitigators as matrices in site order. Anything else is unchanged.

    Where the counts' `reading` names their physical qubits, the mitigator's are matched to those.
    Otherwise its first qubit is Qiskit's qubit 0, which is the last site.
    """
    kinds = {kind.__name__ for kind in type(confusion).__mro__}
    if not kinds & {"LocalReadoutMitigator", "CorrelatedReadoutMitigator"}:
        return confusion
    covered = [int(qubit) for qubit in confusion.qubits][::-1]
    named = reading.used.get(SITE_QUBITS) if reading else None
    sites = [int(qubit) for qubit in named.split(",")] if named else covered
    local = "LocalReadoutMitigator" in kinds
    if not (set(sites) <= set(covered) if local else set(sites) == set(covered)):
        raise ValueError(
            f"the mitigator is for the physical qubits {sorted(covered)} and the counts are from "
            f"{sorted(sites)}; calibrate those, or give the matrices themselves"
        )
    if local:
        return np.array([confusion.assignment_matrix([qubit]) for qubit in sites])
    n, order = len(sites), [covered.index(qubit) for qubit in sites]
    joint = np.reshape(confusion.assignment_matrix(), (2,) * 2 * n)
    return joint.transpose(*order, *(n + axis for axis in order)).reshape(1, 2**n, 2**n)
