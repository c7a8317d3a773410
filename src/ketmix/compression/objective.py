"""The average fidelity of a round trip, and its gradient.

    F = sum_x p_x sum_ij |tr(rho_x D_i E_j)|^2,

for Kraus operators E_j (m, s) and D_i (s, m), on a span of dimension s. This is the entanglement
fidelity, and for pure states it is the average of <psi| D(E(psi)) |psi>.

An encoder is held as one isometry (batch, rows, s): its Kraus operators stacked, in `Blocks` of
equal height. A decoder is (batch, operators * s, m). The fidelity is a quadratic form in each, so
with G its gradient with respect to the conjugate of either isometry X, it equals Re <X, G>.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from ketmix.core.arrays import Array, Device, namespace
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Term, moment_matrix
from ketmix.core.linalg import dagger

Blocks: TypeAlias = tuple[tuple[int, int], ...]
"""(operators, height) for each block. Those less than m high reach only the first latent states."""

Gradients: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""(encoder, decoder) to the fidelity's gradient for each."""

CHUNK = 2**20
"""Amplitudes held at a time."""
MAX_MOMENT_SPAN = 32
"""The moment matrix has s^4 entries, which is `CHUNK` at this span."""
TERM_OVERHEAD = 1e6
"""A rough price, in multiplications, for the Python calls that each term of states takes."""


def row_ranges(blocks: Blocks) -> Iterator[tuple[slice, int, int]]:
    start = 0
    for count, height in blocks:
        yield slice(start, start + count * height), count, height
        start += count * height


