"""Noise, targets, the best decoder and the best measurement, by closed forms and brute force."""

import itertools
import json
from functools import reduce

import numpy as np
import pytest

import ketmix as km
from ketmix.cli import main
from ketmix.compression import objective
from ketmix.compression.memory import as_memory
from ketmix.compression.targets import with_targets
from ketmix.core.arrays import Device

HALF = [np.eye(2) / 2]


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def kraus(rng, count, rows, columns):
    return np.linalg.qr(gaussian(rng, count * rows, columns))[0].reshape(count, rows, columns)


def kets(rng, count, d):
    x = gaussian(rng, count, d) * 0.7 ** np.arange(d)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def mixed(rng, count, d, rank=2):
    x = gaussian(rng, count, d, rank)
    return x @ x.conj().mT / (abs(x) ** 2).sum(axis=(1, 2), keepdims=True)


def product(*sites):
    return np.array([reduce(np.kron, row) for row in itertools.product(*sites)])


def brute(states, encoder, noise, decoder, targets=None):
    trips = np.einsum("iqb,nba,jap->injqp", decoder, noise, encoder, optimize=True)
    trips = trips.reshape(-1, *trips.shape[-2:])
    if targets is None:
        return (abs(np.einsum("kqp,xpq->xk", trips, states.matrices)) ** 2).sum(1) @ states.weights
    rows = np.einsum("xq,kqp->xkp", targets.conj(), trips)
    return np.einsum("xkp,xpr,xkr,x", rows, states.matrices, rows.conj(), states.weights).real


