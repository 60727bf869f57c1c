"""A model's own settings, which ``FitOptions.settings`` overrides by name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from oddspike.errors import OddspikeError, unknown_choice

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Subclasses list their fields, each with a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def overridden(self: S, overrides: Mapping[str, Any]) -> S:
        """A checked copy with some fields changed."""
        known = self.model_dump()
        for name in overrides.keys() - known.keys():
            if not known:
                raise OddspikeError(f"this model has no settings, but {name!r} was given.")
            raise unknown_choice("setting", name, known)
        try:
            return self.model_validate(known | dict(overrides))
        except ValidationError as error:
            first = error.errors()[0]
            raise OddspikeError(
                f"the setting {first['loc'][0]} cannot be {first['input']!r}. {first['msg']}."
            ) from error
