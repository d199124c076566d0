"""The table of op cases. Every op needs a row in the file of its namespace."""

import importlib
from pathlib import Path

from tests.ops.cases.rows import Case, Draw, Refusal

TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if path.stem != "table")
ROWS = [row for topic in TOPICS for row in getattr(importlib.import_module(f"tests.ops.cases.{topic}"), "ROWS", ())]
CASES, DRAWS, REFUSALS = ([row for row in ROWS if isinstance(row, kind)] for kind in (Case, Draw, Refusal))
