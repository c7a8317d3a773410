"""Processes, simulated from their Kraus operators, and judged by Qiskit's own definitions."""

import itertools
import json
from functools import reduce

import numpy as np
import pytest
import reference as ref
from commands import run
from qiskit import QuantumCircuit
from qiskit.quantum_info import PTM, Kraus, Operator, average_gate_fidelity, process_fidelity
from scipy.linalg import expm
from scipy.optimize import minimize

import ketmix as km
from ketmix.core.arrays import Device
from ketmix.io.storage import digest
from ketmix.tomography.flaws.fitting import fitted_model
from ketmix.tomography.grid import Grid
from ketmix.tomography.processes import functions

KETS = dict(zip("01+-rl", np.hstack([ref.BASES[name] for name in "ZXY"]).T, strict=True))
X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def table_of(rng, kraus, shots, letters="01+r", confusion=None, flip=0.0):
    n = np.shape(kraus)[2].bit_length() - 1
    states = {k: (1 - 2 * flip) * ref.outer(v) + flip * np.eye(2) for k, v in KETS.items()}
    return {
        "".join(names): ref.pauli_counts(
            rng, ref.apply(kraus, reduce(np.kron, map(states.get, names))), shots, None, confusion
        )
        for names in itertools.product(letters, repeat=n)
    }


def estimated(rng, kraus, shots=20_000, **options):
    table = table_of(rng, kraus, shots, **options)
    return km.estimate_process(km.Counts.from_preparations(table), rng=0)


def near(found, truth, spread):
    return abs(found.mean - truth) < 3.3 * found.std < 3.3 * spread


def noisy(rng, unitary, p=0.06):
    d = len(unitary)
    return np.array([(1 - p) ** 0.5 * unitary, *(p**0.5 * ref.kraus(rng, 2, d, d))])


@pytest.mark.parametrize(("d", "letters"), [(2, "01+l"), (4, "01+r"), (4, "01+-rl")])
def test_figures_agree_with_qiskits_definitions(rng, d, letters):
    unitary = ref.kraus(rng, 1, d, d)[0]
    truth = Kraus(list(kraus := noisy(rng, unitary)))
    process, ptm = estimated(rng, kraus, letters=letters), PTM(truth).data.real
    assert near(process.fidelity(unitary), process_fidelity(truth, Operator(unitary)), 0.004)
    average = average_gate_fidelity(truth, Operator(unitary))
    assert near(process.average_fidelity(unitary), average, 0.003)
    assert near(process.unitarity(), (ptm[1:, 1:] ** 2).sum() / (d * d - 1), 0.01)
    rows, columns = process.paulis
    assert near(process.ptm(rows[2], columns[-1]), ptm[2, -1], 0.01)
    assert near(process.ptm(rows[1], columns[2]), ptm[1, 2], 0.015)
    assert (abs(process.transfer_matrix() - ptm) <= 4 * process.transfer_std + 1e-9).all()
    assert process.transfer_std.max() < 0.03
    assert ref.is_channel(process.mean.kraus)
    assert abs(process.mean.choi() - km.Channel(kraus).choi()).max() < 0.02
    assert process.fidelity(truth).interval()[1] > 0.99
    assert (process.widening, process.flaws) == (1, None)


def test_the_coherent_error_comes_as_angles_that_correct_it(rng):
    cnot, angles = np.eye(4)[[0, 1, 3, 2]], {"ZI": 0.2, "XY": -0.1}
    turn = expm(-0.5j * (0.2 * np.kron(Z, np.eye(2)) - 0.1 * np.kron(X, Y)))
    dephased = [0.97**0.5 * np.eye(4), 0.03**0.5 * np.kron(np.eye(2), Z)]
    process = estimated(rng, dephased @ turn @ cnot)
    for name, found in process.rotation("cnot").items():
        assert near(found, angles.get(name, 0), 0.006), name
    assert near(process.incoherent_error(), 0.03, 0.002)
    assert near(process.coherent_error(cnot), 0.97 * np.sin(0.05**0.5 / 2) ** 2, 0.002)
    listed = [label for label, _ in km.summarize(process, target=cnot).table if "about" in label]
    assert listed == ["rotation about XY", "rotation about ZI"]


