"""Jobs of several processes without MPI: the command's own launcher, and others' variables."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

from processes import ProcessTest, children_of, is_gone, until

SUM = """
params: {rounds: 3, size: 2}
devices: {cpu: 4}
variables: [{name: total, device: all, dtype: i64, value: 0}]
graphs:
  step:
    nodes:
      - {name: noise, op: RandomUniform, device: all, shape: [$size], low: 0, high: 1000}
      - {name: whole, op: Cast, inputs: [noise], to: i64}
      - {name: sums, op: AllReduce, inputs: [whole]}
      - {name: sum, op: ReduceSum, inputs: [sums], keepdims: false}
      - {name: total, op: AssignAdd, variable: total, inputs: [sum]}
    outputs: [total]
run: [{graph: step, repeat: $rounds}]
"""
RUN = ("run", "sum.yaml", "--json")
SAVING = ("--checkpoint", "saved", "--checkpoint-every", "50", "--resume")
ENDLESS = (*RUN, "--set", "rounds=1000000000", *SAVING)


def open_files(process):
    names = []
    for link in Path(f"/proc/{process}/fd").iterdir():
        try:
            names.append(str(link.readlink()))
        except FileNotFoundError:
            continue
    return names


def torchrun(rank, size=2, port=29500, **more):
    place = {
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_WORLD_SIZE": size,
        "MASTER_PORT": port,
    }
    return {"TORCHELASTIC_RUN_ID": f"test-{os.getpid()}", **place, **more}


class Job(ProcessTest):
    def setUp(self):
        super().setUp()
        self.write("sum.yaml", SUM)

    def await_training(self):
        until((self.folder / "saved").exists)


class OwnLauncher(Job):
    def start_endless(self, count, *options, **how):
        """Gives the launcher, and its children's ids by process."""
        (self.folder / "saved").unlink(missing_ok=True)
        launcher = self.start(*ENDLESS, "--processes", count, *options, **how)
        self.await_training()
        children = children_of(launcher)
        return launcher, [children[process] for process in range(count)]

    def test_the_one_output_and_the_status_are_those_of_one_process(self):
        for status, words in [
            (0, (*RUN, "--set", "size=100000")),
            (0, ("check", "sum.yaml")),
            (2, ("run", "missing.yaml", "--json")),
        ]:
            alone = self.rondo(*words, status=status)
            for count in (1, 2, 5):
                done = self.rondo(*words, "--processes", count, status=status)
                self.assertEqual((done.stdout, done.stderr), (alone.stdout, alone.stderr))
        timing = ("bench", "all_gather", "--bytes", "8,100K", "--time", "1ms", "--json")
        self.assertEqual(self.rondo(*timing, "--processes", 3).stdout.count('"wrong":0'), 2)

    def test_the_children_divide_the_cores(self):
        cores = json.loads(self.rondo("devices", "--json").stdout)["cores"]
        for options, threads in [
            ((), max(cores // 2, 1)),
            (("--threads", cores), cores),
        ]:
            log = self.rondo(*RUN, "--processes", 2, "--log-level", "info", *options).stderr
            self.assertEqual(re.findall(r"threads: (\d+)", log), [str(threads)] * 2)

    def test_a_count_that_cannot_be_and_a_launcher_within_another_are_refused(self):
        for count in (0, -1, 100000, "two"):
            self.assert_refused(
                ["sum.yaml", "--processes", count], "invalid_argument", "--processes"
            )
        self.assertIn("not for ops", self.rondo("--processes", 2, "ops", status=2).stderr)
        inside = self.start(*RUN, "--processes", 2, variables=torchrun(1))
        self.assertIn("(WORLD_SIZE=2)", self.finish(inside, 2)[1])
        apart = self.start(*RUN, "--processes", 2, "--alone", variables=torchrun(1))
        self.assertEqual(self.finish(apart)[0], self.rondo(*RUN).stdout)

    def test_a_job_on_one_host_holds_no_socket_and_no_file_that_could_stay(self):
        _, children = self.start_endless(3, stdin=subprocess.PIPE)
        unix = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
        not_listening = {f"socket:[{row[6]}]" for row in unix if int(row[3], 16) == 0}
        for process, child in enumerate(children):
            names = open_files(child)
            self.assertLessEqual({name for name in names if "socket:" in name}, not_listening)
            mapped = Path(f"/proc/{child}/maps").read_text()
            self.assertNotIn("/dev/shm", mapped + "".join(names))
            self.assertNotIn("librondo_ucx", mapped)
            has_input = Path(f"/proc/{child}/fd/0").readlink() != Path(os.devnull)
            self.assertEqual(has_input, process == 0)

    def test_below_the_floor_a_killed_child_is_named_by_the_launcher_and_by_the_others(self):
        for victim in (0, 2):
            launcher, children = self.start_endless(3, "--peer-timeout", "1h", "--min-processes", 3)
            os.kill(children[victim], signal.SIGKILL)
            out, errors = self.finish(launcher, 1)
            self.assertIn(f"process {victim} was killed by signal 9", errors)
            self.assertIn(f"unavailable: process {victim} (cpu:", errors)
            self.assertIn(f"process {victim} ", json.loads(out)["error"]["message"])

    def test_below_the_floor_a_frozen_child_is_named_and_then_killed(self):
        launcher, children = self.start_endless(2, "--peer-timeout", 2, "--min-processes", 2)
        os.kill(children[1], signal.SIGSTOP)
        self.assertIn("process 1 (cpu:2 to cpu:3) has not answered", self.finish(launcher, 1)[1])
        self.assertTrue(is_gone(children[1]))

    def test_the_children_die_with_a_killed_launcher_and_leave_nothing(self):
        temporary = self.folder / "temporary"
        temporary.mkdir()
        places = dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR", "HOME"), temporary)
        launcher, children = self.start_endless(3, variables=places)
        launcher.kill()
        until(lambda: all(map(is_gone, children)))
        self.assertEqual(list(temporary.iterdir()), [])

    def test_a_signal_to_the_launcher_or_its_group_or_a_child_makes_all_save(self):
        for stop in [
            lambda launcher, _: launcher.terminate(),
            lambda launcher, _: os.killpg(launcher.pid, signal.SIGINT),
            lambda _, children: os.kill(children[1], signal.SIGTERM),
        ]:
            launcher, children = self.start_endless(2, start_new_session=True)
            stop(launcher, children)
            self.assertIn("is saved in", self.finish(launcher, 1)[0])
        made = int(re.search(rb'"runs\\":(\d+)', (self.folder / "saved").read_bytes())[1])
        rest = (*RUN, "--set", f"rounds={made + 60}")
        resumed = self.rondo(*rest, *SAVING, "--processes", 3)
        self.assertEqual(resumed.stdout, self.rondo(*rest).stdout)

    def test_a_second_signal_ends_a_job_that_cannot_stop(self):
        launcher, children = self.start_endless(2, "--peer-timeout", "1h")
        os.kill(children[1], signal.SIGSTOP)
        until(lambda: launcher.terminate() or launcher.poll())
        self.assertEqual(launcher.returncode, -signal.SIGTERM)
        until(lambda: all(map(is_gone, children)))

    def test_a_terminals_keys_reach_each_child_once(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        launcher, _ = self.start_endless(
            2, preexec_fn=lambda: os.login_tty(os.open(os.ttyname(terminal), os.O_RDWR))
        )
        os.write(keyboard, b"\x1c")
        shown = b""
        while shown.count(b" in flight") < 2:
            shown += os.read(keyboard, 4096)
        os.write(keyboard, b"\x03")
        while b'"error"' not in shown:
            shown += os.read(keyboard, 4096)
        self.assertEqual(launcher.wait(), 1)
        self.assertEqual(shown.count(b" in flight"), 2)
        self.assertIn(b"is saved in", shown)


class Variables(Job):
    def run_all(self, environments, *options, status=0):
        started = [self.start(*RUN, *options, variables=each) for each in environments]
        return [self.finish(process, status) for process in started]

    def test_each_launchers_variables_make_one_job(self):
        alone = self.rondo(*RUN).stdout
        store = {"RONDO_STORE": self.folder / "store", "RONDO_SECRET": "ours"}
        by_hand = {
            "WORLD_SIZE": 2,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": os.getpid(),
        }
        slurm = {
            "SLURM_STEP_NUM_TASKS": 2,
            "SLURM_JOB_ID": os.getpid(),
            "SLURM_STEP_ID": 0,
        }
        for variables in [
            torchrun,
            lambda rank: {"RANK": rank, **by_hand},
            lambda rank: torchrun(
                rank, LOCAL_WORLD_SIZE=1, TORCHELASTIC_RESTART_COUNT=rank, **store
            ),
            lambda rank: {"SLURM_PROCID": rank, "SLURM_STEP_NUM_NODES": 1, **slurm},
            lambda rank: {"SLURM_PROCID": rank, "PMIX_RANK": rank, **slurm, **store},
            lambda rank: {"PMI_RANK": rank, "PMI_SIZE": 2, **store},
            lambda rank: {"RONDO_PROCESS": rank, "RONDO_PROCESSES": 2, **store},
        ]:
            with self.subTest(variables(0)):
                results = self.run_all([variables(0), variables(1)])
                self.assertEqual([out for out, _ in results], [alone, ""])

    def test_other_jobs_and_earlier_starts_are_kept_apart(self):
        others = [
            self.start(*RUN, "--set", "size=5", variables=variables)
            for variables in (
                torchrun(0, port=1),
                torchrun(0, TORCHELASTIC_RESTART_COUNT=0),
            )
        ]
        own = [torchrun(rank, TORCHELASTIC_RESTART_COUNT=1) for rank in range(2)]
        self.assertEqual(self.run_all(own)[0][0], self.rondo(*RUN).stdout)
        self.assertEqual([other.poll() for other in others], [None, None])

    def test_a_signal_ends_the_wait_for_the_others(self):
        store = self.folder / "store"
        waiting = self.start(*RUN, "--peer-timeout", "1h", variables=torchrun(0, RONDO_STORE=store))
        until(store.exists)
        waiting.terminate()
        self.assertEqual(json.loads(self.finish(waiting, 1)[0])["error"]["code"], "cancelled")

    def test_another_secret_is_named(self):
        for _, errors in self.run_all(
            [torchrun(rank, RONDO_SECRET=f"secret {rank}") for rank in range(2)],
            status=2,
        ):
            self.assertIn("process 1 has another secret", errors)

    def test_what_inherits_a_places_variables_cannot_take_it(self):
        for rank in range(2):
            self.start(*ENDLESS, variables=torchrun(rank))
        self.await_training()
        [(_, errors)] = self.run_all([torchrun(1)], status=2)
        self.assertRegex(errors, "another process is that already.*--alone")
        self.run_all([torchrun(1)], "--alone")

    def test_what_cannot_be_joined_is_refused(self):
        for variables, words in [
            (torchrun(0, LOCAL_WORLD_SIZE=1), "set RONDO_STORE"),
            (torchrun(2), "RANK=2 must be less than WORLD_SIZE=2"),
            (torchrun("1st"), 'RANK must be a whole number, not "1st"'),
            (torchrun(0, RONDO_STORE="sum.yaml"), "as a store: Not a directory"),
            (torchrun(0, size=3), "process 1 and process 2 have not started"),
            ({"RONDO_PROCESS": 1}, "set both"),
            ({"RONDO_PROCESS": 1, "RONDO_PROCESSES": 2}, "set RONDO_STORE"),
        ]:
            [(_, errors)] = self.run_all([variables], "--peer-timeout", "10ms", status=2)
            self.assertIn(words, errors)
