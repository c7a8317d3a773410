"""Find the records of a qiskit-experiments run, in whichever form it comes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ketmix.core import checks
from ketmix.measurements.qiskit import decoding

SEVERAL = (
    "the data holds several experiments; pass one at a time, such as one of its child_data() "
    "after a run with flatten_results=False"
)
_WHOLE = "ExperimentData"
_MARKS = {"m_idx", "p_idx", "state_label", "composite_metadata"}


@dataclass(frozen=True)
class Record:
    """One circuit's counts and metadata. `path` leads to its experiment, through any batches."""

    counts: Mapping[str, Any]
    metadata: Mapping[str, Any]
    path: tuple[int, ...]

    def shots(self) -> Iterator[tuple[int, float]]:
        """Each outcome, as a number whose bit i is clbit i, and its count."""
        counts = [checks.number(f"the count of {key!r}", n) for key, n in self.counts.items()]
        if sum(counts) < 1.5 and not all(count.is_integer() for count in counts):
            raise ValueError("a record's 'counts' are probabilities; multiply them by its shots")
        for key, count in zip(self.counts, counts, strict=True):
            bits = key.replace(" ", "")
            if not bits or not (bits.startswith("0x") or set(bits) <= {"0", "1"}):
                raise ValueError(f"the outcome {key!r} must be bits, or hexadecimal after 0x")
            yield int(bits, 16 if bits.startswith("0x") else 2), count


@dataclass(frozen=True)
class Source:
    """Records, with the run's metadata and its live or encoded experiment if those came too."""

    layout: str
    records: list[Record]
    metadata: Mapping[str, Any] | None = None
    experiment: Any = None
    ignored: dict[str, str] = field(default_factory=dict)

    def qubits(self, path: tuple[int, ...], key: str) -> list[int] | None:
        """The physical qubits that one experiment lists under `key`. Bare records have none."""
        if self.metadata is None or (self.experiment is None and not self._names_qubits()):
            return None
        metadata = self.metadata
        for index in path:
            metadata = metadata["component_metadata"][index]
        return [checks.integer(key, qubit) for qubit in metadata[key]]

    def _names_qubits(self) -> bool:
        return bool({"m_qubits", "component_metadata"} & set(self.metadata or ()))


def recognises(document: Any) -> bool:
    """Whether a parsed JSON document holds qiskit-experiments' data."""
    return any(
        _is_record(node) or decoding.class_name(node) == _WHOLE
        for node in decoding.containers(document)
    )


def find(data: Any) -> Source:
    if callable(getattr(data, "data", None)):
        records = list(map(_record, data.data()))
        return Source("qiskit-experiments ExperimentData", records, data.metadata, data.experiment)
    if decoding.class_name(data) == _WHOLE:
        return _whole(decoding.settings(data))
    if isinstance(data, Mapping):
        return find([data]) if _is_record(data) else _inside(data)
    items = list(data)
    if not _holds_records(items) and recognises(items):
        return _inside(items)
    return Source("qiskit-experiments records", list(map(_record, items)))


def _is_record(node: Any) -> bool:
    match node:
        case {"counts": _, "metadata": Mapping() as metadata}:
            return not _MARKS.isdisjoint(metadata)
    return False


def _holds_records(node: Any) -> bool:
    return isinstance(node, list) and any(map(_is_record, node))


def _record(entry: Mapping[str, Any]) -> Record:
    metadata, path = entry["metadata"], []
    while "composite_metadata" in metadata:
        if metadata.get("composite_clbits") or len(metadata["composite_metadata"]) != 1:
            raise ValueError(SEVERAL)
        path.append(checks.integer("composite_index", metadata["composite_index"][0]))
        metadata = metadata["composite_metadata"][0]
    return Record(entry["counts"], metadata, tuple(path))


def _whole(content: Mapping[str, Any]) -> Source:
    """Only the run's own records are taken: its children hold copies of them."""
    if missing := sorted({"_result_data", "_db_data", "_experiment"} - set(content)):
        raise ValueError(
            f"this ExperimentData's JSON has no {missing[0]!r}, so it is from a version of "
            "qiskit-experiments that ketmix does not know; load it with ExperimentDecoder and "
            "pass the object to Counts.from_qiskit"
        )
    return Source(
        "qiskit-experiments ExperimentData as JSON",
        list(map(_record, decoding.settings(content["_result_data"])["_container"])),
        decoding.settings(content["_db_data"])["metadata"],
        content["_experiment"],
    )


def _inside(document: Any) -> Source:
    """The one run in a document of the user's own making."""
    nodes = list(decoding.containers(document, opaque=_WHOLE))
    runs = [n for n in nodes if _holds_records(n) or decoding.class_name(n) == _WHOLE]
    if len(runs) > 1:
        raise ValueError("the data holds several runs; save each in a file of its own")
    if not runs:
        raise ValueError("the data holds no list of records; pass ExperimentData or its .data()")
    source = find(runs[0])
    if source.experiment is None and any(map(_is_special_basis, nodes)):
        raise ValueError(
            "a custom or mitigated measurement basis is saved beside these records; save the "
            "whole ExperimentData instead, which ties it to them"
        )
    for key, value in document.items() if isinstance(document, Mapping) else enumerate(document):
        if not recognises(value):
            source.ignored[str(key)] = "no part of Qiskit's data"
    return source


def _is_special_basis(node: Any) -> bool:
    name = decoding.class_name(node) or ""
    plain = name == "PauliMeasurementBasis" and not decoding.settings(node)
    return name.endswith("Basis") and not plain
