// Processes that are lost or leave, and the rest that go on.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "c/support.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

// One of three processes. It has two devices, so that ranks and processes differ, and makes the
// calls of the first.
class Survivor {
 public:
  Survivor(const std::string& folder, std::size_t process) : first_place_(process) {
    const rondo_runtime_options options{.size = sizeof options,
                                        .cpus = 6,
                                        .threads = 1,
                                        .log_level = RONDO_LOG_OFF,
                                        .store_folder = folder.c_str(),
                                        .process = process,
                                        .processes = 3};
    note(rondo_runtime_create(&options, runtime_.out()));
    attach();
  }

  [[nodiscard]] std::size_t first_place() const { return first_place_; }
  [[nodiscard]] const std::string& notes() const { return notes_; }

  // Adds up a digit for each process.
  void sum() {
    float digit = std::array{1.0F, 20.0F, 300.0F}.at(first_place_);
    const rondo_view view{&digit, {RONDO_F32}};
    const rondo_collective_options among{.size = sizeof among, .group = group_};
    if (note(rondo_all_reduce(self_, "sum", &view, &view, RONDO_SUM, &among, nullptr)))
      notes_ += "sum " + std::to_string(static_cast<int>(digit)) + "; ";
  }

  // Waits for what that process never sends.
  void wait_for(std::size_t process) {
    float nothing = 0;
    const rondo_view view{&nothing, {RONDO_F32}};
    note(rondo_receive(self_, "never", &view, process, nullptr, nullptr));
  }

  // A kill may fail a call that the victim has finished, so it first hears that none is open.
  void lose(std::size_t victim) {
    std::size_t rank = 0;
    std::size_t ranks = 0;
    note(rondo_replica_inspect(self_, &rank, &ranks));
    float token = 0;
    const rondo_view view{&token, {RONDO_F32}};
    if (rank != victim) {
      rondo_release(rondo_send(self_, "ready", &view, victim, nullptr, nullptr));
      return wait_for(victim);
    }
    for (std::size_t heard = 1; heard < ranks; ++heard)
      note(rondo_receive_any(self_, "ready", &view, nullptr, nullptr, nullptr));
    static_cast<void>(std::raise(SIGKILL));
  }

  // A shrink fails the others' open calls, and so may fail this one, but only once all have come.
  void meet(std::array<rondo_device, 2> devices) {
    Owned<rondo_placement> pair;
    note(rondo_placement_group("pair", devices.data(), devices.size(), pair.out()));
    const rondo_collective_options among{.size = sizeof among, .group = pair};
    rondo_release(rondo_barrier(self_, "meet", &among, nullptr));
  }

  bool stay_if(bool stays) {
    note(rondo_stay_if(self_, "stay", stays, group_.out(), nullptr, nullptr));
    return group_ != nullptr;
  }

  void shrink() {
    Owned<rondo_runtime> smaller;
    note(rondo_runtime_shrink(runtime_, smaller.out()));
    self_.reset();
    *runtime_.out() = smaller.take();
    attach();
  }

  // Notes what comes back when a replica's body returns the last error.
  void pass_error_on() {
    Owned<rondo_runtime> alone;
    const rondo_runtime_options options{.size = sizeof options, .cpus = 1, .is_alone = 1};
    note(rondo_runtime_create(&options, alone.out()));
    auto body = [&](rondo_replica* /*self*/) { return last_error_.take(); };
    note(rondo_replicate(alone, nullptr, through<decltype(body)>, &body, nullptr));
  }

 private:
  void attach() {
    Owned<rondo_placement> all;
    const rondo_device* devices = nullptr;
    std::size_t count = 0;
    std::size_t process = 0;
    note(rondo_runtime_devices(runtime_, all.out()));
    note(rondo_placement_inspect(all, nullptr, &devices, &count));
    note(rondo_runtime_process(runtime_, &process, nullptr));
    std::vector<rondo_device> firsts;
    for (std::size_t rank = 0; rank < count; rank += 2) firsts.push_back(devices[rank]);
    note(rondo_placement_group("firsts", firsts.data(), firsts.size(), group_.out()));
    note(rondo_attach(runtime_, group_, process, self_.out()));
  }

  bool note(rondo_error* error) {
    if (error == nullptr) return true;
    *last_error_.out() = error;
    const std::size_t* ranks = nullptr;
    const std::size_t count = rondo_error_lost_ranks(error, &ranks);
    notes_ += count > 0 ? "lost" : rondo_error_message(error);
    for (std::size_t at = 0; at < count; ++at) notes_ += " " + std::to_string(ranks[at]);
    notes_ += "; ";
    return false;
  }

