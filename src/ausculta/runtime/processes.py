"""Worker processes, for tasks that hold the GIL or depend on a library's global state."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import ParamSpec, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from ausculta.runtime.runner import Runner

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def open_process_runner(runner: Runner) -> Iterator[Runner]:
    """Yield a copy of `runner` backed by a process pool, or `runner` itself if it has a cluster or one worker."""
    if runner.cluster is not None or runner.worker_count == 1:
        yield runner
        return
    with _open_process_pool(runner.worker_count) as pool:
        yield replace(runner, cluster=pool)


def run_in_subprocess(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function(*args, **kwargs)` in a new single-threaded process, and return its result."""
    with _open_process_pool(1) as pool:
        return pool.submit(function, *args, **kwargs).result()


@contextmanager
def _open_process_pool(worker_count: int) -> Iterator[Executor]:
    # Unlike the standard library's pool, loky does not re-execute the user's main script in each worker.
    with ProcessPoolExecutor(
        worker_count, initializer=_initialise_worker, initargs=(os.getpid(),), env=_SINGLE_THREAD_ENVIRONMENT
    ) as pool:
        _start_workers_ignoring_sigint(pool)
        yield pool


def _start_workers_ignoring_sigint(pool: Executor) -> None:
    """Spawn the workers with SIGINT ignored. They inherit that, so Ctrl-C during their imports prints no traceback."""
    if threading.current_thread() is threading.main_thread():
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            pool.submit(int)
        finally:
            signal.signal(signal.SIGINT, previous_handler)


def _initialise_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when process `parent_pid` terminates, even by SIGKILL."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # On Windows a worker's parent may be a launcher, and its PID never changes.
        threading.Thread(target=exit_when_orphaned, daemon=True).start()
