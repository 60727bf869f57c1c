import json

import numpy as np
import pytest

from oddspike.data import DatasetFolder, intervals_of, one_class_folder, write, write_labels
from oddspike.errors import OddspikeError
from oddspike.files import stamp, write_json
from oddspike.recording import Interval

HEADER = "file,start_s,end_s,kind\n"
CLEAN = HEADER + "a.npz,0.5,1.25,café\n"
INTERVALS = (Interval(500_000, 1_250_000, "café"),)
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": "file;start_s;end_s;kind\r\na.npz;0,5;1,25;café\r\n",
    "quoted decimal commas": HEADER + 'a.npz,"0,5","1,25",café',
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.encode("cp1252"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title and blank rows": "sep=,\nHall 2, Monday\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "other names": "Kind, End (ms), Start (ms), File Name, Note\ncafé, 1250, 500, A.NPZ, ok",
    "clock times": HEADER + "a,0:00.5,00:00:01.25,café",
    "a row of units": "file,start,end,kind\n,[ms],[ms],\na.npz,500,1250,café",
    "a path": HEADER + "C:\\data\\test\\a.npz,0.5 s,1250ms,café",
    "thousands points": "file;start_s;end_ms;kind\na.npz;0,5;1.250;café",
    "thousands commas": 'file,start_s,end_ms,kind\na.npz,0.5,"1,250",café',
    "a duration": "file,start_s,duration_s,kind\na.npz,0.5,0.75,café",
    "minutes": "File,Start (min),End (mm:ss),Kind\na.npz,0.00833333,0:01.25,café",
    "the camera's clock": HEADER + "a.npz,1000.5,1001.25,café",
    "the camera's µs": "file,startTime_usec,endTime_usec,kind\na.npz,1000500000,1001250000,café",
    "kinds that mean normal": CLEAN + "b.npz,0,1,none\nb.npz,0,1,No anomaly\nb.npz,0,1,0\n",
    "label": "file,start,end,kind,label\na.npz,0.5,1.25,café,1\nb.npz,0,1,walk,0",
    "anomaly": "file,start,end,anomaly,type\na.npz,0.5,1.25,Yes,café\nb.npz,0,1,no,",
    "is_anomaly": "file,start,end,is_anomaly,kind\na,0.5,1.25,TRUE,café\nb,0,1,FALSE,walk",
    "a remark": "file,start,end,Anomaly? (0/1),kind\na,0.5,1.25,1,café\nb,0,1,0,walk",
    "is_normal": "file,start,end,isNormal,kind\na.npz,0.5,1.25,0,café\nb.npz,0,1,1,walk",
    "status": "file,start,end,status,kind\na.npz,0.5,1.25,bad,café\nb.npz,0,1,OK,walk",
    "normal files listed": CLEAN + "b.npz,,,\nb.npz,0,1,Normal\n",
}


@pytest.fixture
def folder(tmp_path, random_events):
    """Recordings of 2 s on a clock that does not start at 0."""
    events = random_events(200, span_us=2 * 10**6, start_us=10**9)
    for name in ("train/n.npz", "test/a.npz", "test/b.npz"):
        write(tmp_path / name, events, (240, 180), start_us=10**9, end_us=10**9 + 2 * 10**6)
    return tmp_path


def labelled(folder, content):
    (folder / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [recording.truth.intervals for recording in DatasetFolder(folder).recordings("test")]


@pytest.mark.parametrize("form", FORMS)
def test_labels_as_people_save_them(folder, form):
    assert labelled(folder, FORMS[form]) == [INTERVALS, ()]
    assert intervals_of(folder / "test/a.npz") == INTERVALS


def test_the_labels_file_is_found_in_any_case(folder):
    (folder / "Labels.CSV").write_text(CLEAN, encoding="utf-8")
    assert DatasetFolder(folder).recordings("test")[0].truth.intervals == INTERVALS
    assert intervals_of(folder / "test/a.npz") == INTERVALS


@pytest.mark.parametrize(
    "name", ["labels.xlsx", "labels.csv.txt", "Labels (1).csv", "label.csv", "test/labels.csv"]
)
def test_labels_under_another_name_are_not_taken_for_no_anomalies(folder, name):
    (folder / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(OddspikeError, match="would not be read"):
        DatasetFolder(folder).recordings("test")
    assert labelled(folder, CLEAN) == [INTERVALS, ()]


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("label", 1, 0),
        ("anomaly", "yes", "no"),
        ("is_anomaly", "TRUE", "FALSE"),
        ("class", 1.0, 0.0),
    ],
)
def test_a_column_of_yes_and_no_gives_no_kind(folder, name, yes, no):
    intervals = labelled(
        folder, f"file,start,end,{name}\na.npz,0,1,{yes}\nb.npz,0,1,{no}\nb,,,{no}"
    )
    assert intervals == [(Interval(0, 10**6, "anomaly"),), ()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,start,end,is_anomaly\na,0,1,maybe", "row 2: is_anomaly is 'maybe'"),
        ("file,start,end,anomaly\na,0,1,x\nb,0,1,", "row 3: anomaly is empty"),
        ("file,start,end,label\na,0,1,1\nb,0,1,-1", "row 3: -1 may mean"),
        ("file,start,end,label,kind\na,0,1,1,normal", "row 2.*its kind is normal"),
        ("file,start (frame),end_frame\na,0,1", "names no start or end column"),
    ],
)
def test_ambiguous_labels_name_the_cause(folder, content, cause):
    with pytest.raises(OddspikeError, match=cause):
        labelled(folder, content)


