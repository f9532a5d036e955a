"""The command against other programs' files and readers. `LARMOR` names the binary."""

import os
import shlex
import subprocess

import numpy as np
import pytest


class Larmor:
    def __init__(self, binary):
        self.binary = os.path.abspath(binary)

    def run(self, line, status=0):
        command = [self.binary, *shlex.split(line)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def result(self, line):
        self.run(f"{line} -o result.npy")
        return np.load("result.npy")


@pytest.fixture
def larmor(tmp_path, monkeypatch):
    command = Larmor(os.environ["LARMOR"])
    monkeypatch.chdir(tmp_path)
    return command


@pytest.fixture(params=os.environ.get("LARMOR_TEST_DEVICES", "cpu").split(","))
def recon(request, larmor):
    """The result of `larmor recon` on each device under test."""
    return lambda line: larmor.result(f"recon {line} --device {request.param}")
