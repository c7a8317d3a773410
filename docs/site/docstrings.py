"""Docstrings are plain text, for `help`. This turns them into Markdown for the site."""

import re
from typing import Any

import griffe


def _escaped(text: str) -> str:
    """Outside backticks, the signs of equations are no markup."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"([*_\[\]|])", r"\\\1", x).replace("<", "&lt;") for x in parts[::2]]
    return "".join(parts)


def _paragraph(text: str) -> str:
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if text.startswith("    "):
        return text
    fields = re.compile(r"^([a-z_][a-z_0-9]*(?:, [a-z_0-9]+)*): ", re.MULTILINE)
    if fields.match(text):
        text = fields.sub(lambda match: "- `" + match[1].replace(", ", "`, `") + "`: ", text)
    return _escaped(text)


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(_paragraph, obj.docstring.value.split("\n\n")))
