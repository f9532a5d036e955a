"""Public Siemens scans, as they are and in records that are filled as `siemens_to_ismrmrd` fills them."""

import os
import pathlib

import nibabel
import numpy as np
import pydicom
import pytest
import twixtools
from raw import PHASE_CORRECTION, SIEMENS, system, write
from scans import error
from scipy.ndimage import binary_dilation, map_coordinates
from scipy.signal import correlate
from scipy.spatial.transform import Rotation

DATA = os.environ.get("LARMOR_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="LARMOR_TEST_DATA is not set")

# A bit of Siemens's mask, and the ISMRMRD flag that it sets.
FLAGS = [(1, 23), (1, 28), (21, 24), (22, 20), (23, 21), (24, 22), (25, 19), (29, 8)]
RECON = "recon scan.h5 --device cpu"


def public(name):
    return pathlib.Path(DATA, "siemens", name)


def header(protocol):
    sizes, slab = protocol["Meas"], protocol["MeasYaps"]["sSliceArray"]["asSlice"][0]
    columns, factor = int(sizes["iNoOfFourierColumns"]), sizes["flReadoutOSFactor"]
    lines = int(sizes["iPEFTLength"])

    def space(name, factor):
        return (
            f"<{name}><matrixSize><x>{columns / factor}</x><y>{lines}</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{width / factor}</x><y>{slab['dPhaseFOV']}</y>"
            f"<z>{slab['dThickness']}</z></fieldOfView_mm></{name}>"
        )

    width = slab["dReadoutFOV"] * factor
    spaces = space("encodedSpace", 1) + space("reconSpace", factor)
    return f"{system(SIEMENS)}<encoding>{spaces}<trajectory>cartesian</trajectory></encoding>"


def record(block):
    head, place = block.mdh, block.mdh.SliceData
    w, *vector = place.Quaternion
    phase, read, normal = Rotation.from_quat([*vector, w]).as_matrix().T
    return {
        "data": block.data,
        "flags": sum(
            1 << flag - 1 for bit, flag in FLAGS if head.EvalInfoMask >> bit & 1
        ),
        "center_sample": head.CenterCol,
        "kspace_encode_step_1": head.Counter.Lin,
        "segment": head.Counter.Seg,
        "user": [0, 0, 0, 0, 0, head.CenterLin, head.CenterPar, 0],
        "position": [place.SlicePos.Sag, place.SlicePos.Cor, place.SlicePos.Tra],
        "read_dir": read,
        "phase_dir": phase,
        "slice_dir": normal,
    }


def convert(name):
    scan = twixtools.read_twix(
        str(public(name)), verbose=False, parse_pmu=False, parse_geometry=False
    )[-1]
    records = [
        record(block)
        for block in scan["mdb"]
        if not {"ACQEND", "SYNCDATA"} & set(block.get_active_flags())
    ]
    write(header(scan["hdr"]), records)
    return header(scan["hdr"]), records


def recon(name, has_sequence=True):
    sequence = f"-t {public(f'{name}.seq')}" * has_sequence
    return f"recon {public(f'{name}.dat')} {sequence} --device cpu -q"


def dicom_affine(image):
    """From `[row, column, 0]` to the patient's right, anterior and superior."""
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    columns = [
        down * image.PixelSpacing[0],
        across * image.PixelSpacing[1],
        np.cross(across, down),
        image.ImagePositionPatient,
    ]
    return np.diag([-1, -1, 1, 1]) @ np.vstack([np.transpose(columns), [0, 0, 0, 1]])


@pytest.mark.parametrize("line", [f"{RECON} -q", (True,), (False,)])
def test_nifti_and_dicom_agree_with_the_scanners_dicom(larmor, line):
    convert("oriented.dat")
    line = line if isinstance(line, str) else recon("oriented", *line)
    assert larmor.run(f"{line} -o a.nii --dicom series") == ""
    theirs, nifti = pydicom.dcmread(public("oriented.dcm")), nibabel.load("a.nii")
    dicom = pydicom.dcmread("series/000001.dcm")
    pixels = np.moveaxis(np.indices((*theirs.pixel_array.shape, 1)), 0, -1).reshape(
        -1, 3
    )
    for image, affine in [
        (nifti.get_fdata(), nifti.affine),
        (dicom.pixel_array, dicom_affine(dicom)),
    ]:
        x, y, z = nibabel.affines.apply_affine(
            np.linalg.inv(affine) @ dicom_affine(theirs), pixels
        ).T
        assert abs(z).max() < 0.01
        resampled = map_coordinates(image.squeeze().astype(float), [x, y], order=1)
        assert np.corrcoef(resampled, theirs.pixel_array.ravel())[0, 1] > 0.99


def ghost(image, inside):
    """The mean where only the object's copy half a field of view away lies, over its own."""
    copy = np.roll(inside, image.shape[1] // 2, 1) & ~binary_dilation(
        inside, iterations=3
    )
    return image[copy].mean() / image[inside].mean()


def test_the_ghost_of_a_pulseq_scan_is_corrected(larmor):
    image = abs(larmor.result(recon("pulseq-epi")))
    nominal = abs(larmor.result(f"{recon('pulseq-epi')} --gradient-delay 0"))
    inside = image > 0.3 * np.quantile(image, 0.99)
    assert ghost(image, inside) < 0.06 and ghost(nominal, inside) > 0.5


def test_the_vendors_echo_planar_scan_shows_its_gradient_echo(larmor):
    image, other = (abs(larmor.result(recon(name, False))) for name in ["epi", "gre"])
    assert ghost(image, image > 0.5 * np.quantile(image, 0.99)) < 0.1
    assert np.corrcoef(image.ravel(), other[::2, ::2].ravel())[0, 1] > 0.85


def test_bipolar_echoes_are_aligned(larmor):
    first, *later = abs(larmor.result(recon("bipolar")))
    assert len(later) == 2
    for echo in later:
        overlap = correlate(first - first.mean(), echo - echo.mean(), "same")
        assert np.unravel_index(overlap.argmax(), overlap.shape) == (128, 128)
        assert np.corrcoef(first.ravel(), echo.ravel())[0, 1] > 0.95


def test_the_spokes_show_what_the_lines_do_once_their_delays_are_corrected(larmor):
    lines = larmor.result(recon("oriented"))
    errors = [
        error(larmor.result(f"{recon('radial')} {more}"), lines, fit_gain=True)
        for more in ["", "--gradient-delay 0"]
    ]
    assert errors[0] < 0.1 < errors[1]


def test_lines_in_order_need_no_sequence(larmor):
    k = np.load(pathlib.Path(DATA, "cartesian", "brain-16-coils.npy"))
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2))), (1, 2))
    ours, truth = (
        larmor.result(f"{recon('brain-xa', False)} --method gridding"),
        np.linalg.norm(coils, axis=0),
    )
    assert min(error(ours, one, fit_gain=True) for one in [truth, truth.T]) < 1e-3


