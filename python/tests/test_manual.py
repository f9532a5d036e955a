import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore:Samples will be rescaled")
@pytest.mark.parametrize("number", range(3))
def test_the_manuals_code_runs(number):
    assert len(BLOCKS) == 3
    exec(BLOCKS[number], {})  # noqa: S102
