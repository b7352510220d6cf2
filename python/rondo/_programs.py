"""Program files: devices, variables, data sets, graphs and the order to run them in."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from rondo import _arrays, _core, _jobs
from rondo._core import Group
from rondo._errors import InvalidArgumentError
from rondo._runtime import Runtime

if TYPE_CHECKING:
    from rondo._arrays import Array, ArrayLike


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far an entry of the program's `run` list has got."""

    graph: str
    step: int
    steps: int
    epoch: int
    epochs: int
    epoch_ended: bool
    entry_ended: bool
    samples_per_second: float
    seconds_left: float
    metrics: dict[str, float]


@dataclasses.dataclass(frozen=True)
class ProgramResult:
    # The components of each output, in rank order.
    outputs: dict[str, list[Array | None]]
    metrics: dict[str, float]


def _as_yaml(params: Mapping[str, object] | None) -> list[tuple[str, str]]:
    def plain(value: Any) -> object:
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    return [
        (name, json.dumps(value, default=plain, ensure_ascii=False))
        for name, value in (params or {}).items()
    ]


class Program:
    """A program file that has passed every check that needs no data."""

    def __init__(
        self, file: str | os.PathLike[str], params: Mapping[str, object] | None = None
    ) -> None:
        """`params` gives new values to the params that the file declares."""
        self._program = _jobs.finish(_core.Program.load(file, None, _as_yaml(params)))

    @classmethod
    def parse(cls, text: str, params: Mapping[str, object] | None = None) -> Self:
        """From a file's text. Relative paths start at the working folder."""
        program = cls.__new__(cls)
        program._program = _jobs.finish(_core.Program.load("program", text, _as_yaml(params)))
        return program

    @property
    def devices(self) -> Group:
        return self._program.devices()

    @property
    def output_names(self) -> list[str]:
        return self._program.output_names()

    def run(
        self,
        runtime: Runtime | None = None,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        progress: Callable[[Progress], object] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 0,
        resumes: bool = False,
        metrics_file: str | os.PathLike[str] | None = None,
        weights_file: str | os.PathLike[str] | None = None,
    ) -> ProgramResult:
        """Runs it to its end, by default on a runtime of its own.

        `progress` is called on this thread, while the program goes on. What that raises stops the
        program, as Ctrl-C does, and with a `checkpoint` the program saves first.
        """
        if checkpoint is None and (checkpoint_every or resumes):
            raise InvalidArgumentError("checkpoint_every and resumes need a checkpoint")
        feeds = [
            (name, _arrays.to_tensor(data, copy=True)) for name, data in (inputs or {}).items()
        ]
        with contextlib.ExitStack() as stack:
            runtime = runtime or stack.enter_context(Runtime(devices=self.devices))
            name = runtime._job_name()
            files = metrics_file, weights_file
            job = self._program.run(
                runtime, name, feeds, checkpoint, checkpoint_every, resumes, *files
            )
            outputs, metrics = _jobs.finish(
                job, runtime, lambda fields: progress and progress(Progress(*fields))
            )
        arrays = {name: _arrays.to_components(tensors) for name, tensors in outputs.items()}
        return ProgramResult(arrays, metrics)
