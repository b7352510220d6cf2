"""What is wrong with a call's arguments on one rank, whatever the others give."""

from collections.abc import Sized

import torch

from rondo.torch._call import Call, dtype_name, type_name


def root_name(call: Call, root: int) -> str:
    """The root by its rank in the default group, as messages name every rank."""
    require_rank("root", call, root)
    return f"rank {call.members.global_ranks[root]}"


def require_rank(role: str, call: Call, rank: int) -> None:
    if not 0 <= rank < call.size:
        raise ValueError(
            f"its {role} is {rank}, but the group's ranks go from 0 to {call.size - 1}"
        )


def require_count(role: str, items: Sized, count: int) -> None:
    if len(items) != count:
        raise ValueError(f"the length of its {role} is {len(items)}, but must be {count}")


def require_fit(
    role: str, tensor: torch.Tensor, like: torch.Tensor, times: int = 1, compares_size: bool = True
) -> None:
    """That `tensor` has the dtype of `like`, and `times` as many elements in any shape."""
    if tensor.dtype is not like.dtype:
        raise ValueError(
            f"its {role} is {type_name(tensor)}, but must have dtype {dtype_name(like.dtype)}"
        )
    if compares_size and tensor.numel() != times * like.numel():
        raise ValueError(
            f"its {role} is {type_name(tensor)}, but must hold {times} x {type_name(like)}"
        )
