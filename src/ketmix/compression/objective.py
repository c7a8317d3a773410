"""The average fidelity of a round trip, and its gradient.

    F = sum_x p_x sum_ij |tr(rho_x D_i E_j)|^2,

for Kraus operators E_j (m, s) and D_i (s, m), on a span of dimension s. This is the entanglement
fidelity, and for pure states it is the average of <psi| D(E(psi)) |psi>. Noise with Kraus
operators N_a puts D_i N_a E_j in the trace, and a sum over a, which is never written out.

An encoder is held as one isometry (batch, rows, s): its Kraus operators stacked, in `Blocks` of
equal height. A decoder is (batch, operators * s, m). The fidelity is a quadratic form in each, so
with G its gradient with respect to the conjugate of either isometry X, it equals Re <X, G>.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ketmix.compression.memory import Action, Memory
from ketmix.core.arrays import Array, Device, namespace
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Term, moment_matrix
from ketmix.core.linalg import dagger

type Blocks = tuple[tuple[int, int], ...]
"""(operators, height) for each block. Those less than m high reach only the first latent states."""

type Gradients = Callable[[Array, Array], tuple[Array, Array]]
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


def chunks(terms: list[Term], width: int, noisy: int = 0) -> Iterator[Term]:
    """The terms in pieces that keep `width` amplitudes for each vector within `CHUNK`.

    Under noise each pair of a state's vectors also has a matrix of the dimension `noisy`.
    """
    for term in terms:
        rank = term.before.shape[-2]
        step = min(max(CHUNK // width, 256) // rank, CHUNK // (1 + (rank * noisy) ** 2)) or 1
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


def _through_noise(
    noise: tuple[Action, Action], sent: Array, wanted: Array, mix: Callable[[Array, bool], Array]
) -> tuple[Array, Array]:
    """The gradients of F = sum mix(N(X)) * Y, for amplitudes (..., factors r, operators, height).

    X_rr' = sum_j |sent_rj><sent_r'j|, and Y likewise from `wanted`. `mix` is linear, and its second
    argument asks for its transpose.
    """
    xp = namespace(sent)
    x, y = (a[..., :, None, :, :].mT @ xp.conj(a[..., None, :, :, :]) for a in (sent, wanted))
    pulls = noise[1](mix(y, True)), mix(noise[0](x), False)
    return (
        xp.sum(sent[..., None, :, :] @ pulls[0], axis=-4),
        xp.sum(wanted[..., None, :, :] @ pulls[1], axis=-4),
    )


def _amplitude_gradients(
    term: Term, sent: Array, wanted: Array, noise: tuple[Action, Action] | None = None
) -> tuple[Array, Array]:
    """The gradient for E_j |f> (`sent`) and for <f| D_i (`wanted`).

    Both are (..., states, factors, operators, height).
    """
    xp = namespace(sent)
    weights = term.weights[..., None, None, None]
    if noise:
        # With a target the factors add as operators do.
        pair = [
            a if term.after is None else a.reshape((*a.shape[:-3], 1, -1, a.shape[-1]))
            for a in (sent, wanted)
        ]
        slopes = _through_noise(noise, pair[0], pair[1], lambda x, _: weights[..., None] * x)
        return slopes[0].reshape(sent.shape), slopes[1].reshape(wanted.shape)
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
    terms: list[Term],
    blocks: Blocks,
    encoder: Array,
    decoder: Array,
    noise: tuple[Action, Action] | None = None,
) -> tuple[Array, Array]:
    """Gradients from the states themselves, in time linear in their number.

    A term's arrays may start with a batch axis, to give each pair its own states.
    """
    xp = namespace(encoder)
    batch, _, s = encoder.shape
    m = decoder.shape[-1]
    wide = xp.permute_dims(decoder.reshape((batch, -1, s, m)), (0, 2, 1, 3)).reshape((batch, s, -1))
    for_encoder, for_wide = xp.zeros_like(encoder), xp.zeros_like(wide)
    for term in chunks(terms, batch * (encoder.shape[1] + wide.shape[2]), m if noise else 0):
        outputs = term.before if term.after is None else term.after
        before, after = (x.reshape((*x.shape[:-3], -1, s)) for x in (term.before, outputs))
        wanted = (xp.conj(after) @ wide).reshape((batch, *outputs.shape[-3:-1], -1, m))
        for_wanted = xp.zeros_like(wanted)
        for rows, count, height in row_ranges(blocks):
            sent = (before @ encoder[:, rows].mT).reshape(
                (batch, *term.before.shape[-3:-1], count, height)
            )
            reach = m if noise else height
            for_sent, part = _amplitude_gradients(term, sent, wanted[..., :reach], noise)
            for_encoder[:, rows] += for_sent.reshape((batch, -1, count * height)).mT @ xp.conj(
                before
            )
            for_wanted[..., :reach] += part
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


def noisy_moment_gradients(
    pairing: Array, noise: tuple[Action, Action], encoder: Array, decoder: Array, m: int
) -> tuple[Array, Array]:
    """Gradients under noise on dimension m, from the `moment_matrix` as (outputs, inputs)."""
    xp = namespace(encoder)
    batch, _, s = encoder.shape

    def mix(x: Array, transposed: bool) -> Array:
        return ((pairing.mT if transposed else pairing) @ x.reshape((batch, s * s, -1))).reshape(
            x.shape
        )

    sent = xp.permute_dims(encoder.reshape((batch, -1, m, s)), (0, 3, 1, 2))
    wanted = xp.permute_dims(decoder.reshape((batch, -1, s, decoder.shape[-1])), (0, 2, 1, 3))
    for_sent, for_wanted = _through_noise(noise, sent, wanted, mix)
    return (
        xp.permute_dims(for_sent, (0, 2, 3, 1)).reshape(encoder.shape),
        xp.permute_dims(for_wanted, (0, 2, 1, 3)).reshape(decoder.shape),
    )


def noisy_work(
    terms: list[Term], encoders: int, decoders: int, noise: Memory
) -> tuple[float, float]:
    """As `work`. The 100 is a rough price for moving an entry of a matrix through the noise."""
    (_, received, m), s = noise.shape, terms[0].before.shape[-1]
    each = 3 * encoders * m**2 + (3 * decoders + 100) * received**2
    shared = 5 * (encoders * m * s**2 + decoders * s * received**2)
    ranks = [(*term.before.shape[:2], term.after is None) for term in terms]
    states = sum(
        count * r * ((r if paired else 1) * each + 2 * s * (encoders * m + decoders * received))
        for count, r, paired in ranks
    )
    moment = s**2 * (each + 2 * s**2 * received**2) if s <= MAX_MOMENT_SPAN else np.inf
    return shared + states, shared + moment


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
    terms: list[Term],
    blocks: Blocks,
    decoders: int,
    device: Device,
    dtype: type,
    noise: Memory | None = None,
) -> Gradients:
    """Whichever way to the gradients is cheaper, with its data on `device`."""
    vectors = sum(term.before.shape[0] * term.before.shape[1] for term in terms)
    s, (encoders, m) = terms[0].before.shape[-1], blocks[0]
    actions = noise.actions(device) if noise else None
    from_states, from_moment = (
        noisy_work(terms, encoders, decoders, noise)
        if noise
        else work(vectors, s, blocks, decoders)
    )
    if from_moment < from_states + TERM_OVERHEAD * len(terms):
        if actions:
            moment = moment_matrix(terms).reshape(s, s, s, s).transpose(2, 0, 3, 1)
            pairing = device.put(moment.reshape(s * s, -1))
            return lambda *pair: noisy_moment_gradients(pairing, actions, pair[0], pair[1], m)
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
    return lambda encoder, decoder: state_gradients(moved, blocks, encoder, decoder, actions)


def term_fidelities(
    term: Term, encoder: Channel, decoder: Channel, noise: Memory | None = None
) -> np.ndarray:
    """The fidelity that each of a term's states gets, before its weight."""
    count, d, m = decoder.shape
    wide = decoder.kraus.swapaxes(0, 1).reshape(d, count * m)
    values, actions = [], noise.actions(Device()) if noise else None
    for piece in chunks([term], 4 * d + count * m, m if noise else 0):
        outputs = piece.before if piece.after is None else piece.after
        wanted = (outputs.reshape(-1, d).conj() @ wide).reshape(*outputs.shape[:2], count, m)
        total = np.zeros(len(outputs))
        for block in encoder.amplitudes(piece.before.reshape(-1, d)):
            sent = block.reshape(*piece.before.shape[:2], *block.shape[1:])
            reached = wanted[..., : block.shape[-1]]
            if actions:
                sent = np.pad(sent, [(0, 0)] * 3 + [(0, encoder.shape[1] - sent.shape[-1])])
                unit = Term(np.ones(len(sent)), piece.before, piece.after)
                slopes = _amplitude_gradients(unit, sent, wanted, actions)[0]
                total += (sent.conj() * slopes).sum(axis=(1, 2, 3)).real
            elif piece.after is None:
                overlaps = _overlaps(sent, reached).reshape(len(sent), -1)
                total += np.vecdot(overlaps, overlaps).real
            else:
                a, b = (x.reshape(len(x), -1, x.shape[-1]) for x in (sent, reached))
                total += ((dagger(a) @ a) * (dagger(b) @ b)).sum(axis=(1, 2)).real
        values.append(total)
    return np.concatenate(values)


def average_fidelity(
    terms: list[Term], encoder: Channel, decoder: Channel, noise: Memory | None = None
) -> float:
    total = sum(term.weights @ term_fidelities(term, encoder, decoder, noise) for term in terms)
    return float(np.clip(total, 0, 1))
