import json
import struct

import h5py
import numpy as np
import pytest

from oddspike.data import open_events, read
from oddspike.errors import OddspikeError

CUTTABLE = ["aedat2", "aedat3", "aedat4", "evt2", "evt3", "dat", "es", "nmnist", "antshapes", "npy"]


def test_real_recordings_give_their_known_values(real_recordings):
    expected = json.loads((real_recordings / "expected.json").read_text())
    assert len(expected) >= 15
    for name, known in expected.items():
        file = open_events(real_recordings / name)
        events = file.read().events
        listed = [[t, x, y, p] for x, y, t, p in [*events[:3].tolist(), *events[-1:].tolist()]]
        width, height, _ = file.stated_size or (None, None, 2)
        by_system_id = {"evt2": (640, 480), "evt3": (1280, 720)}.get(known["format"], ())
        known |= dict(zip(("width", "height"), by_system_id, strict=False))
        assert known == {
            "format": file.format,
            "width": width,
            "height": height,
            "events": len(events),
            "on_events": events["p"].sum(),
            "first_t_us": listed[0][0] if listed else None,
            "last_t_us": listed[-1][0] if listed else None,
            "first_events": listed[:3],
            "last_event": listed[-1] if listed else None,
            "sum_x": events["x"].sum(),
            "sum_y": events["y"].sum(),
        }, name


def test_a_format_is_known_by_content_and_read_exactly(
    variety, encoded, random_events, read_noting
):
    events = random_events(70_000)
    path = encoded(variety, events, name="misleading.aedat")
    recording, notes = read_noting(path)
    assert np.array_equal(recording.events, events)
    assert notes == ""
    file = open_events(path)
    assert file.format == variety.partition("-")[0]
    assert file.sensor_size == (240, 180, 2)
    assert np.array_equal(np.concatenate(list(file.chunks())), events)


def test_dvs128_special_words_are_not_events(tmp_path):
    words = [(0b0_0000010_0000011_0, 10), (1 << 15, 11), (0b0_1111111_1111111_1, 12)]
    (path := tmp_path / "a").write_bytes(b"#!AER-DAT2.0\r\n" + np.array(words, ">u4").tobytes())
    assert read(path).events.tolist() == [(124, 125, 10, 1), (0, 0, 12, 0)]


def test_an_unnamed_davis_is_the_smallest_that_fits(encoded, random_events, read_noting):
    events = random_events(size=(346, 260))
    path = encoded("aedat2", events, (346, 260))
    path.write_bytes(path.read_bytes().replace(b"AEChip", b"Author"))
    recording, notes = read_noting(path, None)
    assert np.array_equal(recording.events, events)
    assert "read as a DAVIS346" in notes


def test_data_that_begins_like_a_header_line_is_data(encoded, random_events):
    events = random_events()
    events["y"][0] = 179 - (ord("#") << 2)
    assert np.array_equal(read(encoded("aedat2", events)).events, events)


def test_the_antshapes_example(tmp_path):
    (path := tmp_path / "events.bin").write_bytes(bytes.fromhex("00 46 00 2d 80 0b b8"))
    assert read(path, (128, 128)).events.tolist() == [(70, 45, 3000, 1)]


def evt3_word_by_word(words):
    high, in_row = None, False
    low = x = y = p = 0
    for kind, value in ((word >> 12, word & 0xFFF) for word in words):
        if kind == 8:
            new = value if high is None else high + (value - high) % 4096
            high, low = new, low if new == high else 0
        low, y = value if kind == 6 else low, value & 0x7FF if kind == 0 else y
        in_row = kind == 0 if kind < 2 else in_row
        x, p = (value & 0x7FF, value >> 11) if kind == 3 else (x, p)
        if kind == 2 and high is not None and in_row:
            yield value & 0x7FF, y, high << 12 | low, value >> 11
        for bit in range({4: 12, 5: 8}.get(kind, 0)):
            if value >> bit & 1 and high is not None and in_row:
                yield x, y, high << 12 | low, p
            x += 1


def test_evt3_matches_a_plain_state_machine_across_blocks_and_wraps(tmp_path, monkeypatch):
    monkeypatch.setattr("oddspike.data.formats.source.BLOCK_EVENTS", 37)
    rng = np.random.default_rng(0)
    words, t_us = [0x2005], 2**24 - 200_000
    for _ in range(600):
        t_us += int(rng.integers(900))
        words += [0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF, 0x8000 | t_us >> 12 & 0xFFF]
        words += [rng.integers(720), 0x3000 | rng.integers(2) << 11 | rng.integers(1000)]
        words += [
            kind << 12 | rng.integers(1000) for kind in rng.choice([1, 2, 4, 5, 7, 10, 14], 5)
        ]
    header = b"% format EVT3;height=720;width=1280\n% end\n"
    (path := tmp_path / "a.raw").write_bytes(header + np.array(words, "<u2").tobytes())
    recording = read(path)
    assert recording.sensor_size == (1280, 720, 2)
    assert recording.events.tolist() == list(evt3_word_by_word(map(int, words)))
    assert recording.events["t"][-1] > 2**24