def test_a_class_named_0_stays_anomalous_in_a_one_class_folder(tmp_path, random_events):
    clips = [(random_events(50), label) for label in (0, 1, 1)]
    data = one_class_folder(tmp_path / "data", clips, normal=[1], sensor_size=(240, 180))
    assert [each.kind for each in data.recordings("test")[0].truth.intervals] == ["0"]


def test_times_that_fit_both_clocks(folder, random_events):
    """The camera's clock reads 3 s at the start of a, and 1,000 s at the start of b."""
    events = random_events(span_us=10**7, start_us=3 * 10**6)
    write(folder / "test/a.npz", events, (240, 180), start_us=3 * 10**6, force=True)

    def start_s(content):
        return labelled(folder, content)[0][0].start_us / 1e6

    with pytest.warns(match="would also fit the camera's clock"):
        assert start_s(HEADER + "a,5,6,x") == 5
    assert start_s(HEADER + "a,5,6,x\nb,0,1,x") == 5
    assert start_s(HEADER + "a,5,6,x\nb,1000,1001,x") == 2
    assert start_s(HEADER + "a,5,6,x\na,11,12,x") == 2
    assert start_s("file,camera_start_s,camera_end_s\na,5,6") == 2
    assert start_s("file,relative_start_s,relative_end_s\na,9,12") == 9
    with pytest.raises(OddspikeError, match=r"overhang the end of a.*camera_start_s"):
        start_s(HEADER + "a,9,12,x")


def test_a_kind_is_one_kind_in_any_case(folder):
    assert labelled(folder, CLEAN + "b.npz,0.5,1.25,CAFÉ") == [INTERVALS, INTERVALS]


def test_an_overhang_is_clipped_and_the_kind_is_optional(folder):
    intervals = labelled(folder, "file,start,end\nb.npz,-1,9")
    assert intervals == [(), (Interval(0, 2_000_000, "anomaly"),)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("aa.npz,0,1,x", "there is no 'aa.npz'.*Did you mean 'a.npz'"),
        ("n.npz,0,1,x", "there is no 'n.npz'"),
        ("a.npz,1,0.5,x", "reversed"),
        ("a.npz,2,3,x", "outside a.npz, which lasts 2 s"),
        ("a.npz,soon,1,x", "'soon', is not a time"),
        ("a.npz,0,nan,x", "'nan', is not a time"),
        ("a.npz,0,5,1,5,x", "decimal comma"),
    ],
)
def test_a_faulty_row_is_named(folder, row, cause):
    with pytest.raises(OddspikeError, match=f"labels.csv, row 4.*{cause}"):
        labelled(folder, f"{CLEAN}\n{row}\n")


def test_a_name_in_two_splits_needs_its_split(folder, random_events):
    write(folder / "val/a.npz", random_events(), (240, 180))
    with pytest.raises(OddspikeError, match=r"Write test/a\.npz or val/a\.npz"):
        labelled(folder, CLEAN)
    assert labelled(folder, CLEAN.replace("a.npz", "test/a.npz")) == [INTERVALS, ()]


def test_written_labels_stay_text_in_a_spreadsheet_and_read_back(folder):
    intervals = tuple(Interval(1, 1_999_999, kind) for kind in ("=1+1", "'-x", 'a, "b"'))
    write_labels(folder / "labels.csv", [("b.npz", interval) for interval in intervals])
    assert ",'=1+1" in (text := (folder / "labels.csv").read_text())
    assert labelled(folder, text) == [(), intervals]


@pytest.mark.filterwarnings("error")
def test_damaged_labels_give_a_result_or_a_clean_error(folder):
    rng = np.random.default_rng(0)
    for content in [FORMS["clock times"], FORMS["title and blank rows"]] * 100:
        damaged = bytearray(content.encode())
        for at in rng.integers(len(damaged), size=2):
            damaged[at] = rng.choice([*b'\0\r\n",;.:-e9 \xff'])
        try:
            intervals = labelled(folder, bytes(damaged))
        except OddspikeError as error:
            assert "labels.csv" in str(error)
        else:
            assert all(0 <= each.start_us < each.end_us <= 2 * 10**6 for each in intervals[0])


