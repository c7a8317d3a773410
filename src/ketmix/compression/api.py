"""The questions that users ask about compression."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ketmix.compression import held_out, objective, recovery, starts
from ketmix.compression.architecture import Architecture, choose
from ketmix.compression.encoder import SpanEncoder
from ketmix.compression.memory import NoiseLike, as_memory
from ketmix.compression.problem import Problem, pose
from ketmix.compression.recovery import Recovery
from ketmix.compression.result import Compression, Stop
from ketmix.compression.solver import LEAST_EFFORT, Search, Solution, Solver
from ketmix.compression.targets import Targeted, with_targets
from ketmix.compression.training import Training, train
from ketmix.core import checks
from ketmix.core.arrays import Device, find_device
from ketmix.core.channel import Channel, minimal_kraus
from ketmix.core.checks import Progress, Seed
from ketmix.core.ensemble import Ensemble, Source, SourceLike, as_source
from ketmix.core.fields import SLACK
from ketmix.core.linalg import dagger, eigh_descending
from ketmix.core.origin import Origin, seeded
from ketmix.core.threads import serial_blas

FOLD_TOLERANCE, FOLD_EFFORT = 3e-3, 0.5
"""A fold's fit stops early, to save work. What that loses goes into the held-out figure's error."""
SERIAL_DIM = 16
"""Up to this dimension BLAS gets one thread, since the products are too small to share."""
UNUSED_WEIGHT = 1e-9
"""A decoder's Kraus operator this light is the solver's residue. The fidelity is found after."""


def compress(
    source: SourceLike,
    k: int,
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    rng: Seed = None,
    *,
    noise: NoiseLike | None = None,
    targets: SourceLike | None = None,
    architecture: str | None = None,
    method: Solver | Training | None = None,
    cross_validate: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> Compression:
    """The encoder E and decoder D that best carry `source` through `k` qubits.

    They maximise F = sum_x p_x <psi_x| D(E(psi_x)) |psi_x>, or for density matrices the
    entanglement fidelity. `source` is (N, d) kets, (N, d, d) density matrices or a `Source`, with
    d = 2^n. The Kraus operators of E are (count, 2^k, d), and those of D are (count, d, 2^k).

    The ancillas default to (k, n), which always reach the optimum (Theorem 3.4 of the compression
    paper). `architecture` sets them by name instead: "conventional", "isometric", "goldilocks" or
    "zeta-qvae". For a finite source the result has a held-out fidelity too, unless
    `cross_validate` is false.

    noise: a channel N between the two, so that F has D(N(E(psi_x))). It is a `Channel` on one qubit
        or a name such as "damping:0.05", for each latent qubit; a list of k of those; or a
        `Channel` on all k. With noise, k may reach or pass n.
    targets: a ket t_x for each state, so that F = sum_x p_x <t_x| D(E(rho_x)) |t_x>.

    >>> result = km.compress(km.sources.haar(2), k=1, rng=0)
    >>> round(result.fidelity, 6), round(result.upper_bound, 6)
    (0.4, 0.5)
    """
    source, memory = with_targets("source", source, targets), as_memory(noise, k)
    spare = np.inf if memory else 0 if isinstance(source, Targeted) else -1
    shape = choose(source.dim, k, encoder_ancillas, decoder_ancillas, architecture, spare)
    method = Solver() if method is None else method
    checks.instance("method", method, Solver | Training, "a Solver or a Training")
    rng, origin = seeded("training" if isinstance(method, Training) else "solver", rng)
    place = find_device(device)
    with serial_blas(source.dim <= SERIAL_DIM), place.running():
        problem = pose(source, 2**shape.k, memory)
        if isinstance(method, Training):
            if not problem.plain:
                raise ValueError("Training is the paper's protocol, which has no noise or targets")
            *pair, curves, steps = train(source, shape, method, rng, place, progress)
            result = _result(source, shape, problem, pair, Stop.EPOCHS, steps, origin)
            result = replace(result, curves=curves)
        else:
            pair, solution, unaware = _solve(Search(problem, shape, method, rng, place, progress))
            result = _result(source, shape, problem, pair, solution.stop, solution.steps, origin)
            if unaware:
                kept = objective.average_fidelity(problem.terms, *unaware, memory)
                result = replace(result, unaware_fidelity=kept)
    return with_held_out(result, rng, method, device, progress) if cross_validate else result


def _solve(search: Search) -> tuple[list[Channel], Solution, tuple[Channel, Channel] | None]:
    """The best pair and, under noise, the noiseless design in the coordinates of the span."""
    problem, shape = search.problem, search.architecture
    if problem.noise is None:
        solution = search.both()
        return _channels(problem, shape, solution), solution, None
    basis, (d, s), m = problem.basis, problem.basis.shape, problem.latent
    if m >= d and problem.targets is None:
        encoder, decoder = basis[None], dagger(basis)[None]
    else:
        quiet = replace(problem, noise=None, latent=min(m, d))
        n, k = shape.n, min(shape.k, shape.n)
        spent = shape.k - k
        bare = Architecture(n, k, shape.encoder_ancillas - spent, shape.decoder_ancillas + spent)
        first, second = _channels(
            quiet, bare, replace(search, problem=quiet, architecture=bare).both()
        )
        assert isinstance(first, SpanEncoder)
        encoder, decoder = first.on_span, dagger(basis) @ second.kraus
    # Latent qubits that the noiseless design has no use for stay in |0>, and are discarded.
    encoder = np.pad(encoder, ((0, 0), (0, m - encoder.shape[1]), (0, 0)))
    discard = np.eye(m).reshape(-1, decoder.shape[2], m)
    decoder = (decoder[:, None, None] @ discard[:, None] @ problem.noise.unaware()).reshape(
        -1, s, problem.received
    )
    solution = search.through_noise(encoder, decoder)
    return _channels(problem, shape, solution), solution, (Channel(encoder), Channel(decoder))


def with_held_out(
    result: Compression,
    rng: np.random.Generator,
    method: Solver | Training | None = None,
    device: str = "cpu",
    progress: Progress = None,
) -> Compression:
    """`result`, which `method` found, with its held-out fidelity.

    It draws from a copy of `rng`, so that no later fit depends on whether this one was validated.
    """
    shape, place, rng = result.architecture, find_device(device), deepcopy(rng)

    def fit(states: Ensemble) -> list[Channel]:
        if isinstance(method, Training):
            return list(train(states, shape, replace(method, monitor=None), rng, place, None)[:2])
        effort = max((method or Solver()).effort * FOLD_EFFORT, LEAST_EFFORT)
        problem = pose(states, 2**shape.k, result.noise)
        # Under noise or with targets, one start is often far from the best.
        quick = Solver(1 if problem.plain else None, FOLD_TOLERANCE, effort)
        return _solve(Search(problem, shape, quick, rng, place, None))[0]

    with serial_blas(result.source.dim <= SERIAL_DIM), place.running():
        return replace(result, held_out=held_out.cross_validate(result, fit, rng, progress))


def compress_each_k(
    source: SourceLike,
    rng: Seed = None,
    *,
    skip: Collection[int] = (),
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    architecture: str | None = None,
    method: Solver | Training | None = None,
    cross_validate: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> list[Compression]:
    """`compress` for k = 1, 2, ... but those in `skip`, until 2^k holds the span or k = n - 1.

    The other arguments are those of `compress`.

    >>> [round(r.fidelity, 4) for r in km.compress_each_k(km.sources.haar(3), rng=0)]
    [0.1667, 0.3333]
    """
    source, rng = as_source("source", source), checks.generator(rng)
    last = min(checks.qubits("source", source.dim) - 1, (pose(source, 2).span - 1).bit_length())
    return [
        compress(
            source,
            k,
            encoder_ancillas,
            decoder_ancillas,
            rng,
            architecture=architecture,
            method=method,
            cross_validate=cross_validate,
            device=device,
            progress=progress,
        )
        for k in range(1, last + 1)
        if k not in skip
    ]


def keep_and_reset(source: SourceLike, k: int) -> Compression:
    """Keep the average state's top 2^k eigenvectors and reset the rest, with no search.

    With P the projector on them, rho goes to P rho P + tr((I - P) rho) |v><v|, where v is the best
    kept state to reset to (Appendix H of the compression paper). Shapes are as for `compress`.

    >>> round(km.keep_and_reset(np.eye(4), 1).fidelity, 6)
    0.5
    """
    source = as_source("source", source)
    shape = choose(source.dim, k, name="isometric")
    problem = pose(source, 2**shape.k)
    s, m = problem.span, problem.latent
    blocks = ((1, m), (s - m, 1)) if s > m else ((1, m),)
    solution = Solution(*starts.keep_and_reset(problem, blocks, 1), blocks, Stop.CONSTRUCTED)
    pair = _channels(problem, shape, solution, False)
    return _result(source, shape, problem, pair, solution.stop, 0, Origin.today("keep and reset"))


def best_decoder(
    source: SourceLike, encoder: Channel, decoder_ancillas: int | None = None, rng: Seed = None
) -> Recovery:
    """The decoder D that maximises `compress`'s F after `encoder`, which may be any channel.

    This is the problem of Appendix G of the compression paper. The result's `upper_bound` is for
    this channel, and tight while the states' span times its output dimension is at most 1,024.

    >>> drop_a_qubit = km.Channel(np.eye(4).reshape(2, 2, 4))
    >>> result = km.best_decoder(km.sources.haar(2), drop_a_qubit, rng=0)
    >>> round(result.fidelity, 6), round(result.upper_bound, 6)
    (0.4, 0.4)
    """
    source = as_source("source", source)
    checks.instance("encoder", encoder, Channel, "a Channel")
    count, m, d = encoder.shape
    if d != source.dim:
        raise ValueError(
            f"encoder is {encoder!r}; it must match the source's dimension, {source.dim}"
        )
    discarded, k, n = (
        max((size - 1).bit_length(), least) for size, least in ((count, 0), (m, 1), (d, 1))
    )
    shape = choose(2**n, k, max(discarded - (n - k), 0), decoder_ancillas, spare=np.inf)
    if shape.decoder_operators * d < m:
        raise ValueError(f"decoder_ancillas was {decoder_ancillas}; this channel needs one more")
    rng, origin = seeded("best decoder", rng)
    problem = pose(source, m)
    kraus = minimal_kraus(encoder.kraus @ problem.basis)
    with serial_blas(max(d, m) <= SERIAL_DIM):
        solution = Search(problem, shape, Solver(), rng, Device(), None).decoder_for(kraus)
        stack, bound, petz = solution.decoder, problem.bound, None
        if problem.span * m <= recovery.MAX_SIZE:
            stack, bound = recovery.proved(problem, kraus, stack)
            petz = recovery.petz_fidelity(problem, kraus)
    decoder = Channel(problem.basis @ stack.reshape(-1, problem.span, m)).minimal()
    fidelity = objective.average_fidelity(source.terms, encoder, decoder)
    bound = _checked_bound(min(bound, problem.bound), fidelity)
    stop = Stop.BOUND if bound - fidelity < SLACK else solution.stop
    parts = source, shape, encoder, decoder, fidelity, bound, problem.rank, stop, solution.steps
    return Recovery(*parts, origin=origin, petz_fidelity=petz)


def best_encoder(
    source: SourceLike, decoder: Channel, encoder_ancillas: int | None = None, rng: Seed = None
) -> Compression:
    """The encoder E that maximises `compress`'s F for a fixed `decoder`, (count, d, 2^k).

    >>> add_a_qubit = km.Channel(np.eye(4, 2)[None])
    >>> round(km.best_encoder(km.sources.haar(2), add_a_qubit, rng=0).fidelity, 6)
    0.4
    """
    source = as_source("source", source)
    checks.instance("decoder", decoder, Channel, "a Channel")
    if decoder.shape[1] != source.dim:
        raise ValueError(
            f"decoder is {decoder!r}; it must match the source's dimension, {source.dim}"
        )
    count, k = (
        (decoder.shape[0] - 1).bit_length(),
        checks.qubits("the latent space", decoder.shape[2]),
    )
    shape = choose(source.dim, k, encoder_ancillas, count + checks.qubits("source", source.dim) - k)
    rng, origin = seeded("best encoder", rng)
    problem = pose(source, 2**shape.k)
    search = Search(problem, shape, Solver(), rng, Device(), None)
    inside = dagger(problem.basis) @ decoder.kraus
    frame = _latent_frame(problem, inside)
    solution = search.encoder_for(inside @ frame)
    encoder = Channel(frame @ _encoder(problem, shape, solution, np.eye(1)).kraus)
    return _result(
        source, shape, problem, [encoder, decoder], solution.stop, solution.steps, origin
    )


def _latent_frame(problem: Problem, decoder: np.ndarray) -> np.ndarray:
    """The latent states as columns, from the one that decodes closest to the average state."""
    return eigh_descending(((dagger(decoder) * problem.spectrum) @ decoder).sum(axis=0))[1]


def _encoder(
    problem: Problem, shape: Architecture, solution: Solution, frame: np.ndarray
) -> SpanEncoder:
    """The solution's encoder, with its first latent states turned to `frame`."""
    blocks = []
    for rows, count, height in objective.row_ranges(solution.blocks):
        block = solution.encoder[rows].reshape(count, height, -1).copy()
        block[:, : len(frame)] = dagger(frame) @ block[:, : len(frame)]
        blocks.append(minimal_kraus(block))
    return SpanEncoder(problem.basis, tuple(blocks), problem.latent, shape.encoder_operators)


