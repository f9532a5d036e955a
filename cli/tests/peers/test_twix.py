"""Siemens files, against `twixtools` and against the images that they were made of."""

import os
import pathlib

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
import twix
import twixtools
from raw import coil_images, gaussian, head, kspace, transformed
from scans import error

N = 48
IMAGE = head((N, N))
K = kspace(IMAGE)
GRID = "recon meas.dat --device cpu --method gridding"
RECON = "recon meas.dat --device cpu"
DATA = os.environ.get("LARMOR_TEST_DATA")
PUBLIC = ["bipolar", "brain-xa", "epi", "gre", "oriented", "pulseq-epi", "radial"]


def assert_converts_as_twixtools_reads(larmor, path):
    larmor.run(f"convert {path} -o scan.h5")
    scan = twixtools.read_twix(
        str(path), verbose=False, parse_pmu=False, parse_geometry=False
    )[-1]
    theirs = [
        one
        for one in scan["mdb"]
        if not {"ACQEND", "SYNCDATA"} & set(one.get_active_flags())
    ]
    with ismrmrd.Dataset("scan.h5", create_if_needed=False) as ours:
        assert ismrmrd.xsd.CreateFromDocument(ours.read_xml_header()).encoding
        assert ours.number_of_acquisitions() == len(theirs)
        for number, block in enumerate(theirs):
            record, counter = ours.read_acquisition(number), block.mdh.Counter
            assert np.array_equal(record.data, block.data)
            assert record.acquisition_time_stamp == block.mdh.TimeStamp
            assert (
                record.idx.kspace_encode_step_1,
                record.idx.slice,
                record.idx.contrast,
            ) == (counter.Lin, counter.Sli, counter.Eco)
            assert record.is_flag_set(ismrmrd.ACQ_IS_REVERSE) == block.is_flag_set(
                "REFLECT"
            )


@pytest.mark.skipif(not DATA, reason="LARMOR_TEST_DATA is not set")
@pytest.mark.parametrize("name", PUBLIC)
def test_public_samples_equal_those_of_twixtools(larmor, name):
    assert_converts_as_twixtools_reads(
        larmor, pathlib.Path(DATA, "siemens", f"{name}.dat")
    )


@pytest.mark.parametrize("is_vb", [True, False])
def test_counters_make_a_stack_in_either_layout(larmor, is_vb):
    images = [
        [head((N, N), 2 * slice + echo) for echo in range(2)] for slice in range(3)
    ]
    readouts = [
        twix.readout(gaussian(1, 40), ["SYNCDATA"]),
        twix.readout(gaussian(2, 8), ["RTFEEDBACK"]),
    ]
    for counter, slice in enumerate([1, 0, 2]):
        for echo in range(2):
            readouts += twix.lines(
                kspace(images[slice][echo]),
                Sli=counter,
                Eco=echo,
                position=(0, 0, 6 * slice),
            )
    # twixtools knows VB by its long header.
    twix.write(twix.protocol((N, N)) | {"Spice": " " * 10000}, readouts, is_vb=is_vb)
    assert_converts_as_twixtools_reads(larmor, "meas.dat")
    ours = larmor.result(f"{GRID} -o a.nii")
    assert error(ours, np.array(images)) < 0.01
    assert np.array_equal(larmor.result(GRID.replace("meas.dat", "scan.h5")), ours)
    assert np.allclose(np.diag(nibabel.load("a.nii").affine), [-4, 4, 6, 1])


