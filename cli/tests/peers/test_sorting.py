"""Which records make which image."""

import numpy as np
import pytest
from raw import (
    CALIBRATION,
    LAST,
    SIEMENS,
    calibration_mode,
    encoding,
    head,
    kspace,
    lines,
    system,
    write,
)
from scans import SIDE, blob, error, measure, spokes

SHAPE = (40, 48)
IMAGES = np.stack([head(SHAPE, turn) for turn in range(3)])
K = [kspace(image) for image in IMAGES]
HEADER = encoding(SHAPE)
RADIAL = encoding((SIDE, SIDE), "radial")
RECON = "recon scan.h5 --device cpu"
GRID = f"{RECON} --method gridding"


def user(counter, value):
    return {"user": np.eye(8, dtype=int)[counter] * value}


def radial(image, points=None, **fields):
    points = spokes() if points is None else points
    return [{"data": measure(image, k), "traj": k} | fields for k in points]


def quietly(larmor, line=GRID):
    """The result, and what is said even with --quiet."""
    said = larmor.run(f"{line} -q -o a.npy")
    return np.load("a.npy"), said


@pytest.mark.parametrize(
    "fields",
    [
        lambda image: user(0, image),
        lambda image: user(7, 300 + 2 * image),
        lambda image: {"position": [5, -3, -12 * image]},
        lambda image: {"read_dir": np.eye(3)[image]},
        lambda image: {"encoding_space_ref": image},
    ],
)
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_whole_patterns_that_differ_in_another_field_are_images_of_their_own(
    larmor, fields, is_interleaved
):
    parts = [lines(k, **fields(image)) for image, k in enumerate(K)]
    parts = zip(*parts) if is_interleaved else parts
    write(3 * HEADER, [record for part in parts for record in part])
    result, said = quietly(larmor)
    assert error(result, IMAGES) < 0.01
    assert said == ""


def test_those_fields_combine_with_each_other_and_with_the_loop_counters(larmor):
    gains = 1 + np.arange(16).reshape(2, 2, 4)
    records = []
    for repetition, own_set, counter, level in np.ndindex(2, 2, 2, 2):
        k = K[level] * gains[level, repetition, 2 * own_set + counter]
        # The subject moves a little between the repetitions.
        place = {"position": [0, repetition / 2, 9 * level]}
        records += lines(
            k, repetition=repetition, set=own_set, **place, **user(2, counter)
        )
    write(HEADER, records)
    truth = gains[..., None, None] * IMAGES[:2, None, None]
    assert error(larmor.result(GRID), truth) < 0.01


def test_slices_without_a_counter_keep_their_own_lines_and_calibration(larmor):
    records = []
    for level in range(2):
        place = {"position": [0, 0, 8 * level]}
        # Each slice has the coils in another order, so the other's maps would not do.
        k = np.roll(K[level], 2 * level, axis=0)
        records += lines(k, range(12, 36), flags=CALIBRATION, **place)
        records += lines(k, range(0, 48, 2), **place)
    for mode in ["separate", "embedded"]:
        write(encoding(SHAPE, more=calibration_mode(mode)), records)
        assert error(larmor.result(RECON), IMAGES[:2], True) < 0.03


def test_undersampled_images_that_share_only_their_centre_are_apart(larmor):
    kept = [[j for j in range(48) if j % 2 == i or 14 <= j < 34] for i in range(2)]
    write(HEADER, [r for i in range(2) for r in lines(K[i], kept[i], **user(1, i))])
    assert error(larmor.result(RECON), IMAGES[:2], True) < 0.03


def test_spokes_recur_by_their_trajectory(larmor):
    images = np.stack([blob((SIDE, SIDE)), blob((SIDE, SIDE), (-4, 2))])
    write(RADIAL, radial(images[0]) + radial(images[1], position=[0, 0, 7]))
    assert error(larmor.result(GRID), images) < 0.005
    # Slices that count their spokes alike, but have other angles.
    records = [
        record | {"kspace_encode_step_1": spoke}
        for level, image in enumerate(images)
        for spoke, record in enumerate(
            radial(image, spokes(104)[level::2], position=[0, 0, 7 * level])
        )
    ]
    write(RADIAL, records)
    assert error(larmor.result(GRID), images) < 0.005
    # Shots that count their spokes alike, but have other angles.
    records = radial(images[0])
    for number, record in enumerate(records):
        shot, spoke = divmod(number, 13)
        record |= {"kspace_encode_step_1": spoke, "position": [0, 0, shot]}
        record |= user(0, shot)
    write(RADIAL, records)
    assert error(larmor.result(GRID), images[0]) < 0.005


