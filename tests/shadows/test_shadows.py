"""Shadows, against dense states, PennyLane and Qiskit."""

import itertools
from functools import reduce
from types import SimpleNamespace

import numpy as np
import pytest
import reference as ref
from commands import run
from qiskit import QuantumCircuit
from qiskit.quantum_info import Clifford, Pauli, SparsePauliOp, Statevector, random_clifford

import ketmix as km
from ketmix.io.observables import read_observables
from ketmix.measurements import paulis
from ketmix.measurements.counts import PAULI
from ketmix.shadows.stabilisers import Stabilisers

XYZ = np.array([ref.BASES[letter] for letter in "XYZ"])


def collapse(rng, kets, bases):
    """Bits for (shots, d) kets in (shots, n, 2, 2) bases, one qubit after another."""
    bits = []
    for basis in bases.swapaxes(0, 1):
        both = basis.conj().mT @ kets.reshape(len(kets), 2, -1)
        chances = (abs(both) ** 2).sum(axis=2)
        bits.append(1 * (rng.random(len(kets)) * chances.sum(axis=1) > chances[:, 0]))
        kets = both[np.arange(len(kets)), bits[-1]]
    return np.transpose(bits)


def shots_of(rng, kets, settings, shots=1):
    """Of an equal mixture of `kets`."""
    recipes = rng.integers(3, size=(settings, len(kets[0]).bit_length() - 1)).repeat(shots, axis=0)
    return collapse(
        rng, np.array(kets)[rng.integers(len(kets), size=len(recipes))], XYZ[recipes]
    ), recipes


def scattered(rng, kets, settings, shots):
    n = len(kets[0]).bit_length() - 1
    bases = np.linalg.qr(ref.gaussian(rng, settings, n, 2, 2))[0]
    drawn = np.array(kets)[rng.integers(len(kets), size=settings * shots)]
    bits = collapse(rng, drawn, bases.repeat(shots, axis=0)).reshape(settings, shots, n)
    table = {
        tuple(f"{s} {k}" for k in range(n)): np.bincount(
            rows @ 2 ** np.arange(n)[::-1], minlength=2**n
        )
        for s, rows in enumerate(bits)
    }
    named = {f"{s} {k}": bases[s, k] for s in range(settings) for k in range(n)}
    return km.Counts.from_bases(table, named)


def carried_out(rng, kets, plan):
    table = {}
    for names, shots in zip(plan.settings, plan.numbers, strict=True):
        bases = np.array([[np.eye(2) if x == "I" else plan.bases[x] for x in names]] * shots)
        bits = collapse(rng, np.array(kets)[rng.integers(len(kets), size=shots)], bases)
        keys, counts = np.unique(["".join(map(str, row)) for row in bits], return_counts=True)
        table[names] = dict(zip(keys.tolist(), counts, strict=True))
    return km.Counts.from_bases(table, plan.bases)


def mean_of(kets, label):
    return np.mean([Statevector(ket).expectation_value(Pauli(label)).real for ket in kets])


def purity_of(kets, k):
    rho = np.mean([(m := ket.reshape(2**k, -1)) @ m.conj().T for ket in kets], axis=0)
    return np.vdot(rho, rho).real


def near(found, truth, spread):
    return abs(found.mean - truth) < 3.3 * found.std < 3.3 * spread


def test_strings_are_the_means_of_the_shots_that_match(rng):
    bits, recipes = shots_of(rng, ref.kets(rng, 1, 32), 3000)
    names = list(map("".join, itertools.product("IXYZ", repeat=5)))
    light = [name for name in names if name.count("I") >= 3]
    shadow = km.shadow(km.Counts.from_shadows(bits, recipes))
    for asked in names[::7], light, light[5:7]:
        many = shadow.expectations(asked)
        for name, mean, std in zip(asked, many.mean, many.std, strict=True):
            on = np.array(list(name)) != "I"
            match = (np.array(list("XYZ"))[recipes] == list(name))[:, on].all(axis=1)
            values = (1 - 2 * bits[match][:, on]).prod(axis=1)
            assert mean == pytest.approx(values.mean())
            assert len(values) < 100 or std == pytest.approx(
                values.std() / len(values) ** 0.5, 0.02
            )
    means, stds = shadow.correlations("X", "Z")
    single = shadow.expectations(["-Z1 X3"])
    assert (means[3, 1], stds[3, 1]) == pytest.approx((-single.mean[0], single.std[0]))


