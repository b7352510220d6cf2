"""Jobs that go on when processes are killed, frozen or replaced.

A job prints a line for each epoch, into a pipe that holds a third of them. So it is still running
whenever a test has read only the first few.
"""

import fcntl
import json
import os
import re
import signal
import time

import numpy as np
from processes import ProcessTest, children_of, is_gone, until

TRAINING = """
params: {epochs: 300, drift: 0, size: 3}
devices: {cpu: 4}
datasets:
  rows: {batch: 8, shuffle_seed: 1, fields: {x: {file: x.npy, dtype: f32, shape: [3]}}}
variables:
  - {name: w, device: all, dtype: f32, shape: [3], value: 0}
  - {name: rate, device: cpu:3, dtype: f32, value: 0.01}
  - {name: own, device: all, dtype: f32, shape: [$size], value: 0}
  - {name: unset, device: cpu:1, dtype: f32, shape: [2]}
graphs:
  draw:
    nodes: [{name: lots, op: RandomUniform, device: all, shape: [2]}]
    outputs: [lots]
  train:
    dataset: rows
    metrics: {loss: squares}
    nodes:
      - {name: x, op: Batch, device: all, field: x}
      - {name: w, op: Read, variable: w}
      - {name: noise, op: RandomUniform, device: all, shape: [3]}
      - {name: target, op: Add, inputs: [x, noise]}
      - {name: error, op: Sub, inputs: [w, target]}
      - {name: squares, op: Mul, inputs: [error, error]}
      - {name: slope, op: ReduceSum, inputs: [error], axes: [0], keepdims: false}
      - {name: sum, op: AllReduce, inputs: [slope]}
      - {name: small, op: Constant, device: all, dtype: f32, value: 0.001}
      - {name: step, op: Mul, inputs: [sum, small]}
      - {name: new, op: AssignSub, variable: w, inputs: [step]}
    outputs: [new, slope]
  drift:
    nodes:
      - {name: noise, op: RandomUniform, device: all, shape: [$size]}
      - {name: new, op: AssignAdd, variable: own, inputs: [noise]}
      - {name: total, op: ReduceSum, inputs: [new]}
    outputs: [total]
  rate: {nodes: [{name: rate, op: Read, variable: rate}], outputs: [rate]}
run:
  - draw
  - {in_turn: [train], epochs: $epochs}
  - {graph: drift, repeat: $drift}
  - rate
"""
WITH_OWN_COPIES = TRAINING.replace("[train]", "[train, drift]")
RUN = ("run", "job.yaml", "--json")
ENDLESS = (*RUN, "--set", "epochs=100000000", "--checkpoint", "saved")


def without_speed(printed):
    result = json.loads(printed)
    del result["metrics"]["samples_per_second"]
    return result


class Healing(ProcessTest):
    def setUp(self):
        super().setUp()
        self.write("job.yaml", TRAINING)
        np.save(self.folder / "x.npy", np.random.default_rng(1).random((16, 3), np.float32))

    def start_held(self, *words, **options):
        process = self.start(*words, text=False, bufsize=0, **options)
        fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        return process

    def read_until(self, process, text):
        lines = ""
        while text not in lines:
            line = process.stderr.readline().decode()
            self.assertTrue(line, f"it has not said {text}:\n{lines[-2000:]}")
            lines += line
        return lines

    def start_training(self, *words, processes=3):
        launcher = self.start_held(*words, "--processes", processes)
        self.read_until(launcher, " 20/")
        return launcher, children_of(launcher)

    def check_ends_as_if_undisturbed(self, process, *options):
        """Gives what else it has said."""
        out, errors = self.finish(process)
        self.assertEqual(without_speed(out), without_speed(self.rondo(*RUN, *options).stdout))
        return errors.decode()

    def check_saves_as_if_undisturbed(self, process, *options):
        process.terminate()
        self.assertIn(b"is saved in", self.finish(process, 1)[0])
        steps = max(map(int, re.findall(rb'"runs\\":(\d+)', (self.folder / "saved").read_bytes())))
        rest = (*RUN, "--set", f"epochs={steps // 2 + 3}", *options)
        resumed = self.rondo(*rest, "--checkpoint", "saved", "--resume")
        self.assertEqual(without_speed(resumed.stdout), without_speed(self.rondo(*rest).stdout))


