#include "actor/core_placement.hpp"

#include <fmt/format.h>

#include <numeric>
#include <thread>

#include "actor/pool.hpp"
#include "core/node_pages.hpp"
#include "machine.hpp"
#include "rondo/replica.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/function_task.hpp"
#include "support/graphs.hpp"

namespace rondo {
namespace {

std::size_t own_node() {
  unsigned node = 0;
  getcpu(nullptr, &node);
  return node;
}

// No machine has it, so to the kernel it is a node without memory.
constexpr std::size_t absent_node = 1000;

// This machine's cores, as two nodes: the first core has the node that this thread is really on.
class TwoNodes : public test::MachineFiles {
 public:
  TwoNodes() {
    const Topology real = read_topology(CoreSet::of_thread());
    write("sys/devices/system/node/online", fmt::format("{},{}\n", absent_node, first_node));
    write(fmt::format("sys/devices/system/node/node{}/cpulist", absent_node), "0-9999\n");
    write(fmt::format("sys/devices/system/node/node{}/cpulist", first_node),
          std::to_string(real[0].number));
    set_running(1);
  }
  void set_running(int threads) const {
    write("proc/loadavg", fmt::format("0.20 0.18 0.12 {}/800 11206\n", threads));
  }

  const std::size_t first_node = own_node();
};

bool has_two_cores() { return CoreSet::of_thread().size() >= 2 && pool_threads(2) == 2; }

// The policy of that memory, or of this thread for null; -1 where a sandbox forbids asking.
int policy_of(const void* memory) {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, memory, memory ? long{MPOL_F_ADDR} : 0L);
  return policy;
}

const TensorType large_type{DType::u8, {3 << 20}};

TEST_CASE("devices get shares only on an idle machine, and only if two can run at once") {
  if (!has_two_cores()) return;
  const TwoNodes machine;
  const auto pool = make_pool(1);
  const auto is_placed = [&](std::size_t devices, std::size_t threads) {
    CorePlacement placement(machine.root());
    placement.assign(*pool, {.devices = devices, .threads = threads});
    return placement.share_of(0) != nullptr;
  };
  CHECK(is_placed(2, 2));
  CHECK(!is_placed(1, 2));
  CHECK(!is_placed(2, 1));
  CHECK(!is_placed(0, 2));
  CHECK(!is_placed(2, CoreSet::of_thread().size() + 1));
  machine.set_running(2 + static_cast<int>(CoreSet::of_thread().size() / 8));
  CHECK(!is_placed(2, 2));
  machine.write("proc/loadavg", GENERATE("", "/", "0.1 0.1 0.1 0/0 0", "0.1 x/5"));
  CHECK(!is_placed(2, 2));
}

TEST_CASE("a process's own devices are dealt round its threads' shares") {
  if (!has_two_cores()) return;
  const TwoNodes machine;
  const auto pool = make_pool(1);
  CorePlacement placement(machine.root());
  placement.assign(*pool, {.first_device = 3, .devices = 3, .threads = 2});
  std::vector<std::size_t> nodes;
  for (std::size_t device = 2; device < 7; ++device)
    nodes.push_back(placement.node_of(device).value_or(9999));
  CHECK(nodes ==
        std::vector<std::size_t>{9999, machine.first_node, absent_node, machine.first_node, 9999});

  machine.write("sys/devices/system/node/online", "0\n");
  CorePlacement on_one_node(machine.root());
  on_one_node.assign(*pool, {.devices = 2, .threads = 2});
  CHECK(on_one_node.share_of(1) != nullptr);
  CHECK(!on_one_node.node_of(1));
}

TEST_CASE("the processes of a host get different cores, if there is one for every thread") {
  if (!has_two_cores()) return;
  const TwoNodes machine;
  const auto pool = make_pool(1);
  const auto cores_of = [&](std::size_t process, std::size_t threads) {
    CorePlacement placement(machine.root());
    placement.assign(*pool, {process, 1, threads, process, 2});
    const CoreShare* const share = placement.share_of(process);
    return share != nullptr ? share->cores : CoreSet();
  };
  const CoreSet all = CoreSet::of_thread();
  CoreSet both = cores_of(0, 1);
  both.add(cores_of(1, 1));
  CHECK(both == all);
  CHECK(cores_of(0, 1).size() + cores_of(1, 1).size() == all.size());
  CHECK(cores_of(1, all.size()).size() == 0);
}

TEST_CASE("a thread is moved to its device's cores, but not pinned, and not against its own mask") {
  if (!has_two_cores()) return;
  const TwoNodes machine;
  const auto pool = make_pool(1);
  CorePlacement placement(machine.root());
  placement.assign(*pool, {.devices = 2, .threads = 2});
  const CoreSet all = CoreSet::of_thread();
  const auto is_at = [&](std::size_t device) {
    return placement.share_of(device)->cores.has(static_cast<std::size_t>(sched_getcpu()));
  };
  // The kernel may move the thread at any moment, so only most of the tries need succeed.
  const auto moves_in_20 = [&](Instant earliest) {
    int moves = 0;
    for (int tries = 0; tries < 20; ++tries) {
      const std::size_t other = is_at(0) ? 1 : 0;
      CorePlacement::Backoff backoff{.next_try = earliest};
      if (placement.bring_thread_to(other, backoff) && is_at(other) && backoff.next_try > earliest)
        ++moves;
    }
    return moves;
  };
  CHECK(moves_in_20({}) > 10);
  CHECK(CoreSet::of_thread() == all);
  CHECK(moves_in_20(Instant::max()) == 0);

  placement.share_of(0)->cores.bind_this_thread();
  CHECK(moves_in_20({}) == 0);
  CHECK(CoreSet::of_thread() == placement.share_of(0)->cores);
  all.bind_this_thread();

  machine.set_running(100'000);
  CHECK(moves_in_20({}) == 0);
}

TEST_CASE("a thread takes its own node's tasks first, and then any") {
  Topology topology = read_topology(CoreSet::of_thread());
  for (Processor& processor : topology) processor.node = 1;
  topology.push_back({.number = 9000, .node = 0});
  topology.push_back({.number = 9001, .node = 3});
  const auto pool = make_pool(1);
  NodeQueues queues(*pool, topology);
  struct Step : Task {
    std::vector<std::size_t>* order;
    std::size_t node;
  };
  const Task::Function note = [](Task& task) noexcept {
    static_cast<Step&>(task).order->push_back(static_cast<Step&>(task).node);
  };
  std::vector<std::size_t> order;
  std::vector<Step> steps;
  for (const std::size_t node : {0U, 1U, 3U, 1U, 0U}) steps.push_back({{note}, &order, node});
  test::run_as_task(pool, [&] {
    for (Step& step : steps) queues.spawn(step, step.node);
  });
  CHECK(order == std::vector<std::size_t>{1, 1, 3, 0, 0});
}

TEST_CASE("large blocks prefer their device's node once two nodes work, and stay with it") {
  if (policy_of(nullptr) != MPOL_DEFAULT) return;
  const auto memory = std::make_shared<Memory>(2, 0);
  memory->prefer_node(0, own_node());
  memory->prefer_node(1, absent_node);
  const Tensor alone = memory->allocator(0).allocate(large_type);
  CHECK(policy_of(alone.data()) == MPOL_DEFAULT);

  Tensor homeless = memory->allocator(1).allocate(large_type);
  std::fill_n(homeless.mutable_data(), homeless.bytes(), std::byte{1});
  CHECK(policy_of(homeless.data()) == MPOL_DEFAULT);

  Tensor placed = memory->allocator(0).allocate(large_type);
  std::fill_n(placed.mutable_data(), placed.bytes(), std::byte{2});
  const std::byte* const address = placed.data();
  CHECK(policy_of(address) == MPOL_PREFERRED);
  CHECK(policy_of(memory->allocator(0).allocate({DType::u8, {1 << 16}}).data()) == MPOL_DEFAULT);
  CHECK(policy_of(nullptr) == MPOL_DEFAULT);

  placed.reset();
  CHECK(memory->allocator(1).allocate(large_type).data() != address);
  CHECK(memory->allocator(0).allocate(large_type).data() == address);
  memory->close();
  CHECK(policy_of(address) != MPOL_PREFERRED);
}

TEST_CASE("a memory policy of the host's holds for placed blocks too") {
  if (policy_of(nullptr) != MPOL_DEFAULT) return;
  int policy = -1;
  std::thread([&] {
    syscall(SYS_set_mempolicy, long{MPOL_LOCAL}, nullptr, 0UL);
    void* const block = map_on_node(4096, own_node());
    policy = policy_of(block);
    munmap(block, 4096);
  }).join();
  CHECK(policy == MPOL_DEFAULT);
}

TEST_CASE("a runtime on two nodes gives the usual results, and confines no thread") {
  if (!has_two_cores()) return;
  const TwoNodes machine;
  const CoreSet all = CoreSet::of_thread();
  Runtime runtime = Engine::wrap(std::make_shared<Engine>(RuntimeOptions{.cpus = 5, .threads = 2},
                                                          nullptr, CollectiveTuning{}, GpuSetting{},
                                                          nullptr, machine.root()));
  Tensors inputs;
  for (int rank = 0; rank < 5; ++rank) {
    const auto elements = inputs.emplace_back(DType::i32, Shape{5000}).mutable_elements<int>();
    std::iota(elements.begin(), elements.end(), 10 * rank);
  }
  test::Sketch sketch(runtime.devices());
  ValueRef value = sketch.constants(runtime.devices(), inputs);
  for (int round = 0; round < 3; ++round)
    value = sketch.op("Neg", {sketch.op("AllReduce", {value})});
  const Graph graph = sketch.finish({value});
  std::vector<Future<Outputs>> runs;
  while (runs.size() < 200) runs.push_back(runtime.run(graph));
  for (const Future<Outputs>& run : runs) {
    const Outputs outputs = run.get();
    for (const Component& each : outputs[0])
      REQUIRE(each.tensor.elements<int>()[7] == -25 * (100 + 5 * 7));
  }

  std::atomic<int> unconfined = 0;
  const auto start_thread = [&](Replica& self) {
    self.barrier("all").get();
    std::thread([&] { unconfined += CoreSet::of_thread() == all ? 1 : 0; }).join();
  };
  runtime.replicate(runtime.devices(), start_thread).get();
  CHECK(unconfined == 5);
  CHECK(CoreSet::of_thread() == all);

  if (policy_of(nullptr) != MPOL_DEFAULT) return;
  const auto allocate_on = [&](int device) {
    return Engine::of(runtime).actor(cpu(device)).allocator().allocate(large_type);
  };
  CHECK(policy_of(allocate_on(1).data()) == MPOL_DEFAULT);
  CHECK(policy_of(allocate_on(2).data()) == MPOL_PREFERRED);
}

}  // namespace
}  // namespace rondo
