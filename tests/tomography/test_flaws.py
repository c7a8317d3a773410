"""A flawed apparatus, simulated from Jones matrices and plain Poisson draws."""

import itertools
import re

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.core.arrays import Device
from ketmix.io.storage import digest
from ketmix.tomography.flaws.fitting import fitted_model
from ketmix.tomography.grid import Grid

KETS = dict(zip("HVDARL", np.hstack([ref.BASES[name] for name in "ZXY"]).T, strict=True))
NAMES = ["".join(pair) for pair in itertools.product(KETS, repeat=2)]
KET = np.array([0.7, 0.1j, -0.2, 0.46**0.5 * np.exp(0.8j)])
RHO = 0.95 * ref.outer(KET) + 0.05 * np.eye(4) / 4
TRUTH = 0.9625
FIRST, SECOND = np.indices((6, 6)).reshape(2, -1)


def means(names=NAMES, rate=20_000):
    kets = [np.kron(KETS[a], KETS[b]) for a, b in names]
    return rate * np.array([(ket.conj() @ RHO @ ket).real for ket in kets])


def counted(rng, factors=1.0, names=NAMES, rate=20_000):
    seen = rng.poisson(means(names, rate) * factors)
    return km.Counts.from_projectors(names, seen, circular="R=H+iV")


def test_an_ideal_apparatus_is_left_alone(rng):
    counts = counted(rng)
    found, plain = (km.estimate(counts, rng=0, fit_apparatus=flag) for flag in (True, False))
    assert found.flaws is None
    assert found.fidelity(KET).interval() == plain.fidelity(KET).interval()


def test_drift_and_efficiencies_are_measured_and_cost_little(rng, tmp_path):
    rates = np.exp(0.1 * rng.normal(size=(3, 3)))[FIRST // 2, SECOND // 2]
    counts = counted(rng, rates * 0.85 ** (FIRST % 2) * 1.15 ** (SECOND % 2))
    posterior, ideal = km.estimate(counts, rng=0), km.estimate(counted(rng), rng=0)
    flaws, found = posterior.flaws, posterior.fidelity(KET)
    name = "detector efficiencies"
    assert (abs(flaws.values[name] - [0.85, 1.15]) < 3 * flaws.errors[name]).all()
    assert flaws.errors[name].max() < 0.02
    assert np.ptp(flaws.values["drift between bases"] / rates) < 0.05
    assert abs(found.mean - TRUTH) < 3 * found.std < 3 * 1.25 * ideal.fidelity(KET).std
    assert km.estimate(counts, rng=0, fit_apparatus=False).fidelity(KET).std > 4 * found.std
    assert km.fidelity(posterior.mean, RHO) > 0.998
    assert (posterior.widening, flaws.explained(posterior.fit) > 0.98) == (1, True)
    assert abs(posterior.residuals()).max() < 3
    assert "site 0 detector 1 0.8" in repr(posterior)
    km.save(posterior, tmp_path / "saved.npz")
    loaded = km.load(tmp_path / "saved.npz")
    assert (digest(loaded), loaded.fidelity(KET).mean) == (digest(posterior), found.mean)


def test_the_efficiencies_own_error_enters_the_intervals(rng):
    pulls, truth = [], (np.diag([1, 1, -1, -1]) @ RHO).trace().real
    for _ in range(40):
        counts = counted(rng, 0.85 ** (FIRST % 2))
        *_, fit, flaws = fitted_model(counts, Grid.of(counts), Device(), True)
        found = km.Posterior(counts, None, None, None, fit, None, 1, False, flaws).expectation("ZI")
        pulls.append((found.mean - truth) / found.std)
    assert 0.75 < np.sqrt(np.mean(np.square(pulls))) < 1.25


def test_a_slow_drift_follows_the_rows(rng):
    ramp = np.linspace(1.15, 0.85, 36)
    posterior = km.estimate(counted(rng, ramp), rng=0)
    name = next(name for name in posterior.flaws.found if name.endswith(" drift"))
    assert np.ptp(posterior.flaws.values[name] / ramp) < 0.06
    assert abs(posterior.fidelity(KET).mean - TRUTH) < 3 * posterior.fidelity(KET).std < 0.008


def test_scatter_that_nothing_explains_still_widens(rng):
    posterior = km.estimate(counted(rng, np.exp(0.08 * rng.normal(size=36))), rng=0)
    assert posterior.widening > 3
    assert abs(posterior.residuals()).max() > 5


def test_efficiencies_in_whole_bases(rng):
    table = {}
    for a, b in itertools.product("XYZ", repeat=2):
        basis = np.kron(ref.BASES[a], ref.BASES[b])
        chances = np.diag(basis.conj().T @ RHO @ basis).real * np.kron([1, 0.8], [1, 1.1])
        table[a + b] = rng.multinomial(50_000, chances / chances.sum())
    posterior = km.estimate(km.Counts.from_pauli(table), rng=0)
    assert posterior.flaws.values["detector efficiencies"] == pytest.approx([0.8, 1.1], abs=0.025)
    assert abs(posterior.mean - RHO).max() < 0.008
    part = posterior.reduced([1]).expectation("Z")
    assert abs(part.mean - (np.diag([1, -1, 1, -1]) @ RHO).trace().real) < 3 * part.std < 0.02


def jones(degrees, retardance):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[c, -s], [s, c]])
    return turn @ np.diag([1, np.exp(1j * np.radians(retardance))]) @ turn.T


