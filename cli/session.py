"""How a command begins and ends: notes, errors, signals and the exit status."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from oddspike.cli.commands import commands
from oddspike.errors import OddspikeError, OddspikeWarning

MISTAKE_STATUS = 2
MAX_DEFAULT_THREADS = 2
_FIXES = {
    errno.ENOSPC: "Free some space, or write elsewhere.",
    errno.EDQUOT: "Free some space, or write elsewhere.",
    errno.EACCES: "Check its permissions, or choose another place.",
    errno.EROFS: "Choose a place that can be written to.",
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that drafts and child processes are cleared away."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    os.environ.setdefault("OMP_NUM_THREADS", str(_default_threads()))
    # By default torch's threads spin while they wait: beside a busy program, ten times as slow.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a printed scenario is TOML, which is UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(200_000)  # numba's start makes many objects, and no garbage
    atexit.register(_skip_last_collection)
    try:
        with _notes(), _stoppable():
            return commands.main(argv, "oddspike", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return MISTAKE_STATUS
    except (click.Abort, KeyboardInterrupt) as error:
        _say("stopped.")
        terminated = isinstance(error.__cause__ or error, _Terminated)
        return 128 + (signal.SIGTERM if terminated else signal.SIGINT)
    except OddspikeError as error:
        _say(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fix = _FIXES.get(error.errno or 0, "Check the path and the disk.")
        _say(f"error: {where}{error.strerror or error}. {fix}")
    except MemoryError:
        _say("error: out of memory. Use shorter recordings, or a machine with more.")
    return MISTAKE_STATUS


def _default_threads() -> int:
    """torch and BLAS would take every core of the host, however few a container may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_THREADS)


def _skip_last_collection() -> None:
    """Spare a short command the search for garbage at exit. torch would report it as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _say(text: str) -> None:
    click.echo(f"oddspike: {text}", err=True)


@contextmanager
def _notes() -> Iterator[None]:
    """Print each of our warnings once, as a plain line."""
    said: set[str] = set()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, OddspikeWarning):
            usual(message, category, *where, **more)
        elif str(message) not in said:
            said.add(str(message))
            _say(f"note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", OddspikeWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _stoppable() -> Iterator[None]:
    own_pid = os.getpid()

    def stop(number: int, _: object) -> None:
        if os.getpid() != own_pid:  # a forked child, such as Lava's, must not run our clean-up
            os._exit(128 + number)
        raise _Terminated

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
