"""Tensor programs across devices. `rondo.torch` is the backend for `torch.distributed`."""

from pathlib import Path

from rondo import _core, _futures, ops, optim  # noqa: F401
from rondo._calls import call_op
from rondo._core import Device, DType, Future, Graph, Group, Replica, cpu, gpu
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
from rondo._functions import Function
from rondo._generation import Completion, GenerateOptions, LanguageModel, generate
from rondo._gradients import Tape, grad, value_and_grad
from rondo._onnx import OnnxModel
from rondo._programs import Program, ProgramResult, Progress
from rondo._runtime import Profile, Runtime
from rondo._store import Store, folder_store
from rondo._values import Operand, Value, Variable

__all__ = [
    "CancelledError",
    "Code",
    "Completion",
    "DType",
    "DeadlineExceededError",
    "DeadlockError",
    "Device",
    "Error",
    "FailedPreconditionError",
    "Function",
    "Future",
    "GenerateOptions",
    "Graph",
    "Group",
    "InternalError",
    "InvalidArgumentError",
    "LanguageModel",
    "NotFoundError",
    "OnnxModel",
    "Operand",
    "OutOfRangeError",
    "Profile",
    "Program",
    "ProgramResult",
    "Progress",
    "Replica",
    "ResourceExhaustedError",
    "Runtime",
    "Store",
    "Tape",
    "UnavailableError",
    "UnimplementedError",
    "Value",
    "Variable",
    "call_op",
    "cpu",
    "folder_store",
    "generate",
    "gpu",
    "grad",
    "ops",
    "optim",
    "value_and_grad",
]
__version__: str = _core.version

_core.hide_from_sites(f"{Path(__file__).parent}/")
