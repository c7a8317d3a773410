import pytest

import ketmix as km


@pytest.mark.parametrize(
    ("source", "k", "ancillas"),
    [
        (km.sources.near_reference(2, 0.1), 1, (1, 1)),
        (km.sources.near_reference(3, 0.1), 2, (2, 1)),
        (km.sources.phase(2), 1, (0, 2)),
        (km.sources.haar(3), 1, (0, 2)),
    ],
)
def test_narrowest_finds_the_papers_thresholds(source, k, ancillas):
    result = km.narrowest(source, k, rng=0)
    assert (result.encoder_ancillas, result.decoder_ancillas) == ancillas
    assert result.encoder.shape[0] <= result.architecture.encoder_operators
    assert result.fidelity >= km.compress(source, k, rng=0).fidelity - 1e-4


def test_proved_is_kept_apart_from_not_found():
    found, proved = (km.narrowest(km.sources.phase(2), 1, rng=0, prove=p) for p in (False, True))
    assert (found.verdicts[0, 0], found.proved) == ("not found", False)
    assert (proved.verdicts[0, 0], proved.proved) == ("ruled out", True)


def test_smallest_k():
    result = km.smallest_k(km.sources.haar(3), 0.3, rng=0)
    assert (result.k, result.proved) == (2, True)
    assert result.fidelity == pytest.approx(1 / 3)
    assert not km.smallest_k(km.sources.haar(3), 0.2, rng=0).proved
    with pytest.raises(ValueError, match=r"none can exceed 0\.5"):
        km.smallest_k(km.sources.haar(3), 0.9)


def test_smallest_k_passes_on_the_architecture():
    result = km.smallest_k(km.sources.haar(3), 0.3, rng=0, architecture="conventional")
    assert (result.k, result.encoder_ancillas, result.decoder_ancillas) == (2, 0, 1)
