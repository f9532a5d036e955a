"""The tutorial's commands, and the script that made its raw file."""

import re
import runpy
from pathlib import Path

import nibabel
import numpy as np
import pytest

python = pytest.importorskip("larmor", reason="the wheel is not installed")

DOCS = Path(__file__).parents[3] / "docs"
FOLDER = DOCS / "tutorial"


def blocks(language):
    text = (DOCS / "tutorial.md").read_text("utf-8")
    return "".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)).splitlines()


def test_the_script_makes_the_files_and_the_commands_say_what_the_page_shows(larmor):
    runpy.run_path(FOLDER / "simulate.py", run_name="__main__")
    truth = np.load("object.npy")
    np.testing.assert_allclose(truth, np.load(FOLDER / "object.npy"), atol=1e-6)
    made, kept = python.read_scan("scan.h5"), python.read_scan(FOLDER / "scan.h5")
    assert abs(made.samples - kept.samples).max() < 2  # They are rounded to integers.

    said = "".join(larmor.run(line.removeprefix("larmor ")) for line in blocks("sh"))
    assert set(blocks("text")) - set(said.splitlines()) == {"  ..."}
    image = nibabel.load("image.nii.gz").get_fdata().squeeze()
    gain = np.vdot(image, truth) / np.vdot(image, image)
    assert np.linalg.norm(gain * image - truth) < 0.061 * np.linalg.norm(truth)
