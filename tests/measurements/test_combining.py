"""Sums and marginals of counts, and settings that stay products."""

from functools import reduce

import numpy as np
import pytest
import reference as ref

import ketmix as km
from ketmix.core.arrays import Device
from ketmix.tomography.born import Listed


def exact(rho, bases, shots=1e6):
    basis = reduce(np.kron, bases)
    return shots * np.diag(basis.conj().T @ rho @ basis).real


def test_runs_add_whatever_their_bases_are_called(rng):
    rho, runs = ref.density(rng, 6), []
    for _ in range(12):
        bases = {"a": ref.kraus(rng, 1, 2, 2)[0], "b": ref.kraus(rng, 1, 3, 3)[0]}
        runs.append(km.Counts.from_bases({"ab": exact(rho, bases.values())}, bases))
    joint = ref.kraus(rng, 1, 6, 6)[0]
    other = km.Counts.from_povms([joint], [exact(rho, [joint])], [2, 3])
    for total in sum(runs * 2), sum(runs) + other:
        assert abs(km.maximum_likelihood(total) - rho).max() < 2e-3
    assert len(sum(runs * 2).counts) == 12
    with pytest.raises(ValueError, match="subsystems"):
        runs[0] + km.Counts.from_pauli({"Z": [1, 2]})


def test_runs_that_disagree_are_a_misfit():
    one, other = ({"X": row, "Y": [500, 500], "Z": [500, 500]} for row in ([600, 400], [500, 500]))
    assert km.estimate(km.Counts.from_pauli(one) + km.Counts.from_pauli(other), rng=0).widening > 2
    one, other = (km.Counts.from_projectors(list("HVD"), [500, 500, n]) for n in (900, 100))
    assert km.estimate(one + other, rng=0).widening > 5


def test_each_run_keeps_its_readout():
    one, other = (km.Counts.from_pauli({"Z": row}) for row in ([630, 370], [760, 240]))
    both = one.with_readout_error([[0.9, 0], [0.1, 1]]) + other.with_readout_error(
        [[1, 0.2], [0, 0.8]]
    )
    assert km.maximum_likelihood(both)[0, 0].real == pytest.approx(0.7, abs=1e-3)
    first = one.with_readout_calibration([[900, 10], [100, 990]])
    pooled = first + other.with_readout_calibration([[890, 12], [110, 988]])
    assert pooled.apparatus.tallies.tolist() == [[[1790, 22], [210, 1978]]]
    for second in other, other.with_readout_calibration([[990, 200], [10, 800]]):
        with pytest.raises(ValueError, match="calibrations differ"):
            first + second


def test_marginals(rng):
    rho, confusion = (
        ref.density(rng, 8),
        [[[1 - p, 2 * p], [p, 1 - 2 * p]] for p in (0.02, 0.1, 0.2)],
    )
    counts = km.Counts.from_pauli(ref.pauli_counts(rng, rho, 10**7, confusion=confusion))
    truth = np.einsum("axbcxd->badc", rho.reshape((2,) * 6)).reshape(4, 4)
    part = counts.with_readout_error(confusion).marginal([2, 0])
    assert abs(km.maximum_likelihood(part) - truth).max() < 1e-3
    names = ["HH", "HV", "VH", "VV", "HD", "HA"]
    light = km.Counts.from_projectors(names, [1, 2, 3, 4, 5, 6])
    assert light.marginal(0).counts.tolist() == [[14], [7]]
    assert light.marginal(0).tally.exposure.tolist() == [4, 2]
    with pytest.raises(ValueError, match="whole bases"):
        light.marginal(1)


@pytest.mark.parametrize("dims", [(2, 2, 2, 2, 2), (3, 2, 2), (2, 2)])
def test_listed_settings_follow_borns_rule(rng, dims):
    bases = [np.array([ref.kraus(rng, 1, d, d)[0] for _ in range(4)]) for d in dims]
    effects = tuple(np.einsum("sax,sbx->sxab", site, site.conj()) for site in bases)
    settings = rng.integers(4, size=(150, len(dims)))
    states = np.array([ref.density(rng, int(np.prod(dims))) for _ in range(3)])
    born = Listed(effects, settings, Device())
    expected = [
        [exact(rho, [site[m] for site, m in zip(bases, row, strict=True)], 1) for row in settings]
        for rho in states
    ]
    assert np.allclose(born.to_table(born(states)), expected)
    weights = rng.normal(size=born(states).shape)
    back = np.einsum("sab,sba->s", born.adjoint(weights), states)
    assert np.allclose(back, np.vecdot(weights, born(states)))
