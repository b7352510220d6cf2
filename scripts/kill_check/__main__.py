"""Kills and freezes processes of the main job, and checks that it ends with the same weights.

The job has three processes and no checkpoint. The moments are random, from its start to its end.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from .jobs import PROCESSES, Job, Setting

FAULTS = {
    "kill": "one process gets SIGKILL",
    "second-kill": "another gets it too, up to 30 ms later",
    "freeze": "one gets SIGSTOP, and SIGCONT up to three of its timeouts later",
    "wake": "the same with no launcher, so that nobody kills the frozen process",
    "save": "the job saves every 20 steps, and all are killed; then it resumes",
}
PEER_TIMEOUT = 0.5


class Check:
    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting = setting
        self.random = random.Random(seed)
        self.recoveries: list[float] = []
        self.undisturbed = {}
        # With two ranks, one process has no device.
        for ranks in (2, 3):
            job = Job(setting, ranks)
            if job.wait() != [0]:
                sys.exit("".join(line for _, line in job.lines))
            self.undisturbed[ranks] = (job.weights.read_bytes(), time.monotonic() - job.start)

    def run(self, fault: str, number: int) -> str | None:
        """Gives where the job went on from, or nothing if it had ended before the fault."""
        ranks = 2 + number // PROCESSES % 2
        victim = number % PROCESSES
        weights, seconds = self.undisturbed[ranks]
        moment = self.random.uniform(0, seconds)
        if fault == "save":
            job, is_hit = self.kill_all_and_resume(ranks, moment)
        elif fault in ("freeze", "wake"):
            job, is_hit = self.freeze(ranks, victim, moment, fault == "wake")
        else:
            job, is_hit = self.kill(ranks, victim, moment, fault == "second-kill")
        statuses = job.wait()
        if fault == "wake" and job.times_of("without this process"):
            statuses.pop(victim)
        if any(statuses) or not job.weights.exists() or job.weights.read_bytes() != weights:
            said = "".join(line for _, line in job.lines)
            sys.exit(f"{fault} of process {victim} at {moment:.3f} s gives {statuses}:\n{said}")
        if fault != "wake":
            json.loads(job.printed.read_text())
        if fault == "kill" and (going_on := job.times_of("going on from")):
            self.recoveries.append(going_on[0] - moment)
        if not is_hit:
            return None
        if job.times_of("going on from step") or job.times_of("resuming"):
            return "from a step"
        return "from the start" if job.times_of("going on") else "before its start or unharmed"

    def kill(self, ranks: int, victim: int, moment: float, is_twice: bool) -> tuple[Job, bool]:
        job = Job(self.setting, ranks)
        is_hit = job.signal_at(moment, victim, signal.SIGKILL)
        if is_twice:
            other = (victim + self.random.randrange(1, PROCESSES)) % PROCESSES
            is_hit = job.signal_at(moment + self.random.uniform(0, 0.03), other, signal.SIGKILL)
        return job, is_hit

    def freeze(self, ranks: int, victim: int, moment: float, by_hand: bool) -> tuple[Job, bool]:
        store = Path(tempfile.mkdtemp(dir=self.setting.folder)) if by_hand else None
        job = Job(self.setting, ranks, f"--peer-timeout={PEER_TIMEOUT}", store=store)
        # With no launcher, a job can heal only once its processes have met.
        while store and not any(store.glob("*jobs*")):
            time.sleep(0.005)
        is_hit = job.signal_at(moment, victim, signal.SIGSTOP)
        job.signal_at(moment + self.random.uniform(0, 3 * PEER_TIMEOUT), victim, signal.SIGCONT)
        return job, is_hit

    def kill_all_and_resume(self, ranks: int, moment: float) -> tuple[Job, bool]:
        saved = self.setting.folder / "saved"
        saved.unlink(missing_ok=True)
        saving = (f"--checkpoint={saved}", "--checkpoint-every=20", "--resume")
        job = Job(self.setting, ranks, *saving)
        hits = [job.signal_at(moment, victim, signal.SIGKILL) for victim in range(PROCESSES)]
        job.wait()
        return Job(self.setting, ranks, *saving), all(hits)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/kill-check", description=__doc__)
    known = "; ".join(f"{name}: {meaning}" for name, meaning in FAULTS.items())
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"by default all. {known}")
    parser.add_argument("--count", type=int, default=100, help="the runs of each fault (100)")
    parser.add_argument("--epochs", type=int, default=1, help="the job's epochs (1)")
    parser.add_argument("--seed", type=int, default=1, help="for the moments (1)")
    parser.add_argument("--rondo", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - set(FAULTS):
        parser.error(f"there is no fault {min(unknown)}; choose from {', '.join(FAULTS)}")
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Setting(arguments.rondo, Path(folder), arguments.epochs), arguments.seed)
        for fault in arguments.faults or FAULTS:
            outcomes: Counter[str] = Counter()
            while outcomes.total() < arguments.count:
                if outcome := check.run(fault, outcomes.total()):
                    outcomes[outcome] += 1
            ways = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            print(f"{fault}: {outcomes.total()} runs end with the same weights; {ways}", flush=True)
        if times := check.recoveries:
            print(
                f"training goes on {median(times):.3f} s after a kill; at most {max(times):.3f} s"
            )


main()