def test_wilsons_interval_and_what_was_not_measured():
    from scipy.stats import binomtest

    shadow = km.shadow(km.Counts.from_pauli({"ZX": [9, 1, 0, 0]}))
    many = shadow.expectations(["ZX", "ZI", "XX", "II"])
    ends = [binomtest(k, 10).proportion_ci(0.9, "wilson") for k in (9, 10)]
    assert np.allclose(np.transpose(many.interval())[:2], 2 * np.array(ends) - 1)
    assert many[0].interval() == pytest.approx(2 * np.array(ends[0]) - 1, abs=1e-3)
    assert (many.measured.tolist(), np.isnan(many.mean[2]), many.std[3]) == ([1, 1, 0, 1], True, 0)
    assert "unmeasured" in repr(many)
    for ask in lambda: shadow.energy("ZX + XX"), shadow.purity, lambda: shadow.fidelity("ghz"):
        with pytest.raises(ValueError, match="unmeasured"):
            ask()


def test_an_energy_has_its_terms_covariance(rng):
    import pennylane as qml

    shadow = km.shadow(km.Counts.from_pauli({"ZZZ": {"000": 5000, "111": 5000}}))
    assert shadow.energy("Z0 + Z1 + Z2 + 4").std == pytest.approx(0.03, rel=0.01)
    assert shadow.energy("Z0 - Z1").std < 1e-3
    kets, terms = ref.kets(rng, 1, 16), {"XYIZ": 0.7, "IIZY": -1.2, "YIII": 0.4}
    shadow = km.shadow(km.Counts.from_shadows(*shots_of(rng, kets, 20_000)))
    words = [qml.pauli.string_to_pauli_word(name) for name in terms]
    for given in terms, SparsePauliOp.from_list(terms.items()), qml.dot([*terms.values()], words):
        assert near(shadow.energy(given), sum(c * mean_of(kets, p) for p, c in terms.items()), 0.05)


@pytest.mark.parametrize("design", ["single", "repeated", "scattered", "complete"])
def test_purities_are_unbiased_and_their_errors_hold(rng, design):
    kets, pulls = ref.kets(rng, 2, 32), []
    for _ in range(25):
        counts = {
            "single": lambda: km.Counts.from_shadows(*shots_of(rng, kets, 400)),
            "repeated": lambda: km.Counts.from_shadows(*shots_of(rng, kets, 70, 30)),
            "scattered": lambda: scattered(rng, kets, 64, 30),
            "complete": lambda: km.Counts.from_pauli(
                ref.pauli_counts(
                    rng, sum((m := k.reshape(4, 8)) @ m.conj().T for k in kets) / 2, 300
                )
            ),
        }[design]()
        k = min(len(counts.dims), 4)
        found = km.shadow(counts).purity(range(k))
        pulls.append([found.mean - purity_of(kets, k), found.std])
    errors, stds = np.transpose(pulls)
    assert abs(errors.mean()) < 3 * errors.std() / 5
    assert 0.65 < errors.std() / np.sqrt(np.mean(stds**2)) < 1.35


def test_eleven_sites_by_pairs_within_settings(rng):
    kets = [reduce(np.kron, [*ref.kets(rng, 4, 4), *ref.kets(rng, 1, 8)]) for _ in range(2)]
    shadow = km.shadow(km.Counts.from_shadows(*shots_of(rng, kets, 60, 300)))
    assert near(shadow.purity(range(11)), purity_of(kets, 11), 0.4)


def test_scattered_axes_and_oblique_ones(rng):
    kets = ref.kets(rng, 1, 8)
    shadow = km.shadow(scattered(rng, kets, 600, 10))
    assert near(shadow.expectations(["XIY"])[0], mean_of(kets, "XIY"), 0.06)
    assert near(shadow.fidelity(kets[0]), 1, 0.1)
    tilted = {"T": np.array([[0.8, -0.6], [0.6, 0.8]]), "Z": np.eye(2)}
    fixed = km.shadow(km.Counts.from_bases({"TZ": [90, 0, 10, 0]}, tilted))
    assert fixed.expectations(["ZI", "XI", "IZ"]).measured.tolist() == [False, False, True]


