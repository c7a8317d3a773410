"""What the examples in docstrings take as already imported."""

import numpy as np
import pytest

import ketmix as km


@pytest.fixture(autouse=True)
def _docstring_examples(request, doctest_namespace):
    doctest_namespace.update(km=km, np=np)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