class OwnLauncher(Healing):
    def test_any_process_may_be_killed_and_the_metrics_have_each_row_once(self):
        def rows(name):
            table = [line.split(",") for line in (self.folder / name).read_text().splitlines()]
            return [row[:3] + row[5:] for row in table]

        self.rondo(*RUN, "--metrics", "alone.csv")
        for victim in range(3):
            launcher, children = self.start_training(*RUN, "--metrics", "healed.csv")
            os.kill(children[victim], signal.SIGKILL)
            errors = self.check_ends_as_if_undisturbed(launcher)
            self.assertRegex(errors, f"warning: process {victim} .*signal 9.* with 2 processes")
            self.assertEqual(rows("healed.csv"), rows("alone.csv"))

    def test_a_second_kill_may_come_at_any_time_after_the_first(self):
        for pause, victims in [(0, (0, 1)), (0.002, (2, 0)), (0.01, (1, 2))]:
            launcher, children = self.start_training(*RUN)
            for victim in victims:
                os.kill(children[victim], signal.SIGKILL)
                time.sleep(pause)
            self.assertIn("with 1 process\n", self.check_ends_as_if_undisturbed(launcher))

    def test_a_process_may_be_killed_before_the_job_has_started(self):
        launcher = self.start_held(*RUN, "--processes", 3)
        os.kill(until(lambda: children_of(launcher).get(0)), signal.SIGKILL)
        self.check_ends_as_if_undisturbed(launcher)

    def test_a_frozen_process_is_left_out_and_killed_even_if_it_has_the_checkpoint(self):
        launcher, children = self.start_training(*ENDLESS, "--peer-timeout", 3, processes=2)
        os.kill(children[0], signal.SIGSTOP)
        self.assertIn("(cpu:0 to cpu:1) has not answered", self.read_until(launcher, "going on"))
        until(lambda: is_gone(children[0]))
        os.kill(children[0], signal.SIGCONT)
        self.check_saves_as_if_undisturbed(launcher)

    def test_a_minority_stops_and_writes_nothing(self):
        options = ("--peer-timeout", 2, "--output", "all.safetensors", "--checkpoint", "saved")
        launcher, children = self.start_training(*RUN, *options)
        for frozen in (1, 2):
            os.kill(children[frozen], signal.SIGSTOP)
        error = json.loads(self.finish(launcher, 1)[0])["error"]
        self.assertIn("only 1 of the job's 3 processes", error["message"])
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"job.yaml", "x.npy"})

    def test_the_job_ends_when_its_last_process_is_killed(self):
        launcher, children = self.start_training(*RUN, processes=2)
        for child in children.values():
            os.kill(child, signal.SIGKILL)
        self.assertIn(b"no process is left", self.finish(launcher, 1)[0])

    def test_the_job_ends_when_only_a_stopped_process_is_left(self):
        launcher, children = self.start_training(*RUN, "--peer-timeout", 2, processes=2)
        os.kill(children[0], signal.SIGSTOP)
        os.kill(children[1], signal.SIGKILL)
        self.assertIn(b"no process is left", self.finish(launcher, 1)[0])

    def test_a_stopped_process_does_not_hold_up_a_request_to_stop(self):
        launcher, children = self.start_training(*ENDLESS, "--peer-timeout", 10000)
        os.kill(children[1], signal.SIGSTOP)
        self.check_saves_as_if_undisturbed(launcher)

    def test_a_resumed_job_heals_from_memory_and_keeps_the_checkpoint_s_constants(self):
        saving = ("--checkpoint", "saved", "--resume")
        self.rondo(*RUN, *saving, "--set", "epochs=3")
        expected = without_speed(self.rondo(*RUN).stdout)
        self.write("job.yaml", TRAINING.replace("value: 0.01}", "value: 5}"))
        launcher, children = self.start_training(*RUN, *saving, processes=4)
        os.kill(children[3], signal.SIGKILL)
        out, errors = self.finish(launcher)
        self.assertEqual(without_speed(out), expected)
        self.assertNotIn(b"not replicated", errors)

    def test_metrics_in_the_file_of_standard_output_leave_the_result_there(self):
        with (self.folder / "log").open("ab") as log:
            words = (*RUN, "--metrics", "/dev/stdout", "--processes", 3)
            launcher = self.start_held(*words, stdout=log)
        self.read_until(launcher, " 20/")
        os.kill(children_of(launcher)[0], signal.SIGKILL)
        self.finish(launcher)
        lines = (self.folder / "log").read_text().splitlines()
        self.assertTrue(lines[-2].startswith("train,300,"), lines[-2])
        self.assertIn("outputs", json.loads(lines[-1]))

    def test_a_variable_that_is_not_replicated_needs_a_checkpoint(self):
        self.write("job.yaml", WITH_OWN_COPIES)
        # The job has a checkpoint's early snapshots, and so a state that lacks the variable.
        launcher, children = self.start_training(*RUN, "--checkpoint", "unsaved")
        os.kill(children[2], signal.SIGKILL)
        message = json.loads(self.finish(launcher, 1)[0])["error"]["message"]
        self.assertRegex(message, 'variable "own" on cpu:3 .*no checkpoint')

        large = ("--set", "size=70000")
        saving = ("--checkpoint", "saved", "--checkpoint-every", 14)
        launcher, children = self.start_training(*RUN, *large, *saving)
        os.kill(children[0], signal.SIGKILL)
        errors = self.check_ends_as_if_undisturbed(launcher, *large)
        self.assertRegex(errors, r'going on from step [1-9]\d* .* in "saved", since variable "own"')
        self.assertEqual(len(list((self.folder / "saved.shards").glob("*/*.safetensors"))), 2)
        shard = next((self.folder / "saved.shards").glob("*/*.safetensors"))
        self.assertIn("own shards", self.rondo("export", "saved", shard, status=2).stderr)
        (self.folder / "saved").rename(self.folder / "aside")
        self.assert_refused(["job.yaml", *saving], "failed_precondition", '"saved" is missing')
        (self.folder / "aside").rename(self.folder / "saved")
        self.rondo("export", "saved", "one")
        again = self.rondo(*RUN, *large, "--checkpoint", "one", "--resume", "--processes", 3)
        self.assertEqual(
            without_speed(again.stdout), without_speed(self.rondo(*RUN, *large).stdout)
        )

    def test_a_replacement_joins_and_can_outlive_the_first_processes(self):
        for floor in (1, 2):
            (self.folder / "saved").unlink(missing_ok=True)
            options = ("--replacements", 2, "--min-processes", floor)
            launcher, children = self.start_training(*ENDLESS, *options, processes=2)
            for victim in (0, 1):
                os.kill(children[victim], signal.SIGKILL)
                lines = self.read_until(launcher, f"process {victim + 2} joins")
                self.assertIn("going on from step", self.read_until(launcher, "going on"))
                self.assertFalse(floor == 2 and "with 1 process" in lines)
            self.check_saves_as_if_undisturbed(launcher)

    def test_options_that_cannot_be_met_are_refused(self):
        for words, cause in [
            (["--processes", 2, "--min-processes", 3], "has only 2"),
            (["--min-processes", 2], "has only 1"),
            (["--replacements", 1], "needs --processes"),
            (["--join"], "RONDO_STORE"),
            (["--join", "--processes", 2], "takes no --processes"),
        ]:
            self.assert_refused(["job.yaml", *words], "invalid_argument", cause)


