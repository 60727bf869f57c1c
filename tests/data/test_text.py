import pytest

from oddspike.data import read
from oddspike.errors import OddspikeError

EVENTS = [(96, 133, 3811, 0), (127, 171, 503_820, 1), (4, 160, 1_003_836, 0)]
ROWS = "0.003811,96,133,0\n0.50382,127,171,1\n1.003836,4,160,0\n"
CLEAN = "t,x,y,p\n" + ROWS
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "no header": ROWS,
    "spaces": ROWS.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "decimal commas and spaces": ROWS.replace(",", " ").replace(".", ","),
    "quoted decimal commas": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "byte-order mark": "\ufeff" + ROWS,
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": ("Café Nord\n" + CLEAN).replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title and blank rows": "Run 3, hall 2\n\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "comments": "# t x y p\n" + ROWS.replace(",", " ") + "# the end\n",
    "v2e's noise column": "# time, x, y, polarity, signal/noise\n" + ROWS.replace("\n", ",1\n"),
    "the camera's model": "t,x,y,p,camera\n" + ROWS.replace("\n", ",DAVIS240\n"),
    "repeated header": CLEAN.replace("\n1.0", "\nt,x,y,p\n1.0"),
    "other names": "Y,X,Polarity,Time (ms)\n133,96,-1,3.811\n171,127,1,503.82\n160,4,-1,1003.836",
    "pandas": ",x,y,p,ts\n0,96,133,False,3811\n1,127,171,True,503820\n2,4,160,False,1003836\n",
    "Prophesee's order": "96,133,0,3811\n127,171,1,503820\n4,160,0,1003836\n",
    "thousands points": "t;x;y;p\n3.811;96;133;0\n503.820;127;171;1\n1.003.836;4;160;0\n",
    "thousands spaces": "3\xa0811;96;133;0\n503\xa0820;127;171;1\n1\xa0003\xa0836;4;160;0\n",
    "thousands": "t_us;x;y;p\n3,811;96;133;0\n503,820;127;171;1\n1,003,836;4;160;0\n",
}


def saved(folder, content):
    (folder / "a.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "a.txt"


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_clean_result(tmp_path, read_noting, form):
    recording, notes = read_noting(saved(tmp_path, FORMS[form]))
    assert (recording.events.tolist(), notes) == (EVENTS, "")


@pytest.mark.parametrize(
    "title", ["346 260\n", "# Width: 346, Height: 260\n", "t,x@346,y@260,on\n"]
)
def test_a_stated_size_is_used(tmp_path, title):
    recording = read(saved(tmp_path, title + ROWS))
    assert (recording.sensor_size, recording.events.tolist()) == ((346, 260, 2), EVENTS)


def test_unix_nanoseconds_are_exact(tmp_path):
    path = saved(tmp_path, "1700000000012345499 1 2 1\n1700000000012345501 1 2 0\n")
    assert read(path, (9, 9)).events["t"].tolist() == [1700000000012345, 1700000000012346]


@pytest.mark.parametrize("content", [CLEAN + "1.2,5", FORMS["Prophesee's order"] + "5,5,1,100"])
def test_a_cut_last_line_is_left_out(tmp_path, read_noting, content):
    recording, notes = read_noting(saved(tmp_path, content))
    assert (recording.events.tolist(), "cut short" in notes) == (EVENTS, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "\n1.2,five,6,1\n" + ROWS, "line 6, '1.2,five,6,1'"),
        ("t,x,y,p\n0.001,9x,1,1\n" + ROWS, "line 2"),
        ("t;x;y;p\n1,234;1;1;1\n2,345;1;1;0\n", "decimals or thousands"),
        (CLEAN + "#DIV/0!,1,1,1\n" + ROWS, "line 5"),
        (ROWS.replace("\n", ",7\n"), "5 unnamed columns"),
        (CLEAN.replace("96", "96.5"), "whole numbers"),
        (CLEAN + "nan,1,1,1\n", "not a number"),
        ("".join(f"{i * 20.5} 3 4 1\n" for i in range(30)), "t_s, t_ms or t_us"),
    ],
)
def test_ambiguous_or_faulty_text_names_the_cause(tmp_path, content, cause):
    with pytest.raises(OddspikeError, match=cause):
        read(saved(tmp_path, content))
