import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(name):
    text = (ROOT / "docs" / f"{name}.md").read_text("utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


BLOCKS = blocks("python") + blocks("torch") + blocks("migrating")


@pytest.mark.filterwarnings("ignore:Samples will be rescaled")
@pytest.mark.parametrize("number", range(9))
def test_the_manuals_code_runs(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests" / "fixtures" / "files" / "disc.h5", "meas.h5")
    assert len(BLOCKS) == 9
    exec(BLOCKS[number], {})  # noqa: S102


def test_the_tutorial_prints_the_errors_that_it_states(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "scan.h5", "object.npy":
        shutil.copy(ROOT / "docs" / "tutorial" / name, name)
    script = "".join(blocks("tutorial"))
    exec(script, {})  # noqa: S102
    stated = re.findall(r"0\.\d+", " ".join(re.findall(r"print.*# (.*)", script)))
    printed = [float(word) for word in capsys.readouterr().out.split()]
    assert len(stated) == 4
    assert printed == pytest.approx([float(word) for word in stated], abs=0.003)
