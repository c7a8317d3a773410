from dataclasses import replace

import numpy as np
import pytest
import reference as ref

import ketmix as km


def sending_nothing(result, ket):
    """The pair that discards its input and prepares `ket`."""
    d = len(ket)
    encoder = km.Channel(np.eye(2)[0][None, :, None] * np.eye(d)[:, None])
    decoder = km.Channel(ket[None, :, None] * np.eye(2)[:, None])
    return replace(result, encoder=encoder, decoder=decoder)


@pytest.mark.parametrize("count", [3, 12])
def test_pure_baseline_is_the_top_eigenvalue(rng, count):
    source = km.Ensemble(ref.kets(rng, count, 8), rng.random(count))
    assert km.keep_and_reset(source, 1).baseline == pytest.approx(
        np.linalg.eigvalsh(source.mean)[-1]
    )


def test_mixed_baseline_is_achieved_and_best(rng):
    states, others = np.array([ref.density(rng, 4, 2) for _ in range(8)]).reshape(2, 4, 4, 4)
    result = km.keep_and_reset(states, 1)
    pair = sending_nothing(result, result.baseline_state)
    assert pair.score(states) == pytest.approx(result.baseline)
    assert pair.score(others) == pytest.approx(result.baseline_on(others))
    assert result.baseline == pytest.approx(np.linalg.eigvalsh((states @ states).mean(0))[-1])


def test_baseline_is_shown_and_a_result_below_it_says_so():
    result = km.keep_and_reset(km.sources.haar(2), 1)
    assert result.figures()["baseline"] == pytest.approx(0.25)
    assert "baseline" in dict(result.rows())
    assert not result.notes()
    assert "worse than sending nothing" in replace(result, fidelity=0.2).notes()[0]
    lines = km.plot.fidelity_against_k([result]).axes[0].lines
    assert lines[-1].get_ydata()[0] == pytest.approx(0.25)
