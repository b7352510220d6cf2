"""Hugging Face decoders, run from their folders."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from rondo import _core, _jobs
from rondo._core import Group
from rondo._errors import InvalidArgumentError, choose
from rondo._runtime import Runtime

if TYPE_CHECKING:
    from rondo._arrays import DTypeLike

# A text to continue, its tokens, or the messages of a chat, each with a "role" and a "content".
Prompt: TypeAlias = str | Sequence[int] | Sequence[Mapping[str, str]]


class GenerateOptions(TypedDict, total=False):
    """Those of `rondo generate`. The sampling that is left out is the model's own."""

    chat: bool
    max_tokens: int
    greedy: bool
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    seed: int
    stop: str | Sequence[str]
    stop_ids: Sequence[int]
    ignore_eos: bool


@dataclasses.dataclass(frozen=True)
class Completion:
    # What follows the prompt, without stop tokens and special tokens.
    text: str
    # The new tokens, with the stop token if one came.
    ids: list[int]

    def __str__(self) -> str:
        return self.text


def _convert_options(folder: _core.ModelFolder, given: GenerateOptions) -> _core.GenerateOptions:
    if unknown := given.keys() - GenerateOptions.__optional_keys__:
        raise TypeError(f"there is no option {', '.join(sorted(unknown))}")
    is_greedy, temperature, top_k, top_p, repetition_penalty = folder.sampling()
    asks_to_draw = bool(given.keys() & {"temperature", "top_k", "top_p", "seed"})
    stop = given.get("stop", ())
    return _core.GenerateOptions(
        max_tokens=given.get("max_tokens", 256),
        ignores_eos=given.get("ignore_eos", False),
        stop_ids=given.get("stop_ids", ()),
        stop_texts=[stop] if isinstance(stop, str) else stop,
        is_greedy=given.get("greedy", is_greedy and not asks_to_draw),
        temperature=given.get("temperature", temperature),
        top_k=given.get("top_k", top_k),
        top_p=given.get("top_p", top_p),
        repetition_penalty=given.get("repetition_penalty", repetition_penalty),
        seed=given.get("seed", 0),
    )


class LanguageModel:
    """A decoder's weights on a runtime's devices. Calls may overlap."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        runtime: Runtime | None = None,
        *,
        ranks: int | Group | None = None,
        dtype: DTypeLike = "f32",
        quantize: Literal["int8", "int4"] | None = None,
    ) -> None:
        """`ranks` share each layer; by default there is one in each process. Without a runtime it
        makes its own."""
        _jobs.require("LanguageModel", "language models", "libpcre2-dev and libutf8proc-dev")
        quantization = choose(_core.Quantization, quantize or "none", "quantize")
        self._folder = _jobs.finish(_core.ModelFolder.open(folder))
        group = Group.of_cpus(ranks) if isinstance(ranks, int) else ranks
        self.runtime = runtime or Runtime(devices=group)
        job = _core.LanguageModel.load(
            self.runtime, self.runtime._job_name(), self._folder, group, dtype, quantization
        )
        self._model = _jobs.finish(job, self.runtime)

    @property
    def context(self) -> int:
        """The most tokens in one sequence."""
        return self._folder.context()

    def encode(self, prompt: Prompt, *, chat: bool = False) -> list[int]:
        """The prompt's tokens. With `chat`, a text is the user's message."""
        if isinstance(prompt, str) and not chat:
            return self._folder.encode(prompt, True)
        parts: list[Any] = (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        )
        if not parts or not isinstance(parts[0], Mapping):
            return parts
        if any(part.keys() != {"role", "content"} for part in parts):
            raise InvalidArgumentError('a message has a "role" and a "content", and nothing else')
        text = self._folder.render([(part["role"], part["content"]) for part in parts])
        return self._folder.encode(text, False)

    def decode(self, ids: Sequence[int]) -> str:
        return self._folder.decode(ids)

    def _start(
        self, prompts: Sequence[Prompt], options: GenerateOptions
    ) -> _core.Job[tuple[int, str], list[tuple[str, list[int]]]]:
        ids = [self.encode(prompt, chat=options.get("chat", False)) for prompt in prompts]
        converted = _convert_options(self._folder, options)
        return self._model.generate(self.runtime, self.runtime._job_name(), ids, converted)

    def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Completion:
        """Continues the prompt."""
        return self.generate_batch([prompt], **options)[0]

    def generate_batch(
        self,
        prompts: Sequence[Prompt],
        on_text: Callable[[int, str], object] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> list[Completion]:
        """Continues the prompts together. `on_text` gets each one's index with its new text."""
        if isinstance(prompts, str):
            raise TypeError("generate_batch takes a list of prompts")
        job = self._start(prompts, options)
        completions = _jobs.finish(job, self.runtime, lambda piece: on_text and on_text(*piece))
        return [Completion(*fields) for fields in completions]

    def stream(
        self, prompt: Prompt, **options: Unpack[GenerateOptions]
    ) -> Generator[str, None, None]:
        """The new text as it comes. Closing or dropping the generator stops the model."""
        with contextlib.closing(_jobs.track(self._start([prompt], options), self.runtime)) as job:
            for _, text in job:
                yield text
            job.result()

    def log_probabilities(self, prompt: Prompt) -> list[float]:
        """For each token but the first, the logarithm of its probability after those before it."""
        ids = self.encode(prompt)
        job = self._model.log_probabilities(self.runtime, self.runtime._job_name(), ids)
        return _jobs.finish(job, self.runtime)


def generate(
    folder: str | os.PathLike[str], prompt: Prompt, **options: Unpack[GenerateOptions]
) -> str:
    """Loads a model, and gives its continuation of one prompt."""
    model = LanguageModel(folder)
    with model.runtime:
        return model.generate(prompt, **options).text
