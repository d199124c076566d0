"""Letters for the long names of unknown sizes, which would otherwise take most of a picture's room."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable

from samediff.drawing.diagram import Diagram, Frame

_LONGEST_NAME = 8
_MOST_LETTERS = 6


def abbreviate(diagram: Diagram, sizes: Iterable[str]) -> None:
    """Write each long name as one letter, its own first if that is free, and explain those in the caption."""
    names = dict.fromkeys(sizes)
    letters: dict[str, str] = {}
    for name in [name for name in names if len(name) > _LONGEST_NAME and name.isidentifier()][:_MOST_LETTERS]:
        choices = [each for each in name.upper() + string.ascii_uppercase if each.isalpha()]
        letters[name] = next((each for each in choices if each not in names and each not in letters.values()), name)
    if not letters:
        return
    pattern = re.compile(rf"\b({'|'.join(letters)})\b")

    def short(text: str) -> str:
        return pattern.sub(lambda match: letters[match[0]], text)

    for node in diagram.nodes:
        node.shape = short(node.shape)
    for edge in diagram.edges:
        edge.lines = [short(line) if line.startswith("(") else line for line in edge.lines]
    for box in {box for node in diagram.nodes for box in node.scope if box.frame is Frame.BODY}:
        box.count = short(box.count)
    diagram.notes.append(", ".join(f"{letter} = {name}" for name, letter in letters.items()))
