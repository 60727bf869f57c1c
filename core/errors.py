"""What oddspike raises and warns with."""

import difflib
import warnings
from collections.abc import Iterable


class OddspikeError(Exception):
    """A problem that the user can mend. The message names the file, the cause and the fix."""


class OddspikeWarning(UserWarning):
    """Something that the user should know about a result that is still right."""


def notify(message: str) -> None:
    """Tell the user about their data; the command line prints it as a note."""
    warnings.warn(message, OddspikeWarning, stacklevel=2)


def unknown_choice(what: str, given: str, choices: Iterable[str]) -> OddspikeError:
    """The error for a name that is not in a table, with the nearest one that is."""
    names = list(choices)
    nearest = difflib.get_close_matches(given.lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return OddspikeError(f"unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}.")
