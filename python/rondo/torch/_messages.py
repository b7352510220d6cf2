"""Rondo's messages in the terms of PyTorch, which has ranks and no devices, replicas or keys."""

import re
from collections.abc import Mapping

import rondo

_SPEAKER = re.compile(r"replica (\d+) at (.*?:\d+)(?: on cpu:\d+)?: ")
_DEVICE = re.compile(r"\bprocess \d+ \(cpu:(\d+)\)|\bcpu:(\d+)")
_REWORDINGS = (
    (r'key "collective" of (group "[^"]*"), use (\d+)', r"collective \2 of \1"),
    (r'key "collective[ \d]*" of ', ""),
    (r'key "(tag -?\d+) of group ([^"]*)"', r'\1 of group "\2"'),
    (r"\bthe replicas\b", "the ranks"),
    (r"its future was cancelled or dropped", "it was interrupted, timed out or aborted"),
    (r"without its store:", "without its store (rank 0 serves that of tcp:// and env://):"),
    (r"has ended its runtime", "has exited, or destroyed its process group"),
    (
        r"(rank \d+): the runtime is shutting down",
        r"\1 is exiting, or destroying its process group",
    ),
)


def reworded(error: rondo.Error, job_ranks: Mapping[int, int]) -> rondo.Error:
    """`job_ranks` has, by index and in order, each device's rank in the default group."""

    def name_rank(device: re.Match[str]) -> str:
        index = int(device[1] or device[2])
        return f"rank {job_ranks.get(index, index)}"

    ranks = list(job_ranks.values())
    message = str(error)
    speaker = ""
    if found := _SPEAKER.match(message):
        speaker = f"rank {ranks[int(found[1])]} ({found[2]})"
        message = message[found.end() :]
    message = _DEVICE.sub(name_rank, message)
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    result = type(error)(message if speaker in message else f"{speaker}: {message}")
    result.lost_ranks = tuple(ranks[lost] for lost in error.lost_ranks)
    return result
