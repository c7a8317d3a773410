"""qiskit-experiments' tomography data, as plain tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.reading import Reading
from ketmix.measurements import labels
from ketmix.measurements.qiskit import bases as qiskit_bases
from ketmix.measurements.qiskit import preparations
from ketmix.measurements.qiskit import records as qiskit_records
from ketmix.measurements.qiskit.bases import Basis
from ketmix.measurements.qiskit.readout import SITE_QUBITS, calibration_tallies, plain_confusion
from ketmix.measurements.qiskit.records import Record, Source, recognises

__all__ = ["Run", "parse", "plain_confusion", "recognises"]

_PAULI_ORDER = "ZXY"
_Table = Mapping[tuple[int, ...], Mapping[str, float]]


@dataclass(frozen=True)
class Run:
    """`table` and `bases` as `Counts.from_bases` takes them, and any readout error.

    confusion: a matrix for each site, from a calibration or from the basis's mitigator.
    tallies: the calibration's (sites, 2, 2) counts of reading x when y was prepared.
    states: for a process, as `Counts.from_preparations` takes them with the `table`.
    """

    table: Mapping[Any, Any]
    bases: Mapping[str, Any]
    confusion: np.ndarray | None
    reading: Reading
    tallies: np.ndarray | None = None
    states: Mapping[str, Any] | None = None


def parse(data: Any, condition: str | None = None) -> Run:
    """From `ExperimentData` or its `.data()`, live or as parsed JSON. Site 0 is the last qubit."""
    try:
        return _run(qiskit_records.find(data), condition)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(
            "the data is not that of a StateTomography or a ProcessTomography, or lacks a part of "
            f"it: each record needs 'counts', and 'metadata' with 'clbits' and 'm_idx' ({error!r})"
        ) from error


def _run(source: Source, condition: str | None) -> Run:
    records = _tomography(source)
    table, path = _table(records, condition), records[0].path
    qubits = source.qubits(path, "m_qubits")
    if qubits is not None and len(qubits) != len(records[0].metadata["m_idx"]):
        raise ValueError(f"the experiment measures the qubits {qubits}, and its records do not")
    basis = qiskit_bases.resolve(source.experiment, path, qubits or [], list(table))
    confusion = None if basis.confusion is None else np.array(basis.confusion[::-1])
    reading = _reading(source, records, basis, qubits, condition)
    run = _calibrated(Run(*_named(table, basis), confusion, reading), source, qubits)
    if "p_idx" not in records[0].metadata:
        return run
    groups: dict[tuple[int, ...], list[Record]] = defaultdict(list)
    for record in records:
        groups[tuple(checks.integer("p_idx", i) for i in record.metadata["p_idx"])].append(record)
    prepared = source.qubits(path, "p_qubits")
    names, states, kind = preparations.resolve(source.experiment, path, prepared, groups)
    tables = {
        names[key]: _named(_table(group, condition, False), basis)[0]
        for key, group in groups.items()
    }
    reading = replace(run.reading, used=run.reading.used | {"p_idx": kind})
    return replace(run, table=tables, states=states, reading=reading)


def _tomography(source: Source) -> list[Record]:
    """The records of the one state or process that was measured."""
    records = [record for record in source.records if "m_idx" in record.metadata]
    if not records:
        raise ValueError("the data is not that of a StateTomography: no record has an 'm_idx'")
    shapes = {
        (
            r.path,
            *(len(r.metadata.get(key, ())) for key in ("m_idx", "p_idx", "clbits")),
            *_heralds(r),
        )
        for r in records
    }
    if len(shapes) > 1:
        raise ValueError(qiskit_records.SEVERAL)
    first: dict[tuple[int, ...], Mapping[str, Any]] = {}
    for record in records:
        other = first.setdefault(
            (*record.metadata["m_idx"], *record.metadata.get("p_idx", ())), record.metadata
        )
        for key in other.keys() | record.metadata.keys():
            if repr(other.get(key)) != repr(record.metadata.get(key)):
                raise ValueError(
                    f"records of one setting differ in {key!r}, so they may be of different "
                    "states; read each run alone, and add the counts if the state is the same"
                )
    return records


def _heralds(record: Record) -> list[int]:
    return sorted(set(record.metadata.get("cond_clbits") or ()))


def _bits(outcome: int, clbits: Sequence[int]) -> str:
    return "".join(str(outcome >> clbit & 1) for clbit in reversed(clbits))


def _table(records: list[Record], condition: str | None, check: bool = True) -> _Table:
    """The counts for each `m_idx`, of the shots whose heralding bits read `condition`."""
    heralds = _heralds(records[0])
    table: dict[tuple[int, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    seen = set()
    for record in records:
        setting = tuple(checks.integer("m_idx", index) for index in record.metadata["m_idx"])
        row = table[setting]
        for outcome, count in record.shots():
            seen.add(heralded := _bits(outcome, heralds))
            if heralded == (condition or ""):
                row[_bits(outcome, record.metadata["clbits"])] += count
    if check:
        _check_condition(condition, heralds, sorted(seen))
    return table


def _check_condition(condition: Any, heralds: list[int], seen: list[str]) -> None:
    if not heralds and condition is not None:
        raise ValueError(
            "the experiment has no conditional_circuit_clbits; leave out condition= (--condition)"
        )
    if heralds and condition not in seen:
        cause = (
            f"the experiment has one state for each value of its heralding clbits {heralds}"
            if condition is None
            else f"condition was {condition!r}, which the heralding clbits {heralds} never read"
        )
        raise ValueError(
            f"{cause}; choose one of {', '.join(map(repr, seen[:16]))} with condition= "
            "(--condition on the command line). As in Qiskit, the lowest clbit comes last"
        )


def _named(table: _Table, basis: Basis) -> tuple[dict[Any, Any], Mapping[str, Any]]:
    """The table with a name for each site's measurement, and what the names stand for."""
    if basis.povms is None:
        if max(map(max, table)) >= len(_PAULI_ORDER):
            raise ValueError(
                "an 'm_idx' is above 2, so the basis is not the Pauli basis; pass the whole "
                "ExperimentData, which holds the basis, or use Counts.from_bases"
            )
        rows = {"".join(_PAULI_ORDER[i] for i in key[::-1]): row for key, row in table.items()}
        return rows, labels.PAULI
    names = [{i: f"qubit {q} basis {i}" for i in povms} for q, povms in enumerate(basis.povms)]
    return (
        {tuple(names[q][i] for q, i in enumerate(key))[::-1]: row for key, row in table.items()},
        {names[q][i]: povm for q, povms in enumerate(basis.povms) for i, povm in povms.items()},
    )


