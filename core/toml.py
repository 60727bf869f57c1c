"""Reading files of settings."""

import sys
from pathlib import Path
from typing import Any

from oddspike.errors import OddspikeError

if sys.version_info >= (3, 11):
    from tomllib import loads as parse_toml
else:
    from tomli import loads as parse_toml

MAX_FILE_BYTES = 1 << 20


def read_toml(path: Path) -> dict[str, Any]:
    """Read a user's TOML file."""
    if not path.is_file():
        raise OddspikeError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OddspikeError(f"{path} is over 1 MB, too large for settings. Give a TOML file.")
    try:
        return parse_toml(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise OddspikeError(f"{path} is not UTF-8 text. Save it as UTF-8 TOML.") from None
    except (ValueError, RecursionError) as error:
        raise OddspikeError(f"{path} is not valid TOML: {error}.") from None