def tracked(shots):
    """Each shot has a position and a user counter of its own."""
    return [
        record
        for number, (which, fields) in enumerate(shots)
        for record in lines(
            K[0], which, position=[0, number / 3, 0], **user(0, number), **fields
        )
    ]


@pytest.mark.parametrize(
    "shots",
    [
        pytest.param([([j], {}) for j in range(48)], id="each line"),
        pytest.param([([j % 48], {}) for j in range(96)], id="uncounted averages"),
        pytest.param([(range(48), {"average": a}) for a in range(2)], id="averages"),
        pytest.param([(range(j % 4, 48, 4), {}) for j in range(8)], id="shots"),
        pytest.param([([24, *range(j, 48, 4)], {}) for j in range(4)], id="navigated"),
        pytest.param([(range(48), {}), (range(18, 30), {})], id="measured again"),
    ],
)
def test_motion_tracking_leaves_one_image(larmor, shots):
    write(HEADER, tracked(shots))
    assert error(larmor.result(GRID), IMAGES[0]) < 0.02


def test_passes_within_one_slice_are_averages(larmor):
    write(HEADER, lines(K[0]) + lines(K[0], position=[0.2, 0, 0.3]))
    assert error(larmor.result(GRID), IMAGES[0]) < 0.01


def test_siemens_has_no_counters_in_its_centre_fields(larmor):
    write(system(SIEMENS) + HEADER, lines(K[0], **user(5, 24)) + lines(K[0]))
    assert error(larmor.result(GRID), IMAGES[0]) < 0.01


def test_images_in_unlike_encodings_need_a_choice(larmor):
    small = head((16, 16))
    records = lines(kspace(small), encoding_space_ref=1) + lines(K[0])
    write(HEADER + encoding((16, 16)), records)
    assert "--encoding 0" in larmor.run(f"{GRID} -o a.npy", status=1)
    assert "recon scan.h5 --encoding 0 -o" in larmor.run("inspect scan.h5")
    assert error(larmor.result(f"{GRID} --encoding 0"), IMAGES[0]) < 0.01
    assert error(larmor.result(f"{GRID} --encoding 1"), small) < 0.02
    assert "no images" in larmor.run(f"{GRID} --encoding 2 -o a.npy", status=1)


def test_partitions_in_a_2d_header_are_refused_with_their_shape(larmor):
    volume = head((24, 24, 8))
    k = kspace(volume)
    write(
        encoding((24, 24)),
        [r for z in range(8) for r in lines(k[..., z], kspace_encode_step_2=z)],
    )
    assert "--shape 24x24x8" in larmor.run(f"{GRID} -o a.npy", status=1)
    assert error(larmor.result(f"{GRID} --shape 24x24x8"), volume) < 0.01


def test_the_second_phase_encoding_may_go_on_counting_spokes(larmor):
    image = blob((SIDE, SIDE))
    records = radial(image)
    for number, record in enumerate(records):
        record["kspace_encode_step_2"] = number // 13
    write(RADIAL, records)
    assert error(larmor.result(GRID), image) < 0.005
    write(RADIAL, radial(image) + radial(image, kspace_encode_step_2=1))
    assert "kspace_encode_step_2" in larmor.run(f"{GRID} -o a.npy", status=1)


def series(repetitions, slices, is_interleaved):
    records = []
    for repetition in range(repetitions):
        parts = [lines(K[s], repetition=repetition, slice=s) for s in range(slices)]
        parts = zip(*parts) if is_interleaved else parts
        records += [record for part in parts for record in part]
    return records


@pytest.mark.parametrize("extra", [1, 2, 40, 139])
@pytest.mark.parametrize("whole", [1, 3])
def test_a_stopped_scan_gives_its_whole_repetitions(larmor, whole, extra):
    write(HEADER, series(4, 3, True)[: whole * 3 * 48 + extra])
    result, said = quietly(larmor)
    assert error(result, np.stack([IMAGES] * whole, 1).squeeze()) < 0.01
    assert "stopped" in said
    assert f"with {extra} records" in said
    assert f"repetition {whole}" in said


def test_a_stopped_scan_keeps_each_whole_slice(larmor):
    write(HEADER, series(1, 3, False)[: 2 * 48 + 30])
    result, said = quietly(larmor)
    assert error(result, IMAGES[:2]) < 0.01
    assert "slice 2" in said
    write(HEADER, series(2, 3, False)[: 4 * 48 + 30])
    result, said = quietly(larmor)
    truth = np.stack([IMAGES, IMAGES * [[[1]], [[0]], [[0]]]], 1)
    assert error(result, truth) < 0.01
    assert "stopped" in said
    assert "2 of the 3x2 images were not measured" in said