@pytest.mark.parametrize("name", ["radial", "bipolar", "pulseq-epi"])
def test_other_pulseq_scans_ask_for_their_trajectory(larmor, name):
    assert "-t TRAJ" in larmor.run(f"{recon(name, False)} -o a.npy", status=1)
    assert ".dat -t TRAJ -o" in larmor.run(f"inspect {public(f'{name}.dat')}")


def test_an_oversampled_scan_is_its_fourier_transform(larmor):
    k = np.stack([one["data"] for one in convert("gre.dat")[1]], -1)
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2))), (1, 2))
    assert larmor.run(f"{RECON} --method gridding -q -o a.npy") == ""
    assert error(np.load("a.npy"), np.linalg.norm(coils, axis=0)[80:240]) < 1e-3


def test_real_reversed_readouts_have_their_echo_at_the_centre(larmor):
    xml, records = convert("epi.dat")
    write(xml, [one for one in records if not one["flags"] & PHASE_CORRECTION])
    larmor.run("convert scan.h5 --gradient-delay 0 -o a.npy --trajectory-output k.npy")
    energy, x = (abs(np.load("a.npy")) ** 2).sum(0), np.load("k.npy")[..., 0]
    for own in [slice(0, None, 2), slice(1, None, 2)]:
        assert abs(x[own].flat[energy[own].argmax()]) <= 1


@pytest.mark.parametrize("name", ["radial", "bipolar", "pulseq-epi", "brain-xa"])
def test_pulseq_scans_do_not_pass_for_what_their_header_says(larmor, name):
    convert(f"{name}.dat")
    said = larmor.run(f"{RECON} -o a.npy", status=1)
    assert "-t TRAJ" in said
    assert ("spokes" in said) == (name == "radial")
