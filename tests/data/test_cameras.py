"""Which camera a file holds: its chip, its size, and its number among several."""

import struct

import faery
import h5py
import numpy as np
import pytest
from faery import aedat

from oddspike.data import DatasetFolder, EventFile, open_events, read
from oddspike.errors import OddspikeError

DAVIS = (346, 260)


def aedat2(path, header, address, t_us):
    body = np.stack([address, t_us], axis=1).astype(">u4").tobytes()
    path.write_bytes(f"#!AER-DAT2.0\r\n# {header}\r\n".encode() + body)
    return path


def fields(events):
    return (events[name].astype(np.int64) for name in "xytp")


@pytest.mark.parametrize(
    ("header", "size", "y_shift"),
    [
        ("made by a simulator", (640, 480), 11),
        ("AEChip: ch.unizh.ini.jaer.chip.retina.DVS640", (640, 480), 11),
        ("AEChip: ch.unizh.ini.jaer.chip.retina.DVS1280x720SD", (1280, 720), 12),
        ("made by a simulator", (1280, 720), 12),
    ],
)
def test_the_generic_chips_of_jaer(tmp_path, random_events, read_noting, header, size, y_shift):
    events = random_events(size=size)
    x, y, t, p = fields(events)
    address = (size[1] - 1 - y) << y_shift | (size[0] - 1 - x) << 1 | p
    recording, _ = read_noting(aedat2(tmp_path / "a", header, address, t), None)
    assert recording.sensor_size == (*size, 2)
    assert np.array_equal(recording.events, events)
    with pytest.raises(OddspikeError, match="not those of the chip that it names"):
        read(aedat2(tmp_path / "a", "AEChip: DVS128", address, t))


def dhp19(path, cameras):
    x, y, t, p = fields(np.concatenate(cameras))
    number = np.repeat(range(len(cameras)), [len(events) for events in cameras])
    address, order = (
        (259 - y) << 22 | (345 - x) << 12 | p << 11 | number,
        np.argsort(t, kind="stable"),
    )
    aedat2(path, "AEChip: a.MultiDAVIS346BCameraChip", address[order], t[order])


def aedat3(path, cameras):
    parts = [b"#!AER-DAT3.1\r\n#Source 1: DAVIS346\r\n#Source 2: DAVIS346\r\n#!END-HEADER\r\n"]
    for source, events in enumerate(cameras, 1):
        x, y, t, p = fields(events)
        parts += [struct.pack("<HH6I", 1, source, 8, 4, 0, *[len(t)] * 3)]
        parts += [np.stack([x << 17 | y << 2 | p << 1 | 1, t], axis=1).astype("<u4").tobytes()]
    path.write_bytes(b"".join(parts))


def aedat4(path, cameras):
    def node(name, at, values, children):
        kinds = {key: "int" if key.startswith("size") else "string" for key in values}
        attributes = {key: aedat.DescriptionAttribute(kinds[key], values[key]) for key in values}
        return aedat.DescriptionNode(name, at, attributes, children)

    about, size = {"compression": "LZ4", "typeIdentifier": "EVTS"}, {"sizeX": 346, "sizeY": 260}
    streams = [
        node(f"{n}", f"/outInfo/{n}/", about, [node("info", f"/outInfo/{n}/info/", size, [])])
        for n in range(len(cameras))
    ]
    with aedat.Encoder(path, [node("outInfo", "/outInfo/", {}, streams)], ("lz4", 1)) as encoder:
        for n, events in enumerate(cameras):
            packet = np.empty(len(events), faery.EVENTS_DTYPE)
            packet["x"], packet["y"], packet["t"], packet["on"] = fields(events)
            encoder.write(n, packet)


def m3ed(path, cameras):
    with h5py.File(path, "w") as file:
        file["ovc/left/calib/resolution"] = [1280, 800]
        for side, events in zip(("left", "right"), cameras, strict=True):
            file.update({f"prophesee/{side}/{name}": events[name] for name in "xytp"})
            file[f"prophesee/{side}/calib/resolution"] = DAVIS


def mvsec(path, cameras):
    with h5py.File(path, "w") as file:
        file["davis/left/boxes"] = np.ones((9, 4))
        for side, events in zip(("left", "right"), cameras, strict=True):
            file[f"davis/{side}/events"] = np.stack([*fields(events)], axis=1) / [1, 1, 1e6, 1]


def camera_array(path, cameras):
    events = np.concatenate(cameras)
    with path.open("wb") as file:
        cam = np.repeat([0, 1], [len(each) for each in cameras])
        np.savez(file, cam=cam, **{name: events[name] for name in "xytp"})


def camera_column(path, cameras):
    rows = [
        f"{x},{y},{t},{p},{side}\n"
        for side, events in zip(("left", "right"), cameras, strict=True)
        for x, y, t, p in events.tolist()
    ]
    path.write_text("x,y,t,p,camera\n" + "".join(rows))


