"""Plans, carried out by plain simulation, by Jones matrices and by Qiskit."""

import csv
import json
from functools import reduce

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.cli import main


def noisy(ket, p=0.05):
    return (1 - p) * ref.outer(ket) + p * np.eye(len(ket)) / len(ket)


def chances(rho, bases):
    basis = reduce(np.kron, bases)
    found = np.diag(basis.conj().T @ rho @ basis).real.clip(0)
    return found / found.sum()


def carried_out(rng, rho, plan):
    table = {
        setting: rng.multinomial(shots, chances(rho, [plan.bases[name] for name in setting]))
        for setting, shots in plan.shots.items()
    }
    return km.Counts.from_bases(table, plan.bases)


def test_ghz_needs_four_times_fewer_shots(rng):
    rho = noisy(km.sources.ghz(4))
    plan = km.plan(rho, 81_000, target="ghz")
    assert (plan.total, max(plan.shots, key=plan.shots.get)) == (81_000, "ZZZZ")
    assert min(plan.shots.values()) >= 99
    assert (plan.equal_std / plan.std) ** 2 > 4
    found = km.estimate(carried_out(rng, rho, plan), rng=0).fidelity("ghz")
    assert found.std == pytest.approx(plan.std, rel=0.1)


def test_one_qubit_meets_neymans_closed_form():
    target, bloch = np.array([0.6, 0.48, 0.64]), np.array([0.5, -0.3, 0.6])
    rho, wanted = (
        np.array([[1 + z, x - 1j * y], [x + 1j * y, 1 - z]]) / 2 for x, y, z in (bloch, target)
    )
    spreads = target * np.sqrt(1 - bloch**2) / 2
    plan = km.plan(rho, target=wanted, std=0.001)
    assert plan.total == pytest.approx((spreads.sum() / 0.001) ** 2, rel=0.02)
    assert plan.numbers / plan.total == pytest.approx(spreads / spreads.sum(), abs=0.002)
    assert plan.std <= 0.001


@pytest.mark.parametrize("n", [1, 2])
def test_a_second_round_beats_static_settings(rng, n):
    ratios = []
    for ket in ref.kets(rng, 4, 2**n):
        rho = ref.outer(ket)
        first, static = (
            km.Counts.from_pauli(ref.pauli_counts(rng, rho, total // 3**n))
            for total in (500_000, 10**6)
        )
        both = first + carried_out(rng, rho, km.plan(km.maximum_likelihood(first), 500_000))
        ratios.append([1 - km.fidelity(km.maximum_likelihood(c), ket) for c in (static, both)])
    static, adapted = np.mean(ratios, axis=0)
    assert static > 10 * adapted


def test_a_perfect_guess_is_not_given_too_many_shots():
    plan = km.plan(km.sources.ghz(2), target="ghz", std=0.01)
    assert 0.009 < plan.std <= 0.01
    assert "no noise" in repr(plan)


def test_bad_requests():
    for arguments, cause in [
        ({}, "either shots"),
        ({"shots": 9, "std": 0.1}, "either shots"),
        ({"shots": 8}, "at least one each"),
        ({"std": 0}, "std was"),
        ({"shots": 99, "dims": [3, 2]}, "dims"),
    ]:
        with pytest.raises(ValueError, match=cause):
            km.plan(np.eye(4) / 4, **arguments)
    with pytest.raises(km.TooLargeError):
        km.plan(km.sources.ghz(14), 10**6)


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def jones(degrees, phase):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[c, -s], [s, c]])
    return turn @ np.diag([1, phase]) @ turn.T


