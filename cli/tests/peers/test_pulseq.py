"""Pulseq sequences, against `pypulseq` and against the images that they measure."""

import json
import pathlib
import re

import nibabel
import numpy as np
import pytest
import sequences
import twix
from raw import gaussian, head
from scans import error
from scipy.ndimage import gaussian_filter
from sequences import FOV, N, measure, save, trajectory

RECON = "recon meas.dat -t a.seq --device cpu"
KINDS = ["gradient_echoes", "spin_echoes", "volume", "radial", "spiral", "echo_planar"]


def subject(turn=0, shape=(N, N)):
    """Smooth enough for a round trajectory to hold it."""
    return gaussian_filter(head(shape, turn), 1)


def scan(samples, **fields):
    readouts = [
        twix.readout(data, Lin=number, **fields) for number, data in enumerate(samples)
    ]
    twix.write(twix.protocol((64, 64), "pulseq"), readouts)


def cells(larmor, seq):
    return larmor.result("convert a.seq") * seq.get_definition("FOV")


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_trajectories_equal_those_of_pypulseq(larmor, kind, is_old):
    seq = save(getattr(sequences, kind)(), v141_compat=is_old)
    assert abs(cells(larmor, seq) - trajectory(seq)).max() < 1e-3


def test_version_1_3_has_delays_in_place_of_durations(larmor):
    pathlib.Path("a.seq").write_text(
        "[VERSION]\nmajor 1\nminor 3\nrevision 1\n\n[DEFINITIONS]\nFOV 0.128 0.128 0.004\n\n"
        "[BLOCKS]\n1 0 1 0 0 0 0 0\n2 1 0 1 0 0 0 0\n3 0 2 0 0 0 0 0\n4 0 0 1 2 0 1 0\n\n"
        "[RF]\n1 2000 1 2 0 0 0\n2 5000 1 2 0 0 0\n\n[GRADIENTS]\n2 50000 3 0\n\n[TRAP]\n1 100000 100 800 100 0\n\n"
        "[ADC]\n1 16 50000 100 0 0\n\n[DELAYS]\n1 3000\n\n[SHAPES]\n\nshape_id 1\nnum_samples 100\n1\n0\n0\n97\n\n"
        "shape_id 2\nnum_samples 100\n0\n0\n98\n\nshape_id 3\nnum_samples 100\n0.01\n0.02\n0.02\n47\n0\n-0.02\n-0.02\n47\n\n"
    )
    seq = sequences.pp.Sequence()
    with pytest.warns(UserWarning):
        seq.read("a.seq", detect_rf_use=True)
    assert abs(cells(larmor, seq) - trajectory(seq)).max() < 1e-3


def test_rotations_turn_the_gradients(larmor):
    turned = trajectory(save(sequences.radial(7)))
    seq = save(sequences.radial(7, is_turned=False), create_signature=False)
    before, blocks, after = re.split(
        r"(?s)(?<=\[BLOCKS\]\n)(.*?\n)\n", pathlib.Path("a.seq").read_text(), maxsplit=1
    )
    rows = [
        f"{row.rsplit(maxsplit=1)[0]} {number // 4 + 1}\n"
        for number, row in enumerate(blocks.splitlines())
    ]
    lists = [f"{n + 1} 3 {n + 1} 0\n" for n in range(7)]
    turns = [
        f"{n + 1} {np.cos(np.pi * n / 7):.9f} 0 0 {np.sin(np.pi * n / 7):.9f}\n"
        for n in range(7)
    ]
    parts = [
        before,
        *rows,
        "[EXTENSIONS]\n",
        *lists,
        "extension ROTATIONS 3\n",
        *turns,
        after,
    ]
    pathlib.Path("a.seq").write_text("".join(parts))
    assert abs(cells(larmor, seq) - turned).max() < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_scan_needs_only_its_sequence(larmor, kind):
    image = subject(shape=(N, N, 8) if kind == "volume" else (N, N))
    scan(measure(image, trajectory(save(getattr(sequences, kind)()))))
    assert "warning" not in larmor.run(f"{RECON} -o a.npy")
    assert error(np.load("a.npy"), image) < 0.02


