"""Where records lie in k-space and in the patient, and scans that are refused by name."""

import nibabel
import numpy as np
import pytest
from raw import (
    NAVIGATOR,
    PHASE_CORRECTION,
    REVERSE,
    SIEMENS,
    coil_images,
    encoding,
    gaussian,
    head,
    kspace,
    lines,
    system,
    transformed,
    write,
)
from scans import SIDE, blob, error, measure, spokes

SHAPE = (64, 48)
IMAGE = head(SHAPE)
K = kspace(IMAGE)
HEADER = encoding(SHAPE)
GRID = "recon scan.h5 --method gridding --device cpu"


def result(larmor, header, records):
    write(header, records)
    return larmor.result(GRID)


def refusal(larmor, header, records):
    write(header, records)
    return larmor.run(f"{GRID} -o a.npy", status=1)


def centres(line=0, partition=0):
    return {"user": [0, 0, 0, 0, 0, line, partition, 0]}


@pytest.mark.parametrize("vendor", ["", system(SIEMENS)])
@pytest.mark.parametrize("which", [range(12, 48), range(18, 44), range(36)])
@pytest.mark.parametrize("declared", [0, 24, 30])
def test_the_centre_line_is_found_in_the_user_counter(larmor, vendor, which, declared):
    expected = result(larmor, HEADER, lines(K, which))
    records = lines(K, which, which[0], **centres(24 - which[0]))
    header = vendor + encoding(SHAPE, centres=[declared])
    assert np.allclose(result(larmor, header, records), expected, atol=1e-4)


def test_partial_fourier_may_be_numbered_from_its_first_line(larmor):
    expected = result(larmor, HEADER, lines(K, range(12, 48)))
    for fields in [{}, centres(3)]:
        records = lines(K, range(12, 48), 12, **fields)
        assert np.allclose(result(larmor, HEADER, records), expected, atol=1e-4)


@pytest.mark.parametrize("partitions, first", [(4, 0), (12, 0), (12, 3)])
def test_a_stack_of_stars_has_its_centre_partition_there(larmor, partitions, first):
    image = blob((16, 16, partitions), (3, -2, -1))
    centre = partitions // 2
    records = [
        {
            "data": measure(image, np.c_[k, np.full(len(k), z - centre)], coils=1),
            "traj": k,
            "kspace_encode_step_2": z - first,
        }
        | centres(5, centre - first)
        for z in range(first, partitions)
        for k in spokes(6, reach=8)
    ]
    right = encoding(image.shape, "radial", [0, centre - first])
    converted = system(SIEMENS) + encoding(image.shape, "radial", [0, 0])
    expected = result(larmor, right, records)
    assert np.array_equal(result(larmor, converted, records), expected)


def with_spike(k):
    k = k.copy()
    k[:, 20:22, 30] = 50 * abs(k).max()
    return k


@pytest.mark.parametrize(
    "k",
    [
        kspace(IMAGE * np.cos(2 * np.pi * np.arange(48) / 8)),
        kspace(IMAGE * np.cos(2 * np.pi * np.arange(64) / 8)[:, None]),
        np.roll(K, (2, 2), (1, 2)),
        with_spike(K),
        gaussian(*K.shape),
    ],
    ids=["tagged lines", "tagged readout", "peak off centre", "spike", "empty"],
)
@pytest.mark.parametrize(
    "which", [range(12, 48), [j for j in range(48) if abs(j - 24) > 2]]
)
def test_a_right_header_is_never_overruled(larmor, k, which):
    write(HEADER, lines(k[:, 8:], which, center_sample=24, **centres(30)))
    assert larmor.run("convert scan.h5 -q -o a.npy --trajectory-output k.npy") == ""
    points = np.load("k.npy")
    assert np.array_equal(points[0, :, 0], np.arange(-24, 32))
    assert np.array_equal(points[:, 0, 1], np.array(which) - 24)


@pytest.mark.parametrize("centre", [0, 16, 63, 64, 128])
def test_a_whole_readout_is_centred_whatever_its_centre_sample(larmor, centre):
    expected = result(larmor, HEADER, lines(K))
    records = lines(K, center_sample=centre)
    assert np.array_equal(result(larmor, HEADER, records), expected)


@pytest.mark.parametrize("start", [16, 32])
def test_an_asymmetric_echo_needs_no_centre_sample(larmor, start):
    write(HEADER, lines(K[:, start:], center_sample=0))
    larmor.run("convert scan.h5 -o a.npy --trajectory-output k.npy")
    assert np.array_equal(np.load("k.npy")[0, :, 0], np.arange(start - 32, 32))


