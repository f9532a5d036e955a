"""Sequences from `pypulseq`, and the samples that they would measure."""

import warnings

import numpy as np
import pypulseq as pp
from raw import coil_images

N, FOV, THICKNESS = 32, 0.128, 0.004
SYSTEM = pp.Opts(
    max_grad=40,
    grad_unit="mT/m",
    max_slew=170,
    slew_unit="T/m/s",
    rf_dead_time=1e-4,
    rf_ringdown_time=2e-5,
    adc_dead_time=1e-5,
)


def begin(depth=THICKNESS):
    seq = pp.Sequence(SYSTEM)
    seq.set_definition("FOV", [FOV, FOV, depth])
    return seq


def trapezoid(axis, cells, duration=1e-3, metres=FOV):
    return pp.make_trapezoid(
        axis, area=cells / metres, duration=duration, system=SYSTEM
    )


def excite(seq, offset=0.0, degrees=20):
    rf, select, rephase = pp.make_sinc_pulse(
        np.radians(degrees),
        duration=1e-3,
        slice_thickness=THICKNESS,
        delay=1e-4,
        return_gz=True,
        system=SYSTEM,
        use="excitation",
    )
    rf.freq_offset = select.amplitude * offset
    seq.add_block(rf, select)
    seq.add_block(rephase)


def flat_readout(samples=N, duration=1.6e-3):
    gradient = pp.make_trapezoid(
        "x", flat_area=N / FOV, flat_time=duration, system=SYSTEM
    )
    adc = pp.make_adc(
        samples, duration=duration, delay=gradient.rise_time, system=SYSTEM
    )
    return gradient, adc, trapezoid("x", -gradient.area * FOV / 2)