class OtherLaunchers(Healing):
    def start_by_hand(self, count, *words):
        self.store = {"RONDO_STORE": self.folder / "store"}
        places = [{"RONDO_PROCESS": own, "RONDO_PROCESSES": count} for own in range(count)]
        processes = [self.start_held(*words, variables=self.store | place) for place in places]
        self.read_until(processes[0], " 20/")
        return processes

    def test_a_frozen_process_that_wakes_stops_and_changes_nothing(self):
        saving = ("--checkpoint-every", 2, "--metrics", "rows.csv", "--peer-timeout", 3)
        first, second, third = self.start_by_hand(3, *ENDLESS, *saving)
        first.send_signal(signal.SIGSTOP)
        self.read_until(second, "going on from step")
        self.check_saves_as_if_undisturbed(second)
        self.finish(third, 1)
        files = {name: (self.folder / name).read_bytes() for name in ("saved", "rows.csv")}
        first.send_signal(signal.SIGCONT)
        self.assertIn(b"has gone on without this process", self.finish(first, 1)[1])
        self.assertEqual(files, {name: (self.folder / name).read_bytes() for name in files})

    def test_a_checkpoint_that_one_process_cannot_see_is_refused_at_the_start(self):
        places = [{"RONDO_PROCESS": own, "RONDO_PROCESSES": 2} for own in range(2)]
        store = {"RONDO_STORE": self.folder / "store"}
        processes = [
            self.start(*RUN, "--checkpoint", path, variables=store | place)
            for path, place in zip(["one", "other"], places, strict=True)
        ]
        self.assertIn("on a shared file system", "".join(self.finish(processes[0], 2)))
        self.finish(processes[1], 2)

    def test_a_newcomer_takes_its_devices_and_one_with_another_program_does_no_harm(self):
        self.write("job.yaml", WITH_OWN_COPIES)
        large = ("--set", "size=300000")
        first, second = self.start_by_hand(2, *ENDLESS, *large)
        stranger = self.start(*ENDLESS, "--join", variables=self.store)
        self.assertIn("has other params", self.read_until(first, "could not join"))
        elsewhere = self.start(*ENDLESS, *large, "--join", "--metrics=m", variables=self.store)
        self.assertIn("--metrics m", self.finish(elsewhere, 2)[1])
        self.assertIn("has other params", self.finish(stranger, 2)[1])
        newcomer = self.start(*ENDLESS, *large, "--join", variables=self.store)
        self.read_until(first, "process 3 joins")
        self.assertNotIn("since", self.read_until(first, "going on from step"))
        self.check_saves_as_if_undisturbed(first, *large)
        for process in (second, newcomer):
            self.finish(process, 1)
        late = self.start(*ENDLESS, *large, "--join", variables=self.store)
        self.assertIn("has ended", self.finish(late, 2)[1])
