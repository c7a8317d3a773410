"""qiskit-experiments' tomography data, as plain tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.reading import Reading
from ketmix.estimation import labels


@dataclass(frozen=True)
class Run:
    """`table` and `bases` as `Counts.from_bases` takes them, and any readout error."""

    table: Mapping[Any, Any]
    bases: Mapping[str, Any]
    confusion: np.ndarray | None
    reading: Reading


def parse(data: Any, condition: str | None) -> Run:
    table, confusion = qiskit_table(data)
    return Run(table, labels.PAULI, confusion, Reading("qiskit-experiments"))


def plain_confusion(confusion: Any) -> Any:
    return confusion


def qiskit_table(data: Any) -> tuple[dict[str, Counter[str]], np.ndarray | None]:
    """Pauli counts with Qiskit's highest qubit first, and any calibrated confusion matrices."""
    _require_pauli(getattr(data, "experiment", None))
    table: dict[str, Counter[str]] = defaultdict(Counter)
    calibration: dict[str, Counter[str]] = defaultdict(Counter)
    try:
        for counts, metadata in _records(data.data() if hasattr(data, "data") else data):
            if "p_idx" in metadata:
                raise ValueError("the data is from process tomography; ketmix estimates states")
            if "state_label" in metadata:
                target = calibration[metadata["state_label"]]
                clbits = list(range(len(metadata["state_label"])))
            else:
                letters = {0: "Z", 1: "X", 2: "Y"}
                target = table["".join(letters[index] for index in reversed(metadata["m_idx"]))]
                clbits = metadata["clbits"]
            for key, count in counts.items():
                bits = key.replace(" ", "")
                value = int(bits, 16) if bits.startswith("0x") else int(bits, 2)
                outcome = "".join(str(value >> clbit & 1) for clbit in reversed(clbits))
                target[outcome] += checks.number(f"the count of {key!r}", count)  # type: ignore[assignment]
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(
            "the data is not from a StateTomography in the Pauli basis: each record needs "
            f"'counts', and 'metadata' with 'clbits' and an 'm_idx' of 0, 1 and 2 ({error!r})"
        ) from error
    return table, _confusion(calibration) if calibration else None


def _records(records: Any) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
    """Counts and metadata. A MitigatedStateTomography nests the metadata of its two parts."""
    experiments = set()
    for record in records:
        metadata = record["metadata"]
        parts = metadata.get("composite_metadata", [metadata])
        if "m_idx" in parts[0]:
            experiments.add(tuple(metadata.get("composite_index", ())))
        if len(experiments) > 1 or "composite_clbits" in metadata:
            raise ValueError("the data holds several experiments; pass one of its child_data()")
        yield record["counts"], parts[0]


def _require_pauli(experiment: Any) -> None:
    for part in getattr(experiment, "_experiments", [experiment]):
        basis = getattr(part, "_meas_circ_basis", None)
        if basis is not None and type(basis).__name__ != "PauliMeasurementBasis":
            raise ValueError(
                f"the experiment measures in {basis.name!r}, not the Pauli basis; use "
                "Counts.from_bases"
            )


def _confusion(calibration: Mapping[str, Counter[str]]) -> np.ndarray:
    tallies = np.zeros((len(next(iter(calibration))), 2, 2))
    for prepared, counts in calibration.items():
        for outcome, count in counts.items():
            tallies[range(len(prepared)), list(map(int, outcome)), list(map(int, prepared))] += (
                count
            )
    if not tallies.sum(axis=1).all():
        raise ValueError("the readout calibration must prepare each qubit in both 0 and 1")
    return tallies / tallies.sum(axis=1, keepdims=True)