def test_slices_echoes_and_repetitions_come_from_the_sequence(larmor):
    offsets = [0.006, -0.006, 0.0]
    k = trajectory(
        save(sequences.gradient_echoes(offsets, echoes=3, repetitions=2))
    ).reshape(2, N, 3, 3, N, 3)
    samples, images = np.zeros((2, N, 3, 3, 6, N), complex), np.zeros((3, 2, 3, N, N))
    for number, (repetition, slice, echo) in enumerate(np.ndindex(2, 3, 3)):
        image = images[[2, 0, 1][slice], repetition, echo] = subject(number)
        samples[repetition, :, slice, echo] = measure(
            image, k[repetition, :, slice, echo]
        )
    scan(samples.reshape(-1, 6, N))
    ours = larmor.result(f"{RECON} --method gridding -o a.nii --bids")
    assert error(ours, images) < 1e-3
    assert np.allclose(nibabel.load("a.nii").affine[2], [0, 0, 6, -6], atol=1e-3)
    times = json.loads(pathlib.Path("a.json").read_text())
    gradient = sequences.flat_readout()[0]
    assert np.allclose(np.diff(times["EchoTime"]), sequences.pp.calc_duration(gradient))
    assert np.isclose(
        times["RepetitionTime"], sequences.gradient_echoes(offsets, 3).duration()[0] / N
    )
    assert abs(times["FlipAngle"] - 20) < 0.2

    larmor.run("convert meas.dat -t a.seq -o scan.h5")
    assert (
        error(larmor.result("recon scan.h5 --device cpu --method gridding"), images)
        < 1e-3
    )
    np.save("data.npy", samples.reshape(-1, 6, N))
    assert (
        error(
            larmor.result("recon data.npy -t a.seq --device cpu --method gridding"),
            images,
        )
        < 1e-3
    )
    assert "3 slices" in larmor.run("inspect a.seq")