def test_a_calibration_is_undone_and_its_noise_counts(rng):
    kets, flips, pulls = [np.kron(km.sources.ghz(2), [0.6, 0.8j])], np.array([0.03, 0.12]), []
    for _ in range(30):
        bits, recipes = shots_of(rng, kets, 9000)
        bits ^= rng.random(bits.shape) < flips[bits]
        tallies = rng.multinomial(300, [[[0.97, 0.03], [0.12, 0.88]]] * 3).mT
        shadow = km.shadow(km.Counts.from_shadows(bits, recipes).with_readout_calibration(tallies))
        found = shadow.expectations(["ZZI"])[0], shadow.energy("XXY - YYI"), shadow.purity([0, 1])
        pulls.append([(f.mean - t) / f.std for f, t in zip(found, (1, 1.96, 1), strict=True)])
    assert (abs(np.mean(pulls, axis=0)) < 0.55).all()
    assert (abs(np.std(pulls, axis=0) - 1) < 0.35).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_stabiliser_group_from_a_circuit_and_from_its_ket(rng, seed):
    clifford = random_clifford(4, seed)
    ket = Statevector(clifford.to_circuit()).data
    for group in Stabilisers.of(clifford, 4), Stabilisers.of_ket(ket * np.exp(1j)):
        letters, signs = group.elements(powers := np.indices((2,) * 4).reshape(4, -1).T)
        names = ["".join("IXYZ"[x] for x in row) for row in letters]
        assert np.allclose(
            [mean_of([ket], name) for name in set(names)],
            [signs[names.index(name)] for name in set(names)],
        )
        assert (len(set(names)), group.powers(letters).tolist()) == (16, powers.tolist())
    assert Stabilisers.of_ket(ref.kets(rng, 1, 16)[0]) is None


def test_a_fidelity_by_each_method(rng):
    n = 11
    circuit = QuantumCircuit(n)
    circuit.h(range(n))
    circuit.cz(range(n - 1), range(1, n))
    circuit.s(3)
    ket, generators = Statevector(circuit).data, Stabilisers.of(circuit, n)
    wrong = Statevector(ket).evolve(Pauli("Z"), [5]).data
    kets = [ket] * 3 + [wrong]
    drawn = km.shadow(carried_out(rng, kets, km.plan(n, 3000, target=circuit)))
    assert near(drawn.fidelity(ket), 0.75, 0.03)
    random = km.shadow(km.Counts.from_shadows(*shots_of(rng, kets, 6000)))
    assert near(random.fidelity(circuit), 0.75, 0.12)
    names = ["".join("IXYZ"[x] for x in row) for row in generators.letters]
    few = km.shadow(carried_out(rng, kets, km.plan(names, 3000, settings=2))).fidelity(circuit)
    assert (few.fixed, few.interval()) == (False, pytest.approx((0.75, 0.75), abs=0.04))
    turned = km.sources.ghz(n) * np.exp(0.4j * (np.arange(2**n) > 0))
    kets = [turned] * 4 + [np.eye(1, 2**n, 1)[0]]
    for target, truth in ("ghz", 0.8 * np.cos(0.2) ** 2), (turned, 0.8):
        parity = km.shadow(carried_out(rng, kets, km.plan(n, 12_000, target=target)))
        assert near(parity.fidelity(target), truth, 0.007)
    with pytest.raises(ValueError, match="unmeasured"):
        parity.fidelity("ghz")


def test_settings_that_only_look_random(rng):
    recipes = rng.integers(3, size=(200, 12))
    recipes = recipes[(recipes == 2).any(axis=1)].repeat(20, axis=0)
    bits = np.where(
        recipes == 2, rng.integers(2, size=(len(recipes), 1)), rng.integers(2, size=recipes.shape)
    )
    with pytest.raises(ValueError, match="unmeasured"):
        km.shadow(km.Counts.from_shadows(bits, recipes)).fidelity("ghz")
    plan = km.plan(40, 2000, target="ghz")
    counts = km.Counts.from_bases({name: {"0" * 40: 9} for name in plan.shots}, plan.bases)
    assert not km.shadow(counts).expectations(["Y0 X1"]).measured.any()


