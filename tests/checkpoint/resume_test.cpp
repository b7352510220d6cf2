#include <sys/stat.h>

#include <fmt/core.h>
#include <poll.h>
#include <sys/inotify.h>
#include <random>
#include <thread>

#include "files/safetensors.hpp"
#include "jobs.hpp"
#include "program/checkpoint/checkpoint_file.hpp"
#include "program/checkpoint/save.hpp"
#include "support/graphs.hpp"
#include "support/long_step.hpp"

namespace rondo::test {
namespace {

std::int64_t saved_runs(const std::string& path, const std::string& graph) {
  Checkpoint state = CheckpointFile(path).state();
  return state.program->graphs[graph].runs;
}

// The receiver's result depends on every value and on their order.
Job pipeline(std::string_view run) {
  return {.text = R"(
devices: {cpu: 3}
variables:
  - {name: got, device: cpu:1, dtype: i64, value: 1}
  - {name: count, device: cpu:2, dtype: i64, value: 0}
graphs:
  send:
    nodes:
      - {name: step, op: Step}
      - {name: sent, op: Send, inputs: [step], to: cpu:1, key: k}
  receive:
    nodes:
      - {name: x, op: Recv, device: cpu:1, from: cpu:0, key: k, dtype: i64, shape: []}
      - {name: probe, op: Probe, inputs: [x]}
      - {name: old, op: Read, variable: got}
      - {name: twice, op: Add, inputs: [old, old]}
      - {name: next, op: Add, inputs: [twice, probe]}
      - {name: got, op: AssignAdd, variable: got, inputs: [next]}
    outputs: [got]
  alone:
    nodes:
      - {name: step, op: Step, device: cpu:2}
      - {name: count, op: AssignAdd, variable: count, inputs: [step]}
      - {name: most, op: Constant, device: cpu:2, dtype: i64, value: 20}
      - {name: done, op: Greater, inputs: [count, most]}
    outputs: [count]
run: )" + std::string(run),
          .params = {}};
}

TEST_CASE("a program stopped after any run goes on to the same result and the same progress") {
  std::vector<std::pair<std::int64_t, double>> epochs;
  Job job;
  job.options.progress = [&](const Progress& progress) {
    if (progress.epoch_ended) epochs.emplace_back(progress.step, progress.metrics[0].value);
  };
  const std::string expected = job.result();
  const auto expected_epochs = std::exchange(epochs, {});
  for (int call = 1; call <= 18; ++call, epochs.clear()) {
    CAPTURE(call);
    const Scratch scratch;
    const Job saved = job.saved_in(scratch.path("saved"));
    check_error(saved.stopped_at(call).status(), Code::cancelled, {"is saved in", "--resume"});
    CHECK(saved_runs(scratch.path("saved"), "train") + saved_runs(scratch.path("saved"), "test") ==
          call);
    CHECK(saved.result() == expected);
    CHECK(epochs == expected_epochs);
    // It has ended, so this runs nothing.
    CHECK(saved.stopped_at(1).result() == expected);
  }
}

TEST_CASE("a failed step is not saved") {
  const Scratch scratch;
  const Job job = Job().saved_in(scratch.path("saved"), 3);
  check_error(job.with("fail_at", "8").status(), Code::failed_precondition, {"a bad step"});
  CHECK(saved_runs(scratch.path("saved"), "train") == 6);
  CHECK(job.result() == Job().result());
}

TEST_CASE("a checkpoint from two ranks resumes on three") {
  const Scratch scratch;
  const Job job = Job().saved_in(scratch.path("saved"));
  REQUIRE(job.stopped_at(7).status().code() == Code::cancelled);
  CHECK(read_safetensors(scratch.path("saved")).tensors.contains("state"));
  CHECK(job.with("ranks", "3").result() == Job().with("ranks", "3").result());
}

TEST_CASE("raising steps or epochs gives what the longer schedule gives") {
  for (int first = 0; first <= 12; ++first) {
    CAPTURE(first);
    const Scratch scratch;
    const Job job = Job().saved_in(scratch.path("saved"));
    for (const std::string& steps :
         {std::to_string(first), std::to_string(first + 2), std::string("all")})
      CHECK(job.with("steps", steps).result() == Job().with("steps", steps).result());
  }
  // Progress would differ between the two.
  Job steady;
  steady.text = replaced(steady.text, "op: Progress", "op: Step, dtype: f32");
  const Scratch scratch;
  for (const char* epochs : {"1", "2", "5"}) {
    const Job job = steady.with("epochs", epochs);
    CHECK(job.saved_in(scratch.path("saved")).result() == job.result());
  }
}

TEST_CASE("an entry that starts in the middle of an epoch resumes") {
  Job job;
  job.text = replaced(job.text, "  - begin\n", "  - begin\n  - {graph: train, repeat: 3}\n");
  const std::string expected = job.result();
  for (int call = 1; call <= 18; ++call) {
    const Scratch scratch;
    const Job saved = job.saved_in(scratch.path("saved"));
    REQUIRE(saved.stopped_at(call).status().code() == Code::cancelled);
    CHECK(saved.result() == expected);
  }
}

TEST_CASE("a checkpoint of another model, schedule or order of data is refused and kept") {
  const Scratch scratch;
  const Job job = Job().saved_in(scratch.path("saved"));
  REQUIRE(job.stopped_at(9).status().code() == Code::cancelled);
  const std::string before = scratch.read("saved");
  const auto check = [&](const Job& other, std::string_view cause) {
    check_error(other.status(), Code::failed_precondition, {scratch.path("saved"), cause});
    CHECK(scratch.read("saved") == before);
  };
  const auto edited = [&](std::string_view old, std::string_view with) {
    Job other = job;
    other.text = replaced(job.text, old, with);
    return other;
  };
  check(job.with("batch", "4"), "11 rows in batches of 3, shuffled by seed 5 there");
  check(job.with("seed", "6"), "seed 6 here");
  check(job.with("epochs", "1"), "has had 7 runs there, but this schedule gives it 4");
  check(job.with("steps", "5"), "gives it 5");
  check(edited("name: unused", "name: other"), "no variable \"other\"");
  check(edited("  - {name: unused, dtype: f16, shape: [2]}\n", ""), "also has variable \"unused\"");
  check(edited("kept, op: Mul", "kept, op: Add"), "\"train\" has other nodes");
  check(edited("outputs: [set]", "outputs: [first]"), "other outputs");
  check(edited("[train, test]", "[test, train]"), "entry 2");
  check(edited("  - begin\n", "  - {graph: begin, repeat: 2}\n"), "gives it 0");
  scratch.write("rows.idx", std::string("\0\0\x08\1\0\0\0\2ab", 10));
  check(edited("rows.idx", scratch.path("rows.idx")), "but 2 rows");
  Job afresh = job;
  afresh.options.checkpoint->resumes = false;
  check(afresh, "exists already");
}

TEST_CASE("a checkpoint that is cut off anywhere, or has any byte changed, is refused") {
  const Scratch scratch;
  const std::string good = bytes_of(fixture_folder + "saved.safetensors");
  const auto check = [&](const std::string& bytes, std::string_view cause) {
    // To write over a file makes some file systems wait for the disk.
    std::filesystem::remove(scratch.path("bad"));
    const Status status =
        status_of([&] { std::ignore = CheckpointFile(scratch.write("bad", bytes)); });
    REQUIRE(status.message().starts_with("cannot read \"" + scratch.path("bad")));
    REQUIRE(status.message().find(cause) != std::string::npos);
  };
  std::mt19937 random(3);
  REQUIRE(!good.empty());
  for (std::size_t place = 0; place < good.size(); ++place) {
    CAPTURE(place);
    check(good.substr(0, place), "cut off");
    std::string flipped = good;
    flipped[place] = static_cast<char>(flipped[place] ^ 1 << random() % 8);
    check(flipped, "");
  }
}

TEST_CASE("a newer checkpoint, and a tensor file that is none, are told apart") {
  const Scratch scratch;
  const Job job = Job().saved_in(scratch.path("saved"));
  write_safetensors(scratch.path("saved"), {.metadata = {{"rondo.version", "12"}}});
  check_error(job.status(), Code::unimplemented, {"version 12", "version 2"});
  write_safetensors(scratch.path("saved"), {.tensors = {{"state", Tensor::scalar(1)}}});
  check_error(job.status(), Code::invalid_argument, {"not a checkpoint"});
}

TEST_CASE("a checkpoint of version 1 resumes") {
  const Scratch scratch;
  const std::string path = scratch.write("saved", bytes_of(fixture_folder + "saved.safetensors"));
  CHECK(saved_runs(path, "train") == 6);
  const Job job{.params = {}};
  // To start afresh would fail.
  CHECK(job.with("fail_at", "0").saved_in(path).result() == job.result());
}

TEST_CASE("the first release's metrics go on as means, and its unknown ranks get a warning") {
  const Scratch scratch;
  const Program program = Program::load(fixture_folder + "means.yaml");
  std::string log;
  Runtime runtime({.devices = program.devices(), .log = [&](LogLevel, auto line) { log += line; }});
  const std::string path = scratch.write("saved", bytes_of(fixture_folder + "means.safetensors"));
  const ProgramResult resumed =
      program.run(runtime, {.checkpoint = {{.path = path, .resumes = true}}}).get();
  const ProgramResult whole = program.run(runtime).get();
  for (std::size_t metric = 0; metric < 4; ++metric)
    CHECK(resumed.metrics.at(metric).value == whole.metrics.at(metric).value);
  CHECK(log.find("how many ranks had variable \"seen\"") != std::string::npos);
}

TEST_CASE("snapshots do not hold a graph up behind another's long run") {
  Promise<void> fast_has_ended;
  const Future<void> end = fast_has_ended.future();
  const auto act = [&](KernelContext& context) {
    const std::int64_t step = context.input(0).elements<std::int64_t>()[0];
    if (step < 0) return context.finish_later(end);
    // Together they last past the time for a snapshot.
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (step == 99) fast_has_ended.set_value();
  };
  const Program program = Program::parse(R"(
devices: {cpu: 2}
graphs:
  fast: {nodes: [{name: step, op: Step}, {name: probe, op: Probe, inputs: [step]}]}
  slow:
    nodes:
      - {name: mark, op: Constant, device: cpu:1, dtype: i64, value: -1}
      - {name: probe, op: Probe, inputs: [mark]}
run: [{together: [fast, slow], repeat: 100}])",
                                         "job", {.registry = with_probe(act)});
  const Scratch scratch;
  Runtime runtime({.devices = program.devices()});
  const auto result = program.run(runtime, {.checkpoint = {{.path = scratch.path("saved")}}});
  if (!end.wait_for(std::chrono::minutes(1))) {
    result.cancel();
    fast_has_ended.set_value();
  }
  check_error(result.wait(), Code::ok);
}