def chunks(terms: list[Term], width: int) -> Iterator[Term]:
    """The terms in pieces that keep `width` amplitudes for each vector within `CHUNK`."""
    for term in terms:
        step = max(CHUNK // width, 256) // term.before.shape[-2] or 1
        for start in range(0, term.weights.shape[-1], step):
            piece = slice(start, start + step)
            after = None if term.after is None else term.after[..., piece, :, :]
            yield Term(term.weights[..., piece], term.before[..., piece, :, :], after)


def _overlaps(sent: Array, wanted: Array) -> Array:
    """tr(rho D_i E_j), as (..., states, 1, i, j)."""
    overlaps = wanted @ sent.mT
    if overlaps.shape[-3] == 1:
        return overlaps
    return namespace(sent).sum(overlaps, axis=-3, keepdims=True)


def _amplitude_gradients(term: Term, sent: Array, wanted: Array) -> tuple[Array, Array]:
    """The gradient for E_j |f> (`sent`) and for <f| D_i (`wanted`).

    Both are (..., states, factors, operators, height).
    """
    xp = namespace(sent)
    weights = term.weights[..., None, None, None]
    if term.after is None:
        overlaps = weights * _overlaps(sent, wanted)
        return overlaps.mT @ xp.conj(wanted), xp.conj(xp.conj(overlaps) @ sent)
    flat_sent, flat_wanted = (
        a.reshape((*a.shape[:-3], 1, -1, a.shape[-1])) for a in (sent, wanted)
    )
    return (
        sent @ (weights * (flat_wanted.mT @ xp.conj(flat_wanted))),
        wanted @ (weights * (flat_sent.mT @ xp.conj(flat_sent))),
    )


def state_gradients(
    terms: list[Term], blocks: Blocks, encoder: Array, decoder: Array
) -> tuple[Array, Array]:
    """Gradients from the states themselves, in time linear in their number.

    A term's arrays may start with a batch axis, to give each pair its own states.
    """
    xp = namespace(encoder)
    batch, _, s = encoder.shape
    m = decoder.shape[-1]
    wide = xp.permute_dims(decoder.reshape((batch, -1, s, m)), (0, 2, 1, 3)).reshape((batch, s, -1))
    for_encoder, for_wide = xp.zeros_like(encoder), xp.zeros_like(wide)
    for term in chunks(terms, batch * (encoder.shape[1] + wide.shape[2])):
        outputs = term.before if term.after is None else term.after
        before, after = (x.reshape((*x.shape[:-3], -1, s)) for x in (term.before, outputs))
        wanted = (xp.conj(after) @ wide).reshape((batch, *outputs.shape[-3:-1], -1, m))
        for_wanted = xp.zeros_like(wanted)
        for rows, count, height in row_ranges(blocks):
            sent = (before @ encoder[:, rows].mT).reshape(
                (batch, *term.before.shape[-3:-1], count, height)
            )
            for_sent, part = _amplitude_gradients(term, sent, wanted[..., :height])
            for_encoder[:, rows] += for_sent.reshape((batch, -1, count * height)).mT @ xp.conj(
                before
            )
            for_wanted[..., :height] += part
        for_wide += after.mT @ for_wanted.reshape((batch, after.shape[-2], -1))
    for_decoder = xp.permute_dims(for_wide.reshape((batch, s, -1, m)), (0, 2, 1, 3))
    return for_encoder, for_decoder.reshape(decoder.shape)


def moment_gradients(transposed: Array, encoder: Array, decoder: Array) -> tuple[Array, Array]:
    """Gradients from the transposed `moment_matrix`, whatever the number of states."""
    xp = namespace(encoder)
    batch, _, s = encoder.shape
    m = decoder.shape[-1]
    kraus = encoder.reshape((batch, -1, m, s))
    count = kraus.shape[1]
    wide = xp.permute_dims(kraus, (0, 2, 1, 3)).reshape((batch, m, count * s))
    products = xp.permute_dims((decoder @ wide).reshape((-1, s, count, s)), (0, 2, 1, 3))
    weighted = (products.reshape((-1, s * s)) @ transposed).reshape((-1, count, s, s))
    weighted = xp.permute_dims(weighted, (0, 2, 1, 3)).reshape((batch, -1, count * s))
    for_wide = (dagger(decoder) @ weighted).reshape((batch, m, count, s))
    return xp.permute_dims(for_wide, (0, 2, 1, 3)).reshape(encoder.shape), weighted @ dagger(wide)


def work(vectors: int, s: int, blocks: Blocks, decoders: int) -> tuple[float, float]:
    """Rough multiplications for one gradient: from `vectors` states, and from the moment matrix.

    The leading terms count the matrix products. The terms 40, 2000 and 60 are rough prices for
    moving data. They steer the budgets and the choice of kernel, and enter no fidelity.
    """
    rows, m = sum(count * height for count, height in blocks), blocks[0][1]
    shared = 5 * (rows * s**2 + decoders * s * m**2)
    states = vectors * (2 * s * (rows + decoders * m) + 6 * decoders * rows + 40 * rows + 2000)
    moment = blocks[0][0] * decoders * s**2 * (s**2 + 3 * m + 60)
    return shared + states, shared + moment if len(blocks) == 1 and s <= MAX_MOMENT_SPAN else np.inf


def gradients(
    terms: list[Term], blocks: Blocks, decoders: int, device: Device, dtype: type
) -> Gradients:
    """Whichever way to the gradients is cheaper, with its data on `device`."""
    vectors = sum(term.before.shape[0] * term.before.shape[1] for term in terms)
    from_states, from_moment = work(vectors, terms[0].before.shape[-1], blocks, decoders)
    if from_moment < from_states + TERM_OVERHEAD * len(terms):
        transposed = device.put(moment_matrix(terms).T.astype(dtype))
        return lambda encoder, decoder: moment_gradients(transposed, encoder, decoder)
    real = np.finfo(dtype).dtype
    moved = [
        Term(
            device.put(term.weights.astype(real)),
            device.put(term.before.astype(dtype)),
            None if term.after is None else device.put(term.after.astype(dtype)),
        )
        for term in terms
    ]
    return lambda encoder, decoder: state_gradients(moved, blocks, encoder, decoder)


def term_fidelities(term: Term, encoder: Channel, decoder: Channel) -> np.ndarray:
    """The fidelity that each of a term's states gets, before its weight."""
    count, d, m = decoder.shape
    wide = decoder.kraus.swapaxes(0, 1).reshape(d, count * m)
    values = []
    for piece in chunks([term], 4 * d + count * m):
        outputs = piece.before if piece.after is None else piece.after
        wanted = (outputs.reshape(-1, d).conj() @ wide).reshape(*outputs.shape[:2], count, m)
        total = np.zeros(len(outputs))
        for block in encoder.amplitudes(piece.before.reshape(-1, d)):
            sent = block.reshape(*piece.before.shape[:2], *block.shape[1:])
            reached = wanted[..., : block.shape[-1]]
            if piece.after is None:
                overlaps = _overlaps(sent, reached).reshape(len(sent), -1)
                total += np.vecdot(overlaps, overlaps).real
            else:
                a, b = (x.reshape(len(x), -1, x.shape[-1]) for x in (sent, reached))
                total += ((dagger(a) @ a) * (dagger(b) @ b)).sum(axis=(1, 2)).real
        values.append(total)
    return np.concatenate(values)


def average_fidelity(terms: list[Term], encoder: Channel, decoder: Channel) -> float:
    total = sum(term.weights @ term_fidelities(term, encoder, decoder) for term in terms)
    return float(np.clip(total, 0, 1))
