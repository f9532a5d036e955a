"""Images of one scan share their calibration, and Cartesian k-space needs no trajectory.

All scans have one shape and one number of coils, so that a GPU compiles few kernels.
"""

import h5py
import ismrmrd
import numpy as np
import pytest
from ismrmrd import xsd
from scans import positions, record, space

N, COILS = 64, 6
X, Y = np.moveaxis(positions((N, N)), -1, 0) / N
CALIBRATION = [ismrmrd.ACQ_IS_PARALLEL_CALIBRATION]
CENTRAL = range(N // 2 - 10, N // 2 + 10)
EVEN = range(0, N, 2)


def fft(x, axes=(-2, -1)):
    shifted = np.fft.fftn(np.fft.ifftshift(x, axes), axes=axes, norm="ortho")
    return np.fft.fftshift(shifted, axes)


def ellipse(x, y, width, height):
    radius = np.hypot((X - x) / width, (Y - y) / height)
    return (1 - np.tanh(15 * (radius - 1))) / 2


HEAD = (
    ellipse(0, 0, 0.4, 0.33) * (0.7 + 0.1 * np.cos(25 * X) * np.sin(19 * Y))
    + 0.4 * ellipse(0.15, -0.1, 0.1, 0.07)
    - 0.3 * ellipse(-0.12, 0.08, 0.06, 0.14)
)


def coil_maps(turn=0.0):
    """Loops on a ring about the head, each with a phase of its own."""
    angles = 2 * np.pi * np.arange(COILS)[:, None, None] / COILS
    places = 0.85 * np.exp(1j * (angles + turn))
    maps = np.exp(5j * angles**2) / (X + 1j * Y - places) ** 2
    return maps / np.linalg.norm(maps, axis=0)


def noisy(samples, level=0.004):
    random = np.random.default_rng(int(1e6 * abs(samples.flat[7] - 1)))
    noise = random.normal(size=(*samples.shape, 2)) @ [1, 1j]
    return (samples + level / 2**0.5 * noise).astype("c8")


def kspace(image=HEAD, turn=0.0):
    return noisy(fft(coil_maps(turn) * image))


def echoes():
    """Their phases go once round, so their sum nearly cancels."""
    step = np.exp(1.25j - 0.25 - 0.5 * X + 0.3 * Y)
    return [kspace(HEAD * step**echo) for echo in range(5)]


def prescan():
    """A separate calibration scan has a contrast and a phase of its own."""
    return kspace(1.5 * np.sqrt(HEAD) * np.exp(1j + 3j * Y))


def with_centre(step):
    return [line for line in range(N) if line % step == 0 or line in CENTRAL]


def lines(k, which=range(N), first=0, flags=(), encoding=0, **counters):
    return [
        record(
            k[:, :, line],
            flags=flags,
            index={"kspace_encode_step_1": line - first, **counters},
            center_sample=N // 2,
            encoding_space_ref=encoding,
        )
        for line in which
    ]


def header(mode=None, factor=2, encodings=1):
    limit = xsd.limitType(minimum=0, maximum=N - 1, center=N // 2)
    parallel = mode and xsd.parallelImagingType(
        accelerationFactor=xsd.accelerationFactorType(
            kspace_encoding_step_1=factor, kspace_encoding_step_2=1
        ),
        calibrationMode=xsd.calibrationModeType(mode),
    )
    encoding = xsd.encodingType(
        encodedSpace=space((N, N, 1), (220, 220, 4)),
        reconSpace=space((N, N, 1), (220, 220, 4)),
        trajectory=xsd.trajectoryType("cartesian"),
        encodingLimits=xsd.encodingLimitsType(kspace_encoding_step_1=limit),
        parallelImaging=parallel,
    )
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=128000000)
    return xsd.ToXML(
        xsd.ismrmrdHeader(
            experimentalConditions=conditions, encoding=[encoding] * encodings
        )
    )


def scan(records, **settings):
    with ismrmrd.Dataset("scan.h5", mode="w") as file:
        file.write_xml_header(header(**settings))
        for one in records:
            file.append_acquisition(one)
    return "scan.h5"


def on_a_grid(samples):
    np.save("y.npy", samples)
    np.save("k.npy", positions((N, N)).astype("f4"))
    return f"y.npy -t k.npy --units cycles-per-fov --shape {N}x{N}"


def worst_error(images, truths):
    """Of any image's magnitude within the object, at its best gain."""
    assert images.shape == np.shape(truths)
    errors = []
    for image, truth in zip(
        *(abs(np.reshape(a, (-1, N, N))) for a in (images, truths))
    ):
        inside = truth > 0.1 * truth.max()
        image, truth = image[inside], truth[inside]
        gain = (image @ truth) / (image @ image)
        errors.append(np.linalg.norm(gain * image - truth) / np.linalg.norm(truth))
    return max(errors)


def degrees_off(images, step):
    """From a phase that grows by `step` radians with each image."""
    turns = [
        np.vdot(images[0], x) * np.exp(-1j * step * i) for i, x in enumerate(images)
    ]
    return abs(np.angle(turns, deg=True)).max()


def test_echoes_keep_their_phases(recon):
    records = [r for e, k in enumerate(echoes()) for r in lines(k, contrast=e)]
    assert degrees_off(recon(scan(records)), 1.25) < 1


def test_a_plain_stack_has_one_phase_reference(recon):
    images = recon(on_a_grid(np.stack(echoes())) + " --coil-axis 1")
    assert degrees_off(images, 1.25) < 2


def test_echoes_that_change_their_sign_keep_their_decay(recon):
    decay = np.exp(-np.arange(6) / 4)
    signals = [kspace(HEAD * left * (-1) ** e) for e, left in enumerate(decay)]
    images = recon(scan(r for e, k in enumerate(signals) for r in lines(k, contrast=e)))
    found = abs(images[:, HEAD > 0.3]).sum(1)
    assert abs(found / found[0] / decay - 1).max() < 0.01


def test_echoes_that_are_solved_as_frames_do_not_cancel_in_the_maps(recon):
    signals = [kspace(HEAD * (-1) ** echo) for echo in range(4)]
    records = [r for e, k in enumerate(signals) for r in lines(k, contrast=e)]
    images = recon(scan(records) + " --method locally-low-rank")
    assert worst_error(images, [HEAD] * 4) < 0.03


def test_a_subject_that_moves_between_repetitions(recon):
    truths = [np.roll(HEAD, 2 * i, 0) for i in range(3)]
    records = [
        r
        for i, x in enumerate(truths)
        for r in lines(kspace(x), with_centre(2), repetition=i)
    ]
    assert worst_error(recon(scan(records)), truths) < 0.03


def test_coils_that_move_get_new_maps(recon):
    records = [
        r
        for i, turn in enumerate([0, 0, 0.4])
        for r in lines(kspace(turn=turn), with_centre(2), repetition=i)
    ]
    assert worst_error(recon(scan(records)), [HEAD] * 3) < 0.03


def test_gridding_keeps_phase_contrast(recon):
    records = lines(kspace()) + lines(kspace(1j * HEAD), set=1)
    assert degrees_off(recon(scan(records) + " --method gridding"), np.pi / 2) < 2


def test_calibration_lines_of_the_first_echo_serve_all(recon):
    records = lines(kspace(), CENTRAL[1::2], flags=CALIBRATION) + lines(kspace(), EVEN)
    records += lines(kspace(0.7 * HEAD), EVEN, contrast=1)
    assert worst_error(recon(scan(records, mode="embedded")), [HEAD] * 2) < 0.03


@pytest.mark.parametrize(
    "numbering", [{"encoding": 1}, {"first": CENTRAL[0]}, {"repetition": 3}], ids=str
)
def test_a_separate_calibration_scan_however_it_is_numbered(recon, numbering):
    records = lines(prescan(), CENTRAL, flags=CALIBRATION, **numbering)
    name = scan(records + lines(kspace(), EVEN), mode="separate", encodings=2)
    assert worst_error(recon(name), HEAD) < 0.03


@pytest.mark.parametrize("counter", ["phase", "repetition"])
def test_interleaved_lines_calibrate_together(recon, counter):
    records = [
        r for i in range(4) for r in lines(kspace(), range(i % 3, N, 3), **{counter: i})
    ]
    images = recon(scan(records, mode="interleaved", factor=3))
    assert worst_error(images, [HEAD] * 4) < 0.06


def test_cartesian_slices_in_hdf5(recon):
    truths = [HEAD, HEAD.T, HEAD[::-1]]
    with h5py.File("scan.h5", "w") as file:
        measured = np.isin(range(N), with_centre(3))
        file["kspace"] = np.stack([kspace(x) for x in truths]) * measured
    assert worst_error(recon("scan.h5:kspace"), truths) < 0.05


def test_the_first_axis_of_fastmri_is_slices(recon):
    truths = np.stack([HEAD, HEAD.T, HEAD[::-1]])
    with h5py.File("scan.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = noisy(fft(truths)), header()
    assert worst_error(recon("scan.h5"), truths) < 0.03


def test_a_cartesian_volume(recon):
    z = (np.arange(12) - 6)[:, None, None]
    truth = HEAD * (0.3 + np.exp(-((z / 3) ** 2)) + 0.2 * X * np.sin(z * np.pi / 6))
    np.save("y.npy", noisy(fft(coil_maps()[:, None] * truth, (1, 2, 3)), 0.002))
    assert worst_error(recon("y.npy"), truth) < 0.04


def test_zeros_on_a_grid_were_not_measured(recon):
    samples = kspace() * np.isin(range(N), with_centre(3))
    assert worst_error(recon(on_a_grid(samples)), HEAD) < 0.05


def test_a_radial_scan_needs_its_trajectory(larmor):
    angles = np.pi * np.arange(N) * (5**0.5 - 1) / 2
    radii = np.arange(-N, N) / 2
    kx, ky = (np.outer(f(angles), radii).ravel() for f in (np.cos, np.sin))
    waves = [np.exp(-2j * np.pi * np.outer(k, X[:, 0])) for k in (kx, ky)]
    samples = ((waves[0] @ (coil_maps() * HEAD)) * waves[1]).sum(-1)
    np.save("y.npy", samples.reshape(COILS, N, 2 * N).astype("c8"))
    assert "trajectory" in larmor.run("recon y.npy -o image.npy", status=1)


def test_a_faint_set_keeps_what_the_bright_one_lacks(recon):
    truths = [ellipse(0.1, 0.1, 0.1, 0.1), 0.03 * HEAD]
    clean = [fft(coil_maps() * x).astype("c8") for x in truths]
    images = recon(scan(lines(clean[0]) + lines(clean[1], set=1)))
    assert worst_error(images, truths) < 0.03


def test_a_spot_that_appears_in_one_repetition_is_kept(recon):
    body, spot = ellipse(-0.15, 0, 0.2, 0.3), ellipse(0.35, 0.1, 0.04, 0.04)
    truths = [body + 0.15 * spot * (i == 5) for i in range(8)]
    records = [r for i, x in enumerate(truths) for r in lines(kspace(x), repetition=i)]
    image = abs(recon(scan(records))[5])
    contrast = image[spot > 0.9].mean() / image[body > 0.9].mean()
    assert contrast == pytest.approx(0.15, rel=0.1)


def test_each_repetition_follows_its_own_calibration_scan(recon):
    records = []
    for i, turn in enumerate([0, 0.4]):
        k = kspace(turn=turn)
        records += lines(k, CENTRAL, flags=CALIBRATION, repetition=i)
        records += lines(k, range(0, N, 3), repetition=i)
    images = recon(scan(records, mode="separate", factor=3))
    assert worst_error(images, [HEAD] * 2) < 0.03
