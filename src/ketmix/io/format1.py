"""Format 1, which ketmix 0.1.0 wrote, as records of their first versions.

That format stored the names of classes and of their attributes. This table never changes: whatever
changes later is an upgrade of a record.
"""

from collections.abc import Mapping
from typing import Any

from ketmix.core.records import Record


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


_COMPRESSION = _same(
    "source architecture encoder decoder fidelity upper_bound span stop steps held_out"
) | {"learning_curves": "curves"}

# Each class's kind, the attribute behind each field, and the fields that were not stored.
_CLASSES: dict[str, tuple[str, dict[str, str], tuple[str, ...]]] = {
    "Ensemble": ("ensemble", _same("states weights"), ("reading",)),
    "Haar": ("haar source", {"qubits": "n"}, ()),
    "Phase": ("phase source", {"qubits": "n"}, ()),
    "NearReference": ("near-reference source", {"qubits": "n", "epsilon": "eps"}, ()),
    "Mixture": ("mixture", _same("parts weights"), ()),
    "Channel": ("channel", _same("kraus"), ()),
    "SpanEncoder": (
        "factored encoder",
        _same("basis blocks") | {"latent_dim": "latent", "most_operators": "operators"},
        (),
    ),
    "Architecture": (
        "architecture",
        {"qubits": "n", "latent_qubits": "k"} | _same("encoder_ancillas decoder_ancillas"),
        (),
    ),
    "HeldOut": ("held-out fidelity", _same("mean stderr states"), ()),
    "Compression": ("compression", _COMPRESSION, ("origin",)),
    "Narrowest": ("narrowest", {"achieved": "grid"} | _same("bounds tolerance"), ()),
    "Smallest": ("smallest k", {"achieved": "tried"} | _same("bounds goal"), ()),
    "Certificate": ("certificate", _same("source architecture upper_bound dual"), ("origin",)),
    "Dual": ("dual point", _same("basis filters multipliers equalities transposes"), ()),
    "Counts": (
        "counts",
        _same("effects counts exposure background multinomial dims"),
        ("reading",),
    ),
    "Fit": ("fit", _same("deviance p_value") | {"expected_deviance": "expected"}, ()),
    "Diagnostics": ("sampler diagnostics", _same("r_hat effective_draws gradients"), ()),
    "Posterior": (
        "posterior",
        _same("counts prior draws weights fit diagnostics widening"),
        ("origin",),
    ),
    "Study": (
        "study",
        _same("prior dim measurement shots estimator identified unconverged prior_error")
        | {"fidelities": "values"},
        ("origin",),
    ),
}


def convert(node: Any, arrays: Mapping[str, Any]) -> Any:
    """The content of a manifest, with a `Record` for each object."""
    if isinstance(node, list):
        return [convert(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "stop" in node:
        return node["stop"].lower().replace("_", " ")
    kind, attributes, absent = _CLASSES[node["type"]]
    fields = {name: convert(node["fields"][old], arrays) for name, old in attributes.items()}
    if node["type"] in ("Narrowest", "Smallest"):
        fields["compression"] = convert(node | {"type": "Compression"}, arrays)
    return Record(kind, 1, fields | dict.fromkeys(absent))
