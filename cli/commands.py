"""The commands. Each hands its options to the verb of its name, and prints the result."""

import gc
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click
from click import argument, option

from oddspike import __version__, pipeline
from oddspike.cli import options, printing

FAILED_STATUS = 1


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Start with: oddspike run --out first",
)
@click.version_option(__version__)
def commands() -> None:
    """Anomaly detection for event cameras, from simulated scene to neuromorphic chip."""


def _imported(verb: str) -> Callable[..., Any]:
    """Imports make many objects and no garbage, and looking for some slows the start."""
    gc.disable()
    try:
        return getattr(pipeline, verb)
    finally:
        gc.enable()


def _call(verb: str, show: Callable[[Any], str], as_json: bool, **given: Any) -> Any:
    with redirect_stdout(sys.stderr):  # libraries print too, and stdout is for the result
        result = _imported(verb)(**given)
    click.echo(json.dumps(result, allow_nan=False) if as_json else show(result))
    return result


@commands.command()
@argument("source", metavar="[SCENARIO|DATA]", default="conveyor")
@options.out("DIR", "The folder for the report, the model and the results.")
@options.model_name
@option(
    "--baseline",
    "baselines",
    multiple=True,
    metavar="NAME",
    help="A model to compare with, or 'none'. May be repeated. [default: three]",
)
@option("--full", is_flag=True, help="Use the benchmark's data and training, not shortened ones.")
@option("--effort", type=float, metavar="X", help="Scales every model's training.")
@option("--seed", type=int, metavar="N", help="For the scenario and the training. [default: 0]")
@options.false_alarms
@options.scenario_overrides
@options.target
@options.cores
@options.sensor_size
@options.resize
@options.workers
@options.force
@options.as_json
def run(baselines: tuple[str, ...], **given: Any) -> int:
    """Simulate, train, evaluate, deploy and report.

    SCENARIO is a built-in name (conveyor by default) or a TOML file, and DATA a dataset folder.
    After an interruption, the same command resumes.
    """
    chosen = [name for name in baselines if name != "none"] if baselines else None
    result = _call("run", partial(printing.run, given["out"]), baselines=chosen, **given)
    differs = (result["deploy"] or {}).get("spike_mismatches")
    return FAILED_STATUS if differs or "deploy" in result["failed"] else 0


@commands.command()
@argument("name", required=False)
def scenario(name: str | None) -> None:
    """Print a built-in scenario's TOML, to start your own from."""
    click.echo(pipeline.scenario(name), nl=False)


@commands.command()
@argument("scenario")
@options.out("DATA", "The dataset folder to make.")
@option("--seed", type=int, metavar="N", help="Fixes every event. [default: the scenario's]")
@option("--renderer", default="numba", metavar="numba|pyrender", help="What draws the frames.")
@option("--layout", default="oddspike", metavar="oddspike|antshapes", help="The folder's form.")
@option("--val", is_flag=True, help="Also make the labelled validation split.")
@options.scenario_overrides
@options.workers
@options.scheduler
@options.force
@options.as_json
def simulate(**given: Any) -> None:
    """Make a labelled dataset from a TOML file or a built-in name."""
    _call("simulate", printing.fields, **given)


@commands.command()
@argument("file")
@options.sensor_size
@options.time_unit
@options.camera
@options.as_json
def info(**given: Any) -> None:
    """Describe a recording."""
    _call("info", printing.fields, **given)


@commands.command()
@argument("source", metavar="IN")
@argument("out")
@options.sensor_size
@options.time_unit
@options.camera
@options.force
@options.as_json
def convert(**given: Any) -> None:
    """Write a recording in the format of OUT's extension."""
    _call("convert", printing.fields, **given)


@commands.command()
@argument("file")
@options.out("X.gif", "The animation to write.")
@option("--model", metavar="MODEL", help="Lay this model's map, score and alarms over it.")
@options.engine
@option("--start-s", default=0.0, metavar="S", help="Seconds from the recording's start.")
@option("--duration-s", type=float, metavar="S", help="[default: to the end]")
@option("--frame-ms", type=float, metavar="MS", help="The events in a frame. [default: 50]")
@options.sensor_size
@options.time_unit
@options.camera
@options.resize
@options.force
@options.as_json
def view(**given: Any) -> None:
    """Animate a recording, with its truth or a model's scores."""
    _call("view", printing.fields, **given)


