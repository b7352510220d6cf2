"""Rondo's errors: one class for each code, which is also the built-in error that fits it."""

import enum
from typing import Any, ClassVar, TypeVar

Choice = TypeVar("Choice", bound=enum.Enum)


class Code(enum.StrEnum):
    """What kind of failure an `Error` is. Each equals its name, as in `code == "deadlock"`."""

    invalid_argument = enum.auto()
    not_found = enum.auto()
    failed_precondition = enum.auto()
    out_of_range = enum.auto()
    deadlock = enum.auto()
    deadline_exceeded = enum.auto()
    cancelled = enum.auto()
    resource_exhausted = enum.auto()
    unavailable = enum.auto()
    unimplemented = enum.auto()
    internal = enum.auto()


class Error(RuntimeError):
    """Any failure of Rondo's.

    If a process has died, frozen or ended its runtime, `lost_ranks` has the ranks, in
    `Runtime.devices`, of the devices that it had. Others may be lost too.
    """

    code: ClassVar[Code] = Code.internal
    lost_ranks: tuple[int, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # The extension's own record of the failure cannot be pickled.
        state = {name: each for name, each in vars(self).items() if name != "_status"}
        return type(self), self.args, state


class InvalidArgumentError(Error, ValueError):
    code = Code.invalid_argument


class NotFoundError(Error, LookupError):
    code = Code.not_found


class FailedPreconditionError(Error):
    code = Code.failed_precondition


class OutOfRangeError(Error, IndexError):
    code = Code.out_of_range


class DeadlockError(Error):
    code = Code.deadlock


class DeadlineExceededError(Error, TimeoutError):
    code = Code.deadline_exceeded


class CancelledError(Error):
    code = Code.cancelled


class ResourceExhaustedError(Error):
    code = Code.resource_exhausted


class UnavailableError(Error):
    code = Code.unavailable


class UnimplementedError(Error, NotImplementedError):
    code = Code.unimplemented


class InternalError(Error):
    code = Code.internal


_CLASSES = {kind.code: kind for kind in Error.__subclasses__()}
for _kind in (Code, Error, *_CLASSES.values()):
    _kind.__module__ = "rondo"


def choose(choices: type[Choice], name: str, option: str) -> Choice:
    """The member of an enum that an option names."""
    if name not in choices.__members__:
        names = ", ".join(choices.__members__)
        raise InvalidArgumentError(f"{option} is {name!r}, but must be one of {names}")
    return choices[name]


def error_of(code: str, message: bytes) -> Error:
    """The exception for a failure that the extension reports."""
    return _CLASSES[Code(code)](message.decode(errors="replace"))


def status_of(exception: BaseException) -> tuple[str, str]:
    """The code and message with which the extension passes an exception on to other members."""
    message = str(exception).encode(errors="replace").decode()
    if isinstance(exception, Error):
        return exception.code.value, message
    code = Code.internal if isinstance(exception, Exception) else Code.cancelled
    return code.value, f"{type(exception).__name__}: {message}".removesuffix(": ")
