"""ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rondo import _arrays, _core, _jobs
from rondo._core import Device, Graph, Group
from rondo._errors import FailedPreconditionError, InvalidArgumentError
from rondo._runtime import Runtime

if TYPE_CHECKING:
    from rondo._arrays import Array, ArrayLike


class OnnxModel:
    """An ONNX file as a graph on one device."""

    def __init__(
        self,
        file: str | os.PathLike[str],
        runtime: Runtime | None = None,
        *,
        on: Device | str | None = None,
        input_shapes: Mapping[str, Sequence[int]] | None = None,
        input_values: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Without a runtime it makes its own, with all the cores.

        `input_shapes` fixes dynamic axes. `input_values` says what those inputs will be fed, for a
        model whose ops need them as constants.
        """
        _jobs.require("OnnxModel", "the importer of ONNX models", "libonnx-dev and libprotobuf-dev")
        if isinstance(on, Group):
            raise InvalidArgumentError("an OnnxModel runs on one device; make one for each")
        self.runtime = runtime or Runtime(devices=[on or "cpu:0"], is_alone=True)
        shapes = {name: list(shape) for name, shape in (input_shapes or {}).items()}
        values = {name: _arrays.to_tensor(x, copy=True) for name, x in (input_values or {}).items()}
        device = on or self.runtime.devices[0]
        self._model = _jobs.finish(_core.OnnxModel.load(file, device, shapes, values))

    @property
    def input_names(self) -> list[str]:
        return self._model.input_names

    @property
    def output_names(self) -> list[str]:
        return self._model.output_names

    @property
    def graph(self) -> Graph:
        return self._model.graph

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The outputs by name. Contiguous inputs are read where they lie."""
        feeds = self._model.feeds({name: _arrays.to_tensor(x) for name, x in inputs.items()})
        future = _core.run_graph(self.runtime, self.graph, feeds)
        try:
            outputs = future.result()
        finally:
            future.cancel()
        arrays = {}
        for name, (tensor,) in zip(self.output_names, outputs, strict=True):
            if tensor is None:
                raise FailedPreconditionError(f'the output "{name}" is in another process')
            arrays[name] = _arrays.to_numpy(tensor)
        return arrays

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        return self.run(inputs)
