import inspect
import json
import signal
import subprocess
import sys

import pytest

from oddspike import __version__, pipeline
from oddspike.cli.commands import commands

SCRIPT = "import sys; from oddspike.cli import main; "


def test_help_loads_no_numerical_library():
    script = SCRIPT + "main(['--help']); print({'numpy', 'pydantic'} & set(sys.modules))"
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert out.splitlines()[-1] == "set()"
    assert all(f"  {name} " in out for name in commands.commands)


def test_version(oddspike_command):
    assert __version__ in oddspike_command("--version").out


@pytest.mark.parametrize("name", commands.commands)
def test_each_option_is_a_parameter_of_the_verb_with_its_default(name):
    command = commands.commands[name]
    parameters = inspect.signature(getattr(pipeline, name)).parameters
    defaults = command.make_context(name, [], resilient_parsing=True).params
    for option in command.params:
        if option.name != "as_json" and not option.required:
            assert (defaults[option.name] or None) == (parameters[option.name].default or None)
    assert {option.name for option in command.params} - {"as_json"} <= set(parameters)


def test_json_is_alone_on_stdout_and_notes_go_to_stderr_once(
    tmp_path, write_site, oddspike_command, monkeypatch
):
    train = pipeline.train
    monkeypatch.setattr(pipeline, "train", lambda **given: print("chatter") or train(**given))
    folder = write_site(tmp_path / "d", sized=False)
    outcome = oddspike_command(
        "train", folder, "-o", tmp_path / "m", "--model=event-rate", "--json"
    )
    assert outcome.json()["sensor_size"] == [40, 32, 2]
    chatter, note = outcome.err.splitlines()
    assert (chatter, note[:15]) == ("chatter", "oddspike: note:")


def test_detect_prints_each_alarm_then_a_summary(site, site_models, oddspike_command):
    words = ["detect", site_models("event-rate"), site / "test/odd0.npz"]
    (alarm,) = oddspike_command(*words, "--json").json()["alarms"]
    first, last = oddspike_command(*words).out.splitlines()
    assert first.split()[:6] == ["alarm", "1.00", "s", "to", "2.00", "s"]
    assert first.endswith(f"x={alarm['x_px']} y={alarm['y_px']}")
    assert last.startswith("1 alarm(s) in 2 s, covering 50.0%")


def test_evaluate_keeps_its_stable_keys(site, site_models, oddspike_command):
    result = oddspike_command("evaluate", site_models("event-rate"), site, "--json").json()
    assert {"auroc", "ap", "eer", "f1", "ops_per_50ms", "by_kind"} <= set(result)
    assert {"auroc", "ap", "eer", "f1"} <= set(result["by_kind"]["cross"])


def test_settings_and_sizes_are_parsed(oddspike_command, monkeypatch):
    monkeypatch.setattr(pipeline, "train", lambda **given: given)
    words = ["--set", "a=3", "--set", "b = 1e-3", "--set", "c=[1, 2]", "--set", "d=x=y"]
    given = oddspike_command("train", "d", "-o", "m", *words, "--sensor-size", "346X260", "--json")
    assert given.json()["settings"] == {"a": 3, "b": 0.001, "c": [1, 2], "d": "x=y"}
    assert given.json()["sensor_size"] == [346, 260]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", ["train"]),
        ("train SITE", ["--out"]),
        ("train SITE -o m --sensor-size 346", ["346x260"]),
        ("train SITE -o m --set a", ["KEY=VALUE"]),
        ("train SITE -o m --model evna", ["evan"]),
        ("train missing -o m", ["missing", "does not exist"]),
        ("train SITE/train -o m", ["train/"]),
        ("train SITE -o empty.npz/m --model event-rate", ["empty.npz"]),
        ("detect missing SITE/test/odd0.npz", ["missing", "does not exist"]),
        ("detect SITE/test/odd0.npz MODEL", ["odd0.npz", "folder"]),
        ("detect MODEL missing.npz", ["missing.npz"]),
        ("detect MODEL empty.npz", ["empty.npz"]),
        ("detect MODEL SITE", ["folder"]),
        ("detect MODEL SITE/test/odd0.npz --engine gpu", ["gpu", "fast"]),
        ("evaluate MODEL SITE --split val", ["val"]),
        ("evaluate SITE SITE", ["not an oddspike model"]),
        ("recalibrate MODEL . -o m", ["empty.npz"]),
        ("run conveyer -o r", ["conveyor"]),
        ("run missing.toml -o r", ["missing.toml"]),
        ("run SITE -o r --set speed=2", ["dataset folder"]),
        ("run SITE -o r --baseline evna", ["evan"]),
        ("run SITE -o r --target loihi3", ["loihi2"]),
        ("run SITE -o empty.npz", ["empty.npz"]),
        ("run -o r --set speed=-1", ["speed"]),
        ("sweep missing.toml -o s", ["missing.toml"]),
        ("scenario conveyer", ["conveyor"]),
        ("simulate missing.toml -o d", ["missing.toml"]),
        ("info empty.npz", ["empty.npz"]),
        ("report missing", ["missing"]),
    ],
)
def test_a_mistake_is_a_short_message_and_leaves_nothing(
    tmp_path, site, site_models, oddspike_command, monkeypatch, line, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.npz").touch()
    model = str(site_models("event-rate"))
    given = [word.replace("SITE", str(site)).replace("MODEL", model) for word in line.split()]
    outcome = oddspike_command(*given)
    assert outcome.refused(*words), outcome
    assert [path.name for path in tmp_path.iterdir()] == ["empty.npz"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_cleanly(tmp_path, site, number):
    script = SCRIPT + (
        "import signal; from oddspike.models.controls.event_rate import EventRate;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"EventRate.fit = lambda *_: signal.raise_signal({number:d}); sys.exit(main(sys.argv[1:]))"
    )
    words = ["train", site, "--out", tmp_path / "m", "--model", "event-rate"]
    ended = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.strip()) == (128 + number, "oddspike: stopped.")
    assert not list(tmp_path.iterdir())


def test_output_is_utf8_whatever_the_code_page(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    words = [sys.executable, "-m", "oddspike.cli", "scenario", "antshapes"]
    assert "σ" in subprocess.check_output(words).decode("utf-8")


def test_a_built_in_scenario_is_a_template_that_simulates(tmp_path, oddspike_command):
    (tmp_path / "mine.toml").write_text(oddspike_command("scenario", "lanes").out)
    brief = ["train_s=0.1", "clip_s=0.1", "clips_per_kind=0", "normal_clips=0"]
    words = [word for key in brief for word in ("--set", f"dataset.{key}")]
    made = oddspike_command("simulate", tmp_path / "mine.toml", "--out", tmp_path / "d", *words)
    assert made.status == 0, made.err
    (clip,) = (tmp_path / "d/train").iterdir()
    assert oddspike_command("convert", clip, tmp_path / "a.aedat4").status == 0
    described = json.loads(oddspike_command("info", tmp_path / "a.aedat4", "--json").out)
    assert (described["width"], described["events"] > 0) == (128, True)
