"""What is compared with what. A ratio is taken within each round, and never across two."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from .contenders import SIZES, Figures

SCHEDULERS = ("TBB", "TBB, lightweight", "Taskflow", "Taskflow, corun")
UNHINTED = ("TBB", "Taskflow", "Taskflow, corun")
MIB = 1 << 20


@dataclass(frozen=True)
class Comparison:
    """The cost of `subject` as a multiple of the least among `peers`."""

    title: str
    workload: str
    peers: tuple[str, ...]
    # The most that the ratio is meant to be.
    target: float | None = None
    subject: str = "Rondo"
    peers_workload: str | None = None
    # Added to the peer's cost, where the target is a difference.
    allowance: float = 0

    def costs(self, rounds: list[Figures]) -> Iterator[tuple[float, float]]:
        for figures in rounds:
            keys = ((self.peers_workload or self.workload, peer) for peer in self.peers)
            theirs = [figures[key] for key in keys if key in figures]
            if theirs and (self.workload, self.subject) in figures:
                yield figures[self.workload, self.subject], min(theirs) + self.allowance


@dataclass(frozen=True)
class Table:
    title: str
    unit: str
    rows: list[Comparison]
    sides: tuple[str, str] = ("Rondo", "Peer")


def size_name(size: int) -> str:
    if size >= MIB:
        return f"{size // MIB} MiB"
    return f"{size >> 10} KiB" if size >= 1 << 10 else f"{size} B"


def scheduling() -> Table:
    rows = [
        Comparison(f"{shape}{title}", f"{shape}{suffix}", UNHINTED, 1)
        for suffix, title in (("", ""), ("_200ns", ", 200 ns tasks"))
        for shape in ("chain", "fan", "wavefront", "layers")
    ]
    rows.append(Comparison("one node", "one_node", UNHINTED, 2))
    rows += [
        Comparison(f"{shape}, to TBB's lightweight policy", shape, ("TBB, lightweight",))
        for shape in ("chain", "fan", "wavefront")
    ]
    for shape, target in (("scalar_adds", 3), ("eager_adds", 10)):
        title = f"{shape.replace('_', ' ')}, to the best chain"
        rows.append(Comparison(title, shape, SCHEDULERS, target, peers_workload="chain"))
    return Table("Scheduling", "ns a node", rows)


def by_size(title: str, workload: str, targets: tuple[float | None, ...]) -> Table:
    rows = [
        Comparison(size_name(size), f"{workload} {size}", ("Open MPI",), target)
        for size, target in zip(SIZES, targets, strict=True)
    ]
    return Table(title, "µs", rows, ("Rondo", "Open MPI"))


def collectives(cores: int) -> Iterator[Table]:
    third = 1 / 3
    reduction = by_size(f"All-reduce, {cores} ranks", f"all_reduce {cores}", (1.5, 1, *[third] * 4))
    reduction.rows.extend(
        Comparison(f"{size_name(size)}, to the limit", f"all_reduce {cores} {size}", ("limit",), 2)
        for size in SIZES
        if size >= 16 * MIB
    )
    yield reduction
    yield by_size(f"All-reduce, {2 * cores} ranks", f"all_reduce {2 * cores}", (third,) * 6)
    yield by_size(f"Broadcast, {cores} ranks", f"broadcast {cores}", (None,) * 3 + (0.5,) * 3)
    between = f"All-reduce, {cores} processes"
    yield by_size(f"{between} over MPI", f"processes {cores}", (1.5, 1, None, 1.25, 1.25, 1.25))
    shared = (1.5, 1, 1, 0.5, 0.5, 0.5)
    yield by_size(f"{between} over shared memory", f"shared_memory {cores}", shared)
    yield by_size(f"{between}, attached threads", f"shared_memory_attached {cores}", shared)
    small = [
        Comparison(
            f"{size_name(size)}, {where}",
            f"{broadcast} {cores} {size}",
            ("Rondo",),
            1,
            peers_workload=f"{all_reduce} {cores} {size}",
        )
        for where, broadcast, all_reduce in (
            ("in a process", "broadcast", "all_reduce"),
            ("between processes", "shared_memory_broadcast", "shared_memory"),
        )
        for size in SIZES[:2]
    ]
    yield Table(f"Small calls, {cores} ranks", "µs", small, ("Broadcast", "All-reduce"))


def tables(cores: int) -> Iterator[Table]:
    yield scheduling()
    yield from collectives(cores)
    adds = [Comparison(op, op, ("limit",), 1 / 0.9) for op in ("ParAdd", "AssignAdd, not fetched")]
    adds.append(Comparison("AssignAdd, fetched", "AssignAdd", ("limit",)))
    yield Table("Large tensors", "ms", adds, ("Rondo", "Limit"))
    fused = [
        Comparison("ten ops, to one of them", "ten ops", ("limit",), 1.5),
        Comparison("Adam, to one pass over its arrays", "Adam", ("limit",), 1.5),
        Comparison("a row appended, to that in a small variable", "append", ("limit",)),
    ]
    yield Table("Fusion and state", "ms", fused, ("Rondo", "Limit"))
    training = [Comparison("to the limit", "training", ("limit",), 1 / 0.85)]
    training += [
        Comparison(f"to {peer}", "training", (peer,))
        for peer in ("TensorFlow", "PyTorch", "PyTorch DDP")
    ]
    yield Table("The main job", "µs a sample", training)
    layouts = ("PyTorch", "PyTorch, channels last")
    convolution = [Comparison("to the faster of PyTorch's layouts", "convolution", layouts, 1)]
    yield Table("The convolutional job", "µs a sample", convolution, ("Rondo", "PyTorch"))
    ready = [
        Comparison(f"{count} processes", f"healing {count}", ("floor",), 1.03) for count in (2, 3)
    ]
    yield Table("The main job, ready to heal", "µs a sample", ready, ("By default", "At its floor"))
    saving = [
        Comparison("a program's save", "saving", ("limit",), 2),
        Comparison("its start, with the first snapshot", "saving", ("limit",), subject="start"),
        Comparison("an async save, with the next update", "saving", ("limit",), subject="host"),
    ]
    yield Table("Time that 1 GiB holds the job", "ms", saving, ("Rondo", "One copy"))
    growth = [
        Comparison(
            f"{what}, {cost} to {stage}", f"growth {what} {stage}-{cost}", ("once",), 12, "tenfold"
        )
        for what in ("nodes", "elements", "ranks")
        for stage in ("plan", "run")
        for cost in ("time", "memory")
    ]
    yield Table("Growth", "ms or MiB", growth, ("Tenfold", "Once"))


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def markdown(table: Table, rounds: list[Figures]) -> str:
    """Empty if none of its rows was measured."""
    lines = []
    for row in table.rows:
        costs = list(row.costs(rounds))
        if not costs:
            continue
        ratios = [ours / theirs for ours, theirs in costs]
        target = "" if row.target is None else f"{row.target:.2f}"
        if row.target is not None and median(ratios) > row.target:
            target += ", **missed**"
        cells = [row.title, *(number(median(side)) for side in zip(*costs, strict=True))]
        cells += [spread(ratios), target]
        lines.append(f"| {' | '.join(cells)} |\n")
    head = f"| {table.title}, {table.unit} | {' | '.join(table.sides)} | Ratio | Target |\n"
    return f"{head}|---|---|---|---|---|\n{''.join(lines)}\n" if lines else ""
