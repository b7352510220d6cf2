"""Under torchrun: PyTorch's ways of training, once over Gloo and once over Rondo."""

import contextlib
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import torch.distributed.tensor.debug
from harness import TIMEOUT
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

FOLDER = Path(sys.argv[1])


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 3))


def batch(step, rank=None):
    seed = step * 10 + (dist.get_rank() if rank is None else rank)
    return torch.randn(4, 6, generator=torch.manual_seed(seed))


def weights(model):
    return [
        (each.full_tensor() if isinstance(each, DTensor) else each).detach().clone()
        for each in model.parameters()
    ]


def train(model, steps=3, batch=batch, optimiser=None):
    optimiser = optimiser or torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        optimiser.zero_grad()
        model(batch(step)).square().mean().backward()
        optimiser.step()
    return model


def ddp():
    return weights(train(DistributedDataParallel(network(), bucket_cap_mb=1e-4)))


def ddp_with_a_static_graph_and_buffers():
    model = network().append(nn.BatchNorm1d(3))
    options = {"static_graph": True, "gradient_as_bucket_view": True}
    return [*weights(train(DistributedDataParallel(model, **options))), *model.buffers()]


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(network() for _ in range(3))

    def forward(self, inputs):
        return self.branches[dist.get_rank()](inputs)


def ddp_with_unused_parameters():
    return weights(train(DistributedDataParallel(Branches(), find_unused_parameters=True)))


def ddp_with_uneven_inputs():
    model = DistributedDataParallel(network())
    with model.join():
        train(model, steps=2 + 2 * dist.get_rank())
    return weights(model)


def ddp_without_sync():
    model = DistributedDataParallel(network())
    for step in range(3):
        with model.no_sync() if step < 2 else contextlib.nullcontext():
            model(batch(step)).sum().backward()
    return [each.grad for each in model.parameters()]


def ddp_with_hooks():
    low_rank = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
    results = []
    for hook in ((None, default_hooks.fp16_compress_hook), (low_rank, powerSGD_hook.powerSGD_hook)):
        model = DistributedDataParallel(network())
        model.register_comm_hook(*hook)
        results += weights(train(model, steps=4))
    return results


def ddp_with_sparse_embeddings():
    torch.manual_seed(1)
    model = DistributedDataParallel(nn.Embedding(9, 3, sparse=True))
    return weights(train(model, batch=lambda step: torch.tensor([step, 4 + dist.get_rank(), 8])))


def ddp_with_a_sharded_optimiser():
    model = DistributedDataParallel(network())
    optimiser = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
    train(model, optimiser=optimiser)
    optimiser.consolidate_state_dict()
    return weights(model)


def sharded(mesh):
    model = network()
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    return model


def fsdp2():
    hybrid = init_device_mesh("cpu", (2, 1), mesh_dim_names=("copies", "shards"))
    meshes = (init_device_mesh("cpu", (2,)), hybrid)
    return [weights(train(sharded(mesh))) for mesh in meshes]


def tensor_parallelism():
    mesh = init_device_mesh("cpu", (2,))
    model = parallelize_module(network(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    results = weights(train(model, batch=lambda step: batch(step, rank=0)))
    spread = distribute_tensor(batch(0)[:3], mesh, [Shard(0)])
    for placement in (Shard(1), Replicate()):
        results.append(spread.redistribute(mesh, [placement]).to_local() + 0)
    return results


def pipelining():
    results, rank = [], dist.get_rank()
    for schedule_class in (ScheduleGPipe, Schedule1F1B):
        part = network()[:2] if rank == 0 else network()[2:]
        stage = PipelineStage(part, rank, 2, torch.device("cpu"))
        schedule = schedule_class(stage, 4, loss_fn=nn.functional.mse_loss)
        for step in range(2):
            schedule.step(batch(step)) if rank == 0 else schedule.step(target=batch(step)[:, :3])
        results += [each.grad for each in part.parameters()]
    return results


def object_collectives():
    rank = dist.get_rank()
    own = list(range(1 + 50 * rank))
    everywhere, at_root = [None, None], [None, None] if rank == 1 else None
    shared, share, message = [own, rank], [None], [own]
    dist.all_gather_object(everywhere, own)
    dist.gather_object(own, at_root, dst=1)
    dist.broadcast_object_list(shared, src=1)
    dist.scatter_object_list(share, [own, 7] if rank == 0 else None)
    dist.send_object_list(message, 0) if rank == 1 else dist.recv_object_list(message, 1)
    return [everywhere, at_root or [], shared, share, message]


def checkpoints():
    mesh, folder = init_device_mesh("cpu", (2,)), FOLDER / dist.get_backend()
    trained = train(sharded(mesh))
    checkpoint.save(trained.state_dict(), checkpoint_id=folder / "now")
    checkpoint.async_save(trained.state_dict(), checkpoint_id=folder / "later").result()
    restored = [sharded(mesh), network()]
    for model, name in zip(restored, ("now", "later"), strict=True):
        checkpoint.load(model.state_dict(), checkpoint_id=folder / name)
        torch.testing.assert_close(weights(model), weights(trained), rtol=0, atol=0)
    return weights(restored[1])


WAYS = [
    ddp, ddp_with_a_static_graph_and_buffers, ddp_with_unused_parameters, ddp_with_uneven_inputs,
    ddp_without_sync, ddp_with_hooks, ddp_with_sparse_embeddings, ddp_with_a_sharded_optimiser,
    fsdp2, tensor_parallelism, pipelining, object_collectives, checkpoints,
]  # fmt: skip


def results_over(backend):
    dist.init_process_group(backend, timeout=TIMEOUT)
    results = {way.__name__: way() for way in WAYS}
    dist.barrier()
    dist.destroy_process_group()
    # DTensor would otherwise go on using the groups of equal meshes.
    torch.distributed.tensor.debug._clear_sharding_prop_cache()
    return results


torch.testing.assert_close(results_over("rondo"), results_over("gloo"), rtol=0, atol=0)
print("all checks passed")
