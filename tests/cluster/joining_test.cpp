// Joining a job through a store. Threads stand in for its processes.

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cluster/job/admission.hpp"
#include "cluster/job/host_store.hpp"
#include "cluster/job/secret.hpp"
#include "random.hpp"
#include "rondo/replica.hpp"
#include "rondo/runtime.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "threads.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

std::vector<Status> admit(const std::vector<Membership>& members, double seconds = 60) {
  return in_threads(members.size(), [&](std::size_t own) {
    const Admission admission(members[own], "host", seconds);
  });
}

// As a process that is killed, it fails after some calls.
class DyingStore final : public Store {
 public:
  DyingStore(std::shared_ptr<Store> store, std::int64_t calls)
      : store_(std::move(store)), calls_(calls) {}
  void set(const std::string& key, const std::string& value) override { alive().set(key, value); }
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override {
    return alive().get(key, timeout);
  }

 private:
  Store& alive() {
    if (--calls_ < 0) throw Error(Code::cancelled, "killed");
    return *store_;
  }

  std::shared_ptr<Store> store_;
  std::int64_t calls_;
};

TEST_CASE("a folder keeps any bytes under any key, once, for its user alone") {
  const Scratch scratch;
  const std::string folder = scratch.path("new/store/");
  const std::shared_ptr<Store> store = folder_store(folder);
  const std::vector<std::string> keys{"a", "A", "a/b", "a%2fb", "..", "../a", {"\0\xff", 2}};
  for (const std::string& key : keys) {
    CHECK_FALSE(store->get(key, 1ms));
    store->set(key, key + std::string(5000, '\0'));
  }
  store->set("empty", "");
  CHECK(store->get("empty", 0s) == std::string());
  for (const std::string& key : keys)
    CHECK(folder_store(folder)->get(key, 0s) == key + std::string(5000, '\0'));
  store->set("empty", "again");
  CHECK(store->get("empty", 0s) == std::string());

  using std::filesystem::perms;
  std::size_t files = 0;
  CHECK(std::filesystem::status(folder).permissions() == perms::owner_all);
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    CHECK(file.status().permissions() == (perms::owner_read | perms::owner_write));
    ++files;
  }
  CHECK(files == keys.size() + 1);
}

TEST_CASE("a store in memory keeps each key's first value, even after a writer is killed") {
  MemoryStore store;
  MemoryStore other{Descriptor(dup(store.descriptor()))};
  for (std::size_t length = 0; length < 400; ++length) {
    const std::string key = std::to_string(length);
    // A kill cuts a long record off at the end of a page.
    const off_t before = lseek(store.descriptor(), 0, SEEK_END);
    store.set("cut " + key, std::string(9000, '\3'));
    REQUIRE(ftruncate(store.descriptor(), (before / 4096 + 1) * 4096) == 0);
    store.set(key, std::string(length, '\1'));
    other.set(key, "later");
    REQUIRE(other.get(key, 0s) == std::string(length, '\1'));
    REQUIRE_FALSE(other.get("cut " + key, 0s));
  }
}