def test_a_dephased_qubit_has_no_rotation(rng):
    for _ in range(4):
        process = estimated(rng, [np.diag([1, 0]), np.diag([0, 1])], 2000)
        assert not process.rotation("identity")["Z"].fixed


def test_the_diamond_distance(rng):
    def half_norm(first, second):
        one, other = (km.Channel(kraus).choi() / 2 for kraus in (first, second))
        return functions.diamond(2, other, one[None])[0][0]

    # Closed forms: a rotation by t gives sin(t / 2), and damping gives its probability.
    assert half_norm(expm(-0.15j * Y), np.eye(2)) == pytest.approx(np.sin(0.15), rel=1e-3)
    damping = km.noise.damping(0.1).kraus
    assert half_norm(damping, np.eye(2)) == pytest.approx(0.1, rel=2e-3)
    pair = ref.kraus(rng, 2, 2, 2), ref.kraus(rng, 1, 2, 2)

    def lost(x):
        rho = ref.outer(x.view(complex)) / (x @ x)
        one, other = (ref.apply(np.kron(np.eye(2), kraus), rho) for kraus in pair)
        return -abs(np.linalg.eigvalsh(one - other)).sum() / 2

    assert half_norm(*pair) == pytest.approx(-minimize(lost, rng.normal(size=8)).fun, rel=1e-3)
    low, high = estimated(rng, damping).diamond_distance("identity").interval(0.99)
    assert 0.085 < low < 0.1 < high < 0.12


def test_readout_and_preparation_errors_leave_the_gate(rng):
    unitary = ref.kraus(rng, 1, 4, 4)[0]
    confusion = np.array([[[0.98, 0.05], [0.02, 0.95]], [[0.9, 0.03], [0.1, 0.97]]])
    table = table_of(rng, [unitary], 20_000, confusion=confusion, flip=0.02)
    counts = km.Counts.from_preparations(table)
    bare = km.estimate_process(counts, rng=0)
    assert bare.fidelity(unitary).mean < 0.85
    assert "Neither readout" in repr(bare)
    tallies = rng.multinomial(5000, (confusion @ [[0.98, 0.02], [0.02, 0.98]]).mT).mT
    exact = km.estimate_process(
        counts.with_readout_error(confusion).with_preparation_error(0.02), 0
    )
    error = km.noise.depolarizing(0.04)
    noisy_one = km.estimate_process(
        counts.with_preparation_error([0.02, error]).with_readout_calibration(tallies), rng=0
    )
    assert "Neither" not in repr(exact)
    assert near(exact.fidelity(unitary), 1, 0.002)
    assert near(noisy_one.fidelity(unitary), 1, 0.008)
    assert noisy_one.fidelity(unitary).std > 2 * exact.fidelity(unitary).std
    with pytest.raises(ValueError, match="more than the readout calibration"):
        km.estimate_process(counts.with_readout_calibration(tallies).with_preparation_error(0.2))


def test_unequal_sizes_and_preparations_of_ones_own(rng):
    kraus, kets = ref.kraus(rng, 2, 2, 3), ref.kets(rng, 14, 3)
    states = {f"s{i}": ket for i, ket in enumerate(kets)}
    table = {
        k: ref.pauli_counts(rng, ref.apply(kraus, ref.outer(v)), 10**5) for k, v in states.items()
    }
    process = km.estimate_process(km.Counts.from_preparations(table, states), rng=0)
    assert process.dims == (3, 2)
    assert abs(process.mean.choi() - km.Channel(kraus).choi()).max() < 0.02
    isometry = ref.kraus(rng, 1, 4, 2)
    process = estimated(rng, isometry)
    assert near(process.average_fidelity(isometry[0]), 1, 0.002)
    assert near(process.unitarity(), 1, 0.01)


def test_few_preparations_leave_figures_open(rng):
    process = estimated(rng, [np.eye(2)], 1000, letters="01")
    assert process.ptm("Z", "Z").interval()[0] > 0.99
    found = process.fidelity("identity")
    assert (found.fixed, found.interval()) == (False, pytest.approx((0, 1), abs=0.03))
    assert abs(process.mean([0, 1])[1, 1] - 1) < 0.01