def test_a_transpiled_clifford_target():
    from qiskit import transpile

    circuit = random_clifford(3, 1).to_circuit()
    line = [[0, 1], [1, 2], [2, 3], [3, 4]]
    placed = transpile(
        circuit, None, ["h", "s", "cx"], line, initial_layout=[4, 0, 2], optimization_level=0
    )
    assert km.plan(3, 70, target=placed).shots == km.plan(3, 70, target=circuit).shots


def test_long_outcomes_in_a_spreadsheet(rng, tmp_path):
    values = rng.integers(2**30, size=40).tolist()
    tables = {"bits": [f"{v:030b}" for v in values], "decimal": values}
    tables["rounded"] = [f"{v:b}"[:15].ljust(v.bit_length(), "0") for v in values]
    for name, cells in tables.items():
        rows = [f"{'XZ'[i % 2] * 30},{cell},1" for i, cell in enumerate(cells)]
        (tmp_path / name).write_text("\n".join(["basis,outcome,count", *rows]))
    first, second = (km.read_counts(tmp_path / name).tally.outcomes for name in ("bits", "decimal"))
    assert np.array_equal(first, second)
    with pytest.raises(ValueError, match="rounded"):
        km.read_counts(tmp_path / "rounded")


def test_settings_for_observables_beat_random_ones():
    chain = [f"{p}{i} {p}{i + 1}" for i in range(29) for p in "XYZ"] + ["X" * 30]
    plan = km.plan(30, 9000, observables=chain)
    assert sorted(plan.shots) == [letter * 30 for letter in "XYZ"]
    assert plan.std == pytest.approx(3000**-0.5, rel=0.02)
    pairs = [f"{a}{i} {b}{j}" for j in range(12) for i in range(j) for a in "XYZ" for b in "XYZ"]
    plan = km.plan(12, observables=pairs, std=0.03, settings=30)
    counts = km.Counts.from_pauli({name: {"0" * 12: n} for name, n in plan.shots.items()})
    assert km.shadow(counts).expectations(pairs).shots.min() == pytest.approx(0.03**-2, rel=0.02)
    assert plan.total < 23 / 0.03**2


def test_a_table_of_a_hundred_qubits(rng, tmp_path, capsys):
    recipes = rng.integers(3, size=(2000, 100))
    bits = rng.integers(2, size=recipes.shape) * (recipes != 2)
    bits[:, 99] ^= recipes[:, 99] == 2
    rows = [
        f"{''.join('XYZ'[r] for r in a)},{''.join(map(str, b))},1"
        for a, b in zip(recipes, bits, strict=True)
    ]
    (path := tmp_path / "shots.csv").write_text("\n".join(["basis,outcome,count", *rows]))
    (terms := tmp_path / "h.csv").write_text("pauli,coefficient\nZ0 Z1,2.5\n# a field\nZ99,-1e0\n")
    options = "--observable", "Z0 Z99", "--observable", "X" * 100, "--energy", terms, "--json"
    saved, page = tmp_path / "saved.npz", tmp_path / "page.html"
    found = run(capsys, "shadow", path, *options, "-o", saved, "--report", page)
    assert (found["observables"]["Z0 Z99"]["mean"], found["observables"]["X" * 100]) == (-1, None)
    assert found["<+ 2.5 Z0 Z1 -1e0 Z99>"]["mean"] == pytest.approx(3.5)
    assert "correlations" in page.read_text()
    assert run(capsys, "show", saved, "--sites", "99,0", "--target", "10", "--json")["fidelity"][
        "mean"
    ] == pytest.approx(1)
    assert all(name in run(capsys, "estimate", path) for name in ("--sites", "ketmix shadow"))
    part = run(capsys, "estimate", path, "--sites", "99,0", "--target", "10", "--json")
    assert part["fidelity"]["mean"] > 0.98
    with pytest.raises(km.TooLargeError, match="1000"):
        km.Counts.from_pauli({"Z" * 1001: {"0" * 1001: 2}})


def test_published_entropies(data):
    folder = data / "counts/ions-10"
    shadow = km.shadow(km.read_counts(folder / "counts.csv", bases=folder / "axes.csv"))
    published = [(0.94, 0.005), (1.68, 0.02), (2.28, 0.03), (2.4, 0.04), (2.76, 0.06), (2.46, 0.08)]
    for size, (value, error) in enumerate(published, 1):
        found = shadow.entropy(range(size))
        assert abs(found.mean - value) < 3 * np.hypot(error, found.std) < 0.5