TEST_CASE("a path that cannot be written is refused before the first step") {
  const Scratch scratch;
  REQUIRE(mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  for (const std::string& path :
       {scratch.path("no/folder"), scratch.path(), scratch.path("pipe")}) {
    check_error(Job().with("fail_at", "0").saved_in(path).status(), Code::unavailable,
                {"cannot write", path});
  }
}

TEST_CASE("a full disk fails the program and leaves the last good checkpoint") {
  const Scratch scratch;
  const Job job = Job().saved_in(scratch.path("saved"), 1);
  REQUIRE(job.stopped_at(2).status().code() == Code::cancelled);
  const std::string before = scratch.read("saved");
  const Status status = [&] {
    const FileSizeLimit limit(before.size() / 2);
    return job.status();
  }();
  check_error(status, Code::resource_exhausted, {scratch.path("saved"), "left as it was"});
  CHECK(scratch.read("saved") == before);
  CHECK(!std::filesystem::exists(scratch.path("saved.partial")));
  CHECK(job.result() == Job().result());
}

TEST_CASE("graphs that send to each other are saved as soon as they are stopped") {
  const Job job = pipeline(GENERATE("[{together: [send, receive, alone], repeat: 100}]",
                                    "[{in_turn: [send, alone, receive], repeat: 100}]"));
  const std::string expected = job.result();
  for (int call = 1; call < 30; call += 4) {
    const Scratch scratch;
    const std::string path = scratch.path("saved");
    const Job saved = job.saved_in(path, call % 3 * std::int64_t{7});
    check_error(saved.stopped_at(call).status(), Code::cancelled, {"is saved in"});
    CHECK(saved_runs(path, "receive") >= call);
    CHECK(saved_runs(path, "receive") < 100);
    CHECK(saved.result() == expected);
  }
}

TEST_CASE("values that one entry has sent and the next has not received are saved") {
  const Scratch scratch;
  const Job job = pipeline(
      "[{graph: send, repeat: 9}, {graph: receive, repeat: 9}, {graph: alone, repeat: 3}]");
  const Job saved = job.saved_in(scratch.path("saved"), 1);
  // The second stop saves what the first has put back.
  for (const int received : {2, 4}) {
    check_error(saved.stopped_at(2).status(), Code::cancelled, {"is saved in"});
    CHECK(saved_runs(scratch.path("saved"), "receive") == received);
  }
  CHECK(saved.result() == job.result());
}

TEST_CASE("a program that ended with values unreceived can be made longer") {
  const Scratch scratch;
  const Job job = pipeline("[send, send, receive]").saved_in(scratch.path("saved"));
  const std::string first = job.result();
  CHECK(job.result() == first);
  const Job longer = pipeline("[send, send, receive, receive]");
  CHECK(longer.saved_in(scratch.path("saved")).result() == longer.result());
}

TEST_CASE("a schedule that would send again what has been received is refused") {
  const Scratch scratch;
  const auto job = [&](int first) {
    Job made = pipeline(fmt::format("[{{graph: alone, repeat: {}}}, send, receive]", first));
    made.text = replaced(made.text, "op: AssignAdd, variable: got", "op: Identity");
    return made;
  };
  REQUIRE(job(1).saved_in(scratch.path("saved")).status().ok());
  // Both run again, at the new end.
  CHECK(job(2).saved_in(scratch.path("saved")).result() == job(2).result());
  Job sender_only =
      pipeline("[{together: [send, receive], repeat: 3}]").saved_in(scratch.path("other"));
  REQUIRE(sender_only.status().ok());
  CheckpointFile file(scratch.path("other"));
  Checkpoint tampered = file.state();
  for (const auto& [name, place] : tensors_of(tampered)) *place.tensor = file.read(name);
  tampered.program->graphs["send"].runs = tampered.program->entries[0][0].runs[0] = 2;
  const Runtime runtime({.cpus = 1});
  save_in_background(JobServices(runtime), 0, scratch.path("other"), tampered).get();
  check_error(sender_only.status(), Code::failed_precondition, {"have run already"});
}

TEST_CASE("a pipeline of any depth, rate and capacity is saved on the way, and resumes") {
  std::mt19937 random(11);
  for (int round = 0; round < 25; ++round) {
    constexpr std::size_t rounds = 30;
    const std::size_t primed = random() % 3;
    const std::size_t rate = 1 + random() % 2;
    const std::size_t left = primed * rate + (rate - 1) * rounds;
    Job job = pipeline(fmt::format(
        "[{{graph: send, repeat: {}}}, {{together: [receive, send, alone], repeat: {}}}, "
        "{{graph: receive, repeat: {}}}]",
        primed, rounds, left));
    job.text =
        replaced(job.text, "{name: sent, op: Send, inputs: [step], to: cpu:1, key: k}",
                 fmt::format("{{for: {{n: {}}}, each: {{name: sent<n>, op: Send, inputs: [step], "
                             "to: cpu:1, key: k, capacity: {}}}}}",
                             rate, left + random() % 3));
    const Scratch scratch;
    Job saved = job.saved_in(scratch.path("saved"), static_cast<std::int64_t>(random() % 3 * 7));
    if (round % 3 == 0) {
      saved.after_stop = last_until_cancelled;
      saved.options.checkpoint->grace = {};
    }
    CAPTURE(round, job.text);
    for (int stop = 0; stop < 2; ++stop) {
      check_error(saved.stopped_at(static_cast<int>(1 + random() % 6)).status(), Code::cancelled,
                  {"is saved in"});
      if (saved_runs(scratch.path("saved"), "receive") >= 24) break;
    }
    CHECK(saved.result() == job.result());
  }
}

// Its last graph changes `count` before it comes to the Probe.
Job with_long_end() {
  Job job = pipeline("[{graph: alone, repeat: 5}, last]");
  job.text = replaced(job.text, "\nrun:", R"(
  last:
    nodes:
      - {name: more, op: Constant, device: cpu:2, dtype: i64, value: 100}
      - {name: count, op: AssignAdd, variable: count, inputs: [more]}
      - {name: probe, op: Probe, inputs: [count]}
    outputs: [probe]
run:)");
  return job;
}

TEST_CASE("a stop in a long step saves the state from before it, even while a kernel runs") {
  const Scratch scratch;
  const Descriptor renames(inotify_init1(IN_CLOEXEC));
  REQUIRE(inotify_add_watch(renames.number(), scratch.path().c_str(), IN_MOVED_TO) >= 0);
  Job job = with_long_end().saved_in(scratch.path("saved"));
  job.options.checkpoint->grace = {};
  int events = 0;
  job.after_stop = [&](KernelContext&) {
    pollfd event{.fd = renames.number(), .events = POLLIN};
    events = poll(&event, 1, 60'000);
  };
  check_error(job.stopped_at(1).status(), Code::cancelled, {"is saved in"});
  CHECK(events == 1);
  CHECK(read_safetensors(scratch.path("saved")).tensors["count"].elements<std::int64_t>()[0] == 10);
  CHECK(job.result() == with_long_end().result());
}

TEST_CASE("a program that passes its deadline saves its latest snapshot") {
  const Scratch scratch;
  Job job = with_long_end().saved_in(scratch.path("saved"));
  job.options.deadline = std::chrono::steady_clock::now();
  check_error(job.status(), Code::deadline_exceeded);
  CHECK(CheckpointFile(scratch.path("saved")).state().variables.contains("count"));
  job.options.deadline.reset();
  CHECK(job.result() == with_long_end().result());
}

TEST_CASE("a stop waits for the step if there is no room for a snapshot") {
  const Scratch scratch;
  Job job = with_long_end().saved_in(scratch.path("saved"));
  job.text = replaced(job.text, "variables:\n",
                      "variables:\n  - {name: large, dtype: u8, shape: [200000], value: 1}\n");
  // A snapshot copies only the variables that some graph writes to.
  job.text = replaced(job.text, "    outputs: [probe]\nrun:",
                      "      - written: assign(large, large)\n    outputs: [probe]\nrun:");
  job.memory_limit = 1 << 20;
  job.options.checkpoint->grace = {};
  CHECK(job.stopped_at(1).status().ok());
  CHECK(saved_runs(scratch.path("saved"), "last") == 1);
}

TEST_CASE("an until that has been met stays met") {
  const Scratch scratch;
  const Job job =
      pipeline("[{graph: alone, repeat: 50, until: done}, {in_turn: [send, receive], repeat: 5}]");
  const Job saved = job.saved_in(scratch.path("saved"));
  REQUIRE(saved.stopped_at(2).status().code() == Code::cancelled);
  CHECK(saved.result() == job.result());
}

}  // namespace
}  // namespace rondo::test