  std::size_t first_place_;
  std::string notes_;
  Owned<rondo_error> last_error_;
  Owned<rondo_runtime> runtime_;
  Owned<rondo_placement> group_;
  Owned<rondo_replica> self_;
};

using Notes = std::array<std::string, 3>;

[[noreturn]] void be_child(const std::string& folder, const std::string& process,
                           const std::function<void(Survivor&)>& body) {
  alarm(120);
  {
    Survivor survivor(folder + "/store", std::stoul(process));
    body(survivor);
    std::ofstream(folder + "/" + process) << survivor.notes();
  }
  _exit(0);
}

pid_t start_child(const std::string& folder, std::size_t process) {
  std::array<std::string, 4> words{"env", "RONDO_TEST_FOLDER=" + folder,
                                   "RONDO_TEST_PROCESS=" + std::to_string(process),
                                   std::filesystem::read_symlink("/proc/self/exe")};
  std::string test = Catch::getResultCapture().getCurrentTestName();
  const std::array<char*, 6> arguments{words[0].data(), words[1].data(), words[2].data(),
                                       words[3].data(), test.data()};
  pid_t child = 0;
  REQUIRE(posix_spawnp(&child, "env", nullptr, nullptr, arguments.data(), environ) == 0);
  return child;
}

// Each child runs the present test up to here. So that test's name must have no comma, at which
// Catch would split it.
Notes notes_of_job(const std::function<void(Survivor&)>& body) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no test changes the environment
  const char* const folder = std::getenv("RONDO_TEST_FOLDER");
  const char* const place = std::getenv("RONDO_TEST_PROCESS");
  // NOLINTEND(concurrency-mt-unsafe)
  if (folder != nullptr && place != nullptr) be_child(folder, place, body);
  const Scratch scratch;
  const std::array children{start_child(scratch.path(), 0), start_child(scratch.path(), 1),
                            start_child(scratch.path(), 2)};
  Notes notes;
  for (std::size_t process = 0; process < children.size(); ++process) {
    int status = 0;
    REQUIRE(waitpid(children[process], &status, 0) == children[process]);
    notes[process] =
        status == 0 ? scratch.read(std::to_string(process)) : "status " + std::to_string(status);
  }
  return notes;
}

TEST_CASE(
    "survivors get the lost ranks and go on after the first process and a second are killed") {
  const Notes notes = notes_of_job([](Survivor& self) {
    self.sum();
    self.lose(0);
    self.pass_error_on();
    self.shrink();
    self.sum();
    self.lose(1);
    self.shrink();
    self.sum();
  });
  const std::string survivor = "sum 321; lost 0 1; lost 0 1; sum 320; lost 2 3; sum 20; ";
  CHECK(notes == Notes{"status 9", survivor, "status 9"});
}

TEST_CASE("a process that ends its runtime is lost and the rest shrink") {
  const Notes notes = notes_of_job([](Survivor& self) {
    self.sum();
    if (self.first_place() == 1) return;
    self.wait_for(1);
    self.meet({{{RONDO_CPU, 0}, {RONDO_CPU, 4}}});
    self.shrink();
    self.sum();
  });
  const std::string survivor = "sum 321; lost 2 3; sum 301; ";
  CHECK(notes == Notes{survivor, "sum 321; ", survivor});
}

TEST_CASE("a member that leaves may exit while those that stay go on in their group") {
  const Notes notes = notes_of_job([](Survivor& self) {
    if (!self.stay_if(self.first_place() != 0)) return;
    self.sum();
    self.wait_for(0);
    self.sum();
  });
  const std::string stayer = "sum 320; lost 0 1; sum 320; ";
  CHECK(notes == Notes{"", stayer, stayer});
}

TEST_CASE("only a loss has lost ranks, and the calls for losses check their outputs") {
  const auto runtime = runtime_with(1);
  Owned<rondo_error> other;
  *other.out() = rondo_error_create(RONDO_UNAVAILABLE, "no loss");
  CHECK(rondo_error_lost_ranks(other, nullptr) == 0);
  CHECK(rondo_error_lost_ranks(nullptr, nullptr) == 0);
  refused(rondo_runtime_shrink(runtime, nullptr), {"rondo_runtime_shrink", "smaller is null"});
  Owned<rondo_replica> self;
  ok(rondo_attach(runtime, nullptr, 0, self.out()));
  refused(rondo_stay_if(self, "stay", true, nullptr, nullptr, nullptr), {"group is null"});
}

}  // namespace
}  // namespace rondo::test