@pytest.mark.parametrize("overhead", [-1e30, 1e30], ids=["states", "moment"])
@pytest.mark.parametrize("targeted", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_gradients_under_noise(rng, monkeypatch, overhead, targeted, wide):
    monkeypatch.setattr(objective, "TERM_OVERHEAD", overhead)
    sites = [kraus(rng, 2, 17, 4)] if wide else [kraus(rng, 2, 3, 2), kraus(rng, 3, 2, 2)]
    channels = list(map(km.Channel, sites))
    noise = as_memory(channels[0] if wide else channels, 2)
    states, targets = km.Ensemble(mixed(rng, 5, 3), rng.random(5)), kets(rng, 5, 3)
    targets = targets if targeted else None
    pair = kraus(rng, 2, 4, 3), kraus(rng, 6, 3, noise.shape[1])
    terms = with_targets("source", states, targets).terms
    found = objective.gradients(terms, ((2, 4),), 6, Device(), complex, noise)(
        *(x.reshape(1, -1, x.shape[2]) for x in pair)
    )

    def value(encoder, decoder):
        return brute(states, encoder, product(*sites), decoder, targets)

    assert objective.average_fidelity(terms, *map(km.Channel, pair), noise) == pytest.approx(
        value(*pair)
    )
    for side in 0, 1:
        step = gaussian(rng, *pair[side].shape)
        up, down = (
            value(*(x + t * step if i == side else x for i, x in enumerate(pair))) for t in (1, -1)
        )
        assert 4 * np.vdot(step, found[side]).real == pytest.approx(up - down)


@pytest.mark.parametrize(
    ("k", "noise", "loss", "bare"),
    [(3, "bit-flip:0.1", 0.028, 0.9), (4, "damping:0.05", 0.00256104, (1 + 0.95**0.5) ** 2 / 4)],
)
def test_known_codes_are_found(k, noise, loss, bare):
    code = km.compress(HALF, k, noise=noise, rng=1)
    assert 1 - code.fidelity == pytest.approx(loss, abs=1e-7)
    assert code.unaware_fidelity == pytest.approx(bare)


def test_a_search_that_is_cut_short_falls_back_on_fewer_qubits():
    method = km.Solver(effort=0.05)
    result = km.compress(HALF, 6, noise="depolarizing:0.02", method=method, rng=1)
    five = sum(n * 0.005**w * 0.985 ** (5 - w) for w, n in enumerate([1, 15, 0, 60, 135, 45]))
    assert result.fidelity > five - 1e-4


def test_named_noise():
    rho = np.array([[0.3, 0.2 + 0.1j], [0.2 - 0.1j, 0.7]])
    assert np.allclose(km.noise.depolarizing(0.2)(rho), 0.8 * rho + 0.1 * np.eye(2))
    assert np.allclose(km.noise.dephasing(0.2)(rho), rho * [[1, 0.6], [0.6, 1]])
    # Only the identity's share, a quarter, survives an erasure.
    assert km.compress(HALF, 1, noise="erasure:0.2", rng=0).fidelity == pytest.approx(0.85)


def test_denoising_and_a_bound_that_follows_the_targets(rng):
    clean = np.array([[1, *[0] * 6, np.exp(0.4j * np.pi * j)] for j in range(5)]) / 2**0.5
    noisy = km.Channel(product(*[km.noise.bit_flip(0.1).kraus] * 3)).each(clean)
    result = km.compress(noisy, 1, targets=clean, rng=0)
    assert result.fidelity == pytest.approx(0.986, abs=1e-7)
    assert (result.upper_bound, result.baseline) == pytest.approx((1, 0.5))
    assert result.held_out.mean > 0.9
    spread = km.compress(np.eye(4), 1, targets=kraus(rng, 1, 4, 4)[0], rng=0, cross_validate=False)
    assert (spread.fidelity, spread.upper_bound) == pytest.approx((0.5, 0.5))
    with pytest.raises(ValueError, match="need theirs"):
        result.score(noisy)


@pytest.mark.parametrize("noise", ["damping:0.2", "erasure:0.2"])
@pytest.mark.parametrize(("k", "count"), [(1, 6), (2, 3)])
def test_results_are_their_channels_and_survive_saving(rng, tmp_path, noise, k, count):
    states, targets = km.Ensemble(kets(rng, count, 8), rng.random(count)), kets(rng, count, 8)
    targets = targets if k == 1 else None
    result = km.compress(states, k, noise=noise, targets=targets, rng=0, method=km.Solver(2, 1e-4))
    km.save(result, tmp_path / "r.npz")
    again = km.load(tmp_path / "r.npz")
    sites = product(*[km.noise.named(noise).kraus] * k)
    found = brute(states, again.encoder.kraus, sites, again.decoder.kraus, targets)
    assert found == pytest.approx(result.fidelity)
    assert result.unaware_fidelity < found <= result.upper_bound
    assert repr(again) == repr(result)


def test_circuits_and_ancillas(rng):
    code = km.compress(HALF, 2, noise="damping:0.2", rng=0)
    assert km.to_circuits(code, rng=0).fidelity == pytest.approx(code.fidelity, abs=1e-7)
    with pytest.raises(ValueError, match="cannot correct"):
        km.to_circuits(code, max_cnots=3)
    with pytest.raises(ValueError, match="flags"):
        km.to_circuits(km.compress(HALF, 1, noise="erasure:0.1", rng=0))
    # Orthogonal states dodge bit flips in the X basis, but not depolarising noise.
    narrow = km.narrowest(np.eye(4)[:2], 1, noise="bit-flip:0.1", rng=0, cross_validate=False)
    assert narrow.fidelity == pytest.approx(1)
    narrow = km.narrowest(np.eye(4)[:2], 1, noise="depolarizing:0.1", rng=0, cross_validate=False)
    assert narrow.fidelity == pytest.approx(0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 1, "noise": "damping"}, "give a probability"),
        ({"k": 1, "noise": "damping:5"}, "gamma"),
        ({"k": 1, "noise": km.Channel(np.eye(4))}, "on one qubit or on all"),
        ({"k": 3, "noise": ["damping:0.1"] * 2}, "list of 3"),
        ({"k": 7, "noise": "erasure:0.1"}, "limit"),
        ({"k": 1, "targets": np.eye(4)[:3]}, "a ket for each"),
        ({"k": 1, "targets": [np.eye(4) / 4] * 4}, "mixed"),
        ({"k": 3, "targets": np.eye(4)}, "at most n"),
        ({"k": 1, "noise": "damping:0.1", "method": km.Training()}, "protocol"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        km.compress(np.eye(4), **options)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.eye(4)[:2])
    np.save("out.npy", np.eye(4)[2:])
    line = "compress in.npy -k 1 --noise depolarising:0.1 --targets out.npy --test in.npy"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--test-targets", "out.npy", "--json", "--report", "r.html"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["fidelity"], figures["test_fidelity"]) == pytest.approx((0.95, 0.95))


def test_leungs_code_has_its_published_recovery():
    words = np.zeros((16, 2))
    words[[0, 15], 0] = words[[3, 12], 1] = 0.5**0.5
    channel = km.Channel(product(*[km.noise.damping(0.05).kraus] * 4) @ words)
    found = km.best_decoder(HALF, channel, rng=0)
    assert 1 - found.fidelity == pytest.approx(0.00312409, abs=1e-8)
    assert found.upper_bound - found.fidelity < 1e-8
    assert found.fidelity**2 <= found.petz_fidelity < found.fidelity  # Barnum and Knill