def test_oversampling_partial_fourier_and_reflected_lines(larmor):
    k = transformed(np.pad(coil_images(IMAGE), ((0, 0), (N // 2, N // 2), (6, 6))))
    texts = twix.protocol(
        (N, N),
        oversampling=2,
        more={"sKSpace.lPhaseEncodingLines": N + 12},
        derived={"phaseOversampling": 0.25},
    )
    twix.write(texts, twix.lines(k[:, ::-1], flags=["REFLECT"]))
    assert error(larmor.result(GRID), IMAGE) < 0.01
    # The first measured line is numbered 0, and the echo is early.
    part = twix.lines(k[:, 20:, 14:], centres=(16, 0), CenterCol=N - 20)
    twix.write(texts, part)
    k[:, :20], k[:, :, :14] = 0, 0
    filled = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2))), (1, 2))
    assert (
        error(
            larmor.result(GRID), np.linalg.norm(filled, axis=0)[N // 2 : -N // 2, 6:-6]
        )
        < 0.03
    )


def test_a_volume(larmor):
    volume = head((24, 20, 12))
    k = kspace(volume)
    readouts = [
        one for z in range(12) for one in twix.lines(k[..., z], Par=z, centres=(10, 6))
    ]
    twix.write(twix.protocol(volume.shape), readouts)
    assert error(larmor.result(GRID), volume) < 0.01


@pytest.mark.parametrize("mode", [2, 4])
def test_reference_lines_unfold_the_image(larmor, mode):
    central = range(N // 2 - 12, N // 2 + 12)
    readouts = twix.lines(K, range(0, N, 2))
    if mode == 2:
        for one in readouts:
            one["flags"] += ("PATREFANDIMASCAN",) * (one["Lin"] in central)
        reference = twix.lines(K, central[1::2], False, ["PATREFSCAN"])
    else:
        reference = twix.lines(kspace(IMAGE**2), central, False, ["PATREFSCAN"])
    more = {"sPat.ucRefScanMode": hex(mode), "sPat.lAccelFactPE": 2}
    twix.write(twix.protocol((N, N), more=more), reference + readouts)
    assert error(larmor.result(RECON), IMAGE) < 0.03


def test_the_last_measurement_takes_the_noise_of_an_adjustment(larmor):
    gains, order = np.array([1, 1, 1, 1, 1, 60])[:, None], [5, 0, 1, 2, 3, 4]
    noise = [
        twix.readout(
            (gains * gaussian(6, 256, seed=seed))[order],
            ["NOISEADJSCAN"],
            channels=order,
        )
        for seed in range(4)
    ]
    adjustment = (
        twix.protocol((16, 16), "AdjCoilSens"),
        noise + twix.lines(kspace(head((16, 16)))),
    )
    k = K + gains[..., None] * gaussian(*K.shape, seed=9)
    twix.write(twix.protocol((N, N)), twix.lines(k), before=[adjustment])
    ours = larmor.result(f"{RECON} --method sense")
    assert 'from "1"' in larmor.run(f"{GRID} -o a.npy")
    # Whitening all but drops the noisy coil, so the background is as dark as with the other five.
    assert abs(ours)[IMAGE == 0].mean() < 0.05 * abs(ours)[IMAGE > 0].mean()
    larmor.run("convert meas.dat -o scan.mrd")
    with h5py.File("scan.mrd") as file:
        assert (len(file["noise/data"]), len(file["dataset/data"])) == (4, N)
    assert (
        error(
            larmor.result(f"{RECON} --method sense".replace("meas.dat", "scan.mrd")),
            abs(ours),
        )
        < 1e-4
    )
    assert larmor.result(GRID.replace("meas.dat", "meas.dat:1")).shape == (16, 16)
    assert "from 1 to 2" in larmor.run("recon meas.dat:3 -o a.npy", status=1)


@pytest.mark.parametrize("is_vb", [True, False])
def test_a_file_that_is_cut_short_gives_its_complete_images_or_says_so(larmor, is_vb):
    readouts = [one for repetition in range(3) for one in twix.lines(K, Rep=repetition)]
    twix.write(twix.protocol((N, N)), readouts, is_vb=is_vb)
    whole, each = (
        pathlib.Path("meas.dat").read_bytes(),
        len(twix.block(readouts[0], is_vb, 0)),
    )
    start = whole.index(twix.block(readouts[0], is_vb, 0))
    for records, images in [
        (-0.1, 0),
        (0.5, 0),
        (N - 3.5, 0),
        (N + 0.2, 1),
        (3 * N - 1.5, 2),
    ]:
        for tail in [b"", bytes(100)]:
            pathlib.Path("meas.dat").write_bytes(
                whole[: start + int(records * each)] + tail * (records > 0)
            )
            assert "cut short" in larmor.run(
                f"{GRID} -o a.npy", status=int(images == 0)
            )
            if images:
                assert error(np.load("a.npy"), np.squeeze([IMAGE] * images)) < 0.01
    assert "--keep-incomplete" in larmor.run("convert meas.dat -o scan.h5", status=1)


@pytest.mark.parametrize(
    ("texts", "readouts", "words"),
    [
        (
            twix.protocol((N, N)),
            [twix.readout(gaussian(6, 256), ["NOISEADJSCAN"])],
            "noise scan, but no imaging",
        ),
        (
            twix.protocol((N, N), "svs_se", more={"sSpecPara.lVectorSize": 1024}),
            twix.lines(K),
            "spectra",
        ),
        (
            twix.protocol((N, N), more={"sKSpace.ucTrajectory": 2}),
            twix.lines(K),
            '"radial", but the records hold no',
        ),
        (
            twix.protocol((N, N), more={"sSliceAcceleration.lMultiBandFactor": 3}),
            twix.lines(K),
            "multiband",
        ),
        (
            twix.protocol((N, N), "pulseq"),
            twix.lines(K, range(30), centres=(0, 0)),
            "pass its .seq file as -t",
        ),
        (
            twix.protocol((N, N), "pulseq"),
            twix.lines(K, centres=(0, 0), TimeStamp=7),
            "pass its .seq file as -t",
        ),
    ],
)
def test_a_file_without_an_image_says_what_it_is(larmor, texts, readouts, words):
    twix.write(texts, readouts)
    assert words in larmor.run(f"{RECON} -o a.npy", status=1)


def test_a_multiband_factor_of_cmrr_is_refused(larmor):
    twix.write(
        twix.protocol((N, N), "cmrr_mbep2d_bold", more={"sWipMemBlock.alFree[13]": 4}),
        twix.lines(K),
    )
    assert "4 slices at once" in larmor.run(f"{RECON} -o a.npy", status=1)


def test_a_square_of_pulseq_lines_needs_no_sequence(larmor):
    twix.write(twix.protocol((64, 64), "pulseq"), twix.lines(K, centres=(0, 0)))
    assert error(larmor.result(GRID), IMAGE) < 0.01
    centric = K[..., np.argsort(abs(np.arange(N) - N // 2))]
    twix.write(twix.protocol((64, 64), "pulseq"), twix.lines(centric, centres=(0, 0)))
    assert "not in order" in larmor.run(f"{GRID} -o a.npy", status=1)