@pytest.mark.parametrize("part", [slice(16, 64), slice(48), slice(6, 64), slice(64)])
@pytest.mark.parametrize("counts_stored", [False, True])
@pytest.mark.parametrize("which", [slice(None), slice(1, None, 2)])
def test_reversed_echoes_are_right_under_either_convention(
    larmor, part, counts_stored, which
):
    places = np.arange(64)[part]
    records = lines(K[:, part], center_sample=32 - places[0])
    expected = result(larmor, HEADER, records)
    for record in records[which]:
        record |= {"data": record["data"][:, ::-1], "flags": REVERSE}
        if counts_stored:
            record["center_sample"] = places[-1] - 32
    assert np.allclose(result(larmor, HEADER, records), expected, atol=1e-4)


@pytest.mark.parametrize("factor, start", [(2, 0), (2, 32), (4, 0)])
def test_oversampling_that_the_header_lacks_is_removed(larmor, factor, start):
    margin = [(0, 0), ((factor - 1) * 32,) * 2, (0, 0)]
    k = transformed(np.pad(coil_images(IMAGE), margin))
    records = lines(k[:, start:], center_sample=32 * factor - start)
    expected = result(larmor, encoding(k.shape[1:], recon=SHAPE), records)
    write(HEADER, records)
    assert "oversampled" in larmor.run(f"{GRID} -q -o a.npy -o a.nii")
    assert np.array_equal(np.load("a.npy"), expected)
    assert nibabel.load("a.nii").header.get_zooms()[:2] == (4, 4)


@pytest.mark.parametrize("centre", [32, 64])
def test_oversampling_may_be_gone_though_the_header_has_it(larmor, centre):
    write(encoding((128, 48), recon=SHAPE), lines(K, center_sample=centre))
    assert "no longer oversampled" in larmor.run(f"{GRID} -q -o a.npy")
    assert error(np.load("a.npy"), IMAGE) < 0.01


def test_a_scan_of_half_the_resolution_keeps_its_oversampling(larmor):
    k = transformed(np.pad(coil_images(IMAGE), [(0, 0), (32, 32), (0, 0)]))
    records = lines(k[:, 32:96], range(12, 36))
    assert error(result(larmor, encoding((128, 48), recon=SHAPE), records), IMAGE) < 0.2


def test_the_encoded_matrix_may_count_only_what_was_measured(larmor):
    records = lines(K[:, 12:], range(12, 48), 12, center_sample=20)
    header = encoding(SHAPE, centres=[12])
    counted = header.replace("<x>64</x><y>48</y>", "<x>52</x><y>36</y>", 1)
    assert np.array_equal(
        result(larmor, counted, records), result(larmor, header, records)
    )


def test_accelerated_lines_must_be_numbered_by_their_place(larmor):
    factor = "<accelerationFactor><kspace_encoding_step_1>2</kspace_encoding_step_1></accelerationFactor>"
    header = encoding(SHAPE, more=f"<parallelImaging>{factor}</parallelImaging>")
    assert "consecutively" in refusal(larmor, header, lines(K[..., ::2]))
    assert result(larmor, header, lines(K, range(0, 48, 2))).shape == SHAPE


@pytest.mark.parametrize("rows", [slice(23, 26), slice(4, 44, 4)])
def test_bars_along_the_readout_are_not_spokes(larmor, rows):
    image = np.zeros(SHAPE)
    image[8:56, rows] = 1
    assert error(result(larmor, HEADER, lines(kspace(image))), image) < 0.03


@pytest.mark.parametrize("matrix", [(48, 48), (32, 24), (64, 32)])
def test_records_that_overflow_the_matrix_otherwise_are_refused(larmor, matrix):
    assert "--shape 64x48" in refusal(larmor, encoding(matrix), lines(K))
    assert error(larmor.result(f"{GRID} --shape 64x48"), IMAGE) < 0.01


def test_a_header_does_not_stretch_a_round_trajectory(larmor):
    image = blob((SIDE, SIDE))

    def records(scale):
        return [{"data": measure(image, k), "traj": k * scale} for k in spokes()]

    square = encoding((32, 32), "radial")
    doubled = encoding((64, 32), "radial", recon=(32, 32))
    # The number of spokes stands for the lines, over the right field of view.
    by_spokes = square.replace("<y>32</y>", "<y>26</y>", 1)
    for right, wrong in [
        ((doubled, records([2, 1])), (doubled, records(1))),
        ((square, records(1 / SIDE)), (by_spokes, records(1 / SIDE))),
    ]:
        write(*right)
        assert larmor.run(f"{GRID} -q -o right.npy") == ""
        write(*wrong)
        assert "taken for both" in larmor.run(f"{GRID} -q -o a.npy")
        assert error(np.load("a.npy"), np.load("right.npy")) < 1e-4


