"""MkDocs hooks, which add the pages that are not in docs/: the README, the API reference and the linked programs."""

import re
import sys
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tools import api_reference, op_reference  # noqa: E402

PROGRAM_LINK = re.compile(r"\]\((?:\.\./)?((?:examples|benchmarks|tools)/[\w./-]+\.py)\)")


def on_files(files, config):
    made = {"index.md": (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")}
    texts = [*made.values(), *(each.content_string for each in files.documentation_pages())]
    for path in {path for text in texts for path in PROGRAM_LINK.findall(text)}:
        made[f"source/{path}.md"] = f"# `{path}`\n\n````python\n{(ROOT / path).read_text('utf-8')}````\n"
    reference = api_reference.pages()
    for path, text in (made | reference).items():
        files.append(File.generated(config, path, content=text))
    sections = {title: entries for section in config.nav for title, entries in section.items()}
    sections["Classes"][:0] = list(reference)
    # So that no page can be missing from the site, one that mkdocs.yml does not place goes at the end of its section.
    for path in sorted(each.src_uri for each in files.documentation_pages()):
        if repr(path) not in repr(config.nav) and not path.startswith("source/"):
            sections["Ops" if path.startswith("reference/") else "Guides"].append(path)
    return files


def on_page_markdown(markdown, **_):
    # MkDocs takes a title only from a first line, and wants no backslash before a bar in a table's code.
    markdown = markdown.removeprefix(op_reference.NOTICE).lstrip()
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace("\\|", "|"), markdown)
    return PROGRAM_LINK.sub(r"](source/\1.md)", markdown)
