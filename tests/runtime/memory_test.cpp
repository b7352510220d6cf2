#include "runtime/memory.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace {

std::atomic<std::size_t> allocations = 0;

void* counted(std::size_t bytes, std::size_t alignment) noexcept {
  ++allocations;
  return std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

void* counted_or_thrown(std::size_t bytes, std::size_t alignment) {
  void* memory = counted(bytes, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// Every allocation of this test program is counted.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) { return counted_or_thrown(bytes, 16); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return counted(bytes, 16); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted_or_thrown(bytes, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  operator delete(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace rondo {
namespace {

using test::integer;
using test::Sketch;

std::size_t allocations_of_a_warm_run(Runtime& runtime, const Graph& graph) {
  for (int round = 0; round < 3; ++round) runtime.run(graph).get();
  const std::size_t before = allocations;
  runtime.run(graph).get();
  return allocations - before;
}

TEST_CASE("a chain of 100,000 nodes runs, and a warm run allocates nothing for each") {
  Runtime runtime({.cpus = 1});
  Sketch sketch(runtime.devices());
  const ValueRef one = sketch.constant(cpu(0), integer(1));
  ValueRef total = one;
  for (int node = 1; node < 100'000; ++node) total = sketch.op("Add", {total, one});
  const Graph graph = sketch.finish({total});
  const std::size_t cold = allocations;
  CHECK(test::firsts_of<std::int64_t>(runtime.run(graph).get()[0])[0] == 100'000);
  CHECK(allocations - cold > 100'000);
  CHECK(allocations_of_a_warm_run(runtime, graph) < 10);
}

TEST_CASE("nor does it for transfers, collectives, variables, or ops that cannot work in place") {
  Runtime runtime({.cpus = 3});
  const Variable sum({"sum", runtime.devices(), DType::f32, {{4, 4}}, {Tensor::scalar(0.0F)}});
  Sketch sketch(runtime.devices());
  ValueRef value = sketch.state("Read", sum);
  for (int round = 0; round < 500; ++round) {
    value = sketch.op("AllReduce", {sketch.op("Transpose", {value})},
                      {{"algorithm", round % 2 == 0 ? "ring" : "direct"}});
    value = sketch.op("Softmax", {{value.node, 0, cpu(round % 3)}}, {}, runtime.devices());
    value = sketch.state("AssignAdd", sum, {sketch.op("Broadcast", {value})});
  }
  // Threads that interleave in a new way may want a few more buffers at once than before.
  CHECK(allocations_of_a_warm_run(runtime, sketch.finish()) < 30);
}

TEST_CASE("a chain of large tensors needs only a few buffers") {
  constexpr std::size_t bytes = std::size_t{1} << 20;
  Runtime runtime({.cpus = 1, .memory_limit = 2 * bytes});
  Sketch sketch(runtime.devices());
  ValueRef value = sketch.op(
      "Constant", {},
      {{"dtype", DType::f32}, {"value", Tensor::scalar(1.0F)}, {"shape", Integers{512, 512}}});
  for (int round = 0; round < 20; ++round)
    value = sketch.op("Transpose", {sketch.op("Neg", {value})});
  CHECK(runtime.run(sketch.finish({value})).wait().ok());
}

TEST_CASE("the limit covers all devices, and what one keeps is given up for another") {
  const auto memory = std::make_shared<Memory>(2, 4096);
  const TensorType most{DType::u8, {3000}};
  Tensor held = memory->allocator(0).allocate(most);
  test::check_error(test::status_of([&] { return memory->allocator(1).allocate(most); }),
                    Code::resource_exhausted, {"u8[3000]", "4096"});
  const std::byte* const address = held.data();
  held.reset();
  CHECK(memory->allocator(0).allocate(most).data() == address);
  CHECK(memory->allocator(1).allocate(most));
  CHECK(memory->bytes_in_use() == 0);
  memory->close();
}

}  // namespace
}  // namespace rondo
