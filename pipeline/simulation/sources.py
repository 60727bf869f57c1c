"""What a run or a sweep works on: a dataset folder, or a scenario to simulate."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from oddspike.data.datasets.folder import has_splits
from oddspike.errors import OddspikeError
from oddspike.models.registry import find_model
from oddspike.pipeline.storage.workspace import key_of
from oddspike.simulator.description.loading import BUILT_IN
from oddspike.simulator.description.scenario import Scenario


def is_built_in(source: Path | str, beside: Path = Path()) -> bool:
    """A dataset or file of the user's comes before a built-in scenario of the same name."""
    path = beside / source
    return str(source).lower() in BUILT_IN and not (path.is_file() or has_splits(path))


def is_dataset(source: Path | str, beside: Path = Path()) -> bool:
    """Whether this names a folder of data, rather than a scenario."""
    path = beside / source
    if is_built_in(source, beside):
        return False
    if not path.exists() and not path.suffix:
        raise OddspikeError(
            f"{str(source)!r} is no dataset folder, scenario file or built-in scenario. "
            f"Built in are: {', '.join(BUILT_IN)}."
        )
    return path.is_dir()


def needs_labels(models: Iterable[str]) -> bool:
    """Whether a simulation must make the validation split, which supervised models learn from."""
    return any(find_model(name).supervised for name in models)


def scenario_key(scenario: Scenario) -> str:
    """Changes with anything that changes the events, a mesh file's contents too."""
    meshes = {
        k: hashlib.sha256(path.read_bytes()).hexdigest() for k, path in scenario.meshes.items()
    }
    return key_of(scenario=scenario.model_dump(mode="json") | {"meshes": meshes})