TEST_CASE("a folder that cannot be a store is named") {
  const Scratch scratch;
  const std::string file = scratch.write("file", "");
  check_error(status_of([&] { folder_store(file); }), Code::unavailable, {file});
  check_error(status_of([&] { folder_store(""); }), Code::invalid_argument, {"empty"});
  REQUIRE(mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  check_error(status_of([&] { folder_store(scratch.path())->get("pipe", 0s); }),
              Code::failed_precondition, {"pipe", "not a file"});
}

TEST_CASE("runtimes that meet in one store, one after another, each span the processes") {
  const Scratch scratch;
  const std::string job = draw_token();
  const bool is_folder = GENERATE(true, false);
  check_all_ok(in_threads(3, [&](std::size_t own) {
    for (std::size_t turn = 0; turn < 3; ++turn) {
      Runtime runtime(
          {.cpus = 3,
           .threads = 1,
           .membership = Membership{is_folder ? folder_store(scratch.path())
                                              : std::make_shared<HostStore>(job, own == 0),
                                    own, 3}});
      std::vector<std::size_t> numbers{runtime.process() + turn, runtime.processes()};
      runtime.attach(runtime.devices(), own).all_reduce("sum", numbers).get();
      if (numbers != std::vector<std::size_t>{3 + 3 * turn, 9}) throw Error(Code::internal, "sum");
    }
  }));
}

TEST_CASE("a job starts in a store where others have died at any moment") {
  const Scratch scratch;
  const std::shared_ptr<Store> store = folder_store(scratch.path());
  store->set("rondo/0", std::string(3, '\0'));
  stress::Random random(16);
  for (int turn = 0; turn < 25; ++turn) {
    std::vector<Membership> dying(random.between(2, 4));
    for (std::size_t own = 0; own < dying.size(); ++own)
      dying[own] = {std::make_shared<DyingStore>(store, random.between(0, 30)), own, dying.size()};
    admit(dying);

    const auto count = static_cast<std::size_t>(random.between(2, 4));
    std::vector<std::vector<std::uint32_t>> hosts(count);
    std::vector<std::string> secrets(count);
    check_all_ok(in_threads(count, [&](std::size_t own) {
      const Admission admission({store, own, count}, own % 2 == 0 ? "even" : "odd", 60);
      hosts[own] = admission.hosts();
      admission.tell("secret", admission.transport_secret());
      secrets[own] = admission.ask((own + 1) % count, "secret");
    }));
    std::vector<std::uint32_t> wanted{0, 1, 0, 1};
    wanted.resize(count);
    CHECK(hosts == std::vector(count, wanted));
    CHECK(secrets == std::vector(count, secrets[0]));
  }
}

TEST_CASE("a job's own secret is never stored, and whoever lacks it is named to all") {
  const Scratch scratch;
  const std::shared_ptr<Store> store = folder_store(scratch.path());
  const std::string secret = "open sesame";
  std::string derived;
  check_all_ok(in_threads(2, [&](std::size_t own) {
    const Admission admission({store, own, 2, secret}, "host", 60);
    if (own == 0) derived = admission.transport_secret();
  }));
  for (const auto& file : std::filesystem::directory_iterator(scratch.path())) {
    for (const std::string& hidden : {secret, derived})
      CHECK(scratch.read(file.path().filename().string()).find(hidden) == std::string::npos);
  }
  for (const char* other : {"open sesame ", ""}) {
    for (const Status& outcome :
         admit({{store, 0, 3, secret}, {store, 1, 3, other}, {store, 2, 3, secret}}))
      check_error(outcome, Code::failed_precondition, {"process 1 has another secret"});
  }
  for (const Status& outcome : admit({{store, 0, 2}, {store, 1, 2, secret}}))
    check_error(outcome, Code::failed_precondition, {"process 1 has another secret"});
}

TEST_CASE("a process that counts otherwise, or does not come, is named") {
  const Scratch scratch;
  const std::shared_ptr<Store> store = folder_store(scratch.path());
  check_error(admit({{store, 1, 2}}, 0.01)[0], Code::unavailable,
              {"process 0 has not started its runtime after 0.01 s"});
  for (const Status& outcome : admit({{store, 0, 3}, {store, 1, 2}}))
    check_error(outcome, Code::failed_precondition, {"one of 3", "process 1 is one of 2"});
  check_error(admit({{store, 3, 4}}, 0.01)[0], Code::unavailable, {"one of 3", "one of 4"});
  check_error(admit({{store, 0, 4}}, 0.01)[0], Code::unavailable,
              {"process 1, process 2 and process 3 have not started"});
  // The round that is left open is answered once, and then by a second process 1.
  std::ignore = status_of(
      [&] { const Admission dying({std::make_shared<DyingStore>(store, 10), 0, 4}, "host", 60); });
  check_error(admit({{store, 1, 4}}, 0.01)[0], Code::unavailable, {"process 2 and process 3"});
  check_error(admit({{store, 1, 4}}, 0.01)[0], Code::unavailable, {"Another process 1"});
}

TEST_CASE("a process whose transport fails tells those that wait for it") {
  const Scratch scratch;
  const std::vector<Status> outcomes = in_threads(2, [&](std::size_t own) {
    const Admission admission({folder_store(scratch.path()), own, 2}, "host", 600);
    own == 1 ? admission.withdraw({Code::unavailable, "no UCX"}) : void(admission.ask(1, "where"));
  });
  check_error(outcomes[0], Code::unavailable, {"process 1: no UCX"});
}

TEST_CASE("a membership that cannot be is refused, and one of one process needs nobody") {
  const Scratch scratch;
  const std::shared_ptr<Store> store = folder_store(scratch.path());
  const auto outcome_of = [](const Membership& membership, bool is_alone = false) {
    return status_of([&] { const Runtime made({.is_alone = is_alone, .membership = membership}); });
  };
  check_error(outcome_of({nullptr, 0, 2}), Code::invalid_argument, {"no store"});
  check_error(outcome_of({store, 2, 2}), Code::invalid_argument, {"no process 2 among 2"});
  check_error(outcome_of({store, 0, 0}), Code::invalid_argument, {"not 0"});
  check_error(outcome_of({store, 0, SIZE_MAX}), Code::invalid_argument, {"a job has from 1"});
  check_error(outcome_of({store, 0, 2}, true), Code::invalid_argument, {"not both"});
  CHECK(outcome_of({store, 0, 1}).ok());
}

}  // namespace
}  // namespace rondo::test
