"""The results of ketmix's own circuits: from `SamplerV2`, as `BitArray`s, or from `get_counts`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.reading import Reading
from ketmix.core.states import is_circuit
from ketmix.measurements.qiskit.circuits import CALIBRATION, PREPARATION, REGISTER, SETTING, SUBJECT

_ASK = "give the circuits that Plan.circuits made, in the order that they ran, as circuits="


@dataclass(frozen=True)
class Samples:
    """For each setting: its sites' names, its (entries, sites) bits, and their counts.

    preparations: each setting's, for a process.
    tallies: a readout calibration's (sites, 2, 2) counts of reading x when y was prepared.
    """

    settings: list[tuple[str, ...]]
    entries: list[tuple[np.ndarray, np.ndarray]]
    tallies: np.ndarray | None
    reading: Reading
    preparations: list[str]


def recognises(data: Any) -> bool:
    """Whether this is plain results, and no data of qiskit-experiments."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    counts = isinstance(first, Mapping) and all(str(key)[:1] in ("0", "1") for key in first)
    kinds = ("PrimitiveResult", "SamplerPubResult", "BitArray", "Result")
    return bool(first and counts) if isinstance(first, Mapping) else type(first).__name__ in kinds


def parse(data: Any, circuits: Sequence[Any] | None) -> Samples:
    if type(data).__name__ == "Result":
        own = [(result.header or {}).get("metadata") for result in data.results]
        results = [data.get_counts(index) for index in range(len(own))]
    else:
        several = isinstance(data, list | tuple) or type(data).__name__ == "PrimitiveResult"
        results = list(data) if several else [data]
        own = [getattr(result, "metadata", {}).get("circuit_metadata") for result in results]
    labels = own if circuits is None else list(map(_label, circuits))
    if len(labels) != len(results):
        raise ValueError(f"there are {len(results)} results and {len(labels)} circuits; {_ASK}")
    settings, entries, calibration = [], [], []
    for index, (result, label, ran) in enumerate(zip(results, labels, own, strict=True)):
        if not (label and {SETTING, CALIBRATION} & set(label)):
            raise ValueError(f"result {index} does not say in which bases it was measured; {_ASK}")
        if any(
            ran and key in ran and ran[key] != label.get(key)
            for key in (SETTING, PREPARATION, CALIBRATION)
        ):
            raise ValueError(f"result {index} is from another circuit; {_ASK}")
        if (subject := label.get(SUBJECT)) != (first := (labels[0] or {}).get(SUBJECT)):
            raise ValueError(
                f"result 0 is of {first}, and result {index} of {subject}. Read each part alone, "
                f"as in result[:{index}], and add those of one state with +"
            )
        if SETTING in label:
            settings.append(tuple(label[SETTING].split()))
            entries.append(_bits(result, len(settings[0]), index))
        else:
            calibration.append((label[CALIBRATION], result, index))
    if not settings:
        raise ValueError("the results hold no measurement of the state")
    prepared = [label[PREPARATION] for label in labels if label and PREPARATION in label]
    if len(prepared) not in (0, len(settings)):
        raise ValueError("some of the results are of a state and some of a process")
    tallies = np.zeros((len(settings[0]), 2, 2))
    for bit, result, index in calibration:
        bits, counts = _bits(result, len(tallies), index)
        ones = counts @ bits
        tallies[:, :, bit] += np.transpose([counts.sum() - ones, ones])
    used = {REGISTER: f"the register of {len(settings)} circuits"}
    used |= {CALIBRATION: "readout calibration, applied qubit by qubit"} if calibration else {}
    reading = Reading("Qiskit results", used, {}, ("site 0 is the highest qubit",))
    return Samples(settings, entries, tallies if calibration else None, reading, prepared)


def _label(circuit: Any) -> Mapping[str, Any] | None:
    """That of a circuit, or of a pub."""
    circuit = circuit[0] if isinstance(circuit, tuple) else circuit
    return circuit.metadata if is_circuit(circuit) else None


def _bits(result: Any, n: int, index: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(result, Mapping):
        # Our register was added last, so it is the leftmost.
        keys = [str(key).split()[0] for key in result]
        counts = checks.nonnegative_array(f"result {index}", list(result.values()))
        if set(map(len, keys)) == {n} and set("".join(keys)) <= set("01"):
            return np.frombuffer("".join(keys).encode(), np.uint8).reshape(-1, n) - ord("0"), counts
    else:
        array = getattr(getattr(result, "data", None), REGISTER, result)
        if getattr(array, "size", 1) > 1:
            raise ValueError(
                f"result {index} has {array.size} sets of parameters, and so as many states; take "
                "one from each BitArray, and give the circuits as circuits="
            )
        if getattr(array, "num_bits", None) == n:
            packed = array.array.reshape(array.num_shots, -1)
            return np.unpackbits(packed, axis=1)[:, -n:], np.ones(len(packed))
    raise ValueError(f"result {index} does not hold the {n} bits of the register {REGISTER!r}")