@pytest.mark.parametrize("shape", [(20, 17), (20, 17, 8)])
def test_a_siemens_scan_is_placed_by_its_own_sign_of_k_space(larmor, shape):
    voxel = np.array([3, -5, 2][: len(shape)])
    image = np.zeros(shape)
    image[*(voxel + np.array(shape) // 2)] = 1
    read, phase, normal = np.array([[0, 0.6, 0.8], [0, 0.8, -0.6], [-1, 0, 0]])
    place = {"read_dir": read, "phase_dir": phase, "slice_dir": normal}
    place["position"] = np.array([10, -20, 30])
    expected = place["position"] + 4 * voxel @ [read, phase, normal][: len(shape)]

    k = kspace(image).reshape(6, *shape[:2], -1)
    for vendor, signed in [("", k), (system(SIEMENS), k.conj())]:
        records = [
            record
            for z in range(k.shape[-1])
            for record in lines(signed[..., z], kspace_encode_step_2=z, **place)
        ]
        unnamed = result(larmor, encoding(shape), records)
        write(vendor + encoding(shape), records)
        larmor.run(f"{GRID} -o a.npy -o a.nii")
        assert np.array_equal(np.load("a.npy"), unnamed)
        nifti = nibabel.load("a.nii")
        brightest = np.unravel_index(nifti.get_fdata().argmax(), (*shape, 1)[:3])
        for affine in [nifti.get_qform(), nifti.get_sform()]:
            found = nibabel.affines.apply_affine(affine, brightest)
            assert np.allclose(found, expected * [-1, -1, 1], atol=0.01)


def alternating(records):
    for record in records[1::2]:
        flags = record.get("flags", 0) | REVERSE
        record |= {"data": record["data"][:, ::-1], "flags": flags}
    return records


def described(name):
    more = f"<trajectoryDescription><identifier>{name}</identifier></trajectoryDescription>"
    return encoding(SHAPE, more=more)


def sequence(name):
    return f"<sequenceParameters><sequence_type>{name}</sequence_type></sequenceParameters>"


@pytest.mark.parametrize(
    "header, corrections",
    [
        (encoding(SHAPE, "epi"), []),
        (described("ConventionalEPI"), []),
        (described("blipped_epi"), []),
        (described("Echo-Planar"), []),
        (HEADER + sequence("EPI"), []),
        (HEADER, [24] * 3),
    ],
)
def test_echo_planar_scans_are_known_by_any_name(larmor, header, corrections):
    records = alternating(lines(K, corrections, flags=PHASE_CORRECTION | NAVIGATOR))
    assert error(result(larmor, header, records + alternating(lines(K))), IMAGE) < 0.01
    if not corrections:
        assert "echo-planar" in refusal(larmor, header, lines(K))


def test_phase_correction_alone_is_not_echo_planar(larmor):
    records = lines(K, [24] * 3, flags=PHASE_CORRECTION) + lines(K)
    header = described("EPIC sweeping") + sequence("TurboSpinEcho")
    assert error(result(larmor, header, records), IMAGE) < 0.01


def test_an_echo_planar_scan_with_its_trajectory_is_reconstructed(larmor):
    records = alternating(lines(K))
    for j, record in enumerate(records):
        x = (np.arange(64) - 32)[:: (-1) ** j]
        record["traj"] = np.c_[x, np.full(64, j - 24)]
    assert error(result(larmor, encoding(SHAPE, "epi"), records), IMAGE) < 0.01


def test_several_slices_at_once_are_refused(larmor):
    band = "<parallelImaging><multiband><multiband_factor>{}</multiband_factor></multiband></parallelImaging>"
    parameter = "<userParameters><userParameterLong><name>MultiBandFactor</name><value>{}</value></userParameterLong></userParameters>"
    for header in [encoding(SHAPE, more=band), HEADER + parameter]:
        assert "multiband" in refusal(larmor, header.format(3), lines(K))
        found = larmor.run("inspect scan.h5")
        assert "multiband" in found and "try:" not in found
        assert error(result(larmor, header.format(1), lines(K)), IMAGE) < 0.01


def test_spectra_are_refused(larmor):
    time = np.arange(512)
    decay = np.exp((0.3j - 0.01) * time) + 0.5 * np.exp((-0.7j - 0.02) * time)
    one_voxel = [{"data": decay[None], "average": a} for a in range(8)]
    assert "spectra" in refusal(larmor, encoding((512, 1)), one_voxel)
    k = decay[:, None] * K[:, 32, None, 16:32]
    for header, fields in [
        (encoding((16, 16)), {"center_sample": 0}),
        (encoding((512, 16)), {}),
        (encoding((512, 16), "other") + sequence("ChemicalShiftImaging"), {}),
    ]:
        assert "spectra" in refusal(larmor, header, lines(k, **fields))


def test_spokes_that_are_called_cartesian_need_their_trajectory(larmor):
    image = blob((SIDE, SIDE))
    header = encoding((64, 52), recon=(32, 52))
    records = [{"data": measure(image, k)} for k in spokes()]
    assert "-t TRAJ" in refusal(larmor, header, records)
    for number, record in enumerate(records):
        record["kspace_encode_step_1"] = number
    assert "spokes" in refusal(larmor, header, records)
    assert "recon scan.h5 -t TRAJ -o" in larmor.run("inspect scan.h5")