def test_litter_is_ignored_and_sub_folders_are_not(folder, random_events):
    for name in (
        ".DS_Store",
        "._n.npz",
        "Thumbs.db",
        "desktop.ini",
        "README.txt",
        "n.raw.tmp_index",
    ):
        (folder / "train" / name).write_text("litter")
    write(folder / "train/monday/n.csv", random_events(), (240, 180))
    assert [r.name for r in DatasetFolder(folder).recordings("train")] == ["monday/n.csv", "n.npz"]


def test_sidecars_are_skipped_and_recordings_with_their_names_are_not(folder, random_events):
    train, events = folder / "train", random_events()
    (train / "n_labels.csv").write_text("class,startTime_usec,endTime_usec\n1,80,85\n")
    (train / "n_boxes.txt").write_text("10 20 30 1\n11 20 30 0\n")
    (train / "imu.txt").write_text("0.1 0.2 9.8 0.1 0.0 0.1 0.3\n" * 300)
    (train / "calib.txt").write_text("199.1 198.8 132.2 110.7\nradtan\n")
    (train / "temperature.tsv").write_text("0\t21.5\n1\t21.6\n")
    np.save(train / "n_bbox.npy", np.zeros(5, [(name, "f4") for name in ("t", "x", "y", "w", "h")]))
    np.savetxt(train / "boxes.txt", np.stack([events[name] for name in "txyp"], axis=1), "%d")
    with pytest.warns(match="skipped 6 file"):
        assert DatasetFolder(folder).files("train") == [train / "boxes.txt", train / "n.npz"]


@pytest.mark.parametrize("name", ["m.npz", "m.raw", "calib.aedat4"])
def test_a_damaged_recording_is_not_taken_for_a_sidecar(folder, name):
    (folder / "train" / name).write_bytes(bytes(500))
    with pytest.raises(OddspikeError, match=name):
        list(DatasetFolder(folder).recordings("train"))


def test_one_size_is_inferred_for_the_whole_dataset(tmp_path, encoded, random_events):
    encoded("nmnist", random_events(size=(30, 20)), name="train/a.bin")
    encoded("text", random_events(size=(25, 34)), name="test/b.txt")
    with pytest.warns(match="30×34 was inferred"):
        assert DatasetFolder(tmp_path).recordings("train")[0].sensor_size == (30, 34, 2)
    assert DatasetFolder(tmp_path, (34, 34)).recordings("test")[0].sensor_size == (34, 34, 2)


def test_another_sensor_is_refused_unless_resized(folder, random_events):
    write(folder / "test/c.npz", random_events(), (346, 260))
    with pytest.raises(OddspikeError, match=r"c\.npz is 346×260"):
        list(DatasetFolder(folder).recordings("test"))
    sizes = {r.sensor_size for r in DatasetFolder(folder, resize_to=(60, 45)).recordings("test")}
    assert sizes == {(60, 45, 2)}


@pytest.mark.parametrize(
    ("keys", "cause"), [({"complete": False}, "interrupted"), ({"format_version": 99}, "Upgrade")]
)
def test_an_unusable_simulation_is_refused(folder, keys, cause):
    write_json(folder / "dataset.json", stamp("dataset") | keys)
    with pytest.raises(OddspikeError, match=cause):
        DatasetFolder(folder)


def test_an_antshapes_export_is_a_dataset(tmp_path, encoded, random_events):
    events = random_events(span_us=20_000)
    events["t"][0] = 1000
    clips = [encoded("antshapes", events, name=f"{n}/events.bin") for n in range(11)]
    marks = "00 46 2d 00 00 0b b9  00 47 2d 00 00 0b b9  00 46 2d 00 00 0f a1"  # at 3 and 4 ms
    (tmp_path / "2/anomalies.bin").write_bytes(bytes.fromhex(marks))
    (tmp_path / "3/anomalies.bin").touch()
    data = DatasetFolder(tmp_path, (240, 180))
    assert data.files("test") == [clips[2], clips[5], clips[10]]
    marked = (Interval(2000, 4000, "anomaly"),)
    assert [r.truth.intervals for r in data.recordings("test")] == [marked, (), ()]
    assert intervals_of(clips[2]) == marked
    (tmp_path / "split.json").write_text(json.dumps({"train": ["1", "2", "3"], "test": ["0"]}))
    with pytest.warns(match="left out 1 training clip"):
        assert DatasetFolder(tmp_path).files("train") == [clips[1], clips[3]]