@pytest.mark.parametrize("save", [dhp19, aedat3, aedat4, m3ed, mvsec, camera_array, camera_column])
def test_cameras_are_read_apart(tmp_path, random_events, read_noting, save):
    cameras = [random_events(500 + n, DAVIS, seed=n) for n in range(4 if save is dhp19 else 2)]
    (tmp_path / "train").mkdir()
    save(path := tmp_path / "train/a", cameras)
    recording, notes = read_noting(path, DAVIS)
    assert np.array_equal(recording.events, cameras[0])
    assert f"holds {len(cameras)} cameras" in notes
    for n, events in enumerate(cameras):
        assert np.array_equal(read(path, DAVIS, camera=n).events, events)
    folder = DatasetFolder(tmp_path, DAVIS, camera=1)
    assert np.array_equal(folder.recordings("train")[0].events, cameras[1])
    with pytest.raises(OddspikeError, match=f"no camera {len(cameras)}"):
        read(path, camera=len(cameras))


def test_a_stereo_pair_of_dvs128(tmp_path):
    path = aedat2(tmp_path / "a", "AEChip: a.DVS128StereoPair", [0x0206, 0x8000], [10, 11])
    assert [read(path, camera=n).events.tolist() for n in (0, 1)] == [
        [(124, 125, 10, 1)],
        [(127, 127, 11, 1)],
    ]


@pytest.mark.parametrize(
    ("key", "value", "reach", "size"),
    [
        ("sensor_resolution", (260, 346), (200, 150), DAVIS),
        ("sensor_resolution", (346, 260), (200, 150), DAVIS),
        ("sensor_resolution", (346, 260), (200, 300), (260, 346)),
        ("sensor_size", (260, 346), (300, 150), DAVIS),
        ("sensor_size", (260, 346, 2), (200, 150), (260, 346)),
        ("calib/resolution", (346.0, 260.0), (200, 150), DAVIS),
        ("resolution", (100, 100), (200, 150), None),
    ],
)
def test_sizes_in_metadata(tmp_path, random_events, key, value, reach, size):
    events = random_events(size=reach)
    columns = {name: events[name] for name in "xytp"}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"events/{name}": column for name, column in columns.items()})
        (file if "/" in key else file.attrs)[key] = value
    np.savez(tmp_path / "a.npz", **columns, **{key: value})
    for name in ("a.h5", "a.npz"):
        assert open_events(tmp_path / name).stated_size == (size and (*size, 2))


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("system_ID 21", (640, 480, 2)),
        ("system_ID 49", (1280, 720, 2)),
        ("plugin_name hal_plugin_gen31_fx3", (640, 480, 2)),
        ("system_ID 49\n% geometry 100x50", (100, 50, 2)),
        ("system_ID 999", None),
    ],
)
def test_a_prophesee_camera_states_its_size_by_its_name(tmp_path, line, size):
    (tmp_path / "a.raw").write_text(f"% evt 2.0\n% {line}\n% end\n")
    assert open_events(tmp_path / "a.raw").stated_size == size


def unsized_raw(path, events):
    x, y, t, p = fields(events)
    words = np.stack([8 << 28 | t >> 6, p << 28 | (t & 63) << 22 | x << 11 | y], axis=1)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"% evt 2.0\n% end\n" + words.astype("<u4").tobytes())
    return path


@pytest.mark.filterwarnings("ignore:.*was inferred")
@pytest.mark.parametrize(
    ("reach", "model", "size"),
    [
        ((640, 480), (1280, 720), (640, 480)),
        ((637, 478), (1280, 720), (640, 480)),
        ((640, 480), (128, 128), (640, 480)),
        ((64, 48), (128, 96), (64, 48)),
        ((1270, 715), (1280, 720), (1280, 720)),
    ],
)
def test_an_unsized_file_is_the_sensor_that_it_fills(tmp_path, random_events, reach, model, size):
    path = unsized_raw(tmp_path / "test/a.raw", random_events(size=reach))
    assert EventFile(path, expected_size=model).sensor_size == (*size, 2)
    assert EventFile(path, (2000, 2000), expected_size=model).sensor_size == (2000, 2000, 2)
    assert (
        DatasetFolder(tmp_path, expected_size=model).recordings("test")[0].sensor_size[:2] == size
    )


def test_activity_in_a_part_of_the_view_keeps_the_models_size(tmp_path, random_events):
    events = random_events(size=(300, 200))
    events["x"] += 100
    file = EventFile(unsized_raw(tmp_path / "a.raw", events), expected_size=(1280, 720))
    assert (file.sensor_size, file.size_inferred) == ((1280, 720, 2), False)
