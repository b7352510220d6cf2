"""Rondo's messages in the terms of PyTorch, which has ranks and no devices, replicas or keys."""

import re
from collections.abc import Sequence

import rondo

_SPEAKER = re.compile(r"replica (\d+) at (.*?:\d+)(?: on cpu:\d+)?: ")
_REWORDINGS = (
    (r"\bprocess \d+ \(cpu:(\d+)\)", r"rank \1"),
    (r"\bcpu:(\d+)", r"rank \1"),
    (r'key "collective" of (group "[^"]*"), use (\d+)', r"collective \2 of \1"),
    (r'key "collective[ \d]*" of ', ""),
    (r'key "(tag -?\d+) of group ([^"]*)"', r'\1 of group "\2"'),
    (r"\bthe replicas\b", "the ranks"),
    (r"its future was cancelled or dropped", "it was interrupted, timed out or aborted"),
    (r"has ended its runtime", "has exited, or destroyed its process group"),
    (
        r"(rank \d+): the runtime is shutting down",
        r"\1 is exiting, or destroying its process group",
    ),
)


def reworded(error: rondo.Error, job_ranks: Sequence[int]) -> rondo.Error:
    """`job_ranks` has the rank in the default group of each of the runtime's replicas."""
    message = str(error)
    speaker = ""
    if found := _SPEAKER.match(message):
        speaker = f"rank {job_ranks[int(found[1])]} ({found[2]})"
        message = message[found.end() :]
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return type(error)(message if speaker in message else f"{speaker}: {message}")
