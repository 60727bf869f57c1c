"""Starting, talking to and ending the process in which Lava runs."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import IO, Any

from oddspike.errors import OddspikeError

_WATCH_INTERVAL_S = 0.5
_SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Lava makes large arrays at every step. Have glibc keep their memory, not map it anew.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
# A group, not a session: Linux shares the CPU between sessions without regard to `nice`.
_START = (
    "import os, sys; os.setpgid(0, 0); sys.path[:] = sys.argv[2:]; "
    "from oddspike.deploy.lava.worker import main; main(list(map(int, sys.argv[1].split())))"
)


class Session:
    """A fresh interpreter, because Lava forks, which is not safe after torch has run threads."""

    def __init__(self, n_reports: int) -> None:
        ours, theirs = zip(*(Pipe() for _ in range(1 + n_reports)), strict=True)
        descriptors = [pipe.fileno() for pipe in theirs]
        self._pipes, self._log = ours, tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, " ".join(map(str, descriptors)), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=descriptors,
            env=os.environ | _SETTINGS,
        )
        self.pid = self._process.pid
        self.close = weakref.finalize(self, _end, os.getpid(), self._process, ours, self._log)
        for pipe in theirs:
            pipe.close()

    def send(self, message: Any) -> None:
        with self._ending_on_failure():
            self._require_leader()
            self._pipes[0].send(message)

    def receive(self, report: int) -> Any:
        with self._ending_on_failure():
            while not self._pipes[1 + report].poll(_WATCH_INTERVAL_S):
                self._require_leader()
            return self._pipes[1 + report].recv()

    def _require_leader(self) -> None:
        if self._process.poll() is not None:
            raise EOFError

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        if not self.close.alive:
            raise OddspikeError("this Lava engine has ended. Start another.")
        try:
            yield
        except (EOFError, OSError) as error:
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip()
            self.close()
            raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", said, re.MULTILINE)
            cause = raised[-1] if raised else "one of its processes was killed"
            raise OddspikeError(
                f"Lava stopped: {cause}. If memory ran out, use a smaller network or the fast "
                "engine, which gives the same spikes."
            ) from RuntimeError(said or error)
        except BaseException:
            self.close()
            raise


def _end(
    owner: int, process: subprocess.Popen, pipes: tuple[Connection, ...], log: IO[bytes]
) -> None:
    if os.getpid() != owner:  # a forked copy of the engine is being collected
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if process.returncode is None:
            os.kill(process.pid, signal.SIGKILL)  # it may not have made its group yet
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    log.close()
    for pipe in pipes:
        pipe.close()
