"""The fidelity to expect on new states, by cross-validation.

Repeats are merged, which leaves distinct states with weights w, worth n = 1 / sum w^2 draws. They
are dealt into folds, and each fold is scored by a pair fitted afresh to the others. A state's
drop is its fidelity under the returned pair less that score. The figure is the training fidelity
less the mean drop: plain cross-validation if every fold is scored, and nearly as precise if only
one is, since the drops of a large sample are small.

Two errors are four allowances added in quadrature:

- Sampling: Student's t times the standard error of the mean score.
- The fit: t times the standard error of the mean drop. The drops measure how far one state moves
  the fit. That is what correlates the folds, and what is guessed for the folds not scored.
- Fewer states: the returned pair's lead over the folds' pairs on the whole sample. This is
  Burman's correction (Biometrika 76, 503, 1989). It is exact where overfitting falls as 1 / n and
  too large where it falls more slowly, so it widens the error and does not move the figure.
- Unseen states: n draws miss a share q of the source with probability (1 - q)^n, and the scores
  say nothing of those states. They are taken to fare as the sample's worst state would if nothing
  were sent, at the q where that probability is one side's half of `MISS`: about 3 / n.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ketmix.compression import objective
from ketmix.compression.result import Compression, HeldOut
from ketmix.compression.targets import Targeted
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress
from ketmix.core.ensemble import Ensemble
from ketmix.core.linalg import ginibre, normalize
from ketmix.core.states import ROUNDING

type Fit = Callable[[Ensemble], Sequence[Channel]]
"""From states to an encoder and decoder, with no knowledge of any other states."""

ERRORS, MISS = 2, 0.1
"""The promise: this many errors miss the fidelity on new states at most this often."""
FOLDS = 5
"""The customary number. More would cost more fits, and shrink the allowance for fewer states."""
ENOUGH_STATES = 200
"""No further fold is fitted once this many draws are scored: their spread is then known to 5%."""
SAME_STATE = ROUNDING / 2
"""The Hilbert-Schmidt distance of a repeat: what reading a density matrix forgives as rounding."""
PROBES = 4
"""Numbers in a sketch: enough for distances to a factor of about two, and few for a k-d tree."""
BATCH = 256
"""States looked up in the tree at a time. It changes only the speed."""


def cross_validate(
    result: Compression, fit: Fit, rng: np.random.Generator, progress: Progress = None
) -> HeldOut | None:
    """What `result` keeps of new states; None unless its source is two or more distinct states."""
    source = result.source
    if not isinstance(source, Ensemble):
        return None
    if not source.weights.all():
        source = source[source.weights > 0]
    groups = repeats(source)
    weights = np.bincount(groups, source.weights)
    if len(weights) < 2:
        return None

    def scores(pair: Sequence[Channel]) -> np.ndarray:
        each = objective.term_fidelities(source.terms[0], pair[0], pair[1], result.noise)
        return np.bincount(groups, source.weights * each) / weights

    trained = scores([result.encoder, result.decoder])
    drops, leads = np.zeros((2, len(weights)))
    scored = np.zeros(len(weights), dtype=bool)
    for fold in deal(weights, rng):
        if progress:
            progress(f"cross-validating: {scored.sum()} states scored")
        behind = trained - scores(fit(source[~np.isin(groups, fold)]))
        drops[fold], leads[fold], scored[fold] = behind[fold], weights @ behind, True
        if draws(weights[scored]) >= ENOUGH_STATES:
            break
    lead = float(np.average(leads[scored], weights=weights[scored]))
    fixed = normalize(result.decoder.kraus[0, :, 0])
    outputs = source.targets[:, None] if isinstance(source, Targeted) else source.factors
    worst = float((abs(outputs @ fixed.conj()) ** 2).sum(axis=1).min())
    return summarize(weights, trained, scored, drops[scored], lead, worst)


def summarize(
    weights: np.ndarray,
    trained: np.ndarray,
    scored: np.ndarray,
    drops: np.ndarray,
    lead: float,
    worst: float = 0.0,
) -> HeldOut:
    """The figure and its error, from each distinct state's fidelity and the scored ones' drops."""
    scores = trained - np.average(drops, weights=weights[scored])
    scores[scored] = trained[scored] - drops
    mean = float(np.clip(weights @ scores, 0, 1))
    unseen = max(mean - worst, 0) * (1 - (MISS / 2) ** (1 / draws(weights)))
    allowances = [_margin(scores, weights), _margin(drops, weights[scored]), lead, unseen]
    # No fidelity lies further away than the far end of [0, 1].
    reach = min(float(np.linalg.norm(allowances)), max(mean, 1 - mean))
    return HeldOut(mean, reach / ERRORS, len(drops))


def _margin(values: np.ndarray, weights: np.ndarray) -> float:
    """A weighted mean's standard error, times the t that is as sure as `ERRORS` normal errors."""
    from scipy.special import ndtr, stdtrit

    weights, count = weights / weights.sum(), draws(weights)
    if count <= 1:
        return 1.0
    variance = weights**2 @ (values - weights @ values) ** 2 * count / (count - 1)
    return min(float(stdtrit(count - 1, ndtr(ERRORS)) * np.sqrt(variance)), 1.0)


def draws(weights: np.ndarray) -> float:
    """How many equal draws a weighted sample is worth."""
    return float(1 / ((weights / weights.sum()) ** 2).sum())


def deal(weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Random folds, dealt from the heaviest state down so that they share the weight."""
    order = rng.permutation(len(weights))
    order = order[np.argsort(-weights[order], kind="stable")]
    return [order[start::FOLDS] for start in range(min(FOLDS, len(order)))]


def repeats(source: Ensemble) -> np.ndarray:
    """A label from 0 up for each state, which its repeats share.

    Each state not yet labelled claims those within about `SAME_STATE` of it. A claimed state claims
    no others, so a finely sampled curve does not become one state.
    """
    from scipy.spatial import KDTree

    points = _sketch(source.states)
    tree, labels = KDTree(points), np.full(len(points), -1)
    for start in range(0, len(points), BATCH):
        batch = start + np.flatnonzero(labels[start : start + BATCH] < 0)
        alone = tree.query_ball_point(points[batch], SAME_STATE, return_length=True) == 1
        labels[batch[alone]] = batch[alone]
        for first in batch[~alone]:
            if labels[first] < 0:
                near = np.array(tree.query_ball_point(points[first], SAME_STATE))
                labels[near[labels[near] < 0]] = first
    return np.unique(labels, return_inverse=True)[1]


def _sketch(states: np.ndarray) -> np.ndarray:
    """<g|rho|h> for fixed Gaussian g and h: it keeps Hilbert-Schmidt distances in mean square."""
    left, right = ginibre(np.random.default_rng(0), 2, states.shape[1], PROBES)
    if states.ndim == 2:
        values = (states @ left.conj()) * (states @ right.conj()).conj()
    else:
        values = (left.conj() * (states @ right)).sum(axis=1)
    return np.hstack([values.real, values.imag]) / np.sqrt(PROBES)