def _channels(
    problem: Problem, shape: Architecture, solution: Solution, turn: bool = True
) -> list[Channel]:
    """The solution's pair, turned so that the first latent state is the best one to reset to."""
    decoder = solution.decoder.reshape(-1, problem.span, problem.received).copy()
    frame = np.eye(1)
    if not problem.noise:  # Noise fixes the latent basis.
        height = solution.blocks[-1][1] if turn else 1
        frame = _latent_frame(problem, decoder[..., :height])
        decoder[..., :height] = decoder[..., :height] @ frame
    lifted = Channel(problem.basis @ Channel(decoder).minimal(UNUSED_WEIGHT).kraus)
    return [_encoder(problem, shape, solution, frame), lifted]


def _result(
    source: Source,
    shape: Architecture,
    problem: Problem,
    pair: list[Channel],
    stop: Stop,
    steps: int,
    origin: Origin,
) -> Compression:
    """A result whose fidelity is measured afresh, on the final channels and the source as given."""
    encoder, decoder = pair
    fidelity = objective.average_fidelity(source.terms, encoder, decoder, problem.noise)
    bound = _checked_bound(problem.bound, fidelity)
    span = problem.rank if problem.targets is None else int(np.linalg.matrix_rank(source.root))
    return Compression(
        source,
        shape,
        encoder,
        decoder,
        fidelity,
        bound,
        span,
        stop,
        steps,
        origin=origin,
        noise=problem.noise,
    )


def _checked_bound(bound: float, fidelity: float) -> float:
    """The spectral bound, raised to the fidelity only if rounding alone separates them."""
    if not fidelity <= bound + SLACK:
        raise RuntimeError(
            f"the fidelity {fidelity!r} is above its proved bound, {bound!r}, so one of them is "
            "wrong; please report this"
        )
    return max(bound, fidelity)