def gradient_echoes(offsets=(0.0,), echoes=1, repetitions=1, depth=THICKNESS):
    """Bipolar echoes, with no labels."""
    seq, (gradient, adc, prephase) = begin(depth), flat_readout()
    for line in list(range(-N // 2, N // 2)) * repetitions:
        for offset in offsets:
            excite(seq, offset)
            seq.add_block(prephase, trapezoid("y", line))
            for echo in range(echoes):
                seq.add_block(pp.scale_grad(gradient, (-1) ** echo), adc)
            seq.add_block(trapezoid("z", 4, metres=THICKNESS, duration=2e-3))
    return seq


def labelled():
    """A noise scan, reference lines, and two sets of every second line."""
    seq, (gradient, adc, prephase) = begin(), flat_readout()
    excite(seq)
    for _ in range(4):
        seq.add_block(adc, pp.make_label("NOISE", "SET", 1))
    seq.add_block(pp.make_label("NOISE", "SET", 0), pp.make_label("REF", "SET", 1))
    for number, lines in enumerate(
        [range(-12, 12), range(-N // 2, N // 2, 2), range(-N // 2, N // 2, 2)]
    ):
        for line in lines:
            excite(seq)
            seq.add_block(prephase, trapezoid("y", line))
            seq.add_block(gradient, adc)
        seq.add_block(
            pp.make_label("REF", "SET", 0), pp.make_label("SET", "INC", min(number, 1))
        )
    return seq


def spin_echoes(train=4):
    seq, (gradient, adc, prephase) = begin(), flat_readout()
    refocus = pp.make_block_pulse(
        np.pi, duration=6e-4, delay=1e-4, system=SYSTEM, use="refocusing"
    )
    crusher = trapezoid("z", 2, metres=THICKNESS)
    for shot in range(N // train):
        excite(seq, degrees=90)
        seq.add_block(pp.scale_grad(prephase, -1))
        for echo in range(train):
            line = shot + echo * N // train - N // 2
            seq.add_block(crusher)
            seq.add_block(refocus)
            seq.add_block(crusher, trapezoid("y", line))
            seq.add_block(gradient, adc)
            seq.add_block(trapezoid("y", -line))
    return seq


def volume(partitions=8):
    depth = partitions * FOV / N
    seq, (gradient, adc, prephase) = begin(depth), flat_readout()
    rf = pp.make_block_pulse(
        0.2, duration=2e-4, delay=1e-4, system=SYSTEM, use="excitation"
    )
    for partition in range(-partitions // 2, partitions // 2):
        for line in range(-N // 2, N // 2):
            seq.add_block(rf)
            seq.add_block(
                prephase, trapezoid("y", line), trapezoid("z", partition, metres=depth)
            )
            seq.add_block(gradient, adc)
    return seq


def radial(spokes=51, is_turned=True):
    seq, (gradient, adc, prephase) = begin(), flat_readout(2 * N)
    for angle in 2 * np.pi * np.arange(spokes) / spokes * is_turned:
        excite(seq)
        seq.add_block(*pp.rotate(prephase, angle=angle, axis="z", system=SYSTEM))
        seq.add_block(*pp.rotate(gradient, adc, angle=angle, axis="z", system=SYSTEM))
    return seq


def spiral(arms=8, steps=400):
    seq, u = begin(), np.linspace(0, 1, steps + 1)
    along = u**2 * (3 - 2 * u)
    for arm in range(arms):
        k = (
            N
            / 2
            / FOV
            * along
            * np.exp(2j * np.pi * (along * N / 2 / arms / 0.8 + arm / arms))
        )
        waves = np.diff(k) / SYSTEM.grad_raster_time
        gradients = [
            pp.make_arbitrary_grad(
                axis, wave, first=0, last=0, delay=1e-5, system=SYSTEM
            )
            for axis, wave in zip("xy", [waves.real, waves.imag])
        ]
        excite(seq)
        seq.add_block(
            *gradients, pp.make_adc(steps, dwell=1e-5, delay=1e-5, system=SYSTEM)
        )
    return seq


def echo_planar(navigators=0, echoes=1):
    """It samples the ramps, and its blips are split between the blocks."""
    seq = begin()
    gradient = pp.make_trapezoid("x", area=1.01 * N / FOV, duration=6e-4, system=SYSTEM)
    adc = pp.make_adc(2 * N, dwell=8e-6, delay=4.4e-5, system=SYSTEM)
    peak, half = 1 / FOV / 4e-5, 4e-5

    def blips(before, after):
        times = np.array([0, half, 6e-4 - half, 6e-4])
        return pp.make_extended_trapezoid(
            "y",
            times=times,
            amplitudes=peak * np.array([before, 0, 0, after]),
            system=SYSTEM,
            skip_check=True,
            max_slew=1e12,
        )

    excite(seq, degrees=90)
    sign = (-1) ** navigators
    seq.add_block(trapezoid("x", -sign * gradient.area * FOV / 2))
    for navigator in range(navigators):
        seq.add_block(pp.scale_grad(gradient, sign * (-1) ** navigator), adc)
    for echo in range(echoes):
        seq.add_block(trapezoid("y", 1 - N if echo else -N / 2))
        for line in range(N):
            blip = blips(line > 0, line < N - 1)
            seq.add_block(pp.scale_grad(gradient, (-1) ** line), blip, adc)
    return seq


def shots(trains):
    """An excitation for each train of lines. `None` is a readout without gradients."""
    seq, (gradient, adc, prephase) = begin(), flat_readout()
    seq.add_block(pp.make_label("SLC", "SET", 0))
    for train in trains:
        excite(seq)
        for line in train:
            if line is None:
                seq.add_block(prephase)
                seq.add_block(adc)
                continue
            seq.add_block(prephase, trapezoid("y", line))
            seq.add_block(gradient, adc)
            seq.add_block(prephase, trapezoid("y", -line))
    return seq


def save(seq, name="a.seq", **options):
    """Gives the sequence as its file has it, which is rounded."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seq.write(name, **options)
        again = pp.Sequence(SYSTEM)
        again.read(name, detect_rf_use=True)
    return again


def trajectory(seq, lag=0.0):
    """`[readouts, samples, 3]`, in cycles per field of view. The gradients `lag` by so many seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        k = seq.calculate_kspace(trajectory_delay=-lag)[0].T
    if lag:
        # The excitation's own gradient is not to be moved.
        k[:, 2] = 0
    count = sum(bool(events[5]) for events in seq.block_events.values())
    return (k * seq.get_definition("FOV")).reshape(count, -1, 3)


def measure(image, k):
    """`[coils, samples]` for each readout of `k`."""
    values = coil_images(image)
    points = k.reshape(-1, 3)
    waves = [
        np.exp(-2j * np.pi * np.outer(np.arange(n) - n // 2, along) / n)
        for n, along in zip(image.shape, points.T)
    ]
    sums = values @ waves.pop()
    while waves:
        sums = (sums * waves.pop()).sum(-2)
    return np.moveaxis(sums.reshape(len(values), *k.shape[:2]), 1, 0)
