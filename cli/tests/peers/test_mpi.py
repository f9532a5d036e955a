"""`recon` under Open MPI. `LARMOR_MPI` names a binary that has the feature mpi."""

import os
import shlex
import subprocess
from pathlib import Path

import ismrmrd
import numpy as np
import pytest
import raw
from scans import SIDE, blob, coil_maps, measure, record, spokes, write

BINARY = os.environ.get("LARMOR_MPI") and os.path.abspath(os.environ["LARMOR_MPI"])
pytestmark = pytest.mark.skipif(not BINARY, reason="LARMOR_MPI is not set")

SHAPE, K = (SIDE, SIDE), np.array(spokes())
RECON = "recon data.npy -t k.npy --units cycles-per-fov --shape 32 --iterations 8"
SLICES = f"{RECON} --coil-axis 1"
ALLOWED = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def mpirun(*parts, status=0):
    """Each part is a number of ranks and their arguments."""
    flags = "--device cpu --threads 1"
    programs = [
        f"-n {count} {shlex.quote(BINARY)} {line} {flags}" for count, line in parts
    ]
    done = subprocess.run(
        ["mpirun", *shlex.split(" : ".join(programs))],
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
        env=os.environ | ALLOWED,
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def check(larmor, line, counts=(1, 2, 3)):
    plain = larmor.result(f"{line} --device cpu")
    for count in counts:
        said = mpirun((count, f"{line} -o shared.npy"))
        assert said.count("wrote") == 1
        shared = np.load("shared.npy")
        assert shared.shape == plain.shape
        assert np.linalg.norm(shared - plain) < 1e-3 * np.linalg.norm(plain)
    return said


def save(coils, slices=None):
    def samples(shift):
        values = measure(blob(SHAPE, (shift, -5)), K.reshape(-1, 2), coils)
        return values.reshape(coils, *K.shape[:2])

    np.save("k.npy", K)
    np.save("data.npy", [samples(at) for at in range(slices)] if slices else samples(3))


@pytest.mark.parametrize(
    "coils, flags",
    [
        (5, "--virtual-coils 4 --delays estimate"),
        (5, "--method sense --maps maps.npy --memory 1.5MB"),
        (4, "--spokes-per-frame 13"),
        (2, "--method gridding"),
        (2, ""),
    ],
)
def test_ranks_share_the_coils_however_few(larmor, coils, flags):
    save(coils)
    np.save("maps.npy", coil_maps(SHAPE, coils))
    assert "on 3 ranks" in check(larmor, f"{RECON} {flags}")


@pytest.mark.parametrize("slices, at_a_time", [(2, 2), (5, 3)])
def test_slices_are_dealt_out_whole(larmor, slices, at_a_time):
    save(3, slices)
    maps = [np.roll(coil_maps(SHAPE, 3), at, axis=0) for at in range(slices)]
    np.save("maps.npy", maps)
    assert f"on {at_a_time} images at a time" in check(larmor, SLICES, (2, 3))
    check(larmor, f"{SLICES} --maps maps.npy", (3,))
    check(larmor, f"{SLICES} --frame-axis 0", (2,))


def test_a_raw_scan_with_noise_calibration_and_a_missing_image(larmor):
    def records(image, flags=(), **index):
        return [record(measure(image, k), k, flags, index) for k in K]

    noise = np.random.default_rng(1).normal(size=(4, 256, 2)) @ [1, 1j]
    calibration = [ismrmrd.ACQ_IS_PARALLEL_CALIBRATION]
    write(
        [record(noise, flags=[ismrmrd.ACQ_IS_NOISE_MEASUREMENT])]
        + records(blob(SHAPE), calibration)
        + records(blob(SHAPE))
        + records(blob(SHAPE).T, repetition=1)
        + records(2 * blob(SHAPE), slice=1, repetition=1)
    )
    assert "whitened" in check(larmor, "recon scan.h5 --method sense", (3, 8))


@pytest.mark.parametrize("slices", [1, 2, 3])
def test_one_ranks_error_ends_all_with_its_message(larmor, slices):
    # Each rank checks only its own part of a raw file.
    k = np.stack([raw.kspace(raw.head(SHAPE))[:3]] * slices)
    k.flat[-1] = np.nan
    records = [one for s in range(slices) for one in raw.lines(k[s], slice=s)]
    raw.write(raw.encoding(SHAPE), records)
    said = mpirun((3, "recon scan.h5 -o a.npy"), status=1)
    assert said.count("error:") == 1
    assert "rank 2: scan.h5: sample 1023 of coil 2" in said
    assert not Path("a.npy").exists()


def test_a_shared_error_is_told_once_and_strangers_are_refused(larmor):
    save(3)
    assert mpirun((3, f"{RECON} -o none/a.npy"), status=1).count("error:") == 1
    assert mpirun((3, "recon none.npy -o a.npy"), status=1).count("error:") == 1
    parts = [(1, f"{RECON} -o a.npy"), (1, f"{RECON} -o b.npy")]
    assert "must name the same files" in mpirun(*parts, status=1)
    assert mpirun(*[(1, f"{line} --no-mpi") for _, line in parts]).count("wrote") == 2
    parts = [(1, f"{RECON} -o a.npy"), (1, f"{RECON} --method sense -o a.npy")]
    assert "out of step" in mpirun(*parts, status=1)
