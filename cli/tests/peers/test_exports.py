"""DICOM, HDF5, MATLAB and ISMRMRD images, as other programs read them."""

import json
import pathlib
import shutil
import subprocess

import h5py
import ismrmrd
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
import twix
from raw import head, kspace
from scans import error
from scipy.spatial.transform import Rotation

GRID = "recon meas.dat --device cpu --method gridding"
SHAPE = (24, 20)
TURNS = {"axial": [4, -7, 95], "sagittal": [80, 5, 20], "coronal": [10, 100, 170]}
has_tools = pytest.mark.skipif(
    not (shutil.which("dciodvfy") and shutil.which("dcm2niix")),
    reason="dciodvfy or dcm2niix is missing",
)


def turned(view):
    rotation = Rotation.from_euler("xyz", TURNS[view], degrees=True)
    return np.roll(rotation.as_quat(), 1), rotation.as_matrix()[:, 2]


def stack(view="axial", echoes=2, **options):
    turn, normal = turned(view)
    readouts = []
    for slice, echo in np.ndindex(3, echoes):
        k = kspace(head(SHAPE, slice + 3 * echo) / (1 + echo))
        readouts += twix.lines(
            k, Sli=slice, Eco=echo, turn=turn, position=[5, -9, 14] + 6 * slice * normal
        )
    twix.write(
        twix.protocol(SHAPE, more={"lContrasts": echoes, "alTE[1]": 9000}, **options),
        readouts,
    )


def volume(view):
    k, fields = (
        kspace(head((*SHAPE, 10))),
        {"centres": (10, 5), "turn": turned(view)[0], "position": (3, 8, -20)},
    )
    twix.write(
        twix.protocol((*SHAPE, 10)),
        [one for z in range(10) for one in twix.lines(k[..., z], Par=z, **fields)],
    )


def files(folder="series"):
    return sorted(pathlib.Path(folder).iterdir())


def assert_valid(folder="series"):
    for path in files(folder):
        said = subprocess.run(
            ["dciodvfy", path], capture_output=True, text=True, check=False
        )
        assert said.returncode == 0 and "Error" not in said.stderr, said.stderr


@has_tools
@pytest.mark.parametrize("view", TURNS)
@pytest.mark.parametrize("make", [lambda view: stack(view, 1), volume])
def test_dcm2niix_reads_the_series_with_our_geometry(larmor, make, view):
    make(view)
    larmor.run(f"{GRID} -o ours.nii --dicom series/")
    assert_valid()
    subprocess.run(["dcm2niix", "-f", "theirs", "-o", ".", "series"], check=True)
    ours, theirs = (
        nibabel.as_closest_canonical(nibabel.load(f"{name}.nii"))
        for name in ["ours", "theirs"]
    )
    assert np.allclose(theirs.affine, ours.affine, atol=1e-2)
    assert np.allclose(
        theirs.get_fdata(), ours.get_fdata(), atol=1e-4 * ours.get_fdata().max()
    )
    across, down = np.reshape(
        pydicom.dcmread(files()[0]).ImageOrientationPatient, (2, 3)
    )
    assert max(across[:2]) > 0.7 and max(down[1], -down[2]) > 0.7


def test_a_series_is_derived_and_has_its_timing(larmor):
    stack()
    ours = abs(larmor.result(f"{GRID} --dicom series -o a.nii.gz --bids"))
    images = [pydicom.dcmread(path) for path in files()]
    assert [(one.EchoTime, one.RepetitionTime) for one in images] == [(4, 50)] * 3 + [
        (9, 50)
    ] * 3
    assert all(
        one.ImageType[0] == "DERIVED" and "Research" in one.SeriesDescription
        for one in images
    )
    assert (
        len({one.SOPInstanceUID for one in images}) == 6
        and len({one.SeriesInstanceUID for one in images}) == 1
    )
    assert (images[0].SliceThickness, round(images[0].SpacingBetweenSlices, 3)) == (
        4,
        6,
    )
    sums = [one.pixel_array.sum() * one.RescaleSlope for one in images]
    assert np.allclose(sums, ours.sum((2, 3)).T.ravel(), rtol=1e-3)
    times = json.loads(pathlib.Path("a.json").read_text())
    assert (times["EchoTime"], times["RepetitionTime"]) == ([0.004, 0.009], 0.05)


