"""Print every dependency of ketmix[all] pinned to its declared lower bound."""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def pins(requirements: list[str]) -> Iterator[str]:
    for requirement in requirements:
        if extras := re.fullmatch(r"ketmix\[(.+)\]", requirement):
            for extra in extras[1].split(","):
                yield from pins(PROJECT["optional-dependencies"][extra])
        elif ">=" in requirement:
            yield requirement.replace(">=", "==")
        else:
            sys.exit(f"{requirement} has no lower bound in pyproject.toml")


print(*pins([*PROJECT["dependencies"], "ketmix[all]"]), sep="\n")
