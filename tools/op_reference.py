"""Writes docs/reference/ from the signatures and docstrings of the ops and their config classes."""

import dataclasses
import enum
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import samediff
from samediff import DifferentialFunction, SameDiff, ops
from samediff.ops.base import SDBaseOps
from samediff.ops.namespace import Namespace

FOLDER = Path(__file__).parent.parent / "docs" / "reference"
NOTICE = "<!-- Written by tools/op_reference.py from the docstrings. Edit those, then run `make reference`. -->"
INTRODUCTION = """\
Every op also takes a name for its result, before its other arguments or as `name=`. An array or a list can stand for
a variable. [Ops](../ops.md) gives the rules for names, axes, promotion and broadcasting. In the examples, `sd` is
`SameDiff.create(seed=0)`, `np` is NumPy, and the classes come from `samediff`."""
# Code is kept as it is, and so are stars with a space on each side.
MARKUP = re.compile(r"(?P<kept>`[^`]*`|(?<= )\*+(?=\s))|\*|<(?=\w)|(?<=\])\(|(?<!\w)_|^[-+>#](?= )", re.MULTILINE)
NAMESPACES = {"sd": SDBaseOps} | {
    f"sd.{name}": type(value)
    for name, value in inspect.getmembers(SameDiff.create())
    if isinstance(value, Namespace) and name != "sd"
}


class Spelt(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def literal(value: object) -> str:
    """A default as a program would spell it."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    return f'"{value}"' if isinstance(value, str) else repr(value)


def reduction_signature(kind: type[ops.BaseReduceOp]) -> str:
    """The method of a reduction passes everything on to its class, so only the class knows the parameters."""
    operands = ["x", "y"] if issubclass(kind, ops.BaseReduce3Op) else ["x"]
    settings = kind(*(np.zeros(1) for _ in operands)).propertiesForFunction()
    # An empty variable of axes sets `emptyReduce`; callers do not.
    flags = [f"{name}={value}" for name, value in settings.items() if isinstance(value, bool) and name != "emptyReduce"]
    return f"({', '.join([*operands, '*dimensions', *flags])})"


def signature(function: Callable[..., object]) -> str:
    kind = getattr(ops, function.__name__, None)
    if isinstance(kind, type) and issubclass(kind, ops.BaseReduceOp):
        return reduction_signature(kind)
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else Spelt(literal(each.default))
        )
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def fenced(code: str, language: str) -> str:
    return f"```{language}\n{code}\n```"


def calls(names: list[str], function: Callable[..., object]) -> str:
    lines = [textwrap.fill(name + signature(function), 100, subsequent_indent="    ") for name in names]
    return fenced("\n".join(lines), "text")


def escaped(text: str) -> str:
    """The text with a backslash before each sign of a formula that Markdown would take for markup."""
    return MARKUP.sub(lambda match: match["kept"] or f"\\{match[0]}", text)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def prose(subject: object) -> Iterator[str]:
    """The paragraphs of a docstring, as Markdown."""
    for paragraph in re.split(r"\n\n+", inspect.cleandoc(subject.__doc__ or "").strip()):
        text, prompt, example = paragraph.partition(">>> ")
        if text.strip():
            yield text.rstrip() if text.startswith(("|", "- ", "    ")) else escaped(text.rstrip())
        if prompt:
            yield fenced(prompt + example, "pycon")


def public_methods(kind: type) -> dict[Callable[..., object], list[str]]:
    """Each definition with its names, in alphabetical order."""
    methods: dict[Callable[..., object], list[str]] = {}
    for name, method in sorted(inspect.getmembers(kind, inspect.isfunction), key=lambda pair: pair[0].lower()):
        if not name.startswith("_"):
            methods.setdefault(method, []).append(name)
    return methods


def contents(names: list[str]) -> str:
    return textwrap.fill(" ".join(f"[`{name}`](#{name.lower()})" for name in names), 120, break_long_words=False)


def namespace_page(prefix: str, kind: type) -> Iterator[str]:
    methods = public_methods(kind)
    yield f"# `{prefix}`"
    yield from prose(kind)
    yield contents([names[0] for names in methods.values()])
    for method, names in methods.items():
        yield f"## {names[0]}"
        yield calls([f"{prefix}.{name}" for name in names], method)
        yield from prose(method)


def config_classes() -> dict[type, list[str]]:
    """The classes that `samediff` exports for the arguments of ops, each with its names."""
    classes: dict[type, list[str]] = {}
    for name, kind in inspect.getmembers(samediff, inspect.isclass):
        # The classes of control flow have a page of their own.
        among_ops = kind.__module__.startswith("samediff.ops.") and ".control." not in kind.__module__
        if among_ops and not issubclass(kind, (DifferentialFunction, Exception)):
            classes.setdefault(kind, []).append(name)
    return classes


def enum_table(kind: type[enum.Enum]) -> str:
    """The members, with the comment that follows each in the source."""
    comments = dict(re.findall(r"^ +(\w+) = .*?  # (.+)$", inspect.getsource(kind), re.M))
    if not comments:
        return textwrap.fill(", ".join(f"`{name}`" for name in kind.__members__) + ".", 120)
    rows = [f"| `{name}` | {cell(escaped(comments.get(name, '')))} |" for name in kind.__members__]
    return "\n".join(["| Member | Meaning |", "|---|---|", *rows])


def factory_rows(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        if isinstance(member, staticmethod) and not name.startswith("_"):
            yield f"| `{kind.__name__}.{name}{signature(member.__func__)}` | {cell(next(prose(member)))} |"


def configs_page() -> Iterator[str]:
    classes = config_classes()
    yield "# Config classes"
    yield "What ops take as arguments. All import from `samediff`. An enum's member can be given by its name."
    yield contents([kind.__name__ for kind in classes])
    for kind, names in classes.items():
        yield f"## {kind.__name__}"
        if others := [f"`{name}`" for name in names if name != kind.__name__]:
            yield f"Also named {', '.join(others)}."
        if dataclasses.is_dataclass(kind):
            yield calls([kind.__name__], kind)
        yield from prose(kind)
        if issubclass(kind, enum.Enum):
            yield enum_table(kind)
        elif rows := list(factory_rows(kind)):
            yield "\n".join(["| Call | Meaning |", "|---|---|", *rows])


def index_page() -> Iterator[str]:
    yield "# Op reference"
    yield INTRODUCTION
    rows = [
        f"| [`{prefix}`]({file_name(prefix)}) | {len(public_methods(kind))} | {cell(next(prose(kind)))} |"
        for prefix, kind in NAMESPACES.items()
    ]
    configs = "| [Config classes](configs.md) | | The configs, weight holders, conditions and enums that ops take. |"
    yield "\n".join(["| Page | Ops | Topic |", "|---|--:|---|", *rows, configs])


def file_name(prefix: str) -> str:
    return f"{prefix.removeprefix('sd.')}.md"


def pages() -> dict[str, str]:
    """The text of each file."""
    blocks = {file_name(prefix): namespace_page(prefix, kind) for prefix, kind in NAMESPACES.items()}
    blocks |= {"README.md": index_page(), "configs.md": configs_page()}
    return {name: "\n\n".join([NOTICE, *paragraphs]) + "\n" for name, paragraphs in blocks.items()}


def main() -> None:
    texts = pages()
    FOLDER.mkdir(exist_ok=True)
    for path in FOLDER.glob("*.md"):
        if path.name not in texts:
            path.unlink()
    for name, text in texts.items():
        (FOLDER / name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
