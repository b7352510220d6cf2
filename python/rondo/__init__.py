"""Tensor programs across devices."""

from rondo import _core
from rondo._core import Device, DType, Group, Runtime, cpu, gpu
from rondo._errors import (
    CancelledError,
    Code,
    DeadlineExceededError,
    DeadlockError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from rondo._store import Store, folder_store

__version__: str = _core.version
