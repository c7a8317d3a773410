from dataclasses import replace

import numpy as np
import pytest
import reference as ref
from scipy import stats

import ketmix as km
from ketmix.compression import held_out
from ketmix.compression.result import HeldOut


def rephased(rng, kets):
    return kets * np.exp(2j * np.pi * rng.random((len(kets), 1)))


def validated(result, rng, pair=None):
    """The figure if every fold's fit is `pair`, and the states that each fit was given."""
    given = []

    def fit(states):
        given.append(states)
        return pair or (result.encoder, result.decoder)

    return held_out.cross_validate(result, fit, rng), given


@pytest.mark.parametrize("size", [15, 16, 17, 40])
def test_overfitting_is_reported_on_both_sides_of_4_to_the_n(rng, size):
    kets = ref.kets(rng, 4000 + size, 4)
    result = km.compress(kets[:size], 1, rng=0)
    held = result.held_out
    assert held.states == size
    assert abs(held.mean - result.score(kets[size:])) < 2 * held.stderr
    assert result.small_sample == (size < 16)
    assert "overfitted" in repr(result)


@pytest.mark.parametrize(
    ("gap", "word"), [(0.011, "overfitted"), (-0.011, "unstable"), (0.009, "")]
)
def test_the_note_follows_the_error(rng, gap, word):
    result = km.compress(ref.kets(rng, 20, 4), 1, rng=0, cross_validate=False)
    notes = replace(result, held_out=HeldOut(result.fidelity - gap, 0.01, 20)).notes()
    assert [word in note for note in notes] == [True] * bool(word)


@pytest.mark.parametrize("method", [None, km.Solver(effort=1e-3), km.Training(epochs=3)])
def test_validating_changes_neither_the_fit_nor_the_generator(rng, method):
    kets, streams = ref.kets(rng, 8, 4), [np.random.default_rng(1) for _ in range(2)]
    checked = km.compress(kets, 1, rng=streams[0], method=method)
    plain = km.compress(kets, 1, rng=streams[1], method=method, cross_validate=False)
    assert checked.held_out.states == 8
    assert plain.held_out is None
    assert np.array_equal(checked.encoder.kraus, plain.encoder.kraus)
    assert np.array_equal(checked.decoder.kraus, plain.decoder.kraus)
    assert streams[0].random() == streams[1].random()


def test_training_is_validated_by_training(rng):
    result = km.compress(ref.kets(rng, 300, 4, 2), 1, rng=0, method=km.Training(epochs=1))
    assert result.held_out.mean < km.keep_and_reset(result.source, 1).fidelity - 0.1


def test_the_searches_validate_what_they_return(rng):
    kets = ref.kets(rng, 20, 4, 1)
    for search, goal in (km.narrowest, 1), (km.smallest_k, 0.5):
        assert search(kets, goal, rng=0).held_out.states == 20
        assert search(kets, goal, rng=0, cross_validate=False).held_out is None


def test_there_is_no_figure_without_two_distinct_states(rng):
    kets = ref.kets(rng, 2, 4)
    for source in km.sources.haar(2), rephased(rng, kets[[0] * 9]), km.Ensemble(kets, [1, 0]):
        assert km.compress(source, 1, rng=0).held_out is None


def test_a_state_with_nearly_all_the_weight_says_nothing_of_new_ones(rng):
    for rest in 1e-3, 1e-12, 1e-30:
        held = km.compress(km.Ensemble(ref.kets(rng, 3, 4), [1, rest, rest]), 1, rng=0).held_out
        assert 2 * held.stderr == pytest.approx(max(held.mean, 1 - held.mean))


def test_repeats_do_not_leak_or_shrink_the_error(rng):
    kets = ref.kets(rng, 10, 8)
    once = km.compress(kets, 1, rng=0).held_out
    often = km.compress(rephased(rng, np.tile(kets, (8, 1))).round(3), 1, rng=0).held_out
    assert often.states == 10
    assert often.mean == pytest.approx(once.mean, abs=0.08)
    assert often.stderr == pytest.approx(once.stderr, rel=0.3)