def _calibrated(run: Run, source: Source, qubits: list[int] | None) -> Run:
    """With the readout calibration that was run beside the tomography, if there is one."""
    records = [record for record in source.records if _is_calibration(record)]
    if not records:
        return run
    reading = run.reading
    if run.confusion is not None or run.bases is not labels.PAULI:
        ignored = reading.ignored | {"state_label": "the basis already says what is read"}
        return replace(run, reading=replace(reading, ignored=ignored))
    tallies = calibration_tallies(source, records, qubits, len(next(iter(run.table))))
    used = reading.used | {"state_label": "readout calibration, applied qubit by qubit"}
    assumed = (
        "bare records do not give measurement_indices, so the qubits are assumed to be measured "
        "in the order in which they were calibrated",
    ) * (qubits is None)
    reading = replace(reading, used=used, conventions=reading.conventions + assumed)
    confusion = tallies / tallies.sum(axis=1, keepdims=True)
    return replace(run, confusion=confusion, tallies=tallies, reading=reading)


def _is_calibration(record: Record) -> bool:
    return "state_label" in record.metadata and "m_idx" not in record.metadata


def _reading(
    source: Source,
    records: list[Record],
    basis: Basis,
    qubits: list[int] | None,
    condition: str | None,
) -> Reading:
    clbits, heralds = list(records[0].metadata["clbits"]), _heralds(records[0])
    meaning = "0 = Z, 1 = X, 2 = Y" if basis.povms is None else f"the matrices of {basis.name!r}"
    used = {"counts": f"clbits {clbits} of {len(records)} circuits", "m_idx": meaning}
    ignored = source.ignored | basis.ignored
    if qubits is not None:
        used[SITE_QUBITS] = ", ".join(map(str, qubits[::-1]))
    if heralds:
        used["cond_clbits"] = f"only the shots in which clbits {heralds[::-1]} read {condition}"
    if basis.confusion is not None:
        used["mitigator"] = "the basis's readout error"
    if min(clbits) > len(heralds):
        ignored["other clbits"] = "the circuit's own measurements, summed over"
    if others := len(source.records) - len(records) - sum(map(_is_calibration, source.records)):
        ignored["other records"] = f"{others} that are neither tomography nor calibration"
    order = "site 0 is the last measured qubit: sites run in the reverse of Qiskit's order"
    return Reading(source.layout, used, ignored, (order, *basis.conventions))
