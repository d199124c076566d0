"""The API reference, which the site makes from docstrings as it is built, leaves out nothing public."""

import re

import pytest

import samediff
from samediff import SameDiff, SDVariable, ops
from tools import api_reference, op_reference


@pytest.fixture(scope="module")
def pages():
    return api_reference.pages()


def test_every_exported_name_has_an_entry(pages):
    text = "\n".join([*pages.values(), op_reference.pages()["configs.md"]])
    found = set(re.findall(r"^(?:##? |Also named `)(\w+)", text, re.MULTILINE))
    assert {*samediff.__all__, *ops.__all__} - found == set()


@pytest.mark.parametrize(("kind", "holder"), [(SameDiff, r"(?:sd|SameDiff)"), (SDVariable, "x")])
def test_every_method_has_an_entry(pages, kind, holder):
    text = pages[f"api/{kind.__name__.lower()}.md"] + op_reference.pages()["sd.md"]
    methods = {name for name in dir(kind) if "_" not in name and callable(getattr(kind, name))}
    assert methods - set(re.findall(rf"^{holder}\.(\w+)", text, re.MULTILINE)) <= api_reference.INTERNAL


def test_an_entry_has_the_signature_and_the_docstring(pages):
    entry = pages["api/updaters-and-schedules.md"].partition("## Adam\n")[2].partition("\n## ")[0]
    assert "Adam(learningRate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-08)" in entry
    assert "for averages of g" in entry and "It has the methods of `Updater`." in entry