LINES = list(range(-N // 2, N // 2))
TRAINS = [LINES[shot::8] for shot in range(8)]


@pytest.mark.parametrize(
    ("trains", "unused"),
    [
        ([[0] * 4, *TRAINS], range(4)),
        ([*TRAINS, [0] * 4], range(N, N + 4)),
        ([[*train, 0] for train in TRAINS], range(4, 40, 5)),
        ([*TRAINS, [None]], [N]),
    ],
)
def test_navigators_without_labels_stay_out_of_the_image(larmor, trains, unused):
    samples = measure(subject(), trajectory(save(sequences.shots(trains))))
    samples[list(unused)] *= -0.5
    scan(samples)
    assert error(larmor.result(f"{RECON} --method gridding"), subject()) < 1e-3


def test_an_echo_planar_scan_has_as_many_echoes_as_navigators(larmor):
    k, images = (
        trajectory(save(sequences.echo_planar(3, 3))),
        [subject(echo) for echo in range(3)],
    )
    scan(
        np.concatenate(
            [measure(images[0], k[:3]), *map(measure, images, np.split(k[3:], 3))]
        )
    )
    assert error(larmor.result(RECON), np.array(images)) < 0.03


def test_lines_before_the_repetitions_are_their_reference(larmor):
    k = trajectory(
        save(sequences.shots([line] for line in LINES[4:-4] + 3 * LINES[::2]))
    )
    gains = np.r_[np.full(24, 0.8), np.repeat([1, 0.6, 0.3], N // 2)]
    scan(measure(subject(), k) * gains[:, None, None])
    assert (
        error(larmor.result(RECON), np.multiply.outer([1, 0.6, 0.3], subject())) < 0.03
    )
    k = trajectory(save(sequences.shots([line] for line in [*LINES, 0, *LINES])))
    scan(measure(subject(), k))
    assert "label them with REP" in larmor.run(f"{RECON} -o a.npy", status=1)


def test_an_odd_number_of_lines_keeps_its_size(larmor):
    image = subject(shape=(N, N + 1))
    k = trajectory(save(sequences.shots([line] for line in [*LINES, N // 2])))
    scan(measure(image, k))
    assert error(larmor.result(f"{RECON} --method gridding"), image) < 1e-3


def test_the_field_of_view_of_a_stack_is_shared_among_its_slices(larmor):
    k = trajectory(save(sequences.gradient_echoes([0, 0.012, 0.006], depth=0.012)))
    np.save("data.npy", measure(subject(), k))
    scan(np.load("data.npy"))
    for line in [RECON, RECON.replace("meas.dat", "data.npy")]:
        larmor.run(f"{line} --method gridding -o a.nii --bids")
        assert np.allclose(
            nibabel.load("a.nii").header.get_zooms(), [4, 4, 6], atol=1e-3
        )
        assert np.isclose(
            json.loads(pathlib.Path("a.json").read_text())["SliceThickness"], 4
        )


def test_data_of_another_sequence_with_the_same_counts_are_refused(larmor):
    k = trajectory(save(sequences.radial(64)))
    scan(np.roll(measure(subject(), k), N, -1))
    assert "another sequence" in larmor.run(f"{RECON} -o a.npy", status=1)


def test_labels_give_noise_reference_lines_and_sets(larmor):
    k, images = trajectory(save(sequences.labelled())), [subject(0), subject(0) * 0.5]
    parts = [
        1e-3 * gaussian(4, 6, N),
        measure(images[0], k[4:44]),
        measure(images[1], k[44:]),
    ]
    scan(np.concatenate(parts))
    said = larmor.run(f"{RECON} -o a.npy")
    assert "128 samples a coil" in said and "noise had a variance of 1" in said
    assert error(np.load("a.npy"), np.array(images), fit_gain=True) < 0.06


def test_a_long_readout_may_come_in_several_records(larmor):
    samples = measure(subject(), trajectory(save(sequences.spiral())))
    scan([part for readout in samples for part in np.split(readout, 4, axis=1)])
    assert error(larmor.result(RECON), subject()) < 0.02


def test_the_sequence_gives_the_times_for_a_field_map(larmor):
    seq, hertz = save(sequences.spiral()), 150.0
    k = trajectory(seq)
    times = (
        seq.adc_times()[0].reshape(k.shape[:2]) - np.array(seq.rf_times()[0])[:, None]
    )
    scan(measure(subject(), k) * np.exp(-2j * np.pi * hertz * times)[:, None])
    np.save("field.npy", np.full((N, N), hertz))
    assert (
        error(larmor.result(f"{RECON} --field field.npy"), subject())
        < 0.02
        < error(larmor.result(RECON), subject())
    )


@pytest.mark.parametrize(
    ("kind", "more", "source"),
    [
        ("radial", (), "spokes"),
        ("echo_planar", (), "ghosts"),
        ("echo_planar", (3,), "navigators"),
    ],
)
def test_the_gradients_delay_is_estimated(larmor, kind, more, source):
    lag = 12e-6 if kind == "radial" else 4e-6
    seq = save(getattr(sequences, kind)(*more))
    scan(measure(subject(), trajectory(seq, lag)))
    found = re.search(
        rf"lag by ([-.\d]+) µs.*the {source}", larmor.run(f"{RECON} -o a.npy")
    )
    assert abs(float(found[1]) / 1e6 / lag - 1) < 0.05
    assert (
        error(np.load("a.npy"), subject())
        < 0.03
        < error(larmor.result(f"{RECON} --gradient-delay 0"), subject())
    )
    assert error(larmor.result(f"{RECON} --gradient-delay {lag}"), subject()) < 0.02


def test_without_an_estimate_the_nominal_trajectory_stands(larmor):
    k = trajectory(save(sequences.radial()))
    scan(gaussian(len(k), 6, 2 * N))
    assert "nominal trajectory stands" in larmor.run(
        "convert meas.dat -t a.seq -o a.npy --trajectory-output k.npy"
    )
    assert abs(np.load("k.npy") - k[..., :2]).max() < 1e-3


def test_a_sequence_that_does_not_match_is_refused_with_both_counts(larmor):
    save(sequences.radial())
    scan(gaussian(50, 6, 2 * N))
    said = larmor.run(f"{RECON} -o a.npy", status=1)
    assert (
        "50 readouts with 3200 samples" in said
        and "51 readouts with 3264 samples" in said
    )
    np.save("data.npy", gaussian(6, 50, 2 * N))
    assert "51 readouts" in larmor.run("recon data.npy -t a.seq -o a.npy", status=1)


def test_the_transform_and_the_weights_take_a_sequence(larmor):
    k = trajectory(save(sequences.spiral()))
    np.save("image.npy", sequences.coil_images(subject()))
    samples = larmor.result("nufft forward image.npy -t a.seq --device cpu")
    assert error(samples, abs(np.moveaxis(measure(subject(), k), 0, 1))) < 1e-3
    assert larmor.result("density -t a.seq --device cpu").shape == k.shape[:2]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("latin-1", "\r")],
)
def test_a_sequence_is_read_however_it_was_saved(larmor, encoding, newline):
    seq = save(sequences.spiral())
    clean, path = cells(larmor, seq), pathlib.Path("a.seq")
    path.write_text(
        "# für Spiralen\n" + path.read_text().replace(" ", "\t"),
        encoding,
        newline=newline,
    )
    assert np.array_equal(cells(larmor, seq), clean)


def test_a_field_of_view_in_millimetres_or_none(larmor):
    scan(measure(subject(), trajectory(save(sequences.gradient_echoes()))))
    path = pathlib.Path("a.seq")
    path.write_text(re.sub("FOV .*", "FOV 128 128 4", path.read_text()))
    assert error(larmor.result(RECON), subject()) < 0.02
    path.write_text(re.sub("FOV .*", "", path.read_text()))
    assert error(larmor.result(f"{RECON} --fov {FOV}"), subject()) < 0.02
    assert "--fov" in larmor.run("density -t a.seq -o a.npy", status=1)
