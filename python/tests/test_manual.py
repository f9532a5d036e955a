import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "python.md"
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore:Samples will be rescaled")
@pytest.mark.parametrize("number", range(6))
def test_the_manuals_code_runs(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests" / "fixtures" / "files" / "disc.h5", "meas.h5")
    assert len(BLOCKS) == 6
    exec(BLOCKS[number], {})  # noqa: S102
