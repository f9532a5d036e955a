"""Cartesian k-space with no trajectory, as h5py and SciPy write it."""

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
from scans import coil_maps, error

GRID = "--method gridding --device cpu"


def ellipses(shape, count):
    u, v = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    inside = np.hypot(u / 0.7, v / 0.8) < 1
    return np.stack([inside * (2 + np.sin(3 * u + i * v)) for i in range(count)])


def fft(x):
    axes = (-2, -1)
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, axes)), axes).astype("c8")


def header(encoded, reconstructed, trajectory="cartesian"):
    def space(name, x, y, width, height):
        matrix = f"<matrixSize><x>{x}</x><y>{y}</y><z>1</z></matrixSize>"
        fov = f"<fieldOfView_mm><x>{width}</x><y>{height}</y><z>3</z></fieldOfView_mm>"
        return f"<{name}>{matrix}{fov}</{name}>"

    spaces = space("encodedSpace", *encoded) + space("reconSpace", *reconstructed)
    encoding = f"<encoding>{spaces}<trajectory>{trajectory}</trajectory></encoding>"
    return f'<?xml version="1.0"?>\n<ismrmrdHeader>{encoding}</ismrmrdHeader>'


def write_fastmri(kspace, xml=None):
    with h5py.File("scan.h5", "w") as file:
        file["kspace"] = kspace
        file["reconstruction_rss"] = np.ones((len(kspace), 20, 20), "f4")
        file["mask"] = np.ones(kspace.shape[-1], bool)
        file.attrs["patient_id"] = "secret"
        if xml is not None:
            file["ismrmrd_header"] = xml


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("text", [str, np.bytes_])
def test_fastmri_is_cropped_to_its_header(larmor, coils, text):
    images = ellipses((48, 26), 3)
    maps = coil_maps((48, 26)) if coils > 1 else np.ones((1, 1, 1))
    kspace = fft(images[:, None] * maps)
    truth = images * np.linalg.norm(maps, axis=0)
    # As in real files, the encoded field of view is not quite a whole number of voxels.
    xml = header((48, 26, 96, 52.6), (24, 24, 48, 48))
    write_fastmri(kspace if coils > 1 else kspace[:, 0], text(xml))
    said = larmor.run(f"recon scan.h5 {GRID} -o a.npy -o a.nii")
    assert "secret" not in said and "warning" not in said
    assert error(abs(np.load("a.npy")), truth[:, 12:36, 1:25]) < 1e-3
    image = nibabel.load("a.nii")
    assert image.shape == (24, 24, 3)
    assert np.allclose(image.header.get_zooms(), (2, 2, 3))
    assert "try: larmor recon scan.h5:kspace -o" in larmor.run("inspect scan.h5")


def test_fastmri_is_no_wider_than_what_was_encoded(larmor):
    images = ellipses((48, 20), 2)
    write_fastmri(fft(images), header((48, 20, 96, 40), (24, 24, 48, 48)))
    assert "warning" not in larmor.run(f"recon scan.h5 {GRID} -o a.npy -o a.nii")
    assert error(abs(np.load("a.npy")), images[:, 12:36]) < 1e-3
    assert np.allclose(nibabel.load("a.nii").header.get_zooms(), (2, 2, 3))


def test_convert_needs_no_name_for_fastmris_samples(larmor):
    kspace = fft(ellipses((32, 24), 2))
    write_fastmri(kspace)
    assert np.array_equal(larmor.result("convert scan.h5"), kspace)


def test_fastmris_first_axis_is_slices_without_a_header_too(larmor):
    images = ellipses((32, 24), 3) * np.reshape([0.01, 1, 0.01], (3, 1, 1))
    write_fastmri(fft(images))
    assert error(abs(larmor.result(f"recon scan.h5 {GRID}")), images) < 1e-3
    assert larmor.result(f"recon scan.h5 {GRID} --coil-axis 0").shape == (32, 24)


def test_a_header_that_is_not_cartesian_asks_for_the_trajectory(larmor):
    space = (32, 24, 64, 48)
    write_fastmri(fft(ellipses((32, 24), 2)), header(space, space, "radial"))
    assert "-t TRAJ" in larmor.run("recon scan.h5 -o a.npy", status=1)


def test_matlab_has_the_coils_after_kspace_and_hdf5_before(larmor):
    lines = (np.arange(24) % 2 == 0) | (abs(np.arange(24) - 12) < 4)
    kspace = fft(ellipses((32, 24), 2)[:, None] * coil_maps((32, 24))) * lines
    np.save("a.npy", kspace)
    expected = larmor.result(f"recon a.npy {GRID}")
    with h5py.File("a.h5", "w") as file:
        file["raw/data"] = kspace
    scipy.io.savemat("a.mat", {"k": kspace.transpose(2, 3, 1, 0)})
    scipy.io.savemat("b.mat", {"k": kspace.transpose(2, 3, 1, 0)[:, :, None]})
    for name in ["a.h5", "a.mat", "b.mat"]:
        assert error(larmor.result(f"recon {name} {GRID}"), expected) < 1e-4