@commands.command()
@argument("data")
@options.out("MODEL", "The model folder to make.")
@options.model_name
@options.seed
@options.false_alarms
@option("--effort", default=1.0, metavar="X", help="Scales the amount of training.")
@options.model_settings
@options.target
@options.cores
@options.sensor_size
@options.time_unit
@options.camera
@options.resize
@options.force
@options.as_json
def train(**given: Any) -> None:
    """Learn what is normal from the recordings in DATA/train.

    A fifth of them is set aside for the threshold, and never trained on.
    """
    _call("train", printing.model, **given)


@commands.command()
@argument("model")
@argument("normal", nargs=-1, required=True)
@options.out("MODEL", "The model folder to make.")
@option("--false-alarms-per-min", type=float, metavar="RATE", help="[default: the model's]")
@options.sensor_size
@options.time_unit
@options.camera
@options.resize
@options.force
@options.as_json
def recalibrate(**given: Any) -> None:
    """Set a model's threshold anew, without training.

    NORMAL are recordings of normal activity, or folders of them, that it did not train on.
    """
    _call("recalibrate", printing.model, **given)


@commands.command()
@argument("model")
@argument("file")
@option("--scores", metavar="OUT.csv", help="Also write the score of every 50 ms.")
@options.engine
@options.sensor_size
@options.time_unit
@options.camera
@options.resize
@options.force
@options.as_json
def detect(**given: Any) -> None:
    """Score a recording, and print its alarms as they occur."""
    stdout = sys.stdout

    def tell(alarm: dict[str, Any]) -> None:
        click.echo(printing.alarm(alarm), stdout)

    _call("detect", printing.detection, on_alarm=None if given["as_json"] else tell, **given)


@commands.command()
@argument("model")
@argument("data")
@option("--split", default="test", metavar="test|val", help="The recordings to score.")
@options.engine
@options.sensor_size
@options.time_unit
@options.camera
@options.resize
@options.as_json
def evaluate(**given: Any) -> None:
    """Measure a model on the labelled recordings in DATA/test."""
    _call("evaluate", printing.evaluation, **given)


@commands.command()
@argument("model")
@argument("data")
@options.target
@option("--steps", type=int, metavar="N", help="How many steps to verify in stock Lava.")
@options.sensor_size
@options.resize
@options.as_json
def deploy(**given: Any) -> int:
    """Verify a spiking model in Lava, and map it onto a chip."""
    return FAILED_STATUS if _call("deploy", printing.deployment, **given)["spike_mismatches"] else 0


@commands.command()
@argument("model")
@option("--format", metavar="onnx|nir", help="[default: by FILE's extension]")
@options.out("FILE", "The file to write.")
@options.force
@options.as_json
def export(**given: Any) -> None:
    """Write a model's network as ONNX or NIR."""
    _call("export", printing.fields, **given)


@commands.command()
@argument("folder", metavar="DIR")
@options.as_json
def report(**given: Any) -> None:
    """Rebuild the report of a run or a sweep."""
    _call("report", printing.fields, **given)


@commands.command()
@argument("file")
@options.out("DIR", "The folder for the trials, the table and the report.")
@option("--model", "models", multiple=True, metavar="NAME", help="Only this model's trials.")
@option("--scenario", "scenarios", multiple=True, metavar="NAME", help="Only this scenario's.")
@option("--seed", "seeds", type=int, multiple=True, metavar="N", help="Only this seed's.")
@option("--data", metavar="ROOT", help="Use ROOT/NAME, where it exists, for a scenario NAME.")
@option("--target", metavar="loihi1|loihi2|FILE", help="The chip. [default: the file's, or loihi2]")
@options.cores
@options.workers
@options.scheduler
@option("--force", is_flag=True, help="Make the chosen trials again, even if they are finished.")
@options.as_json
def sweep(**given: Any) -> int:
    """Run a TOML grid of scenarios, models and seeds.

    Finished trials are kept and reused. --model, --scenario and --seed may be repeated; the table
    always covers every finished trial of the grid.
    """
    result = _call("sweep", partial(printing.sweep, given["out"]), **given)
    return FAILED_STATUS if result["this_time"]["failed"] else 0
