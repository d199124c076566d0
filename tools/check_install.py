"""Installs the last commit outside the checkout, from a wheel and from a git URL, and runs the README's example."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(folder: Path, requirement: str) -> None:
    folder.mkdir()
    python = folder / "venv" / "bin" / "python"
    (example,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE | re.DOTALL)
    typed = "import importlib.resources as r; assert r.files('samediff').joinpath('py.typed').is_file()"
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", requirement], check=True)
    # An empty PATH shows that neither a C compiler nor Graphviz is needed.
    environment = {"PATH": "", "SAMEDIFF_CACHE_DIR": str(folder / "cache")}
    subprocess.run([python, "-c", f"{example}\n{typed}"], cwd=folder, env=environment, check=True)
    assert "<svg" in (folder / "model.svg").read_text("utf-8")
    print(f"the example runs from {folder.name}")


with tempfile.TemporaryDirectory() as name:
    scratch, url = Path(name), f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, url], check=True)
    check(scratch / "wheel", str(next(scratch.glob("*.whl"))))
    check(scratch / "git", url)
