"""Write the "corrected" and "json" files here with Quantum-Tomography 1.2, and its fits of them.

Run it where that is installed, with NumPy below 2.4. The counts are the ones that its own model
expects from a random state, so they owe nothing to ketmix's reading of the format.
"""

import itertools
import json
from pathlib import Path

import numpy as np
from QuantumTomography import Tomography

HERE = Path(__file__).parent
KETS = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "A": [1, -1], "R": [1, 1j], "L": [1, -1j]}
PORTS = {"H": "HV", "D": "DA", "R": "RL"}
rng = np.random.default_rng(5)


def crosstalk(n):
    return (np.eye(2**n) + rng.uniform(0, 0.08, (2**n, 2**n))).round(2)


def expected_counts(peer, n):
    factor = rng.normal(size=(2**n, 2 ** (n + 1), 2)) @ [1, 1j]
    rho = factor @ factor.conj().T
    _, effects, _, accidentals, norms = peer.filter_data(peer.last_input)
    chances = np.einsum("xab,ba->x", effects, rho / np.trace(rho)).real
    return (1e5 * norms * chances + accidentals.ravel()).round().astype(int)


def save_fit(name, rho):
    np.savetxt(HERE / f"{name}-fit.csv", rho, "%.5f", ",")


def text(name, n, detectors):
    settings = list(itertools.product("HDR" if detectors == 2 else "HVDR", repeat=n))
    kets = [[x for letter in setting for x in KETS[letter]] for setting in settings]
    singles = rng.integers(2, 20, (len(kets), detectors * n)) * 10 ** (n + 3)
    counts = np.zeros((len(kets), detectors**n))
    peer = Tomography(n)
    peer.conf.update(NDetectors=detectors, DoAccidentalCorrection="y", Crosstalk=crosstalk(n))
    peer.conf["Window"] = rng.integers(2, 9, detectors**n)
    peer.conf["Efficiency"] = rng.uniform(0.6, 1, detectors**n).round(2)
    peer.intensities = rng.uniform(0.7, 1.3, len(kets)).round(2)
    peer.last_input = rows = np.c_[np.full(len(kets), 2), singles, counts, kets]
    rows[:, 1 + detectors * n : -2 * n] = expected_counts(peer, n).reshape(counts.shape)
    save_fit(name, peer.StateTomography_Matrix(rows, peer.intensities)[0])
    peer.exportToEval(HERE / f"{name}.txt")
    with (HERE / f"{name}.txt").open("a") as file:
        file.write("\nconf['DoAccidentalCorrection'] = 'y'\n")  # The export leaves it out.


def two_detector_entries():
    for setting in itertools.product(PORTS, repeat=2):
        singles = (rng.integers(2, 20, 4) * 10**5).tolist()
        for a, b in itertools.product((0, 1), repeat=2):
            used = [2 * a, 1 + 2 * b]
            yield {
                "basis": [PORTS[setting[0]][a], PORTS[setting[1]][b]],
                "counts": [*(singles[detector] for detector in used), 0],
                "detectors_used": used,
                "integration_time": 2,
            }


def as_json(name, document, corrected):
    path, settings = HERE / f"{name}.json", HERE / f"{name}.toml"
    document["measurement_states"] = {key: list(map(str, ket)) for key, ket in KETS.items()}
    settings.write_text(f"do_accidental_correction = {str(corrected).lower()}\n")

    def load():
        path.write_text(json.dumps(document) + "\n")
        peer = Tomography()
        peer.import_conf(settings)
        peer.import_data(path)
        peer.intensities = np.array(peer.intensities)
        return peer

    counts = expected_counts(load(), document["n_qubits"])
    for entry, count in zip(document["data"], counts.tolist(), strict=True):
        entry["counts"][-1] = count
    save_fit(name, load().run_tomography()[0])


text("corrected-one-detector", 2, 1)
text("corrected-two-detectors", 2, 2)
text("corrected-three-photons", 3, 2)
as_json(
    "json-two-detectors",
    {
        "n_qubits": 2,
        "n_detectors_per_qubit": 2,
        "n_measurements_per_qubit": 6,
        "coincidence_window": rng.integers(2, 9, (4, 4)).tolist(),
        "relative_efficiency": rng.uniform(0.6, 1, (4, 4)).round(2).tolist(),
        "crosstalk": [crosstalk(1).tolist(), crosstalk(1).tolist()],
        "data": list(two_detector_entries()),
    },
    corrected=True,
)
as_json(
    "json-three-photons",
    {
        "n_qubits": 3,
        "n_detectors_per_qubit": 1,
        "n_measurements_per_qubit": 4,
        "coincidence_window": [5],
        "data": [
            {
                "basis": basis,
                "counts": (rng.integers(2, 20, 7) * 10**6).tolist(),
                "relative_intensity": round(rng.uniform(0.7, 1.3), 2),
            }
            for basis in itertools.product("HVDR", repeat=3)
        ],
    },
    corrected=False,
)
