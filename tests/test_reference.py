"""The op reference is what the docstrings give now, and leaves out no op."""

import re

import pytest

from tools.op_reference import FOLDER, NAMESPACES, config_classes, escaped, pages, public_methods


def test_the_pages_are_current():
    written = {path.name: path.read_text("utf-8") for path in FOLDER.glob("*.md")}
    wanted = pages()
    stale = sorted(name for name in written | wanted if written.get(name) != wanted.get(name))
    assert not stale, "run `make reference`"


def test_every_op_and_config_has_a_docstring():
    subjects = {names[0]: method for kind in NAMESPACES.values() for method, names in public_methods(kind).items()}
    subjects |= {kind.__name__: kind for kind in config_classes()}
    assert [name for name, subject in subjects.items() if not (subject.__doc__ or "").strip()] == []


def test_links_lead_somewhere():
    for name, text in pages().items():
        headings = {heading.lower() for heading in re.findall(r"^## (\w+)$", text, re.MULTILINE)}
        assert set(re.findall(r"\]\(#(\w+)\)", text)) == headings, name
        assert all((FOLDER / target).exists() for target in re.findall(r"\]\(([\w./]+\.md)\)", text)), name


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("a * b ** 2 and `x**2`", "a * b ** 2 and `x**2`"),
        ("x**2 + y**2", r"x\*\*2 + y\*\*2"),
        ("a\n+ b", "a\n\\+ b"),
        ("f[i](x) and x<y", r"f[i]\(x) and x\<y"),
    ],
)
def test_formulas_do_not_become_markup(text, markdown):
    assert escaped(text) == markdown
