"""Run a command for its JSON, or for its error."""

import json

import pytest

from ketmix.cli import main


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    printed = capsys.readouterr()
    return json.loads(printed.out) if stop.value.code == 0 else printed.err
