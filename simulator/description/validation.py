"""Turning a failed validation into one message, with its key and the nearest valid choice."""

import re
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from oddspike.errors import unknown_choice


def explain(error: ValidationError, root: type[BaseModel]) -> str:
    """Describe the first validation error in ``error``, which the model ``root`` raised."""
    problems = error.errors()
    first = problems[0]
    path = [key for key in first["loc"] if isinstance(key, str) and "[" not in key]
    key_path = ".".join(path)
    if first["type"] == "extra_forbidden":
        cause = str(unknown_choice("key", path[-1], _table_at(root, path[:-1]).model_fields))
    elif first["type"] == "literal_error" and isinstance(first["input"], str):
        expected = " ".join(p["msg"] for p in problems if p["input"] == first["input"])
        choices = re.findall(r"'([^']+)'|\b(\d+)\b", expected)
        cause = str(unknown_choice("value", first["input"], map("".join, choices)))
    elif first["type"] == "value_error":
        cause = first["msg"].removeprefix("Value error, ")
    elif first["type"] == "missing":
        cause = "this key is needed"
    elif first["type"] in ("model_type", "dict_type"):
        cause = f"write this as a table, with keys of its own, not as {first['input']!r:.60}"
    else:
        should = first["msg"].replace("Input", "the value").replace("tuple", "list")
        cause = f"{should}, not {first['input']!r:.60}"
    return f"{key_path + ': ' if key_path else ''}{cause.rstrip('.')}."


def _table_at(table: type[BaseModel], path: list[str]) -> type[BaseModel]:
    """The model of the table at a path, passing over the names that users choose."""
    keys = iter(path)
    for key in keys:
        annotation = table.model_fields[key].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(keys, None)
        table = _models_in(annotation)[0]
    return table


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if arguments := get_args(annotation):
        return [model for argument in arguments for model in _models_in(argument)]
    return [annotation] if hasattr(annotation, "model_fields") else []
