"""ketmix certify"""

from typing import Annotated

from typer import Option

from ketmix.certificates import certify as bounds
from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.jobs.names import find_source
from ketmix.reporting.summaries import summarize


def certify(
    states: o.States,
    k: o.Latent,
    encoder_ancillas: o.EncoderAncillas = None,
    decoder_ancillas: o.DecoderAncillas = None,
    tolerance: Annotated[
        float, Option(help="A larger gap calls for the slower second level.")
    ] = 1e-3,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    as_json: o.Json = False,
    out: o.Out = None,
    force: o.Force = False,
) -> None:
    """Prove an upper bound on the fidelity through k qubits."""
    outputs = Outputs(as_json, out, None, None, [states], force)
    with progress() as update:
        certificate = bounds.certify(
            find_source(states, k, sheet, o.column_roles(column)),
            k,
            encoder_ancillas,
            decoder_ancillas,
            tolerance=tolerance,
            progress=update,
        )
    outputs.deliver(certificate, summarize(certificate), {})
