"""Scenarios from TOML files and built-in names, with overrides."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oddspike.errors import OddspikeError, unknown_choice
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.description.validation import explain
from oddspike.toml import parse_toml, read_toml

FOLDER = Path(__file__).parents[1] / "scenarios"
BENCHMARK = ("conveyor", "plaza", "lanes", "swarm")
BUILT_IN = (*BENCHMARK, *sorted({path.stem for path in FOLDER.glob("*.toml")} - {*BENCHMARK}))
_NAMED_TABLES = ("objects", "figures", "vehicles", "anomalies")

Overrides = Mapping[str, Any] | Iterable[str]
"""Dotted keys with their values, or texts of the form ``key.path=value``."""


def template(name: str) -> str:
    """A built-in scenario's commented TOML."""
    if name.lower() not in BUILT_IN:
        raise unknown_choice("scenario", name, BUILT_IN)
    return (FOLDER / f"{name.lower()}.toml").read_text("utf-8")


def load_scenario(source: Scenario | Path | str, overrides: Overrides | None = None) -> Scenario:
    """Load and validate a scenario.

    Args:
        source: a built-in name, the path of a TOML file, or a ``Scenario`` to change.
        overrides: values by dotted key, or texts such as ``"camera.width=346"``.

    Raises:
        OddspikeError: names the first invalid key, and the nearest valid choice.
    """
    if isinstance(source, Scenario):
        label, content = source.name, source.model_dump(mode="json", exclude_defaults=True)
    elif str(source).lower() in BUILT_IN and not Path(source).is_file():
        label, content = str(source), parse_toml(template(str(source)))
    else:
        label, content = str(source), _read(Path(source))
    for key, value in _pairs(overrides or ()):
        _assign(content, key, value)
    try:
        return Scenario.model_validate(content)
    except ValidationError as error:
        raise OddspikeError(f"{label}: {explain(error, Scenario)}") from None


def _read(path: Path) -> dict[str, Any]:
    if not (path.suffix or path.exists()):
        raise unknown_choice("scenario", str(path), BUILT_IN)
    content = read_toml(path)
    content.setdefault("name", path.stem)
    if isinstance(meshes := content.get("meshes"), dict):
        content["meshes"] = {k: str((path.parent / str(v)).absolute()) for k, v in meshes.items()}
    if "extends" not in content:
        return content
    try:
        base = parse_toml(template(str(content.pop("extends"))))
    except OddspikeError as error:
        raise OddspikeError(f"{path}: extends: {error}") from None
    return _merged(base, content)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    return [_parse(text) for text in ([overrides] if isinstance(overrides, str) else overrides)]


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise OddspikeError(f"cannot read the setting {text!r}. Write it as in camera.width=346.")
    try:
        return key, parse_toml(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value


def _assign(content: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. In a list of tables, such as a kind's variants, it is set in each."""
    *parents, last = key.split(".")
    if len(parents) > 1 and parents[0] in _NAMED_TABLES:
        known = content.get(parents[0])
        if isinstance(known, dict) and parents[1] not in known:  # more likely a typo than a new one
            raise OddspikeError(
                f"cannot set {key}: {unknown_choice('name', parents[1], known)} "
                f"To add one, give it whole: {parents[0]}.{parents[1]}={{key=value}}."
            )
    tables = [content]
    for parent in parents:
        children = [table.setdefault(parent, {}) for table in tables]
        tables = [item for c in children for item in (c if isinstance(c, list) else [c])]
        if not all(isinstance(table, dict) for table in tables):
            raise OddspikeError(f"cannot set {key}: {parent} is a value, not a table.")
    for table in tables:
        table[last] = value
