// Resuming jobs that stop early, keep their best epoch and make predictions, and saving weights.

#include "jobs.hpp"
#include "program/definition.hpp"
#include "rondo/tensor_file.hpp"

namespace rondo::test {
namespace {

// It stops after 4 epochs of 3 + 4 runs and keeps the second, and a last graph has 3 runs.
struct Scripted {
  Scripted() {
    save_tensor(Tensor::of<float>({7, 2}, {1, 20, 30, 2, 3, 40, 5, 60, 70, 4, 80, 6, 7, 90}),
                scratch.path("x.npy"));
  }

  [[nodiscard]] Job saved(const Job& other) const { return other.saved_in(scratch.path("saved")); }
  void forget() const { std::filesystem::remove(scratch.path("saved")); }

  Scratch scratch;
  Job job{.text = bytes_of(RONDO_SOURCE_DIR "/tests/fixtures/scripted_epochs.yaml"),
          .params = {{"probe", "Probe"}, {"folder", scratch.path()}}};
};

TEST_CASE_METHOD(Scripted, "a job that stops early may be stopped and resumed at any run") {
  const std::string whole = job.result();
  CHECK_THAT(whole, Catch::Contains("best_epoch 2"));
  for (int call = 1; call < 31; ++call) {
    CAPTURE(call);
    forget();
    CHECK(saved(job).stopped_at(call).status().code() == Code::cancelled);
    CHECK(saved(job).result() == whole);
  }
  CHECK(saved(job).result() == whole);
}

TEST_CASE_METHOD(Scripted, "a resumed job goes on from its last epoch, and not from its best") {
  const Job patient = job.with("stopping", "{metric: valid_loss, patience: 3}");
  const std::string whole = patient.result();
  CHECK_THAT(whole, Catch::Contains("best_epoch 5"));
  // Step 7 has the lowest loss of all, which a job that goes on past it must forget.
  for (const Job& shorter :
       {job, patient.with("epochs", "2"), patient.with("epochs", "3"), patient.with("steps", "1"),
        patient.with("steps", "7"), patient.with("steps", "8"), patient.with("steps", "9")}) {
    CAPTURE(shorter.params.back().first, shorter.params.back().second);
    forget();
    const std::string expected = shorter.result();
    CHECK(saved(shorter).result() == expected);
    CHECK(saved(shorter).result() == expected);
    CHECK(saved(patient).result() == whole);
  }
  CHECK_THAT(patient.with("steps", "7").result(), Catch::Contains("valid_loss 1\n"));
}

TEST_CASE_METHOD(Scripted, "a job that is resumed with less patience may have ended already") {
  const Job impatient = job.with("stopping", "{metric: valid_loss, patience: 1}");
  REQUIRE(saved(job).stopped_at(21).status().code() == Code::cancelled);
  CHECK(saved(impatient).result() == impatient.result());
}

TEST_CASE_METHOD(Scripted, "predictions that are half made resume on other ranks") {
  REQUIRE(saved(job).stopped_at(19).status().code() == Code::cancelled);
  CHECK(saved(job.with("ranks", "3")).result() == job.with("ranks", "3").result());
}

TEST_CASE_METHOD(Scripted, "each rank's own variable goes back to its own best") {
  job.text = replaced(replaced(job.text, ", copies: replicated", ""), "variable: w, inputs: [sum]",
                      "variable: w, inputs: [own]");
  const std::string best = job.with("epochs", "2").result();
  CHECK(job.result() == best);
  REQUIRE(saved(job).stopped_at(17).status().code() == Code::cancelled);
  CHECK(saved(job).result() == best);
}

TEST_CASE_METHOD(Scripted, "a job that turns NaN after its best epoch is saved with that best") {
  job.text = replaced(job.text, "- {name: w, op: AssignAdd, variable: w, inputs: [sum]}", R"(
      - {name: step, op: Step, device: all, dtype: f32}
      - {name: last, op: Constant, device: all, dtype: f32, value: 8}
      - {name: left, op: Sub, inputs: [last, step]}
      - {name: root, op: Sqrt, inputs: [left]}
      - {name: change, op: Mul, inputs: [sum, root]}
      - {name: w, op: AssignAdd, variable: w, inputs: [change]})");
  REQUIRE(saved(job).stopped_at(17).status().code() == Code::cancelled);
  CHECK(saved(job).result() == job.with("epochs", "2").result());
}

TEST_CASE_METHOD(Scripted, "another rule or other predictions are refused on resume") {
  REQUIRE(saved(job).stopped_at(12).status().code() == Code::cancelled);
  Job other_predictions = job;
  other_predictions.text = replaced(job.text, "predictions: [y]", "predictions: [x]");
  for (const auto& [other, cause] : std::vector<std::pair<Job, std::string>>{
           {job.with("stopping", "{metric: valid_loss, mode: max, patience: 2}"),
            "keep the lowest valid_loss there, and to keep the highest valid_loss here"},
           {job.with("keep_best", "false"), "watch for the lowest valid_loss here"},
           {other_predictions, "other predictions"}}) {
    const Status status = saved(other).status();
    CHECK(status.code() == Code::failed_precondition);
    CHECK_THAT(status.message(), Catch::Contains(cause));
  }
}

TEST_CASE("saved weights have a split variable whole, and no optimiser's state") {
  const Program read = Program::parse(R"(
devices: {cpu: 2}
variables: [{name: optimizer.mean, dtype: f32, value: 1}]
nodes: [{name: mean, op: Read, variable: optimizer.mean}]
)");
  ProgramDefinition definition = *ProgramDefinition::of(read);
  definition.optimizer_state = {"optimizer.mean"};
  definition.variables.emplace_back("split",
                                    Variable({.placement = read.devices(),
                                              .shapes = {{2, 2}, {2, 1}},
                                              .values = {Tensor::of<float>({2, 2}, {1, 2, 4, 5}),
                                                         Tensor::of<float>({2, 1}, {3, 6})},
                                              .shares = VariableShares{{2, 3}, {{0, 0}, {0, 2}}}}));
  const Scratch scratch;
  const std::string file = scratch.path("model.safetensors");
  Runtime runtime({.devices = read.devices()});
  std::ignore = ProgramDefinition::program(definition).run(runtime, {.weights_file = file}).get();
  CHECK(tensor_names(file) == std::vector<std::string>{"split"});
  CHECK(detail::have_same_bits(load_tensor(file), Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6})));
}

}  // namespace
}  // namespace rondo::test
