"""Forks the ranks of a job from one process that has imported PyTorch, and checks errors."""

import contextlib
import os
import re
import sys
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import rondo.torch  # noqa: F401

TIMEOUT = timedelta(seconds=60)


def fork_ranks(size, body, backend="rondo"):
    """Runs `body(rank)` in each rank, which then ends as a script does.

    Gives each rank's exit status, and what it has written to standard error.
    """
    folder = Path(tempfile.mkdtemp())
    children = []
    for rank in range(size):
        sys.stdout.flush()
        if child := os.fork():
            children.append(child)
            continue
        os.dup2(os.open(folder / f"{rank}.log", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
        torch.set_num_threads(1)
        dist.init_process_group(backend, f"file://{folder}/store", TIMEOUT, size, rank)
        body(rank)
        sys.exit()
    statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    logs = [(folder / f"{rank}.log").read_text() for rank in range(size)]
    for file in folder.iterdir():
        file.unlink()
    folder.rmdir()
    return statuses, logs


def passes(size, body, backend="rondo"):
    statuses, logs = fork_ranks(size, body, backend)
    assert statuses == [0] * size and not any(logs), "\n".join([str(statuses), *logs])


def checks_in(names):
    """A body that calls each function whose name starts with `check_`, or the one in CHECK."""

    def body(rank):
        for name, check in list(names.items()):
            if name.startswith("check_") and os.environ.get("CHECK", name) == name:
                check(rank)
                dist.barrier()
        dist.destroy_process_group()

    return body


@contextlib.contextmanager
def fails(code, *patterns):
    """The error's message must match each pattern. In one, SITE stands for a line of the job."""
    try:
        yield
    except RuntimeError as error:
        site = re.escape(Path(sys.argv[0]).name) + r":\d+"
        assert re.fullmatch(code, getattr(error, "code", "")), traceback.format_exc()
        for pattern in patterns:
            assert re.search(pattern.replace("SITE", site), str(error)), (pattern, str(error))
    else:
        raise AssertionError(f"there was no {code} with {patterns}")


def assert_same(actual, expected, context=""):
    """In dtype, shape and bits."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    bits = [
        torch.empty(each.numel(), dtype=each.dtype)
        .copy_(each.detach().reshape(-1))
        .view(torch.uint8)
        for each in (actual, expected)
    ]
    assert torch.equal(*bits), f"{context}: {actual} is not {expected}"