@pytest.mark.parametrize(
    "names", [["Zp", "Zm", "Xp", "Yp"], ["Z+", "Z-", "X+", "Y+"], [*"01+", "+i"]]
)
def test_other_names_of_preparations(rng, tmp_path, names):
    table, spelt = table_of(rng, ref.kraus(rng, 1, 4, 4), 50), dict(zip("01+r", names, strict=True))
    renamed = {spelt[a] + spelt[b]: rows for (a, b), rows in table.items()}
    (path := tmp_path / "gate.json").write_text(json.dumps(renamed))
    fits = [
        fitted_model(counts, Grid.of(counts), Device(), False)[1]
        for counts in (km.read_counts(path), km.Counts.from_preparations(table))
    ]
    assert np.allclose(*fits, atol=1e-3)


def test_a_lossy_plate(rng, tmp_path, capsys):
    unitary = ref.kraus(rng, 1, 2, 2)[0]
    kraus, light = unitary @ np.diag([1, 0.7]), dict(zip("HVDALR", KETS.values(), strict=True))
    truth = 1.7**2 / 2 / 1.49
    lines, table = ["input,projector,counts"], {}
    for a, b in itertools.product(light, repeat=2):
        count = rng.poisson(50_000 * abs(light[b].conj() @ kraus @ light[a]) ** 2)
        lines.append(f"{a},{b},{count}")
        index = list(light).index(b)
        rows = table.setdefault("01+-rl"[list(light).index(a)], {})
        rows.setdefault("ZXY"[index // 2], []).append(count)
    (path := tmp_path / "plate.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="lossy=True"):
        km.Counts.from_preparations(table)
    for counts in km.read_counts(path, "R=H-iV"), km.Counts.from_preparations(table, lossy=True):
        process = km.estimate_process(counts, rng=0)
        assert near(process.fidelity(unitary), truth, 0.002)
        assert near(process.transmission([0, 1]), 0.98 / 1.49, 0.004)
        assert near(process.fidelity(kraus), 1, 0.002)
        assert np.allclose(
            process.transfer_matrix(process.mean), process.transfer_matrix(), atol=0.01
        )
        assert near(process.transmission("R", "R=H-iV"), 1, 0.004)
        assert process.mean([0, 1])[2, 2] == pytest.approx(0.51, abs=0.01)
    misread = {
        a: {b: [[0.9, 0], [0.1, 1]] @ np.array(n) for b, n in t.items()} for a, t in table.items()
    }
    misread = km.Counts.from_preparations(misread, lossy=True).with_readout_error(
        [[0.9, 0], [0.1, 1]]
    )
    assert near(km.estimate_process(misread, rng=0).fidelity(unitary), truth, 0.003)
    assert "ketmix process" in run(capsys, "estimate", path, "--circular", "R=H-iV")
    (path := tmp_path / "plate.json").write_text(json.dumps(table, default=int))
    np.save(tmp_path / "gate.npy", unitary)
    options = "--target", tmp_path / "gate.npy", "--json"
    saved, page = tmp_path / "saved.npz", tmp_path / "page.html"
    found = run(capsys, "process", path, "--lossy", *options, "-o", saved, "--report", page)
    assert found["fidelity"]["mean"] == pytest.approx(process.fidelity(unitary).mean)
    assert run(capsys, "show", saved, *options)["fidelity"] == found["fidelity"]
    assert "transfer matrix" in page.read_text()


def test_a_measured_memory_gets_its_encoder(rng, tmp_path, capsys):
    flips = [0.9**0.5 * np.eye(2), 0.1**0.5 * X]
    process = estimated(rng, flips, 10**6, letters="01+-rl")
    km.save(process, tmp_path / "memory.npz")
    assert digest(km.load(tmp_path / "memory.npz")) == digest(process)
    result = km.compress(km.sources.haar(1), 3, rng=0, noise=process.mean)
    assert 1 - result.fidelity == pytest.approx(0.028 * 2 / 3, abs=0.002)
    options = "--noise", tmp_path / "memory.npz", "--seed", 0, "--json"
    found = run(capsys, "compress", "haar:1", "-k", 3, *options)
    assert found["fidelity"] == pytest.approx(result.fidelity)
    found = run(capsys, "narrowest", "phase:2", "-k", 1, *options)
    named = km.compress(km.sources.phase(2), 1, rng=0, noise="bit-flip:0.1")
    assert found["fidelity"] == pytest.approx(named.fidelity, abs=2e-3)
    assert km.petz_recovery(process.mean, np.eye(2) / 2).shape[1:] == (2, 2)


def test_qiskit_experiments_live_and_as_json(tmp_path):
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, ReadoutError
    from qiskit_experiments.framework import ExperimentEncoder
    from qiskit_experiments.library import MitigatedProcessTomography, ProcessTomography
    from qiskit_experiments.library.tomography.basis import Pauli6PreparationBasis

    circuit, model = QuantumCircuit(2), NoiseModel()
    circuit.u(0.7, 0.3, 1.2, 0)
    circuit.cx(0, 1)
    model.add_readout_error(ReadoutError([[0.97, 0.03], [0.12, 0.88]]), [1])
    isometry = Operator(circuit).data[:, :2]
    six = {"preparation_basis": Pauli6PreparationBasis(), "preparation_indices": [0]}
    for experiment, noise, target in [
        (ProcessTomography(circuit, analysis=None, **six), None, isometry),
        (MitigatedProcessTomography(circuit), model, circuit),
    ]:
        backend = AerSimulator(noise_model=noise, seed_simulator=1)
        data = experiment.run(backend, analysis=None, shots=3000).block_for_results()
        (path := tmp_path / "run.json").write_text(json.dumps(data, cls=ExperimentEncoder))
        live = km.Counts.from_qiskit(data)
        assert near(km.estimate_process(live, rng=0).fidelity(target), 1, 0.01)
        for other in km.read_counts(path), km.Counts.from_qiskit(data.data()):
            assert near(km.estimate_process(other, rng=0).fidelity(target), 1, 0.01)


def test_a_plan_for_a_gate(rng, tmp_path):
    from qiskit_aer.primitives import SamplerV2

    cnot = np.eye(4)[[0, 1, 3, 2]]
    guess = km.Channel.from_choi(0.97 * km.Channel(cnot).choi() + 0.03 * np.eye(16) / 4, 4)
    six, four = (km.plan(guess, 10**5, target=cnot, preparations=p) for p in (None, "01+r"))
    assert (four.equal_std / six.std) ** 2 > 18
    table = {
        name: {
            basis: ref.pauli_counts(rng, guess(np.kron(*map(KETS.get, name))), n, [basis])[basis]
            for basis, n in settings.items()
        }
        for name, settings in six.shots.items()
    }
    found = km.estimate_process(km.Counts.from_preparations(table), rng=0).fidelity(cnot)
    assert near(found, 0.97 + 0.03 / 16, 1.1 * six.std)
    circuit = QuantumCircuit(1)
    circuit.u(0.7, 0.3, 1.2, 0)
    plan = km.plan(km.Channel(circuit), 90_000)
    counts = km.Counts.from_qiskit(SamplerV2(seed=0).run(plan.pubs(circuit)).result())
    mark, header, *rows = plan.csv().splitlines()
    filled = [f"{row[:-1]}{a},{b}" for row, (a, b) in zip(rows, counts.counts, strict=True)]
    (path := tmp_path / "gate.csv").write_text("\n".join([mark, header, *filled]))
    for each in counts, km.read_counts(path):
        assert km.estimate_process(each, rng=0).fidelity(circuit).mean > 0.995


def test_published_processes(data):
    ion = km.estimate_process(km.read_counts(data / "processes/quantpy/ion-rx90.csv"), rng=0)
    assert ion.fidelity("rx:90").mean == pytest.approx(0.798, abs=0.002)
    assert km.fidelity(ion.choi, km.Channel(expm(-0.25j * np.pi * X)).choi() / 2) == pytest.approx(
        0.78, abs=0.006
    )
    assert ion.widening > 5
    folder = data / "processes/nmn-tomo"
    twice = km.estimate_process(km.read_counts(folder / "two-time-ibm.csv"), rng=0)
    assert twice.fidelity("identity").mean == pytest.approx(0.9692, abs=5e-4)
    assert km.fidelity(twice.choi, np.load(folder / "published-choi.npy") / 4) > 0.98