@pytest.mark.parametrize("cell", ["", "#DIV/0!", " #N/A", "#VALUE!"])
def test_a_missing_coefficient_is_not_one(tmp_path, cell):
    (path := tmp_path / "terms.csv").write_text(f"pauli,coeff\nZ0 Z1,0.5\nX0 X1,{cell}\n")
    with pytest.raises(ValueError, match="line 3"):
        read_observables(path, 2)


def test_a_table_of_terms_as_a_spreadsheet_saves_it(tmp_path):
    text = "# a chain\r\nZ0 Z1,\N{MINUS SIGN}0.5,,\r\nX0\t# a field\r\n2e-1;Y1\r\n"
    (path := tmp_path / "terms.csv").write_bytes(text.encode())
    assert read_observables(path, 2) == ["-0.5 Z0 Z1", "X0", "2e-1 Y1"]


@pytest.mark.parametrize(
    "text",
    [
        "III,(-0.5+0j)\nIYZ,(2-0j)",
        "-0.5 [] +\n(2+0j) [Y1 Z2]",
        "(-0.5) [I0]\n+ (2.0) [Y1 Z2]",
        "2.0 * (Y(1) @ Z(2)) + -0.5 * I(0)",
        "III;-0,5\nIYZ;2",
        "I0 -.5\nY1 Z2 .2e1",
    ],
)
def test_terms_as_other_libraries_print_them(tmp_path, text):
    (path := tmp_path / "terms.txt").write_text(text)
    found = sum(paulis.matrix("term", line, 8) for line in read_observables(path, 3))
    assert np.allclose(found, SparsePauliOp(["III", "IYZ"], [-0.5, 2]).to_matrix())


@pytest.mark.parametrize("text", ["ZZ,(1+0.5j)", "ZZ,(0.5)", "0.52(3) * ZZ"])
def test_other_brackets_are_refused(tmp_path, text):
    (path := tmp_path / "terms.txt").write_text(text)
    with pytest.raises(ValueError, match="line 1"):
        read_observables(path, 2)


@pytest.mark.parametrize("shots", [40, 10_000])
def test_a_chosen_setting_does_not_bias_a_mean_over_random_axes(rng, shots):
    kets = ref.kets(rng, 1, 8)
    drawn = scattered(rng, kets, 100, 40)
    chosen = km.Counts.from_pauli(ref.pauli_counts(rng, ref.outer(kets[0]), shots, ["ZZZ"]))
    alone, both = km.shadow(drawn), km.shadow(drawn + chosen)
    assert both.purity([0, 1]).mean == pytest.approx(alone.purity([0, 1]).mean)
    assert near(both.purity([0, 1]), purity_of(kets, 2), 0.1)
    assert both.energy("XZI").mean == pytest.approx(alone.energy("XZI").mean)
    assert "chosen settings" in str(both)


def test_a_heavy_setting_does_not_stand_for_those_that_were_missed(rng):
    ghz = np.eye(256)[[0, -1]].sum(axis=0) / 2**0.5
    drawn = km.Counts.from_shadows(*shots_of(rng, [ghz], 60, 20))
    both = drawn + km.Counts.from_pauli({"Z" * 8: {"0" * 8: 500, "1" * 8: 500}})
    assert km.shadow(both).purity().mean == pytest.approx(km.shadow(drawn).purity().mean)


@pytest.mark.parametrize("shots", [10, 200])
def test_generators_beside_random_stabilisers_do_not_raise_the_fidelity(rng, shots):
    circuit, n = QuantumCircuit(11), 11
    circuit.h(range(n))
    circuit.cz(range(n - 1), range(1, n))
    ket = Statevector(circuit)
    kets = [ket.data, ket.evolve(Pauli("Z"), [4]).data]
    drawn = carried_out(rng, kets, km.plan(n, 1000, target=circuit, settings=100, rng=0))
    generators = [label[1:] for label in Clifford(circuit).to_labels(mode="S")]
    plan = SimpleNamespace(settings=list(map(tuple, generators)), numbers=[shots] * n, bases=PAULI)
    found = km.shadow(drawn + carried_out(rng, kets, plan)).fidelity(circuit)
    assert found.mean == pytest.approx(km.shadow(drawn).fidelity(circuit).mean)
    assert near(found, 0.5, 0.12)
