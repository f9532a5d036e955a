"""Writes the tutorial's inputs into the working folder: scan.h5, and object.npy to compare with.

It needs NumPy, larmor and the package ismrmrd.
"""

from pathlib import Path

import ismrmrd
import larmor
import numpy as np
from numpy.typing import NDArray

PIXELS, COILS, SPOKES, READOUT = 128, 8, 24, 256

# The samples come from a finer grid than the image's, since a real object has no pixels.
FINER = 3

# The largest sample and the noise's standard deviation, in steps of the receiver.
PEAK, NOISE = 8000, 3

# Each ellipse covers those before it: centre, half axes, angle in degrees, and brightness.
ELLIPSES = [
    (0.0, 0.0, 0.45, 0.36, 0, 1.0),
    (0.0, 0.0, 0.42, 0.33, 0, 0.15),
    (0.0, 0.0, 0.39, 0.30, 0, 0.55),
    (0.0, 0.0, 0.31, 0.23, 0, 0.75),
    (-0.03, -0.07, 0.15, 0.04, 15, 0.2),
    (-0.03, 0.07, 0.13, 0.035, -15, 0.2),
    (-0.22, 0.0, 0.04, 0.04, 0, 0.9),
    (0.2, -0.08, 0.025, 0.025, 0, 1.0),
    (0.2, 0.0, 0.017, 0.017, 0, 1.0),
    (0.2, 0.07, 0.01, 0.01, 0, 1.0),
]

SPACE = f"""<matrixSize><x>{PIXELS}</x><y>{PIXELS}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>256</x><y>256</y><z>5</z></fieldOfView_mm>"""

HEADER = f"""<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<experimentalConditions>
<H1resonanceFrequency_Hz>63500000</H1resonanceFrequency_Hz>
</experimentalConditions>
<encoding><encodedSpace>{SPACE}</encodedSpace><reconSpace>{SPACE}</reconSpace>
<encodingLimits/><trajectory>radial</trajectory></encoding>
</ismrmrdHeader>"""


def head_and_maps() -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
    """On the fine grid. The maps' root sum of squares is 1."""
    length = FINER * PIXELS
    x, y = np.indices((length, length)) / length - 0.5
    position = x + 1j * y
    head = np.zeros((length, length))
    for x0, y0, a, b, degrees, brightness in ELLIPSES:
        turned = (position - complex(x0, y0)) * np.exp(-1j * np.radians(degrees))
        head[np.hypot(turned.real / a, turned.imag / b) < 1] = brightness
    wires = 0.8 * np.exp(2j * np.pi * np.arange(COILS) / COILS)
    maps = 1 / (position - wires[:, None, None]) ** 2
    return head, maps / np.linalg.norm(maps, axis=0)


def main() -> None:
    head, maps = head_and_maps()
    angles = np.pi * np.arange(SPOKES) / SPOKES
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    radii = (np.arange(READOUT) / READOUT - 0.5) * PIXELS
    points = radii[:, None] * directions[:, None]
    sense = larmor.Sense(points, maps, units="cycles-per-fov")
    signal = sense.forward(head + 0j)
    signal *= PEAK / abs(signal).max()
    random = np.random.RandomState(0)

    def received(signal: NDArray[np.complexfloating]) -> NDArray[np.complex64]:
        real, imaginary = random.normal(0, NOISE, (2, COILS, READOUT))
        return np.round(signal + real + 1j * imaginary).astype(np.complex64)

    Path("scan.h5").unlink(missing_ok=True)
    with ismrmrd.Dataset("scan.h5") as file:
        file.write_xml_header(HEADER)
        record = ismrmrd.Acquisition.from_array(received(0 * signal[:, 0]))
        record.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        file.append_acquisition(record)
        for spoke in range(SPOKES):
            samples, path = received(signal[:, spoke]), points[spoke].astype(np.float32)
            record = ismrmrd.Acquisition.from_array(samples, path)
            record.idx.kspace_encode_step_1 = spoke
            record.center_sample = READOUT // 2
            record.read_dir[:], record.phase_dir[:] = (0, 1, 0), (1, 0, 0)
            record.slice_dir[:] = (0, 0, -1)
            file.append_acquisition(record)

    # Each pixel is the mean of the fine ones that are centred on it.
    blocks = np.roll(head, FINER // 2, (0, 1)).reshape(PIXELS, FINER, PIXELS, FINER)
    np.save("object.npy", blocks.mean((1, 3)).astype(np.float32))


if __name__ == "__main__":
    main()
