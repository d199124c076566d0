"""The programs in `examples/` that use control flow. Each also checks its own result."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def printed(name, backend, *arguments):
        monkeypatch.setenv("SAMEDIFF_BACKEND", backend)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(
    ("name", "line"), [("pinn.py", "largest distance"), ("newton.py", "after 0 steps"), ("hmc.py", "16 chains")]
)
def test_an_example_passes_its_own_check(run, backend, name, line):
    assert line in run(name, backend)


def test_the_ode_is_fitted_and_plotted(run, tmp_path):
    picture = tmp_path / "new folder" / "fit.png"
    assert "fitted rates" in run("fit_ode.py", "cpu", picture)
    assert picture.read_bytes().startswith(b"\x89PNG")
