import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "docs" / f"{name}.md" for name in ("python", "torch", "migrating")]
TEXT = "".join(page.read_text("utf-8") for page in PAGES)
BLOCKS = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)


@pytest.mark.filterwarnings("ignore:Samples will be rescaled")
@pytest.mark.parametrize("number", range(9))
def test_the_manuals_code_runs(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests" / "fixtures" / "files" / "disc.h5", "meas.h5")
    assert len(BLOCKS) == 9
    exec(BLOCKS[number], {})  # noqa: S102