def test_a_stopped_scan_is_known_whatever_its_pattern(larmor):
    interleaved = lines(K[0], range(0, 48, 2)) + lines(K[0], [1, 3, 5], repetition=1)
    by_user_counter = [r for i in range(3) for r in lines(K[i], **user(3, i))][:-30]
    by_position = lines(K[0]) + lines(K[1], range(20), position=[0, 0, 9])
    scattered = lines(K[0], range(0, 48, 2)) + lines(K[1], [40, 3, 25, 9], slice=1)
    for records, shape in [
        (interleaved, SHAPE),
        (by_user_counter, (2, *SHAPE)),
        (by_position, SHAPE),
        (scattered, SHAPE),
    ]:
        write(HEADER, records)
        result, said = quietly(larmor)
        assert result.shape == shape
        assert "stopped" in said

    frames = np.split(np.array(spokes(44)), [20, 40])
    image = blob((SIDE, SIDE))
    records = [r for i, k in enumerate(frames) for r in radial(image, k, repetition=i)]
    write(RADIAL, records)
    assert len(quietly(larmor)[0]) == 2
    write(RADIAL, [*records[:-1], records[-1] | {"flags": LAST}])
    assert len(quietly(larmor)[0]) == 3


@pytest.mark.parametrize("count", [51, 72, 75, 110])
def test_a_scan_with_no_whole_image_is_refused(larmor, count):
    write(HEADER, series(1, 3, True)[:count])
    assert "stopped" in larmor.run(f"{GRID} -o a.npy", status=1)
    assert larmor.result(f"{GRID} --keep-incomplete").shape == IMAGES.shape


@pytest.mark.parametrize(
    "first, counter, others",
    [
        pytest.param([*range(48), 17], "slice", range(48), id="a line again"),
        pytest.param([*range(48)] * 2, "contrast", range(48), id="uncounted average"),
        pytest.param(range(48), "contrast", range(42), id="partial Fourier"),
        pytest.param(
            [*range(0, 48, 2), *range(17, 32, 2)],
            "repetition",
            range(0, 48, 2),
            id="calibration last",
        ),
    ],
)
def test_a_longer_first_image_is_no_sign_of_a_stop(larmor, first, counter, others):
    write(HEADER, lines(K[0], first) + lines(K[1], others, **{counter: 1}))
    result, said = quietly(larmor)
    assert (len(result), said) == (2, "")


@pytest.mark.parametrize(
    "patterns",
    [
        pytest.param([range(48), range(0, 48, 4)], id="calibration first"),
        pytest.param([range(48), range(16, 32)], id="keyhole"),
        pytest.param([range(0, 48, r) for r in [1, 1, 2, 4]], id="faster and faster"),
        pytest.param([range(r, 48, 5) for r in range(5)], id="interleaved"),
        pytest.param(
            [
                np.sort(np.random.default_rng(count).permutation(48)[:count])
                for count in [24, 26, 25, 20]
            ],
            id="random",
        ),
    ],
)
def test_patterns_that_vary_are_no_sign_of_a_stop(larmor, patterns):
    write(
        HEADER,
        [
            record
            for repetition, which in enumerate(patterns)
            for s in range(2)
            for record in lines(K[s], which, repetition=repetition, slice=s)
        ],
    )
    result, said = quietly(larmor)
    assert result.shape == (2, len(patterns), *SHAPE)
    assert said == ""


def test_an_image_that_lacks_an_average_is_whole(larmor):
    records = [
        record
        for s, average in np.ndindex(2, 2)
        for record in lines(K[s], slice=s, average=average)
    ]
    write(HEADER, records[:-20])
    assert error(larmor.result(GRID), IMAGES[:2]) < 0.02


def test_phases_that_only_some_heartbeats_reach_are_left_out(larmor):
    write(
        HEADER,
        [
            record
            for beat, phases in enumerate([8, 5, 4, 4, 6, 5])
            for phase in range(phases)
            for record in lines(K[0], range(8 * beat, 8 * beat + 8), phase=phase)
        ],
    )
    result, said = quietly(larmor)
    assert error(result, np.stack([IMAGES[0]] * 4)) < 0.01
    assert "heartbeats" in said


@pytest.mark.parametrize("step", [0.3, -0.8])
def test_interleaves_give_maps_though_their_phase_drifts(larmor, step):
    write(
        HEADER,
        [
            record
            for t in range(6)
            for record in lines(
                K[0] * np.exp(1j * step * t), range(t % 2, 48, 2), repetition=t
            )
        ],
    )
    assert error(larmor.result(RECON), np.stack([IMAGES[0]] * 6), True) < 0.03
