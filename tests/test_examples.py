"""The programs in `examples/` that train: each must reach the result that it is there to show."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def figures(monkeypatch, capsys):
    """Runs an example, and gives the first number of each line `title: number`."""

    def printed(name):
        monkeypatch.setenv("SAMEDIFF_BACKEND", "cpu")
        monkeypatch.setattr("sys.argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        lines = re.findall(r"^([^:\n]+): (\d+\.?\d*)", capsys.readouterr().out, re.MULTILINE)
        return {title: float(number) for title, number in lines}

    return printed


def test_lenet_reads_held_out_digits(figures):
    assert figures("lenet.py")["held-out accuracy"] >= 96


def test_the_lstm_uses_more_than_the_last_character(figures):
    result = figures("char_lstm.py")
    assert result["held-out accuracy"] > result["accuracy from the last character alone"] + 20


def test_the_gan_finds_every_mode(figures):
    result = figures("gan.py")
    assert result["modes found"] == 8
    assert result["samples within three deviations of a mode"] > 80


def test_the_gpt_samples_the_same_lines_with_its_cache(figures):
    result = figures("gpt.py")
    assert result["the same without the cache"] == 100
    assert result["well formed"] >= 90
    assert result["not in the training set"] >= 70
