"""How long ranks wait for each other before that is a deadlock.

Rondo watches the threads that have made a call. Any other thread, or a callback on a future, may be
about to make its first, which would end the wait.
"""

import threading

BRIEF_SECONDS = 0.25
LONG_SECONDS = 60.0
# The threads of these packages run none of the user's code that could make a call.
BYSTANDERS = (
    "logging",
    "multiprocessing",
    "rondo._futures",
    "tensorboard",
    "torch.utils",
    "tqdm",
    "wandb",
)

# The futures that the user has, until their callbacks have run.
OPEN_FUTURES: set[object] = set()


def _is_bystander(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or type(thread)
    module = getattr(code, "__module__", None) or ""
    return module.startswith(BYSTANDERS) and not module.startswith("multiprocessing.pool")


def deadlock_after() -> float:
    if OPEN_FUTURES:
        return LONG_SECONDS
    if threading.active_count() == 1:
        return BRIEF_SECONDS
    callers = sum(not _is_bystander(thread) for thread in threading.enumerate())
    return BRIEF_SECONDS if callers <= 1 else LONG_SECONDS
