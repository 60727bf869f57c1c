"""Writers for every readable format, which share no code with the readers.

Each takes a path, events, a width and a height. The benchmark of the readers uses them too.
"""

import struct

import faery
import h5py
import hdf5plugin
import numpy as np

CHIPS = {(128, 128): "DVS128", (240, 180): "DAVIS240C", (346, 260): "Davis346red"}


def columns(events):
    return (events[name].astype(np.int64) for name in "xytp")


def with_faery(file_type, **options):
    def encode(path, events, width, height):
        theirs = np.empty(len(events), faery.EVENTS_DTYPE)
        theirs["x"], theirs["y"], theirs["t"], theirs["on"] = columns(events)
        packets = np.array_split(theirs, len(theirs) // 4096 + 1)
        faery.file_encoder.events_to_file(
            packets, path, (width, height), file_type=file_type, zero_t0=False, **options
        )

    return encode


def aedat2(path, events, width, height):
    x, y, t, p = columns(events)
    if width == 128:
        address = (127 - y) << 8 | (127 - x) << 1 | 1 - p
    else:
        address = (height - 1 - y) << 22 | (width - 1 - x) << 12 | p << 11
    header = f"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.{CHIPS[width, height]}\r\n"
    path.write_bytes(header.encode() + np.stack([address, t], axis=1).astype(">u4").tobytes())


def aedat3(path, events, width, height):
    """Each packet of events has an invalid one and spare room, and a packet of IMU data follows."""
    chip = CHIPS.get((width, height), "Unknown")
    parts = [f"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: {chip}\r\n#!END-HEADER\r\n".encode()]
    cuts = {*range(0, len(events), 2048), *np.flatnonzero(np.diff(events["t"] >> 31)) + 1}
    for packet in np.split(events, sorted(cuts))[1:]:
        x, y, t, p = columns(packet)
        n, words = len(t) + 1, np.stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31], axis=1)
        parts += [struct.pack("<HHIIIIII", 1, 1, 8, 4, t[0] >> 31, n + 1, n, n - 1)]
        parts += [words.astype("<u4").tobytes(), bytes(8), b"\xff" * 8]
        parts += [struct.pack("<HHIIIIII", 3, 1, 36, 4, 0, 1, 1, 1), b"\x01" * 36]
    path.write_bytes(b"".join(parts))


def bare(coordinate_bits):
    def encode(path, events, width, height):
        x, y, t, p = columns(events)
        words = (x << coordinate_bits | y) << 24 | p << 23 | t % 2**23
        n_bytes = coordinate_bits // 4 + 3
        path.write_bytes(words.astype(">u8").view("u1").reshape(-1, 8)[:, -n_bytes:].tobytes())

    return encode


def dsec(path, events, width, height):
    x, y, t, p = columns(events)
    with h5py.File(path, "w") as file:
        file["t_offset"], file["ms_to_idx"] = t[0], np.arange(9)
        stored = x.astype("u2"), y.astype("u2"), (t - t[0]).astype("u4"), p.astype("u1")
        for name, column in zip("xytp", stored, strict=True):
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc("zstd", 1))


def prophesee_hdf5(path, events, width, height):
    stored = np.empty(len(events), [("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")])
    stored["x"], stored["y"], stored["t"], stored["p"] = columns(events)
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = f"{width}x{height}"
        file["CD/events"], file["CD/indexes"] = stored, np.zeros(3, [("id", "u8"), ("ts", "i8")])
        file["EXT_TRIGGER/events"] = np.zeros(2, [("p", "i2"), ("t", "i8"), ("id", "i2")])


def v2e(path, events, width, height):
    x, y, t, p = columns(events)
    with h5py.File(path, "w") as file:
        file["events"] = np.stack([t, x, y, p], axis=1).astype("u4")


def with_numpy(save):
    def encode(path, events, width, height):
        with path.open("wb") as file:
            save(file, events, width, height)

    return encode


def seconds_table(events):
    x, y, t, p = columns(events)
    return np.stack([t / 1e6, x, y, 2 * p - 1], axis=1)


def named(events):
    return {name: events[name] for name in "txyp"}


ENCODERS = {
    "aedat2": aedat2,
    "aedat3": aedat3,
    "aedat4": with_faery("aedat"),
    "aedat4-zstd": with_faery("aedat", compression=("zstd", 1)),
    "aedat4-plain": with_faery("aedat", compression=None),
    "evt2": with_faery("evt", version="evt2"),
    "evt3": with_faery("evt", version="evt3"),
    "dat": with_faery("dat", version="dat2"),
    "es": with_faery("es"),
    "nmnist": bare(8),
    "antshapes": bare(16),
    "hdf5-dsec": dsec,
    "hdf5-prophesee": prophesee_hdf5,
    "hdf5-v2e": v2e,
    "npy": with_numpy(lambda file, events, *_: np.save(file, events)),
    "npy-rows": with_numpy(lambda file, events, *_: np.save(file, seconds_table(events))),
    "npy-columns": with_numpy(lambda file, e, *_: np.save(file, seconds_table(e).T.copy())),
    "npy-fortran": with_numpy(lambda file, e, *_: np.save(file, seconds_table(e).T.copy().T)),
    "npz": with_numpy(lambda file, e, w, h: np.savez(file, **named(e), width=w, height=h)),
    "npz-deflated": with_numpy(lambda file, e, *_: np.savez_compressed(file, **named(e))),
    "text": with_numpy(lambda file, e, *_: np.savetxt(file, seconds_table(e), "%.6f %d %d %d")),
    "text-faery": with_faery("csv"),
}
"""By the format that ``info`` should name, then the variety."""
