"""Quantum-Tomography's JSON data, with the TOML settings beside it."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.io.files import read_text, reading
from ketmix.io.kwiat import model as kwiat_model
from ketmix.io.kwiat.model import Cells, Notes, corrects_accidentals, is_unset
from ketmix.io.tables.numbers import complex_number
from ketmix.measurements.counts import Counts
from ketmix.measurements.limits import check_size

_SWITCH = "do_accidental_correction"
_UNKNOWN = "unknown to Quantum-Tomography, which ignores it too"
_SETTINGS = {
    "do_drift_correction": kwiat_model.DRIFT_OPTION,
    **dict.fromkeys(
        ("get_bell_settings", "do_error_estimation", "method", "starting_matrix", "beta"),
        kwiat_model.FIT_OPTION,
    ),
    **dict.fromkeys(("ftol", "xtol", "gtol", "maxfev"), kwiat_model.FIT_OPTION),
}
_KEYS = {
    "n_qubits",
    "n_detectors_per_qubit",
    "n_measurements_per_qubit",
    "measurement_states",
    "relative_efficiency",
    "coincidence_window",
    "crosstalk",
    "data",
}
_ENTRY_KEYS = {"basis", "counts", "integration_time", "relative_intensity", "detectors_used"}

_Entries = list[dict[str, Any]]


def json_counts(path: Path, document: dict[str, Any]) -> Counts:
    """From the parsed `document` of the file at `path`."""
    notes = Notes("Quantum-Tomography JSON")
    try:
        return _counts(document, _settings(Path(path), notes), notes)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(
            f"this Quantum-Tomography file lacks or misstates an entry: {error!r}"
        ) from error


def _settings(path: Path, notes: Notes) -> dict[str, Any]:
    """From the first TOML file beside `path` that is named after it, or has the usual name."""
    stems = path.stem, path.stem.replace("data", "conf").replace("Data", "Conf"), "conf"
    for other in (path.with_name(f"{stem}.toml") for stem in stems):
        if other.is_file():
            with reading(other):
                settings = tomllib.loads(read_text(other))
            notes.used[other.name] = "settings"
            notes.ignored |= {k: _SETTINGS.get(k, _UNKNOWN) for k in settings if k != _SWITCH}
            return settings
    notes.conventions.append(f"there is no {path.stem}.toml or conf.toml, so defaults apply")
    return {}


def _counts(document: dict[str, Any], settings: dict[str, Any], notes: Notes) -> Counts:
    entries = document["data"]
    n = checks.integer("n_qubits", document.get("n_qubits", 1), 1)
    check_size([2] * n)
    detectors = checks.integer(
        "n_detectors_per_qubit", document.get("n_detectors_per_qubit", 1), 1, 2
    )
    kets = _kets(document["measurement_states"], entries, n)
    unknown = (set(document) - _KEYS) | (set().union(*entries) - _ENTRY_KEYS)
    notes.ignored |= dict.fromkeys(sorted(unknown), _UNKNOWN)
    counts, singles = _coincidences_and_singles(entries, n, notes)
    used = _detectors_used(entries, n, detectors, notes)
    if used is None and detectors == 2 and not is_unset(document.get("crosstalk")):
        raise ValueError("crosstalk with two detectors needs 'detectors_used' in every entry")
    corrected = corrects_accidentals(_SWITCH, settings.get(_SWITCH), n, notes)
    columns = np.broadcast_arrays(
        counts,
        _column(entries, "integration_time", "in seconds", notes),
        _column(entries, "relative_intensity", "each entry's relative pump power", notes),
        _efficiencies(document.get("relative_efficiency"), detectors, used, notes),
        *_windows_and_singles(document.get("coincidence_window"), singles, corrected, used, notes),
    )
    # Of a photon's two detectors, the one with the lower number is at its first port.
    ports = np.zeros((len(entries), n), int) if used is None else (used > used.min(axis=0)) * 1
    return Cells(kets, ports, *columns).model(detectors, document.get("crosstalk"), notes)


def _kets(states: dict[str, Any], entries: _Entries, n: int) -> np.ndarray:
    named = {name: [complex_number(str(x)) for x in ket] for name, ket in states.items()}
    kets = checks.finite_array(
        "the measurement states", [[named[name] for name in entry["basis"]] for entry in entries]
    )
    if kets.shape[1:] != (n, 2):
        raise ValueError(
            f"n_qubits is {n}, so each entry of 'data' must name {n} kets of two amplitudes"
        )
    return kets


def _coincidences_and_singles(
    entries: _Entries, n: int, notes: Notes
) -> tuple[np.ndarray, np.ndarray | None]:
    """The n-fold coincidences, and the product of the singles if those are given."""
    counts = checks.nonnegative_array("counts", [entry["counts"] for entry in entries])
    if counts.ndim != 2 or counts.shape[1] not in (1, 2**n - 1, n + (n > 1)):
        raise ValueError(
            f"for n_qubits = {n}, each 'counts' must be a list of {2**n - 1}: any singles, then "
            "any lower coincidences, and last the count of all the photons together"
        )
    notes.used["counts"] = "the last of each list, as the coincidences of all the photons"
    if counts.shape[1] > n + 1:
        notes.ignored["lower coincidences"] = "Quantum-Tomography does not use them either"
    return counts[:, -1], counts[:, :n].prod(axis=1) if counts.shape[1] > 1 else None


def _everywhere(entries: _Entries, key: str) -> bool:
    """Whether the entries give `key`, which all or none of them must."""
    given = [key in entry for entry in entries]
    if any(given) and not all(given):
        raise ValueError(
            f"entry {given.index(False) + 1} of 'data' has no {key!r}; give it in all or in none"
        )
    return all(given)


def _column(entries: _Entries, key: str, meaning: str, notes: Notes) -> np.ndarray:
    if not _everywhere(entries, key):
        notes.conventions.append(f"no {key} is given, so each is 1")
        return np.ones(1)
    notes.used[key] = meaning
    return np.array([checks.number(key, entry[key]) for entry in entries])


def _detectors_used(entries: _Entries, n: int, detectors: int, notes: Notes) -> np.ndarray | None:
    key = "detectors_used"
    if detectors == 1 and any(key in entry for entry in entries):
        notes.ignored[key] = kwiat_model.ONE_DETECTOR
    if detectors == 1 or not _everywhere(entries, key):
        return None
    used = [[checks.integer(key, x, 0, 4**n) for x in entry[key]] for entry in entries]
    if {len(row) for row in used} != {n} or any(len(set(x)) > 2 for x in zip(*used, strict=True)):
        raise ValueError(f"{key} must list one of each photon's two detectors, in their order")
    notes.used[key] = "each photon's detector, the lower number at its first port"
    return np.array(used)


def _for_detectors(name: str, given: Any, used: np.ndarray | None) -> np.ndarray:
    """Each entry's value, from one for all or from an array with an axis for each photon."""
    values = checks.nonnegative_array(name, given)
    if len(set(values.flat)) == 1:
        return values.ravel()[:1]
    if used is None or values.ndim != used.shape[1] or (used >= values.shape).any():
        raise ValueError(
            f"{name} has shape {values.shape}; it must be one number, or have an axis for each "
            "photon, which every entry's 'detectors_used' indexes"
        )
    return values[tuple(used.T)]


def _efficiencies(given: Any, detectors: int, used: np.ndarray | None, notes: Notes) -> np.ndarray:
    if given is not None and detectors == 1:
        notes.ignored["relative_efficiency"] = kwiat_model.ONE_DETECTOR
    if detectors == 1 or is_unset(given):
        return np.ones(1)
    notes.used["relative_efficiency"] = "for each set of detectors"
    return _for_detectors("relative_efficiency", given, used)


def _windows_and_singles(
    given: Any, singles: np.ndarray | None, corrected: bool, used: np.ndarray | None, notes: Notes
) -> tuple[np.ndarray, np.ndarray]:
    parts = {"coincidence_window": given, "singles": singles}
    if not corrected:
        present = [name for name, part in parts.items() if part is not None]
        notes.ignored |= dict.fromkeys(present, kwiat_model.UNCORRECTED)
        return np.zeros(1), np.zeros(1)
    if given is None or singles is None:
        raise ValueError(
            f"{_SWITCH} is on in the settings beside this file; turn it off, or give a "
            "'coincidence_window' and the singles at the start of each 'counts'"
        )
    notes.used |= {"coincidence_window": "in ns", "singles": "the start of each 'counts'"}
    return _for_detectors("coincidence_window", given, used), singles