def behind_plates(rng, path, each, errors, rate):
    """Both photons take `each` pair of angles. Their `errors` are of angles, then retardances."""
    lines = ["hwp1,qwp1,hwp2,qwp2,counts"]
    for pair in itertools.product(each, repeat=2):
        bras = [
            (jones(h + a, 180 + c) @ jones(q + b, 90 + d))[0]
            for (h, q), (a, b, c, d) in zip(pair, errors, strict=True)
        ]
        count = rng.poisson(rate * (np.kron(*bras) @ RHO @ np.kron(*bras).conj()).real)
        lines.append(",".join(map(str, [*pair[0], *pair[1], count])))
    path.write_text("\n".join(lines))
    return km.read_counts(path, plates="qwp-hwp")


def test_a_wave_plates_retardance(rng, tmp_path):
    each = [(0, 0), (45, 0), (22.5, 45), (67.5, 45), (22.5, 0), (67.5, 0), (10, 70), (55, 70)]
    counts = behind_plates(rng, tmp_path / "plates.csv", each, [(0, 0, 8, 0), (0, 0, 0, 0)], 1e5)
    posterior = km.estimate(counts, rng=0)
    assert posterior.flaws.values["plate retardances"] == pytest.approx([8, 0, 0, 0], abs=1.5)
    assert posterior.widening == 1
    assert abs(posterior.fidelity(KET).mean - TRUTH) < 3 * posterior.fidelity(KET).std


def test_poisson_runs_keep_a_rate_each(rng):
    james = re.findall("..", "HHHVVVVHRHRVDVDHDRDDRDHDVDVLHLRL")
    other = ["HH", "VV", "DD", "AA", "DA", "RR", "LL", "RL"]
    both = counted(rng, names=james) + counted(rng, names=other, rate=300_000)
    assert km.fidelity(km.maximum_likelihood(both), RHO) > 0.995
    for counts in both, both + km.Counts.from_pauli(ref.pauli_counts(rng, RHO, 5000, ["XX", "ZY"])):
        posterior = km.estimate(counts, rng=0)
        assert posterior.widening == 1
        assert abs(posterior.fidelity(KET).mean - TRUTH) < 3 * posterior.fidelity(KET).std < 0.03
        assert posterior.purity().std < 0.03
    repeat = counted(rng) + counted(rng, rate=500)
    assert (repeat.tally.runs, len(repeat.counts)) == (None, 36)


def test_runs_whose_rates_only_positivity_limits(rng):
    james = re.findall("..", "HHHVVVVHRHRVDVDHDRDDRDHDVDVLHLRL")
    both = counted(rng, names=james[:8]) + counted(rng, names=james[8:])
    _, _, fit, _ = fitted_model(both, Grid.of(both), Device(), True)
    assert fit.deviance < 5


@pytest.mark.parametrize(
    "errors",
    [
        [(1, -2, 7, 4), (-1.5, 1, -9, -3)],
        [(2, -3, 0, 8), (-2, 3, 0, -8)],
    ],
)
def test_faulty_plates_are_allowed_both_errors_and_leave_no_misfit(rng, tmp_path, errors):
    each = [(0, 0), (45, 0), (22.5, 45), (-22.5, 45), (22.5, 0), (-22.5, 0)]
    posterior = km.estimate(behind_plates(rng, tmp_path / "plates.csv", each, errors, 5e4), rng=0)
    assert set(posterior.flaws.found) == {"plate angles", "plate retardances"}
    assert posterior.widening == 1
    found = posterior.expectation("ZI")
    assert abs(found.mean - np.diag(RHO).real @ [1, 1, -1, -1]) < 2 * found.std