@has_tools
def test_an_image_without_an_orientation_claims_none(larmor):
    np.save("k.npy", kspace(head(SHAPE)))
    larmor.run("recon k.npy --device cpu --method gridding --dicom series")
    assert_valid()
    image = pydicom.dcmread(files()[0])
    assert "ImageOrientationPatient" not in image
    assert error(image.pixel_array * image.RescaleSlope, head(SHAPE)) < 0.02


def test_only_a_series_that_asks_has_the_patients_details(larmor):
    stack()
    said = larmor.run(
        f"{GRID} --dicom series --bids -o a.nii -o a.h5 -o a.mat -o a.mrd -o a.png -o a.cfl"
    )
    said += larmor.run("inspect meas.dat") + larmor.run("convert meas.dat -o scan.h5")
    written = [path for path in pathlib.Path().rglob("*.*") if path.name != "meas.dat"]
    everything = said.encode() + b"".join(path.read_bytes() for path in written)
    assert not any(detail[:5].encode() in everything for detail in ["Zyxwv", "ID-42"])
    assert twix.PATIENT["PatientBirthDay"].encode() not in everything
    assert "Zyxwv" not in larmor.run(f"{GRID} --dicom named --patient-details")
    image = pydicom.dcmread(files("named")[0])
    assert [image.PatientName, image.PatientID, image.PatientBirthDate] == list(
        twix.PATIENT.values()
    )
    assert image.PatientSex == "F"


@has_tools
def test_a_name_stays_one_value(larmor):
    stack(derived={"tPatientName": "Müß\\e^" + "é" * 40, "PatientBirthDay": "unknown"})
    larmor.run(f"{GRID} --dicom series --patient-details")
    assert_valid()
    assert str(pydicom.dcmread(files()[0]).PatientName).startswith("Müß e^é")


def test_a_series_needs_a_folder_of_its_own(larmor):
    stack()
    pathlib.Path("series").mkdir(mode=0o700)
    larmor.run(f"{GRID} --dicom series")
    before = [path.read_bytes() for path in files()]
    assert len(before) == 6 and pathlib.Path("series").stat().st_mode & 0o777 == 0o700
    assert "not empty" in larmor.run(f"{GRID} --dicom series -o a.npy", status=1)
    assert "NIfTI" in larmor.run(f"{GRID} --dicom other --bids", status=1)
    assert [path.read_bytes() for path in files()] == before
    assert sorted(path.name for path in pathlib.Path().iterdir()) == [
        "meas.dat",
        "series",
    ]


def test_hdf5_matlab_and_ismrmrd_hold_the_images(larmor):
    stack()
    ours = larmor.result(f"{GRID} -o a.h5 -o a.mat -o a.mrd -o a.nii")
    with h5py.File("a.h5") as file:
        assert np.array_equal(file["data"], ours)
    assert np.array_equal(scipy.io.loadmat("a.mat")["data"], ours.transpose(2, 3, 0, 1))
    affine = np.diag([-1, -1, 1, 1]) @ nibabel.load("a.nii").affine
    with ismrmrd.Dataset("a.mrd", create_if_needed=False) as file:
        assert ismrmrd.xsd.CreateFromDocument(
            file.read_xml_header()
        ).sequenceParameters.TE == [4, 9]
        for number, (slice, echo) in enumerate(np.ndindex(3, 2)):
            image = file.read_image("image_0", number)
            assert (image.slice, image.contrast) == (slice, echo)
            assert np.array_equal(image.data[0, 0].T, ours[slice, echo])
            assert np.allclose(
                image.position, (affine @ [12, 10, slice, 1])[:3], atol=1e-3
            )
            assert np.allclose(4 * np.array(image.read_dir), affine[:3, 0], atol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(5,), (3, 1, 7), (2, 0)])
def test_an_array_keeps_its_indices_and_its_type(larmor, dtype, shape):
    array = np.random.default_rng(0).normal(size=(*shape, 2)) @ [
        1,
        1j if dtype[0] == "c" else 0,
    ]
    np.save("a.npy", array.astype(dtype))
    larmor.run("convert a.npy -o a.h5 -o a.mat")
    with h5py.File("a.h5") as file:
        for read in [
            file["data"][()],
            scipy.io.loadmat("a.mat")["data"].reshape(shape),
        ]:
            assert read.dtype == dtype and np.array_equal(read, array.astype(dtype))
