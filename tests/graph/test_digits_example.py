"""The program behind `make demo`."""

import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits.py"


def test_the_example_learns_the_digits_and_draws_the_model(backend, tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new folder" / "digits.svg"
    monkeypatch.setenv("SAMEDIFF_BACKEND", backend)
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), str(picture)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed = capsys.readouterr().out
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", printed)[1]) >= 95
    assert f"on the {backend} backend" in printed
    text = " ".join(ElementTree.parse(picture).getroot().itertext())
    assert "hidden" in text and "weights-grad" in text and "adam" not in text
