# The extension. The package exports its devices, futures, graphs and replicas, and wraps the rest.

import enum
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

_T = TypeVar("_T")
_Report = TypeVar("_Report")
_Path: TypeAlias = str | os.PathLike[str]
_Placement: TypeAlias = Device | Group | str
_Type: TypeAlias = tuple[DType, tuple[int | None, ...] | None]
_Components: TypeAlias = list[Tensor | None]
_Body: TypeAlias = Callable[[list[Value]], list[Value]]

version: str

class Device:
    """Where work runs, as `cpu:0` or `gpu:1`. Its name will do wherever one is asked for."""

    def __init__(self, name: str) -> None: ...
    @property
    def kind(self) -> Literal["cpu", "gpu"]: ...
    @property
    def index(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

def cpu(index: int) -> Device: ...
def gpu(index: int) -> Device: ...

class Group:
    """A named list of devices, in which a member's place is its rank."""

    def __init__(self, name: str, devices: Sequence[Device | str]) -> None: ...
    @staticmethod
    def of_cpus(count: int) -> Group: ...
    @property
    def name(self) -> str: ...
    @property
    def devices(self) -> list[Device]: ...
    def rank_of(self, device: Device | str) -> int | None: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, rank: int, /) -> Device: ...
    @overload
    def __getitem__(self, ranks: slice, /) -> list[Device]: ...
    def __iter__(self) -> Iterator[Device]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

class DType(enum.Enum):
    f16 = 0
    bf16 = 1
    f32 = 2
    f64 = 3
    i8 = 4
    i16 = 5
    i32 = 6
    i64 = 7
    u8 = 8
    u16 = 9
    u32 = 10
    u64 = 11
    bool = 12

def dtype_from(dtype: object, /) -> DType: ...

class FolderStore:
    def set(self, key: str, value: bytes) -> None: ...
    def get(self, key: str, timeout: float) -> bytes | None: ...

def folder_store(folder: _Path) -> FolderStore: ...

class LogLevel(enum.Enum):
    trace = 0
    debug = 1
    info = 2
    warning = 3
    error = 4
    off = 5

class Profiling(enum.Enum):
    off = 0
    summary = 1
    timeline = 2

class Runtime:
    @overload
    def __init__(self, **options: object) -> None: ...
    @overload
    def __init__(self, larger: Runtime, store: object) -> None:
        """Shrinks `larger`. A runtime does not own its store, so it is given that again."""
    def close(self) -> None: ...
    @property
    def is_closed(self) -> bool: ...
    @property
    def devices(self) -> Group: ...
    @property
    def process(self) -> int: ...
    @property
    def processes(self) -> int: ...
    def process_of(self, device: Device | str) -> int: ...
    def name_thread(self, name: str) -> None:
        """This thread's calls that span processes then meet those of the threads of that name."""
    def reset(self, group: Group, key: str | None = None) -> None:
        """Cancels what is pending on the group's keys, or on one, and counts their uses afresh."""
    def describe(self) -> str:
        """The runs in flight, who waits for whom, and each device's last few collectives."""
    def _profile(self) -> tuple[str, str]: ...

