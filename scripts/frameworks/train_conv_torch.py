"""config/fashion_mnist_conv.yaml in PyTorch, in one process with two threads.

It times the given number of steps in each of PyTorch's two layouts of pictures.
"""

import sys
import time

import torch
from main_job import BATCH, load
from torch import nn

RATE = 0.006
WARM_UP_STEPS = 10
LAYOUTS = {"PyTorch": torch.contiguous_format, "PyTorch, channels last": torch.channels_last}


def make_model() -> nn.Module:
    torch.manual_seed(1)
    layers = []
    for channels, filters in ((1, 8), (8, 16)):
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    layers += [nn.Flatten(), nn.Linear(16 * 7 * 7, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)]
    return nn.Sequential(*layers)


def microseconds_a_sample(
    images: torch.Tensor, labels: torch.Tensor, layout: torch.memory_format, steps: int
) -> float:
    model = make_model().to(memory_format=layout)
    optimiser = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, WARM_UP_STEPS + steps)

    def train(count: int) -> float:
        for rows in torch.randperm(len(labels))[: count * BATCH].view(count, BATCH):
            optimiser.zero_grad()
            logits = model(images.index_select(0, rows).to(memory_format=layout))
            loss = nn.functional.cross_entropy(logits, labels[rows])
            loss.backward()
            optimiser.step()
            schedule.step()
        return float(loss.item())

    train(WARM_UP_STEPS)
    start = time.perf_counter()
    loss = train(steps)
    seconds = time.perf_counter() - start
    if not loss < 1:
        raise RuntimeError(f"it has not learnt: the loss is {loss}")
    return 1e6 * seconds / (steps * BATCH)


def main(steps: int) -> None:
    torch.set_num_threads(2)
    images, labels = map(torch.from_numpy, load())
    for name, layout in LAYOUTS.items():
        cost = microseconds_a_sample(images.view(-1, 1, 28, 28), labels, layout, steps)
        print(f"convolution\t{name}\t{cost}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
