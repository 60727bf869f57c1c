"""The keyframe scripts that ship with oddspike."""

import sys
from functools import cache
from pathlib import Path

from oddspike.simulator.groups import Action

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["built_in_actions", "tomllib"]


@cache
def built_in_actions() -> dict[str, Action]:
    tables = tomllib.loads(Path(__file__).with_name("actions.toml").read_text("utf-8"))
    return {name: Action(**table) for name, table in tables.items()}
