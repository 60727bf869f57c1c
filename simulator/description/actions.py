"""The keyframe scripts that ship with oddspike."""

from functools import cache
from pathlib import Path

from oddspike.simulator.description.groups import Action
from oddspike.toml import read_toml


@cache
def built_in_actions() -> dict[str, Action]:
    tables = read_toml(Path(__file__).with_name("actions.toml"))
    return {name: Action(**table) for name, table in tables.items()}
