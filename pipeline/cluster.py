"""Running independent jobs on Dask: a local cluster that starts by itself, or the user's own."""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from oddspike.errors import OddspikeError, OddspikeWarning, notify

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60
WORKER_BYTES = 1_500_000_000
_LOCAL_CONFIG: dict[str, Any] = {
    # Dask's setting makes malloc return every large array to the system, which slows training.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
_ONE_AT_A_TIME = threading.Lock()
"""The threads of a user's worker would share torch's random numbers and the CPU clock."""
_Outcome = tuple[Any, list[str]]
"""A job's result or error, and its notes, which would be lost in a worker's log."""


def default_workers() -> int:
    """One for each core that there is memory for, within any limits of our container."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return max(min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES), 1)


def run_jobs(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    workers: int | None = None,
    scheduler: str | None = None,
    keep_going: bool = False,
) -> Generator[tuple[int, Any], None, None]:
    """Call ``function(*job)`` for each job; yield its index and its result as it finishes.

    They run on the Dask ``scheduler`` at that address, or else on ``workers`` local processes; one
    worker is this process. A job that fails raises its error, or, with ``keep_going``, yields it.
    A job whose worker dies is run again, and fails only if it also ends a worker when run alone.
    """
    if workers is not None and workers < 1:
        raise OddspikeError(f"the number of workers must be at least 1, not {workers}.")
    if not jobs:
        return
    n_workers = 1 if len(jobs) == 1 else min(workers or default_workers(), len(jobs))
    with ExitStack() as stack:
        if scheduler is None and n_workers == 1:
            outcomes: Any = ((i, _attempt(function, job)) for i, job in enumerate(jobs))
        else:
            address = scheduler or stack.enter_context(_local(n_workers))
            outcomes = _gather(stack.enter_context(_connected(address)), function, jobs)
        for index, (result, notes) in outcomes:
            for note in notes:
                notify(note)
            if isinstance(result, Exception) and not keep_going:
                raise result
            yield index, result


def _attempt(function: Callable[..., Any], job: tuple[Any, ...]) -> _Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OddspikeWarning)
        try:
            result = function(*job)
        except Exception as error:
            result = error
    return result, [str(note.message) for note in caught if note.category is OddspikeWarning]


def _gather(
    client: Any, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]
) -> Iterator[tuple[int, _Outcome]]:
    """Each job's outcome.

    When a worker dies, Dask blames the jobs that were waiting there as well as the one that ran. So
    a job that it gives up on fails only if it also ends its worker when it runs alone.
    """
    suspects = []
    for index, outcome in _together(client, function, dict(enumerate(jobs))):
        if outcome is None:
            suspects.append(index)
        else:
            yield index, outcome
    cause = "every worker that took this job died, perhaps for lack of memory, even with no other"
    for index in suspects:
        [(_, outcome)] = _together(client, function, {index: jobs[index]})
        yield index, outcome or (OddspikeError(f"{cause} job of ours running."), [])


def _together(
    client: Any, function: Callable[..., Any], jobs: dict[int, tuple[Any, ...]]
) -> Iterator[tuple[int, _Outcome | None]]:
    """Submit the jobs at once. One that Dask gives up on, as its workers died, has no outcome."""
    from distributed import KilledWorker, as_completed

    futures = {
        client.submit(_Job(function, job), pure=False, priority=-index): index
        for index, job in jobs.items()
    }
    for future in as_completed(futures, loop=client.loop):
        if future.cancelled():
            raise OddspikeError("the Dask scheduler went away. Run the command again to resume.")
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = None
        # Dask would run a finished job again if the worker that holds its result died.
        future.release()
        yield futures[future], outcome


class _Job:
    """Keeps arguments from Dask, which takes a tuple that begins with a function for a task."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self) -> _Outcome:
        with _ONE_AT_A_TIME:
            return _attempt(self._function, self._arguments)


@contextmanager
def _local(n_workers: int) -> Iterator[str]:
    """Start a cluster in an interpreter of its own, and give its scheduler's address.

    Workers spawned from this process would first run the user's script again.
    """
    code = "import sys; sys.path[:] = sys.argv[2:]; "
    code += f"from {__name__} import _serve; _serve(int(sys.argv[1]))"
    quiet = "-Wignore:resource_tracker"  # which frees the semaphores of workers that were stopped
    with subprocess.Popen(
        [sys.executable, quiet, "-c", code, str(n_workers), *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that a terminal's Ctrl-C reaches this process alone
    ) as server:
        try:
            if not (address := server.stdout and server.stdout.readline().strip()):
                raise OddspikeError("the local Dask cluster did not start. Use --workers 1.")
            yield address
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def _serve(n_workers: int) -> None:
    """Print the address of a new cluster, and keep it until the parent process closes stdin."""

    def end_with_parent() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGTERM)

    (watcher := threading.Thread(target=end_with_parent, daemon=True)).start()
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what jobs print goes to stderr

    import dask
    from distributed import LocalCluster

    dask.config.set(_LOCAL_CONFIG)
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        # Without an address, the scheduler's web server takes port 8787 even when it is off.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        dashboard_address=None,
        memory_limit=0,
        silence_logs=logging.CRITICAL + 1,
        env={"ODDSPIKE_PROGRESS": "0"},
    )
    print(cluster.scheduler_address, file=parent, flush=True)
    watcher.join()


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OddspikeError(
            f"no Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "or leave out --scheduler."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise OddspikeError(
                f"the Dask scheduler at {address} has no worker. "
                f"Start one with `dask worker {address} --nthreads 1`."
            ) from error
        yield client
