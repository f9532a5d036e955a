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
    assert "48x26, as they are not cropped" in larmor.run("maps scan.h5 -o maps.npy")
    assert np.load("maps.npy").shape == (3, coils, 48, 26)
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


def organs(count, n=64):
    """Slices through a body whose outline and organs change from one to the next."""
    u, v = (np.indices((n, n)) - n // 2) / n
    random = np.random.default_rng(0)
    slices = []
    for i in range(count):
        image = 1.0 * (np.hypot(u, 1.2 * v) < 0.42 - 0.03 * i)
        for x, y, gain in random.uniform([-0.2, -0.2, 0.3], [0.2, 0.2, 1.6], (5, 3)):
            image[np.hypot(u - x, v - y) < 0.07] *= gain
        slices.append(image)
    return np.stack(slices)


def noisy(kspace):
    noise = np.random.default_rng(1).normal(size=(*kspace.shape, 2)) @ [1, 1j]
    return (kspace + 0.2 * noise).astype("c8")


MAPS = coil_maps((64, 64))
STACKS = {
    "slices": organs(5),
    "echoes": np.stack(
        [organs(1)[0] * MAPS[0] ** e / abs(MAPS[0]) ** e for e in range(5)]
    ),
    "frames": np.stack([organs(1)[0] + 0.03 * i * organs(2)[1] for i in range(5)]),
}


@pytest.mark.parametrize("kind", STACKS)
def test_coils_are_not_taken_for_a_stack(larmor, kind):
    kspace = noisy(fft(STACKS[kind][:, None] * MAPS))
    np.save("usual.npy", kspace)
    np.save("swapped.npy", kspace.swapaxes(0, 1))
    scipy.io.savemat("swapped.mat", {"k": kspace.transpose(2, 3, 0, 1)})
    assert error(larmor.result(f"recon usual.npy {GRID}"), STACKS[kind]) < 0.02
    for name, axis in [("swapped.npy", 0), ("swapped.mat", 3)]:
        hint = f"--coil-axis {axis}"
        assert f"pass {hint}" in larmor.run(f"recon {name} -o a.npy", status=1)
        assert error(larmor.result(f"recon {name} {GRID} {hint}"), STACKS[kind]) < 0.02


def test_slices_of_one_coil_are_not_taken_for_coils(larmor):
    np.save("a.npy", noisy(fft(organs(5))))
    assert "--coil-axis 3 for one" in larmor.run("recon a.npy -o b.npy", status=1)
    assert error(larmor.result(f"recon a.npy {GRID} --coil-axis 3"), organs(5)) < 0.02


@pytest.mark.parametrize("partitions", [2, 3])
def test_a_thin_slab_is_not_taken_for_coils(larmor, partitions):
    slab = organs(partitions)
    planes = np.fft.ifftshift(fft(MAPS[:, None] * slab), 1)
    np.save("a.npy", noisy(np.fft.fftshift(np.fft.fft(planes, axis=1), 1)))
    hint = "--kspace-axes 1,2,3"
    assert hint in larmor.run("recon a.npy -o b.npy", status=1)
    assert error(larmor.result(f"recon a.npy {GRID} {hint}"), slab) < 0.02


@pytest.mark.parametrize("axes", [[1, 2], [2]])
def test_an_image_shifted_by_half_is_refused(larmor, axes):
    shifted = np.fft.fftshift(MAPS * organs(1), axes)
    np.save("a.npy", noisy(fft(shifted)))
    assert f"along the axes {axes}" in larmor.run("recon a.npy -o b.npy", status=1)
    kept = larmor.result(f"recon a.npy {GRID} --kspace-axes 1,2")
    assert error(kept, np.linalg.norm(shifted, axis=0)) < 0.02


@pytest.mark.parametrize("n", [12, 18])
def test_a_small_object_is_told_from_its_kspace(larmor, n):
    image = np.pad(organs(1, n)[0], 64 - n // 2) * coil_maps((128, 128))
    np.save("image.npy", noisy(100 * image))
    assert "small object" in larmor.run("recon image.npy -o a.npy", status=1)
    np.save("a.npy", noisy(fft(image)))
    assert larmor.result(f"recon a.npy {GRID}").shape == (128, 128)


@pytest.mark.parametrize("chunks", [None, (1, 2, 9, 7, 1)])
def test_fastmri_with_an_axis_for_real_and_imaginary_parts(larmor, chunks):
    kspace = fft(ellipses((32, 24), 2)[:, None] * coil_maps((32, 24)))
    write_fastmri(kspace)
    expected = larmor.result(f"recon scan.h5 {GRID}")
    pairs = np.stack([kspace.real, kspace.imag], -1)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "kspace", data=np.tile(pairs, (2, 1, 1, 1, 1))[:3], chunks=chunks
        )
    assert error(larmor.result(f"recon a.h5 {GRID}")[:2], expected) < 1e-4


def test_a_nan_is_named_with_its_slice(larmor):
    kspace = fft(ellipses((32, 24), 300)[:, None] * coil_maps((32, 24)))
    kspace[299, 2, 16, 12] = np.nan
    write_fastmri(kspace)
    said = larmor.run("recon scan.h5 -o a.npy", status=1)
    assert "sample 396 of coil 2 in slice 299 is NaN" in said