def test_any_channel_has_a_best_decoder(rng, tmp_path):
    states, channel = km.Ensemble(kets(rng, 7, 3), rng.random(7)), kraus(rng, 3, 5, 3)
    found = km.best_decoder(states, km.Channel(channel), rng=0)
    assert found.fidelity == pytest.approx(
        brute(states, channel, np.eye(5)[None], found.decoder.kraus)
    )
    assert found.upper_bound - found.fidelity < 1e-8
    petz = km.petz_recovery(km.Channel(channel), states.mean).kraus
    assert found.petz_fidelity == pytest.approx(brute(states, channel, np.eye(5)[None], petz))
    km.save(found, tmp_path / "r.npz")
    assert repr(km.load(tmp_path / "r.npz")) == repr(found)
    km.report(found, tmp_path / "r.html")


def test_the_bound_is_for_all_decoders():
    erase = km.Channel(np.eye(2)[:, None] * np.eye(2)[:, :, None])
    states = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0.6, 0, 0.8j, 0]])
    channel = erase @ km.Channel(np.eye(4).reshape(2, 2, 4))
    free, narrow = (km.best_decoder(states, channel, ancillas, rng=0) for ancillas in (2, 1))
    assert narrow.upper_bound >= free.fidelity - 1e-12 >= narrow.fidelity - 1e-9


def test_helstrom(rng):
    states, p = mixed(rng, 2, 5), 0.3
    best = km.best_measurement(km.Ensemble(states, [p, 1 - p]))
    formula = (1 + abs(np.linalg.eigvalsh(p * states[0] - (1 - p) * states[1])).sum()) / 2
    assert (best.success_probability, best.upper_bound) == pytest.approx((formula,) * 2, abs=1e-9)
    assert np.allclose(best.elements.sum(axis=0), np.eye(5))


@pytest.mark.parametrize(("d", "count", "rank"), [(4, 9, 1), (16, 64, 1), (4, 6, 3), (8, 3, 1)])
def test_the_best_measurement_meets_holevos_conditions(rng, tmp_path, d, count, rank):
    states = km.Ensemble(mixed(rng, count, d, rank), rng.random(count))
    best = km.best_measurement(states)
    weighted = states.weights[:, None, None] * states.states
    dual = (weighted @ best.elements).sum(axis=0)
    assert np.linalg.eigvalsh((dual + dual.conj().T) / 2 - weighted).min() > -1e-9
    assert np.linalg.eigvalsh(best.elements).min() > -1e-12
    assert 0 <= best.upper_bound - np.trace(dual).real < 1e-8
    assert best.success_probability**2 <= best.pretty_good_probability < best.success_probability
    km.save(best, tmp_path / "m.npz")
    assert np.array_equal(km.load(tmp_path / "m.npz").elements, best.elements)


def test_the_best_measurement_in_a_study(rng):
    prior = km.Ensemble(kets(rng, 2, 2), [0.8, 0.2])
    named, given = (
        km.average_fidelity(prior, way, 2, 64, rng=0)
        for way in ("best", km.best_measurement(prior))
    )
    assert named.mean == pytest.approx(given.mean)
    assert named.mean != km.average_fidelity(prior, "pgm", 2, 64, rng=0).mean


def test_targets_are_never_dropped_or_counted_as_states(tmp_path):
    result = km.compress(np.eye(4)[:2], 1, targets=np.eye(4)[2:], rng=0)
    assert result.span == 2
    km.save(result, tmp_path / "r.npz")
    with pytest.raises(ValueError, match="has targets"):
        km.read_states(tmp_path / "r.npz")
    with pytest.raises(ValueError, match="own upper_bound"):
        km.certify(result.source, 1)
    with pytest.raises(ValueError, match="weights of its own"):
        km.compress(np.eye(4)[:2], 1, targets=km.Ensemble(np.eye(4)[2:], [1, 3]))


def test_a_sweep_over_noise(tmp_path):
    plan = {
        "task": "compress",
        "states": "haar:1",
        "k": 1,
        "noise": ["depolarizing:0.1", "depolarizing:0.3"],
    }
    rows = km.sweep(plan, tmp_path, workers=1).table
    assert [row["fidelity"] for row in rows] == pytest.approx([0.95, 0.85])
