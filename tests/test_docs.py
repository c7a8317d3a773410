"""The manual's examples run, and what it names exists."""

import ast
import inspect
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import ketmix as km
from ketmix.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCK = re.compile(r"(?:<!-- (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)
FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (km, km.sources, km.plot, km.limits)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if "```" in text], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for file, language, code in BLOCK.findall(PAGES[page]):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(compile(code, page, "exec"), names)
        for line in re.findall("^ketmix (.*)", code, re.MULTILINE):
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(line))
            assert stop.value.code == 0, line
    for name in re.findall(r"\]\(pictures/([^)]+)\)", PAGES[page]):
        assert Path(name).stat().st_size, "a page shows only what its own examples draw"
        if os.environ.get("KETMIX_REDRAW"):
            shutil.copy(name, ROOT / "docs/pictures")


def test_the_whole_way_from_ground_states_to_tomography():
    names = runpy.run_path(ROOT / "examples/round_trip.py")
    assert 0.8 < names["exact"] < 0.97
    assert abs(names["estimate"].mean - names["exact"]) < 3 * names["estimate"].std


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
            target = (page.parent / path).resolve()
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor}\n".replace("-", " ") in PAGES[target].lower(), (
                page,
                anchor,
            )


def test_every_public_name_has_a_docstring_for_the_reference():
    modules = km, km.sources, km.plot, km.limits
    named = [getattr(m, name) for m in modules for name in m.__all__ if name != "__version__"]
    assert not [item for item in named if not vars(item).get("__doc__", item.__doc__)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_an_example_and_real_types(name):
    function = FUNCTIONS[name]
    assert ">>> " in function.__doc__
    arguments = ast.parse(inspect.getsource(function)).body[0].args
    assert arguments.kwarg is None
    for argument in [*arguments.args, *arguments.kwonlyargs]:
        assert "Any" not in ast.unparse(argument.annotation).split(" | "), argument.arg


def test_the_map_of_the_papers_names_real_tests():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", PAGES[ROOT / "docs/papers.md"])
    assert named
    assert not [name for name in named if f"def {name}(" not in tests]
