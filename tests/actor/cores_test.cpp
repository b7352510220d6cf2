#include "actor/cores.hpp"

#include <sched.h>

#include <random>
#include <string>

#include "actor/pool.hpp"
#include "core/cgroup.hpp"
#include "core/memory.hpp"
#include "machine.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rondo {
namespace {

const std::string version_2_mount = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
const std::string version_1_mounts =
    "31 24 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 24 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

class Machine : public test::MachineFiles {
 public:
  Machine(const std::string& mounts, const std::string& cgroups) {
    write("proc/self/mountinfo", "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
    write("proc/self/cgroup", cgroups);
  }

  [[nodiscard]] std::size_t quota_or_0() const { return quota_cores(root()).value_or(0); }
};

TEST_CASE("the quota is that of the tightest ancestor, rounded up, in both versions") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const bool is_version_2 = trial % 2 == 0;
    const Machine machine(is_version_2 ? version_2_mount : version_1_mounts,
                          is_version_2 ? "0::/a/b:c/d\n" : "3:cpuset:/x\n2:cpu,cpuacct:/a/b:c/d\n");
    const auto limit = [&](const std::string& cgroup, std::size_t quota, std::size_t period) {
      const std::string none = is_version_2 ? "max" : "-1";
      const std::string text = quota == 0 ? none : std::to_string(quota);
      if (is_version_2) {
        machine.write("cg" + cgroup + "/cpu.max", text + " " + std::to_string(period) + "\n");
      } else {
        const std::string stem = "cg/cpu,cpuacct" + cgroup + "/cpu.cfs_";
        machine.write(stem + "quota_us", text + "\n");
        machine.write(stem + "period_us", std::to_string(period) + "\n");
      }
    };
    for (const char* stranger : {"/x", "/a/b", "/a/b:c/d/e"}) limit(stranger, 1000, 1000);

    std::size_t expected = 0;
    for (const char* cgroup : {"", "/a", "/a/b:c", "/a/b:c/d"}) {
      const std::size_t cores = random() % 2 == 0 ? 0 : 1 + random() % 64;
      const std::size_t period = 1000 + random() % 100000;
      const std::size_t short_by = cores == 0 || random() % 2 == 0 ? 0 : random() % period;
      limit(cgroup, cores * period - short_by, period);
      if (cores != 0 && (expected == 0 || cores < expected)) expected = cores;
    }
    INFO("trial " << trial);
    REQUIRE(machine.quota_or_0() == expected);
  }
}

TEST_CASE("a container's mount may show only its own part of the cgroups") {
  const std::string mount = "32 24 0:28 /box/my\\040job /c\\040g ro - cgroup cgroup rw,cpu\n";
  const auto quota_in = [&](const std::string& cgroup) {
    const Machine machine(mount + version_2_mount, "0::/\n2:cpu:" + cgroup + "\n");
    machine.write("c g/cpu.cfs_quota_us", "450\n");
    machine.write("c g/cpu.cfs_period_us", "100\n");
    machine.write("c g/inner/cpu.cfs_quota_us", "300\n");
    machine.write("c g/inner/cpu.cfs_period_us", "100\n");
    return machine.quota_or_0();
  };
  CHECK(quota_in("/box/my job") == 5);
  CHECK(quota_in("/box/my job/inner") == 3);
  CHECK(quota_in("/box/my jobs") == 0);
  CHECK(quota_in("/box") == 0);
}

TEST_CASE("a process outside its cgroup namespace is not held to that namespace's quota") {
  const Machine machine(version_2_mount, "0::/../other\n");
  machine.write("cg/cpu.max", "100 100\n");
  CHECK(machine.quota_or_0() == 0);
}

TEST_CASE("files that are missing or make no sense set no quota") {
  CHECK(!quota_cores(test::Scratch().path()));
  CHECK(Machine("\n - cgroup2\n1 2 3 \\ \\0 - cgroup2\n", "\n0\n0:\n::\n").quota_or_0() == 0);
  const Machine machine(version_2_mount, "0::/\n");
  for (const char* text : {"", "100", "100 0", "0 100", "x y", "99999999999999999999999 1"}) {
    machine.write("cg/cpu.max", text);
    INFO(text);
    CHECK(machine.quota_or_0() == 0);
  }
}

TEST_CASE("the default memory limit lies below the tightest ancestor's, in both versions") {
  constexpr std::size_t mebibyte = 1 << 20;
  const std::size_t whole = usable_memory(test::Scratch().path());
  std::mt19937 random(2);
  for (int trial = 0; trial < 40; ++trial) {
    const bool is_version_2 = trial % 2 == 0;
    const Machine machine(
        is_version_2 ? version_2_mount
                     : version_1_mounts + "33 24 0:29 / /cg rw - cgroup cgroup rw,memory\n",
        is_version_2 ? "0::/job/step\n" : "2:cpu,cpuacct:/other\n4:memory:/job/step\n");
    const std::string file = is_version_2 ? "/memory.max" : "/memory.limit_in_bytes";
    const std::string none = is_version_2 ? "max" : "9223372036854771712";
    machine.write("cg/other" + file, "4096\n");
    std::size_t expected = whole;
    for (const std::string cgroup : {"cg", "cg/job", "cg/job/step"}) {
      const std::size_t eighths = random() % 2 == 0 ? 0 : (1 + random() % 32) * mebibyte;
      machine.write(cgroup + file, eighths == 0 ? none : std::to_string(8 * eighths));
      if (eighths != 0) expected = std::min(expected, 7 * eighths);
    }
    INFO("trial " << trial);
    REQUIRE(usable_memory(machine.root()) == expected);
  }
}

TEST_CASE("version 1 tells of a limit on memory that is set above a container's mount") {
  const Machine machine("33 24 0:29 /pod/box /cg ro - cgroup cgroup rw,memory\n",
                        "4:memory:/pod/box\n");
  machine.write("cg/memory.limit_in_bytes", "9223372036854771712\n");
  machine.write("cg/memory.stat", "cache 4096\nhierarchical_memory_limit 65536\n");
  CHECK(quota_bytes(machine.root()) == 65536);
}

TEST_CASE("the usable cores are the fewer of the affinity's and the quota's") {
  cpu_set_t all;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  const Machine machine(version_2_mount, "0::/\n");
  machine.write("cg/cpu.max", "1000000 1\n");
  CHECK(usable_cores(machine.root()) == static_cast<std::size_t>(CPU_COUNT(&all)));
  machine.write("cg/cpu.max", "1 100\n");
  CHECK(usable_cores(machine.root()) == 1);
}

TEST_CASE("only the default number of threads follows the usable cores") {
  const std::size_t asked_for_two = pool_threads(2);
  cpu_set_t all;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK(pool_threads(0) == 1);
  CHECK(pool_threads(2) == asked_for_two);
  REQUIRE(sched_setaffinity(0, sizeof all, &all) == 0);
}

}  // namespace
}  // namespace rondo