@pytest.mark.parametrize("variety", CUTTABLE)
def test_a_cut_file_gives_its_whole_events_and_says_so(
    variety, encoded, random_events, read_noting
):
    events = random_events(20_000)
    path = encoded(variety, events)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) - (len(content) // 2 // 3640 * 3640) - 1])
    recording, notes = read_noting(path)
    assert 0.35 < len(recording.events) / len(events) < 0.7
    assert np.array_equal(recording.events, events[: len(recording.events)])
    assert "cut short" in notes


@pytest.mark.parametrize("variety", ["npz", "hdf5-v2e"])
def test_a_cut_container_is_refused(variety, encoded, random_events):
    path = encoded(variety, random_events())
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(OddspikeError, match=r"cut short|truncated"):
        read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (bytes(5000), "not an event recording"),
        (np.random.default_rng(0).bytes(5000), "not an event recording"),
        (b"Dear diary,\nnothing moved.\n", "no rows of four numbers"),
        (b"% evt 2.1\n" + bytes(64), "EVT 2.1"),
        (b"% evt 3.0\n% geometry 2000000000x2000000000\n", "not possible"),
        (b"% Data file containing triggers\n\x0e\x08" + bytes(8), "no changes in brightness"),
        (b"#!AER-DAT2.0\r\n# AEChip: a.CochleaAMS1c\r\n", "CochleaAMS1c"),
        (b"#!AER-DAT4.0\r\n\xff\xff\xff\x7f" + bytes(99), "header is cut short or damaged"),
        (
            b"#!AER-DAT3.1\r\n#!END-HEADER\r\n" + struct.pack("<HH6I", 1, 1, 8, 4, 0, *[2**31] * 3),
            "claims",
        ),
        (b"Event Stream\x02\x00\x00\x01\xff\xff\xff\xff", "not possible"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    (path := tmp_path / "odd.bin").write_bytes(content)
    with pytest.raises(OddspikeError, match=f"odd.bin.*{cause}"):
        read(path)


NOT_RECORDINGS = {
    "a picture": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9,
    "a ROS 1 bag": b"#ROSBAG V2.0\n" + bytes(4000),
    "an SQLite database": b"SQLite format 3\0" + bytes(4000),
    "counting bytes": bytes(range(256)) * 9,
    "a header, then zeros": b"ABCD\x01\x02" + bytes(40_000),
    "a header, then ones": b"ABCD\x01\x02" + b"\xff" * 40_000,
    "sparse numbers": (np.arange(9000) % 97 == 0).astype("<f4").tobytes(),
    "counting numbers": np.arange(9000, dtype=">u4").tobytes(),
    "a grey ramp": np.repeat(np.arange(256, dtype="u1"), 70).tobytes(),
    "one colour": b"\x01\x02\x03\x04\x05" * 3000,
    "quiet sound": (np.sin(np.arange(9000) / 500) * 90).astype("<i2").tobytes(),
}


@pytest.mark.parametrize("kind", NOT_RECORDINGS)
def test_other_files_are_not_taken_for_headerless_formats(tmp_path, kind):
    (tmp_path / "a.bin").write_bytes(NOT_RECORDINGS[kind])
    with pytest.raises(OddspikeError, match="not an event recording"):
        read(tmp_path / "a.bin")


def test_arrays_that_claim_more_than_they_hold_are_never_allocated(tmp_path, read_noting):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("events", (10**13, 4), "u4", chunks=(1024, 4))
    with pytest.raises(OddspikeError, match="claims 10,000,000,000,000 rows"):
        read(tmp_path / "a.h5")
    with (tmp_path / "a.npy").open("wb") as file:
        layout = {"descr": "<i8", "fortran_order": False, "shape": (10**15, 4)}
        np.lib.format.write_array_header_1_0(file, layout)
        file.write(np.array([[100, 3, 4, 1], [200, 5, 6, 0]], "<i8").tobytes())
    recording, notes = read_noting(tmp_path / "a.npy")
    assert (recording.events.tolist(), "cut short" in notes) == (
        [(3, 4, 100, 1), (5, 6, 200, 0)],
        True,
    )


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", t=np.array([{}]), x=[1], y=[1], p=[1])
    with pytest.raises(OddspikeError, match="pickled"):
        read(tmp_path / "a.npz")


@pytest.mark.filterwarnings("error", "ignore::oddspike.errors.OddspikeWarning")
def test_damage_gives_a_clean_result_or_a_clean_error(variety, encoded, random_events):
    rng = np.random.default_rng(1)
    path = encoded(variety, random_events(200))
    content = path.read_bytes()
    for _ in range(80):
        damaged = bytearray(content)
        for _ in range(rng.integers(1, 5)):
            at = int(rng.integers(len(damaged) + 1) * rng.choice([0.1, 1]))
            damaged[at : at + rng.choice([0, 1, 1, 4, 9999])] = rng.bytes(rng.choice([0, 1, 1, 4]))
        path.write_bytes(damaged)
        try:
            recording = read(path)
        except OddspikeError as error:
            assert str(path) in str(error)
            continue
        assert (np.diff(recording.events["t"]) >= 0).all()
        for name, limit in zip("xyp", recording.sensor_size, strict=True):
            assert ((recording.events[name] >= 0) & (recording.events[name] < limit)).all()