class Future(Generic[_T]):
    """A result that will be ready later. Dropping it leaves the work running."""

    def done(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> bool:
        """Whether it settled in time."""
    def result(self, timeout: float | None = None) -> _T: ...
    def exception(self, timeout: float | None = None) -> BaseException | None: ...
    def cancel(self) -> None: ...
    def add_done_callback(self, callback: Callable[[Self], object]) -> None: ...
    def __await__(self) -> Generator[Any, None, _T]: ...

def _next_callback() -> tuple[Callable[[Future[Any]], object], Future[Any]]: ...
def caller_site() -> str: ...
def hide_from_sites(prefix: str) -> None: ...

class _CallOptions(TypedDict, total=False):
    group: Group | None
    timeout: float | None
    site: str | None
    description: str
    deadlock_after: float | None

class Replica:
    """One member of a group: collectives on NumPy and DLPack arrays, which are not copied.

    Each call returns at once. Leave its arrays alone until its future has settled.
    `reduce` is sum, prod, min, max, mean, bit_and, bit_or or bit_xor.
    """

    def __init__(
        self, runtime: Runtime, group: Group, rank: int, deadlock_after: float | None = None
    ) -> None: ...
    @property
    def group(self) -> Group: ...
    @property
    def rank(self) -> int: ...
    @property
    def ranks(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def abort(self, cause: BaseException) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *raised: object) -> None: ...
    def all_reduce(
        self,
        key: str,
        data: object,
        reduce: str = "sum",
        output: object = None,
        algorithm: Literal["auto", "ring", "direct"] = "auto",
        **options: Unpack[_CallOptions],
    ) -> Future[None]: ...
    def broadcast(
        self, key: str, data: object, root: int = 0, **options: Unpack[_CallOptions]
    ) -> Future[None]: ...
    def all_gather(
        self, key: str, input: object, output: object, **options: Unpack[_CallOptions]
    ) -> Future[None]: ...
    def reduce_scatter(
        self,
        key: str,
        input: object,
        output: object,
        reduce: str = "sum",
        **options: Unpack[_CallOptions],
    ) -> Future[None]: ...
    def all_to_all(
        self,
        key: str,
        input: object,
        output: object,
        lengths: Sequence[int] | None = None,
        **options: Unpack[_CallOptions],
    ) -> Future[list[int] | None]: ...
    def shift(
        self,
        key: str,
        input: object,
        output: object,
        offset: int = 1,
        wrap: bool = True,
        **options: Unpack[_CallOptions],
    ) -> Future[None]: ...
    def barrier(self, key: str, **options: Unpack[_CallOptions]) -> Future[None]: ...
    def stay_if(
        self, key: str, stays: object, **options: Unpack[_CallOptions]
    ) -> Future[Group | None]:
        """Lets members leave, as when they have run out of data. All call it.

        Those for which `stays` is true get their group, for the `group` of further calls. The
        others get None, and may then close their replicas and runtimes.
        """
    def send(
        self, key: str, data: object, to: int, **options: Unpack[_CallOptions]
    ) -> Future[None]: ...
    def receive(
        self, key: str, data: object, source: int, **options: Unpack[_CallOptions]
    ) -> Future[None]: ...
    def receive_any(
        self, key: str, data: object, **options: Unpack[_CallOptions]
    ) -> Future[int]: ...

class Job(Generic[_Report, _T]):
    def __iter__(self) -> Self: ...
    def __next__(self) -> _Report: ...
    def result(self) -> _T: ...
    def close(self) -> None: ...

class Tensor:
    def __init__(self, array: object, copy: bool | None) -> None: ...
    def dtype(self) -> DType: ...
    def export(self, is_for_numpy: bool) -> Any: ...

class Value:
    def __init__(self, runtime: Runtime, tensor: Tensor, on: _Placement | None) -> None: ...
    @staticmethod
    def beside(number: float, other: Value, op: str, /) -> Value: ...
    def placement(self) -> Device | Group: ...
    def type(self, rank: int, /) -> _Type: ...
    def components(self) -> Future[_Components]: ...

class VariableCopies(enum.Enum):
    undeclared = 0
    replicated = 1
    per_rank = 2

class Variable:
    def __init__(
        self, start: Tensor, on: _Placement, name: str, copies: VariableCopies
    ) -> None: ...
    def name(self) -> str: ...
    def placement(self) -> Device | Group: ...
    def type(self, rank: int, /) -> _Type: ...

class AttributeKind(enum.Enum):
    flag = 0
    integer = 1
    number = 2
    text = 3
    dtype = 4
    integers = 5
    tensor = 6
    tensors = 7
    device = 8
    group = 9
    variable = 10
    graph = 11

class Op:
    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def min_inputs(self) -> int: ...
    @property
    def max_inputs(self) -> int: ...
    @property
    def is_elementwise(self) -> bool: ...
    def attributes(self) -> list[tuple[str, AttributeKind, bool]]:
        """Each one's name, its kind, and whether it is needed."""
    def call(
        self,
        runtime: Runtime,
        inputs: Sequence[Value],
        attributes: dict[str, object],
        on: _Placement | None,
    ) -> list[Value]: ...

def find_op(name: str, /) -> Op: ...
def op_names() -> list[str]: ...

class Function:
    def __init__(self, runtime: Runtime, name: str, /) -> None: ...
    def call(self, body: _Body, arguments: Sequence[Value], /) -> list[Value]: ...
    def graph(self, body: _Body, arguments: Sequence[Value], /) -> Graph: ...

class Scope:
    @overload
    def __init__(self) -> None:
        """That of a tape."""
    @overload
    def __init__(self, group: Group, /) -> None:
        """That of a parallel device."""
    def close(self) -> None: ...
    def gradients(self, loss: Value, by: Sequence[Value], /) -> list[Value]: ...

def unpack(value: Value, /) -> list[Value]: ...

class OptimizerKind(enum.Enum):
    sgd = 0
    adam = 1
    adamw = 2

class ScheduleKind(enum.Enum):
    constant = 0
    cosine = 1
    step = 2

class AlgorithmChoice(enum.Enum):
    auto = 0
    ring = 1
    direct = 2

class Optimizer:
    def __init__(
        self, variables: Sequence[Variable], kind: OptimizerKind, options: dict[str, object], /
    ) -> None: ...
    def state(self) -> list[Variable]: ...
    def step(self, gradients: Sequence[Value], rate: Value | None) -> None: ...

class Graph:
    """A tensor program as data."""

    @property
    def name(self) -> str: ...
    def __len__(self) -> int: ...
    def save(self, file: _Path) -> None:
        """Writes a program file that runs it once."""
    def to_dot(self) -> str: ...

def run_graph(
    runtime: Runtime, graph: Graph, feeds: Sequence[Tensor], /
) -> Future[list[_Components]]: ...

class Program:
    @staticmethod
    def load(
        file: _Path, text: str | None, params: Sequence[tuple[str, str]]
    ) -> Job[None, Program]: ...
    def devices(self) -> Group: ...
    def output_names(self) -> list[str]: ...
    def run(
        self,
        runtime: Runtime,
        name: str,
        inputs: Sequence[tuple[str, Tensor]],
        checkpoint: _Path | None,
        every: int,
        resumes: bool,
        metrics_file: _Path | None,
        weights_file: _Path | None,
    ) -> Job[tuple[Any, ...], tuple[dict[str, _Components], dict[str, float]]]: ...

# The names below are there only if their optional modules were built.

class OnnxModel:
    @staticmethod
    def load(
        file: _Path,
        on: _Placement,
        shapes: Mapping[str, list[int]],
        values: Mapping[str, Tensor],
        /,
    ) -> Job[None, OnnxModel]: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def input_names(self) -> list[str]: ...
    @property
    def output_names(self) -> list[str]: ...
    def feeds(self, by_name: Mapping[str, Tensor], /) -> list[Tensor]: ...

class Quantization(enum.Enum):
    none = 0
    int8 = 1
    int4 = 2

class GenerateOptions:
    def __init__(
        self,
        max_tokens: int,
        ignores_eos: bool,
        stop_ids: Sequence[int],
        stop_texts: Sequence[str],
        is_greedy: bool,
        temperature: float,
        top_k: int,
        top_p: float,
        repetition_penalty: float,
        seed: int,
    ) -> None: ...

class ModelFolder:
    @staticmethod
    def open(path: _Path, /) -> Job[None, ModelFolder]: ...
    def context(self) -> int: ...
    def sampling(self) -> tuple[bool, float, int, float, float]: ...
    def encode(self, text: str, adds_special_tokens: bool, /) -> list[int]: ...
    def decode(self, ids: Sequence[int], /) -> str: ...
    def render(self, messages: Sequence[tuple[str, str]], /) -> str: ...

class LanguageModel:
    @staticmethod
    def load(
        runtime: Runtime,
        name: str,
        folder: ModelFolder,
        ranks: Group | None,
        dtype: object,
        quantization: Quantization,
    ) -> Job[None, LanguageModel]: ...
    def generate(
        self,
        runtime: Runtime,
        name: str,
        prompts: Sequence[Sequence[int]],
        options: GenerateOptions,
        /,
    ) -> Job[tuple[int, str], list[tuple[str, list[int]]]]: ...
    def log_probabilities(
        self, runtime: Runtime, name: str, ids: Sequence[int], /
    ) -> Job[None, list[float]]: ...
