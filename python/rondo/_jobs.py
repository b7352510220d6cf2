"""Waiting for the extension's jobs: long calls that run on a thread of their own."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from rondo import _core
from rondo._errors import UnavailableError

Report = TypeVar("Report")
T = TypeVar("T")

# All that may be running, each with its runtime's id, so that closing that can stop them.
_running: "weakref.WeakKeyDictionary[_core.Job[Any, Any], int | None]" = weakref.WeakKeyDictionary()


def track(job: "_core.Job[Report, T]", runtime: _core.Runtime | None) -> "_core.Job[Report, T]":
    _running[job] = None if runtime is None else id(runtime)
    return job


def stop_all(runtime: _core.Runtime | None) -> None:
    """Stops the jobs of that runtime, or those that have none."""
    for reference in _running.keyrefs():
        job = reference()
        if job is not None and _running[job] == (None if runtime is None else id(runtime)):
            job.close()


def finish(
    job: "_core.Job[Report, T]",
    runtime: _core.Runtime | None = None,
    on_report: Callable[[Report], object] | None = None,
) -> T:
    """The job's result. Any exception here, such as that of Ctrl-C, first stops the job."""
    with contextlib.closing(track(job, runtime)):
        for report in job:
            if on_report is not None:
                on_report(report)
        return job.result()


def require(name: str, module: str, needs: str) -> None:
    """Raises unless the optional module that binds `name` was built."""
    if not hasattr(_core, name):
        raise UnavailableError(
            f"this Rondo was built without {module}; install {needs}, and then Rondo again"
        )
