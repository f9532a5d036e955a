"""Siemens files whose every field a test can set. `twixtools` defines their structures."""

import ctypes
import struct
from pathlib import Path

import numpy as np
from twixtools import mdh_def

PATIENT = {
    "tPatientName": "Zyxwv^Testing",
    "PatientID": "ID-424242",
    "PatientBirthDay": "19870605",
}
# Takes the phase encoding to +y, the readout to -x and the slice to +z.
AXIAL = [0.5**0.5, 0, 0, 0.5**0.5]


def protocol(matrix, sequence="gre", oversampling=1, more=None, derived=None):
    """Voxels are 4 mm wide. `more` are further settings, and `derived` further parameters."""
    x, y, z = (*matrix, 1)[:3]
    settings = {
        "tSequenceFileName": f'"%SiemensSeq%\\{sequence}"',
        "sRXSPEC.alDwellTime[0]": 5000,
        "sTXSPEC.asNucleusInfo[0].lFrequency": 123250000,
        "alTR[0]": 50000,
        "alTE[0]": 4000,
        "adFlipAngleDegree[0]": 15,
        "sSliceArray.asSlice[0].dThickness": 4 * z,
        "sSliceArray.asSlice[0].dPhaseFOV": 4 * y,
        "sSliceArray.asSlice[0].dReadoutFOV": 4 * x,
        "sKSpace.lBaseResolution": x,
        "sKSpace.lPhaseEncodingLines": y,
        "sKSpace.lPartitions": z if z > 1 else 64,
        "sKSpace.lImagesPerSlab": z if z > 1 else 64,
        "sKSpace.ucDimension": "0x4" if z > 1 else "0x2",
    } | (more or {})
    lines = "".join(f"{name}\t = \t{value}\n" for name, value in settings.items())
    texts = {"tPatientPosition": "HFS"} | PATIENT
    parameters = (
        {"flReadoutOSFactor": oversampling, "lPatientSex": 1} | texts | (derived or {})
    )

    def parameter(name, value):
        if isinstance(value, str):
            return f'<ParamString."{name}">  {{ "{value}" }}\n'
        return f'<ParamDouble."{name}">\n{{\n<Precision> 6\n{value}\n}}\n'

    return {
        "Config": "",
        "Meas": "".join(parameter(*one) for one in parameters.items()),
        "MeasYaps": f"### ASCCONV BEGIN ###\n{lines}### ASCCONV END ###\n",
    }


def readout(data, flags=(), centres=(0, 0), position=(0, 0, 0), turn=AXIAL, **fields):
    """`data` is `[coils, samples]`. `fields` are counters, or those of the description."""
    return {
        "data": data,
        "flags": flags,
        "centres": centres,
        "position": position,
        "turn": turn,
    } | fields


def lines(k, which=None, is_whole=True, flags=(), **fields):
    """Readouts of `k`, `[coils, x, y]`. The last is marked as that of its slice."""
    which = list(range(k.shape[2]) if which is None else which)
    centres = (k.shape[2] // 2, 0)
    made = [
        readout(k[:, :, j], flags, Lin=j, **{"centres": centres} | fields)
        for j in which
    ]
    made[-1]["flags"] = (*flags, *["LASTSCANINSLICE"] * is_whole)
    return made


def block(one, is_vb, number):
    data = np.ascontiguousarray(one["data"], "c8")
    head = mdh_def.VB17_header() if is_vb else mdh_def.Scan_header()
    head.UsedChannels, head.SamplesInScan = data.shape
    head.CenterCol, head.TimeStamp, head.ScanCounter = (
        data.shape[1] // 2,
        4 * number,
        number + 1,
    )
    head.CenterLin, head.CenterPar = one["centres"]
    head.EvalInfoMask = sum(1 << mdh_def.mask_dict[flag] for flag in one["flags"])
    place = head.SliceData.SlicePos
    place.Sag, place.Cor, place.Tra = one["position"]
    head.SliceData.Quaternion = (ctypes.c_float * 4)(*one["turn"])
    for name, value in one.items():
        for part in (head, head.Counter, head.CutOff):
            if hasattr(part, name):
                setattr(part, name, value)
    if {"ACQEND", "SYNCDATA"} & set(one["flags"]):
        head.FlagsAndDMALength = ctypes.sizeof(head) + data.nbytes
        return bytes(head) + data.tobytes()
    parts = [] if is_vb else [bytes(head)]
    for channel, samples in zip(one.get("channels", range(len(data))), data):
        before = head if is_vb else mdh_def.Channel_header()
        before.ChannelId = channel
        parts += [bytes(before), samples.tobytes()]
    return b"".join(parts)


def measurement(texts, readouts, is_vb):
    named = [
        name.encode() + b"\0" + struct.pack("<I", len(text)) + text.encode("latin-1")
        for name, text in texts.items()
    ]
    header = b"".join(named) + bytes(64)
    end = readout(np.zeros((1, 16)), ["ACQEND"])
    blocks = [block(one, is_vb, number) for number, one in enumerate([*readouts, end])]
    return struct.pack("<II", 8 + len(header), len(texts)) + header + b"".join(blocks)


def write(texts, readouts, name="meas.dat", is_vb=False, before=()):
    """`before` has the texts and the readouts of earlier measurements."""
    parts = [measurement(*one, is_vb) for one in [*before, (texts, readouts)]]
    if is_vb:
        Path(name).write_bytes(parts[-1])
        return
    table, content = struct.pack("<II", 0, len(parts)), b""
    for number, part in enumerate(parts):
        names = PATIENT["tPatientName"].encode(), b"protocol"
        table += struct.pack(
            "<IIQQ64s64s", number, number, 10240 + len(content), len(part), *names
        )
        content += part + bytes(-len(part) % 512)
    Path(name).write_bytes(table.ljust(10240, b"\0") + content)