@pytest.mark.parametrize("detectors", [1, 2])
@pytest.mark.parametrize("order", ["qwp-hwp", "hwp-qwp"])
def test_a_table_of_wave_plates_is_filled_in_and_read(rng, tmp_path, order, detectors):
    rho = noisy(ref.kets(rng, 1, 4)[0])
    text = km.plan(rho, 10**7).csv(order, 1e4, detectors)
    mark, header, *rows = csv.reader(text.splitlines())
    for row in rows:
        turns = []
        for h, q in np.array(row[:4], float).reshape(2, 2):
            half, quarter = jones(h, -1), jones(q, 1j)
            turns.append((half @ quarter if order == "qwp-hwp" else quarter @ half).conj().T)
        row[5:] = rng.poisson(1e4 * float(row[4]) * chances(rho, turns))[: len(row) - 5]
    with (path := tmp_path / "run.csv").open("w", newline="") as file:
        csv.writer(file).writerows([mark, header, *rows])
    assert abs(km.maximum_likelihood(km.read_counts(path)) - rho).max() < 0.002
    with pytest.raises(ValueError, match="the file says"):
        km.read_counts(path, plates="-".join(order.split("-")[::-1]))


@pytest.mark.parametrize("dims", [(2, 2), (3, 2)])
def test_the_command_writes_a_table_and_spares_a_filled_one(rng, tmp_path, capsys, dims):
    rho = noisy(ref.kets(rng, 1, int(np.prod(dims)))[0])
    np.save(tmp_path / "guess.npy", rho)
    table, saved = tmp_path / "run.csv", tmp_path / "plan.npz"
    command = ["plan", tmp_path / "guess.npy", "--shots", 10**6, "--table", table, "-o", saved]
    command += ["--dims", f"{dims[0]},2"]
    assert (run(*command), run(*command), run("estimate", table)) == (0, 0, 1)
    assert "not been filled in" in capsys.readouterr().err
    rows = carried_out(rng, rho, km.load(saved)).counts.astype(int)
    mark, header, *lines = table.read_text().splitlines()
    filled = [
        ",".join([line.rstrip(","), *map(str, row)]) for line, row in zip(lines, rows, strict=True)
    ]
    table.write_text("\n".join([mark, header, *filled]))
    assert run(*command) == 1
    capsys.readouterr()
    bases = ["--bases", tmp_path / "run.bases.json"] * (dims[0] > 2)
    assert run("estimate", table, *bases, "--json") == 0
    state = json.loads(capsys.readouterr().out)["state"]
    assert abs(state["real"] + 1j * np.array(state["imag"]) - rho).max() < 0.01


def test_circuits_on_a_device_come_back_in_the_right_order():
    from qiskit import QuantumCircuit, transpile
    from qiskit.quantum_info import Statevector
    from qiskit_aer import AerSimulator
    from qiskit_aer.primitives import SamplerV2

    circuit = QuantumCircuit(3)
    circuit.u(1.1, 0.4, 0.2, 0)
    circuit.cx(0, 2)
    circuit.u(0.5, 2.0, 0.0, 1)
    circuit.cx(2, 1)
    circuit.cx(0, 1)
    ket = Statevector(circuit).data
    line = [[0, 1], [1, 2], [2, 3]]
    placed = transpile(circuit, coupling_map=line, initial_layout=[3, 0, 2], seed_transpiler=0)
    assert km.fidelity(placed, ket) == pytest.approx(1)
    assert np.allclose(km.Channel(placed).choi(), km.Channel(circuit).choi())
    plan = km.plan(ket, 54 * 1000)
    pubs, circuits = plan.pubs(placed, calibration_shots=1000), plan.circuits(placed)
    sampled = SamplerV2(seed=1).run(pubs).result()
    ran = AerSimulator(seed_simulator=1).run(circuits, shots=1000).result()
    arrays = [result.data.ketmix for result in sampled]
    for data, given in (sampled, None), (ran, None), (arrays, pubs), (ran.get_counts(), circuits):
        counts = km.Counts.from_qiskit(data, circuits=given)
        assert km.fidelity(km.maximum_likelihood(counts), ket) > 0.995
    assert km.Counts.from_qiskit(sampled).apparatus.tallies.tolist() == [[[1000, 0], [0, 1000]]] * 3
    for data, given, cause in (arrays, None, "which bases"), (sampled, pubs[::-1], "another"):
        with pytest.raises(ValueError, match=cause):
            km.Counts.from_qiskit(data, circuits=given)
    with pytest.raises(ValueError, match="ends in measurements"):
        plan.circuits(circuit.measure_all(inplace=False))
