"""The command that the wheel brings."""

import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import larmor
import numpy as np
from larmor.__main__ import main

COMMAND = Path(sysconfig.get_path("scripts")) / "larmor"
SCAN = Path(__file__).parents[2] / "tests" / "fixtures" / "files" / "disc.h5"


def run(*words):
    return subprocess.run(words, capture_output=True, text=True, check=False)


def test_it_writes_the_image_that_python_gets(tmp_path):
    flags = "--device", "cpu", "--reproducible"
    done = run(COMMAND, "recon", SCAN, "-o", tmp_path / "image.npy", *flags)
    assert done.returncode == 0, done.stderr
    expected = larmor.read_scan(SCAN).reconstruct(device="cpu", reproducible=True)
    np.testing.assert_array_equal(np.load(tmp_path / "image.npy"), expected)


def test_failures_have_the_native_commands_status(tmp_path):
    missing = run(sys.executable, "-m", "larmor", "inspect", tmp_path / "missing.h5")
    assert missing.returncode == 1 and "missing.h5" in missing.stderr
    misspelt = run(sys.executable, "-m", "larmor", "recno")
    assert misspelt.returncode == 2 and "Usage: larmor " in misspelt.stderr


def test_an_interrupt_does_not_wait_for_it(monkeypatch):
    def command(_):
        return signal.getsignal(signal.SIGINT) is signal.SIG_DFL

    monkeypatch.setattr(larmor._core, "command", command)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main() == 0
    finally:
        signal.signal(signal.SIGINT, before)
