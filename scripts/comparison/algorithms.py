"""The suite that times Rondo's algorithms against each other, to check the choices of `auto`."""

from collections.abc import Iterator
from statistics import median

from .contenders import Contender, Figures, Setting, read_collective
from .ratios import MIB, Comparison, number, size_name, spread

ALGORITHMS_SUITE = "algorithms"
# They lie on both sides of each threshold of CollectiveTuning.
SIZES = (1 << 10, 16 << 10, 32 << 10, 64 << 10, 256 << 10, MIB, 16 * MIB)
NAMED = ("ring", "direct")
# Beyond this, `auto` is clearly slower than a named algorithm.
TARGET = 1.2


def settings(cores: int) -> Iterator[tuple[str, list[str]]]:
    """Each one's title, and its arguments."""
    for ranks in (cores, 2 * cores):
        yield f"{ranks} ranks in a process", ["--ranks", str(ranks), "--threads", str(cores)]
    for ranks in (cores, 2 * cores):
        yield f"{ranks} processes", ["--ranks", str(ranks), "--processes", str(ranks)]


def algorithm_contenders(setting: Setting) -> Iterator[Contender]:
    bench = [str(setting.programs / "rondo"), "bench", "--json", "--time", str(setting.seconds)]
    # The first size is timed twice, and counts only once the threads have settled on their cores.
    bench += ["--bytes", ",".join(map(str, (SIZES[0], *SIZES)))]
    for title, arguments in settings(setting.cores):
        for name in ("auto", *NAMED):
            command = [*bench, "all_reduce", "--algorithm", name, *arguments]
            yield Contender(command, read_collective(title, name))
        yield Contender([*bench, "broadcast", *arguments], read_collective(title, "tree"))


def algorithm_tables(cores: int, rounds: list[Figures]) -> Iterator[str]:
    names = ("auto", *NAMED, "tree")
    for title, _ in settings(cores):
        if (f"{title} {SIZES[0]}", "auto") not in rounds[0]:
            continue
        columns = (f"{title}, µs", *names, "auto, to the faster of ring and direct")
        lines = [f"| {' | '.join(columns)} |", f"|{'---|' * len(columns)}"]
        for size in SIZES:
            workload = f"{title} {size}"
            costs = Comparison(title, workload, NAMED, subject="auto").costs(rounds)
            ratios = [ours / theirs for ours, theirs in costs]
            times = [number(median(each[workload, name] for each in rounds)) for name in names]
            verdict = spread(ratios) + (", **missed**" if median(ratios) > TARGET else "")
            lines.append(f"| {' | '.join((size_name(size), *times, verdict))} |")
        yield "\n".join(lines) + "\n\n"
