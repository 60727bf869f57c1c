"""Options that several commands share. Each is named as the verb's parameter is."""

import json
import re
from collections.abc import Callable
from typing import Any

import click


def _size(_context: object, _option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×,*]\s*(\d{1,9})\s*", text)):
        raise click.BadParameter(f"write the width and height as in 346x260, not {text!r}.")
    return int(match[1]), int(match[2])


def _settings(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise click.BadParameter(f"write it as KEY=VALUE, not {text!r}.")
        try:
            settings[key] = json.loads(value)
        except (ValueError, RecursionError):
            settings[key] = value
    return settings


def out(metavar: str, what: str) -> Callable[..., Any]:
    return click.option("--out", "-o", required=True, metavar=metavar, help=what)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
force = click.option("--force", is_flag=True, help="Replace an earlier result.")
engine = click.option(
    "--engine", metavar="fast|lava|torch|onnx", help="What runs the model. [default: its fastest]"
)
sensor_size = click.option(
    "--sensor-size", metavar="WxH", callback=_size, help="For files that state no size."
)
time_unit = click.option(
    "--time-unit", metavar="s|ms|us|ns", help="For tables that state no unit of time."
)
camera = click.option(
    "--camera", type=int, metavar="N", help="For files of several cameras, counted from 0."
)
resize = click.option(
    "--resize", is_flag=True, help="Rescale recordings of another size to the model's."
)
model_name = click.option("--model", default="snn", metavar="NAME", help="The method to train.")
seed = click.option("--seed", default=0, metavar="N", help="Fixes every random choice.")
false_alarms = click.option(
    "--false-alarms-per-min", default=1.0, metavar="RATE", help="What the threshold aims for."
)
model_settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    help="Change one of the model's settings. May be repeated.",
)
scenario_overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a key of the scenario, as in camera.width=346. May be repeated.",
)
target = click.option(
    "--target", default="loihi2", metavar="loihi1|loihi2|FILE", help="The chip that it is for."
)
cores = click.option(
    "--cores", type=int, metavar="N", help="The most that snn may use. [default: one chip's]"
)
workers = click.option(
    "--workers", type=int, metavar="N", help="Local processes. [default: one for each core]"
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Use this Dask scheduler, not a local cluster."
)
