"""Echo-planar scans whose counters place them: ghosts, and samples on the ramps."""

import numpy as np
import pytest
import raw
import twix
from raw import PHASE_CORRECTION, REVERSE, gaussian, head
from scans import error
from scipy.ndimage import gaussian_filter
from sequences import measure

N = 40
IMAGE = gaussian_filter(head((N, N)), 0.7)
RISE, FLAT, DELAY, DWELL = 140, 200, 40, 5
RECON = "recon meas.dat --device cpu"


def along_readout(lag, is_sinusoidal=False):
    """A forward line in cycles per field of view, and where it would be without ramps."""
    t = np.arange(0, 2 * RISE + FLAT, 0.01) + 0.005
    ramp = np.minimum(np.minimum(t, t[::-1]) / RISE, 1)
    area = np.cumsum(np.sin(np.pi / 2 * ramp) if is_sinusoidal else ramp) * 0.01
    area -= area[-1] / 2
    times = DELAY + (np.arange(2 * N) + 0.5) * DWELL
    scale = N / -np.interp(DELAY, t, area) / 2
    return scale * np.interp(times - lag, t, area), scale * (times - RISE - FLAT / 2)


def train(
    image=IMAGE,
    lag=3.0,
    phase=0.6,
    navigators=True,
    step=1,
    offset=0.0,
    is_sinusoidal=False,
):
    """Each line's samples, number, whether it is reversed, and whether it is a navigator."""
    numbers = [N // 2] * 3 * navigators + list(range(0, N, step))
    real, flat = along_readout(lag, is_sinusoidal)
    # The receiver's frequency centres the slice on the gradient's flat top alone.
    turn = (along_readout(0, is_sinusoidal)[0] - flat) * offset / (4 * N)
    for at, number in enumerate(numbers):
        sign = (-1) ** at
        k = np.stack(np.broadcast_arrays(sign * real, number - N // 2, 0), -1)
        data = measure(image, k[None])[0] * np.exp(
            1j * sign * (phase + 2 * np.pi * turn)
        )
        yield (
            data + 0.05 * gaussian(*data.shape, seed=at),
            number,
            sign < 0,
            at < 3 * navigators,
        )


def readouts(lines, **fields):
    made = [
        twix.readout(
            data,
            ["REFLECT"] * is_reversed + ["PHASCOR", "RTFEEDBACK"] * is_navigator,
            (N // 2, 0),
            Lin=number,
            **fields,
        )
        for data, number, is_reversed, is_navigator in lines
    ]
    made[-1]["flags"].append("LASTSCANINSLICE")
    return made


def protocol(is_sinusoidal=False, more=None):
    derived = {
        "tScanningSequence": "EP",
        "alRegridMode": 4 if is_sinusoidal else 2,
        "alRegridRampupTime": RISE,
        "alRegridFlattopTime": FLAT,
        "alRegridRampdownTime": RISE,
        "alRegridDelaySamplesTime": DELAY,
        "aflRegridADCDuration": 2 * N * DWELL,
    }
    return twix.protocol((N, N), "ep2d_bold", 2, more, derived)


@pytest.mark.parametrize("navigators", [True, False])
@pytest.mark.parametrize(
    ("lag", "phase", "is_sinusoidal"), [(3, 0.6, False), (-7, -1.2, True)]
)
def test_ghosts_and_ramps_are_corrected(larmor, navigators, lag, phase, is_sinusoidal):
    twix.write(
        protocol(is_sinusoidal),
        readouts(train(IMAGE, lag, phase, navigators, is_sinusoidal=is_sinusoidal)),
    )
    said = larmor.run(f"{RECON} -o a.npy")
    assert ("navigators" in said) == navigators and "warning" not in said
    assert error(np.load("a.npy"), IMAGE) < 0.02
    larmor.run("convert meas.dat -o scan.h5")
    assert (
        error(larmor.result("recon scan.h5 --device cpu"), abs(np.load("a.npy"))) < 1e-3
    )


def test_samples_on_ramps_are_converted_only_with_their_trajectory(larmor):
    twix.write(protocol(), readouts(train()))
    assert "--trajectory-output" in larmor.run("convert meas.dat -o a.npy", status=1)
    larmor.run("convert meas.dat -o a.npy --trajectory-output k.npy")
    assert np.load("k.npy").shape[:2] == np.load("a.npy").shape[1:]


def test_a_given_delay_leaves_the_phase_to_be_found(larmor):
    twix.write(protocol(), readouts(train(navigators=False)))
    assert error(larmor.result(f"{RECON} --gradient-delay 3e-6"), IMAGE) < 0.02


def test_a_slice_away_from_the_centre_stays_sharp(larmor):
    twix.write(protocol(), readouts(train(offset=30), position=(-30, 0, 0)))
    assert error(larmor.result(RECON), IMAGE) < 0.02


def test_each_train_has_the_phase_of_its_own_navigators(larmor):
    images = [np.rot90(IMAGE, turn) for turn in range(3)]
    slices = [
        readouts(train(image, phase=slice - 1.0), Sli=slice)
        for slice, image in enumerate(images)
    ]
    twix.write(protocol(), [one for lines in slices for one in lines])
    assert error(larmor.result(RECON), np.array(images)) < 0.02


@pytest.mark.parametrize("is_echo_planar", [True, False])
def test_an_accelerated_scan_is_unfolded_by_its_reference(larmor, is_echo_planar):
    if is_echo_planar:
        reference = [
            one for one in readouts(train(phase=0.2)) if abs(one["Lin"] - N // 2) <= 12
        ]
    else:
        x = np.arange(-N, N) / 2
        k = np.stack(np.broadcast_arrays(x, np.arange(-12, 12)[:, None], 0), -1)
        reference = [
            twix.readout(data, [], (N // 2, 0), Lin=N // 2 - 12 + j)
            for j, data in enumerate(measure(IMAGE, k))
        ]
    for one in reference:
        one["flags"].append("PATREFSCAN")
    twix.write(
        protocol(more={"sPat.lAccelFactPE": 2, "sPat.ucRefScanMode": 4}),
        reference + readouts(train(step=2)),
    )
    assert error(larmor.result(RECON), IMAGE) < 0.03


def test_ismrmrd_with_its_own_trajectory_is_corrected_too(larmor):
    records = [
        {
            "data": data,
            "traj": np.stack(
                np.broadcast_arrays(
                    (-1) ** is_reversed * along_readout(0)[0], number - N // 2
                ),
                -1,
            ),
            "flags": REVERSE * is_reversed | PHASE_CORRECTION * is_navigator,
            "kspace_encode_step_1": number,
        }
        for data, number, is_reversed, is_navigator in train()
    ]
    raw.write(raw.encoding((N, N), "epi"), records)
    assert error(larmor.result("recon scan.h5 --device cpu"), IMAGE) < 0.02


def test_what_cannot_be_corrected_is_refused(larmor):
    twix.write(protocol(), readouts(train(0 * IMAGE)))
    assert "--gradient-delay" in larmor.run(f"{RECON} -o a.npy", status=1)
    twix.write(
        protocol(),
        readouts(
            (data, number, False, False) for data, number, *_ in train(navigators=False)
        ),
    )
    assert "does not mark its reversed lines" in larmor.run(
        f"{RECON} -o a.npy", status=1
    )
    twix.write(protocol(), readouts(train()))
    np.save("field.npy", np.zeros((N, N)))
    assert "--times" in larmor.run(f"{RECON} --field field.npy -o a.npy", status=1)
