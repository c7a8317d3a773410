"""From channels, or from a search's angles, to Qiskit circuits that have been simulated."""

from dataclasses import replace
from typing import Any

import numpy as np

from ketmix.circuits import analytic, exact
from ketmix.circuits.result import ROLES, Circuits
from ketmix.circuits.short import ShortPair
from ketmix.circuits.simulate import Run, encoder_run, simulate
from ketmix.compression.objective import average_fidelity
from ketmix.compression.result import Compression, Stop
from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress
from ketmix.core.linalg import nearest_isometry

MAX_CNOTS = 50_000
"""A chosen limit on the work of building and simulating an exact circuit."""
UNUSED_WEIGHT, PRUNING_LOSS = 1e-7, 1e-8
"""Kraus operators this light are dropped, if the fidelity moves by a tenth of the promised 1e-7."""
AGREEMENT = 1e-6
"""Between the search's fidelity and that of the gates, which share no simulation."""


def exact_size(channel: Channel) -> int:
    """About the CNOTs of its analytic circuit."""
    count, output_dim, input_dim = channel.shape
    shape = min(count, output_dim * input_dim), output_dim, input_dim
    return analytic.estimated_cnots(*exact.qubits(shape))


def exact_circuits(
    result: Compression, dynamic: bool, rng: np.random.Generator, progress: Progress
) -> Circuits:
    """Circuits that are the result's two channels, on every input."""
    channels = [result.encoder, result.decoder]
    # What is left of an operator that the solver drove to zero can cost a whole ancilla.
    pruned = [channel.minimal(UNUSED_WEIGHT) for channel in channels]
    if (
        abs(
            average_fidelity(result.source.terms, pruned[0], pruned[1], result.noise)
            - result.fidelity
        )
        > PRUNING_LOSS
    ):
        pruned = [channel.minimal() for channel in channels]
    circuits, runs = [], []
    for role, channel in zip(ROLES, pruned, strict=True):
        if progress:
            progress(f"building the {role}")
        circuits.append((exact.dynamic if dynamic else exact.static)(channel, rng))
        if not (run := exact.checked(circuits[-1], channel)):
            raise RuntimeError(
                f"the {role}'s circuit does not match its channel; please report this"
            )
        runs.append(run)
    return _assembled(result, circuits, runs)


def leading_isometry(result: Compression) -> Channel:
    """The decoder's main Kraus operator, which is all that nearly every optimal decoder has."""
    return Channel(nearest_isometry(result.decoder.minimal().kraus[0]))


def mirrored(result: Compression, rng: np.random.Generator) -> Circuits:
    """An exact circuit for the decoder, with its inverse as the encoder."""
    isometry = leading_isometry(result)
    if (size := exact_size(isometry)) > MAX_CNOTS:
        raise checks.TooLargeError(
            f"the exact decoder would take about {size:,} CNOTs and the limit is {MAX_CNOTS:,}; "
            "ask for short circuits with max_cnots or tolerance (--max-cnots, --tolerance)"
        )
    decoder = exact.static(isometry, rng)
    return _simulated(result, exact.tidy(decoder.inverse()), decoder)


def gates(pair: ShortPair) -> tuple[Any, Any]:
    return exact.tidy(pair.encoder.circuit()), exact.tidy(pair.undone.circuit().inverse())


def short_circuits(result: Compression, pair: ShortPair) -> Circuits:
    circuits = _simulated(result, *gates(pair))
    if abs(1 - pair.infidelity - circuits.fidelity) > AGREEMENT:
        raise RuntimeError("the circuits do not match those that were searched; please report this")
    return circuits


def _simulated(result: Compression, encoder: Any, decoder: Any) -> Circuits:
    d, m = result.source.dim, 2**result.k
    return _assembled(
        result, [encoder, decoder], [encoder_run(encoder, d, m), simulate(decoder, m, d)]
    )


def _assembled(result: Compression, circuits: list[Any], runs: list[Run]) -> Circuits:
    for role, circuit in zip(ROLES, circuits, strict=True):
        circuit.name = role
    encoder, decoder = (run.channel for run in runs)
    fidelity = average_fidelity(result.source.terms, encoder, decoder, result.noise)
    built = replace(
        result,
        encoder=encoder,
        decoder=decoder,
        fidelity=fidelity,
        stop=Stop.CONSTRUCTED,
        held_out=None,
    )
    return Circuits(circuits[0], circuits[1], tuple(runs), built, result.fidelity)
