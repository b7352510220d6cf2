"""Runs Rondo, its peers and the limits in interleaved rounds, and prints ratios with their spread.

A ratio is Rondo's cost over the peer's, so less is better. A missed target does not fail the run.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from .algorithms import ALGORITHMS_SUITE, algorithm_contenders, algorithm_tables
from .contenders import SUITES, BenchmarkError, Contender, Figures, Setting, contenders
from .models import MODEL_SUITES, model_contenders, model_tables
from .pytorch import PYTORCH_SUITE, pytorch_contenders, pytorch_tables
from .ratios import markdown, tables


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    known = (*SUITES, ALGORITHMS_SUITE, PYTORCH_SUITE, *MODEL_SUITES)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(known)}; the last three need downloads, and run only if named",
    )
    parser.add_argument("--rounds", type=int, help="the number of rounds (7, or 3 with generate)")
    parser.add_argument("--time", type=float, default=0.1, help="seconds for each figure (0.1)")
    parser.add_argument("--cores", type=int, default=2, help="cores for the collectives (2)")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="draw the plots there")
    parser.add_argument(
        "--python",
        action="append",
        default=["python3"],
        help="a further interpreter in which to look for PyTorch and TensorFlow",
    )
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := [suite for suite in arguments.suites if suite not in known]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(known)}")
    if arguments.models is None and set(arguments.suites) & set(MODEL_SUITES):
        parser.error("the suites that run models need a checkout of Rondo")
    if arguments.rounds is None:
        arguments.rounds = 3 if "generate" in arguments.suites else 7
    if arguments.rounds < 1 or not arguments.time >= 0.001:
        parser.error("--rounds must be at least 1, and --time at least 0.001")
    if not 2 <= arguments.cores <= len(os.sched_getaffinity(0)):
        parser.error("--cores must be at least 2, and at most the number that there are")
    arguments.suites = arguments.suites or [*SUITES, ALGORITHMS_SUITE]
    return arguments


def play(players: list[Contender], count: int) -> list[Figures]:
    rounds: list[Figures] = [{} for _ in range(count)]
    for index, figures in enumerate(rounds):
        print(f"round {index + 1} of {count}", file=sys.stderr)
        # Nobody always goes first.
        for player in players if index % 2 == 0 else reversed(players):
            figures.update(player.play())
    return rounds


def main() -> None:
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    setting = Setting(arguments.programs, arguments.time, arguments.cores, arguments.python)
    try:
        players: list[Contender] = []
        for suite in arguments.suites:
            if suite in MODEL_SUITES:
                players += model_contenders(setting, suite, arguments.models)
            elif suite == PYTORCH_SUITE:
                players += pytorch_contenders(setting)
            elif suite == ALGORITHMS_SUITE:
                players += algorithm_contenders(setting)
            else:
                players += contenders(setting, suite)
        rounds = play(players, arguments.rounds)
    except (BenchmarkError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"scripts/benchmark: {error}")
    for table in (*tables(arguments.cores), *pytorch_tables(), *model_tables()):
        print(markdown(table, rounds), end="")
    print(*algorithm_tables(arguments.cores, rounds), sep="", end="")
    if arguments.plots:
        # Only this needs matplotlib, which a machine that runs a bundle may lack.
        from .plots import draw

        draw(rounds, arguments.cores, arguments.suites, arguments.plots)


main()