@pytest.mark.parametrize("matrices", [False, True])
def test_repeats_are_found_through_phases_and_rounding(rng, matrices):
    which = rng.integers(400, size=900)
    states = rephased(rng, ref.kets(rng, 400, 8)[which])
    if matrices:
        states = km.Ensemble(states).matrices + 1e-5 * rng.normal(size=(900, 8, 8))
    labels = held_out.repeats(km.Ensemble(states.round(4)))
    assert np.array_equal(labels[:, None] == labels, which[:, None] == which)


def test_a_fine_curve_is_not_one_state():
    angles = np.linspace(0, 1, 2000)
    labels = held_out.repeats(km.Ensemble(np.stack([np.cos(angles), np.sin(angles)], axis=1)))
    assert 50 < labels.max() < 400


def test_a_large_sample_takes_one_fit_and_keeps_its_precision(rng):
    result = km.keep_and_reset(ref.kets(rng, 5000, 4), 1)
    held, given = validated(result, rng)
    assert [len(states) for states in given] == [4000]
    assert held.states == 1000
    assert held.mean == pytest.approx(result.fidelity)
    assert held.stderr == pytest.approx(result.fidelities.std() / 5000**0.5, rel=0.02)


def test_each_heavy_state_is_left_out_in_turn(rng):
    source = km.Ensemble(ref.kets(rng, 2000, 4), [1e4] * 5 + [1] * 1995)
    result = km.keep_and_reset(source, 1)
    held, given = validated(result, rng)
    assert [(states.weights > 0.1).sum() for states in given] == [4] * 5
    assert held.mean == pytest.approx(result.fidelity)


def test_worse_fits_in_the_folds_lower_the_figure_and_widen_the_error(rng):
    kets = ref.kets(rng, 150, 4, 2)
    result, worse = km.keep_and_reset(kets, 1), km.keep_and_reset(ref.kets(rng, 2, 4), 1)
    held, _ = validated(result, rng, (worse.encoder, worse.decoder))
    assert held.mean == pytest.approx(worse.score(kets))
    assert 2 * held.stderr > result.fidelity - held.mean > 0.2


@pytest.mark.parametrize("moved", [False, True])
def test_the_error_is_students_for_the_scores_and_again_for_the_drops(moved):
    scores = np.array([0.0, 0.01, 0.02, 0.17])
    drops = 1 - scores if moved else np.zeros(4)
    held = held_out.summarize(np.full(4, 0.25), scores + drops, np.ones(4, bool), drops, 0)
    margin = stats.t.ppf(stats.norm.cdf(2), 3) * stats.sem(scores)
    unseen = 0.05 * (1 - 0.05**0.25)
    assert held.mean == pytest.approx(0.05)
    assert (2 * held.stderr) ** 2 == pytest.approx((1 + moved) * margin**2 + unseen**2)


@pytest.mark.parametrize("size", [5, 20, 100])
def test_two_errors_cover_any_share_of_lost_states(size):
    weights, scored, counts = np.full(size, 1 / size), np.ones(size, bool), np.arange(size + 1)
    figures = [
        held_out.summarize(weights, 1.0 * (counts[1:] > lost), scored, np.zeros(size), 0)
        for lost in counts
    ]
    for share in np.linspace(0.001, 0.5, 200):
        covered = [abs(held.mean - (1 - share)) <= 2 * held.stderr for held in figures]
        assert stats.binom.pmf(counts, size, share) @ covered >= 0.9


def test_the_states_not_scored_take_the_mean_drop():
    scored, drops = np.arange(10) < 2, np.array([0.1, 0.3])
    held = held_out.summarize(np.full(10, 0.1), np.full(10, 0.9), scored, drops, 0)
    assert (held.mean, held.states) == (pytest.approx(0.7), 2)
