// Checkpoints that several processes write, each its own part.

#include <filesystem>
#include <numeric>

#include "core/same_bits.hpp"
#include "program/checkpoint/lock.hpp"
#include "program/checkpoint/save_files.hpp"
#include "random.hpp"
#include "rondo/checkpoint.hpp"
#include "rondo/sharding.hpp"
#include "support/file_size_limit.hpp"
#include "support/graphs.hpp"
#include "support/scratch.hpp"
#include "threads.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

namespace fs = std::filesystem;

// Half of it is too much to send to process 0.
const Shape large{12, 40, 600};

Tensor numbered_tensor(const Shape& shape, float first = 0) {
  Tensor tensor(DType::f32, shape);
  std::iota(tensor.mutable_elements<float>().begin(), tensor.mutable_elements<float>().end(),
            first);
  return tensor;
}

struct SplitWeights {
  SplitWeights(const Mesh& its_mesh, const Sharding& its_sharding, const Shape& shape,
               const Tensors& values = {})
      : mesh(its_mesh),
        sharding(its_sharding),
        variable(Partitioner(mesh).mark(
            Variable({.name = "w", .shapes = {shape}, .values = values}), sharding)) {}

  [[nodiscard]] Status save(const World& world, const std::string& path) const {
    return in_each_process(
        world, [&](Runtime& runtime) { save_checkpoint(runtime, path, {variable}, 5); });
  }
  [[nodiscard]] Status restore(const World& world, const std::string& path) const {
    return in_each_process(
        world, [&](Runtime& runtime) { restore_checkpoint(runtime, path, {variable}); });
  }

  void check_holds(const World& world, const Tensor& whole) const {
    Sketch sketch(world[0].devices());
    const Graph read = sketch.finish({sketch.state("Read", variable)});
    const auto runs = everywhere(world, [&](Runtime& runtime) { return runtime.run(read); });
    for (std::size_t rank = 0; rank < mesh.devices().size(); ++rank) {
      const Tensor& own = runs[world[0].process_of(mesh.devices()[rank])].get()[0][rank].tensor;
      CHECK(same_bits(own, take_share(whole, share_of(mesh, whole.shape(), sharding, rank))));
    }
  }

  Mesh mesh;
  Sharding sharding;
  Variable variable;
};

SplitWeights halves(const Tensors& values = {}) {
  return {Mesh(Group::of_cpus(2)), {{.axis = 0}}, large, values};
}

SplitWeights split_at_random(stress::Random& random, const Shape& shape, const Tensors& values) {
  const auto rows = static_cast<std::size_t>(random.between(1, 3));
  const auto columns = static_cast<std::size_t>(random.between(1, 2));
  const std::int64_t axis = random.between(0, 2);
  Sharding sharding;
  if (!random.one_in(5)) sharding.push_back({.axis = axis, .over = "rows"});
  if (random.one_in(2))
    sharding.push_back({.axis = (axis + random.between(1, 2)) % 3, .over = "columns"});
  return {Mesh(Group::of_cpus(rows * columns), {{"rows", rows}, {"columns", columns}}), sharding,
          shape, values};
}

std::vector<fs::path> shards_of(const std::string& checkpoint) {
  std::vector<fs::path> files;
  if (!fs::exists(checkpoint + ".shards")) return files;
  for (const auto& entry : fs::recursive_directory_iterator(checkpoint + ".shards")) {
    if (entry.is_regular_file() && entry.path().filename() != "complete")
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

TEST_CASE("a checkpoint loads on any processes under any split, and exports as whole tensors") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  stress::Random random(18);
  std::size_t sharded = 0;
  for (int round = 0; round < 24; ++round) {
    CAPTURE(round);
    const Shape shape =
        round % 2 == 0 ? large : Shape{random.between(1, 7), random.between(0, 4), 5};
    const Tensor whole = numbered_tensor(shape, static_cast<float>(round));
    const SplitWeights saved = split_at_random(random, shape, {whole});
    REQUIRE(saved.save(world_of(random.between(1, 4), {.cpus = saved.mesh.devices().size()}), path)
                .ok());
    // Each save removes the shards of the one before.
    const std::vector<fs::path> shards = shards_of(path);
    for (const fs::path& shard : shards) CHECK(shard.parent_path() == shards[0].parent_path());
    CHECK(SafetensorsReader(path).metadata().at("rondo.version") == (shards.empty() ? "1" : "2"));
    sharded += shards.empty() ? 0 : 1;

    export_checkpoint(path, scratch.path("one"));
    CHECK(same_bits(read_safetensors(scratch.path("one")).tensors.at("w"), whole));
    for (const std::string& source : {path, scratch.path("one")}) {
      const SplitWeights blank = split_at_random(random, shape, {});
      const World world = world_of(random.between(1, 4), {.cpus = blank.mesh.devices().size()});
      REQUIRE(blank.restore(world, source).message().empty());
      blank.check_holds(world, whole);
    }
  }
  CHECK(sharded >= 4);
}

TEST_CASE("each process writes its own share, and no more") {
  const Scratch scratch;
  const Tensor whole = numbered_tensor(large);
  fs::permissions(scratch.write("saved", ""), fs::perms::owner_read | fs::perms::owner_write);
  REQUIRE(halves({whole}).save(world_of(2, {.cpus = 2}), scratch.path("saved")).ok());
  const std::vector<fs::path> shards = shards_of(scratch.path("saved"));
  REQUIRE(shards.size() == 2);
  for (const fs::path& shard : shards) CHECK(fs::file_size(shard) - whole.bytes() / 2 < 1000);
  CHECK(fs::file_size(scratch.path("saved")) < 2000);
  CHECK(fs::status(shards[0].parent_path()).permissions() == fs::perms::owner_all);
}

TEST_CASE("a shard that is missing, damaged or another's is named, and so is another model") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  const World world = world_of(2, {.cpus = 2});
  REQUIRE(halves({numbered_tensor(large, 1)}).save(world, path).ok());
  fs::copy(shards_of(path)[1], scratch.path("older"));
  REQUIRE(halves({numbered_tensor(large)}).save(world, path).ok());
  const SplitWeights other(Mesh(Group::of_cpus(2)), {{.axis = 1}}, {12, 40, 60});
  check_error(other.restore(world, path), Code::failed_precondition,
              {"another model", "f32[12,40,600]"});

  const fs::path shard = shards_of(path)[1];
  check_error(halves().restore(world, shard), Code::invalid_argument, {"only one shard"});
  std::string bytes = scratch.read(shard.native());
  bytes[bytes.size() / 2] ^= 1;
  scratch.write(shard.native(), bytes);
  check_error(halves().restore(world, path), Code::invalid_argument, {shard.native(), "damaged"});
  fs::rename(scratch.path("older"), shard);
  check_error(halves().restore(world, path), Code::invalid_argument, {"is not the shard"});
  fs::remove(shard);
  check_error(halves().restore(world, path), Code::invalid_argument, {"lacks a shard"});
  check_error(status_of([&] { export_checkpoint(path, scratch.path("one")); }),
              Code::invalid_argument, {"lacks a shard"});
  CHECK_FALSE(fs::exists(scratch.path("one")));
}

TEST_CASE("a full disk, new NaN or a death during a save leaves the last checkpoint whole") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  const Tensor first = numbered_tensor(large);
  const Tensor second = numbered_tensor(large, 1);
  const auto check_holds = [&](const Tensor& whole) {
    export_checkpoint(path, scratch.path("one"));
    CHECK(same_bits(read_safetensors(scratch.path("one")).tensors.at("w"), whole));
  };
  REQUIRE(halves({first}).save(world_of(2, {.cpus = 2}), path).ok());
  const std::vector<fs::path> shards = shards_of(path);
  {
    const World world = world_of(2, {.cpus = 2});
    const FileSizeLimit limit(first.bytes() / 4);
    check_error(halves({second}).save(world, path), Code::resource_exhausted, {"cannot write"});
  }
  Tensor diverged = numbered_tensor(large);
  diverged.mutable_elements<float>().back() = std::numeric_limits<float>::quiet_NaN();
  check_error(halves({diverged}).save(world_of(2, {.cpus = 2}), path), Code::failed_precondition,
              {"\"w\" has turned NaN"});
  CHECK(shards_of(path) == shards);
  check_holds(first);

  // Process 1 dies at each of its messages in turn, until the save no longer needs it.
  const SplitWeights next = halves({second});
  for (std::size_t sends = 0; shards_of(path) == shards; ++sends) {
    check_holds(first);
    const World world = world_of(2, {.cpus = 2, .peer_timeout = std::chrono::seconds(1)});
    world.network().kill(1, sends);
    in_threads(2, [&](std::size_t own) {
      world[own].name_thread("saver");
      save_checkpoint(world[own], path, {next.variable});
    });
    REQUIRE(sends < 20);
  }
  check_holds(second);
}

TEST_CASE("a process 0 that wakes after its lock was taken over replaces nothing") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  REQUIRE(halves({numbered_tensor(large)}).save(world_of(2, {.cpus = 2}), path).ok());
  const std::string before = scratch.read("saved");
  const std::vector<fs::path> shards = shards_of(path);

  const CheckpointLock frozen(path, "job 1");
  SaveFiles files(path, [] {});
  std::ignore = files.write_shard(files.begin_with_shards(), 0, {});
  files.write_draft({}, {}, {});
  check_error(status_of([&] { const CheckpointLock other(path, "job 2"); }),
              Code::failed_precondition, {"another job"});
  const CheckpointLock successor(path, "job 1");
  CHECK(shards_of(path) == shards);
  check_error(status_of([&] { files.commit(); }), Code::unavailable, {"cannot write"});
  files.clean_up();
  CHECK(scratch.read("saved") == before);
  CHECK(shards_of(path) == shards);
}

TEST_CASE("a save in the background has the values of its call, and outlasts its future") {
  const Scratch scratch;
  const Tensor first = numbered_tensor(large);
  const Variable weights({.name = "w", .shapes = {large}, .values = {first}});
  Tensor ones(DType::f32, large);
  std::ranges::fill(ones.mutable_elements<float>(), 1.F);
  for (std::uint64_t updates = 0; updates < 3; ++updates) {
    {
      Runtime runtime({.cpus = 1});
      Sketch sketch(runtime.devices());
      sketch.state("AssignAdd", weights, {sketch.constant(cpu(0), ones)});
      const Graph update = sketch.finish();
      for (std::uint64_t done = 0; done <= updates; ++done) {
        save_checkpoint_async(runtime, scratch.path("saved"), {weights}, done).cancel();
        runtime.run(update).get();
      }
    }
    CHECK(same_bits(read_safetensors(scratch.path("saved")).tensors.at("w"),
                    numbered_tensor(large, static_cast<float>(updates))));
  }
  Runtime runtime({.cpus = 1});
  const FileSizeLimit limit(100);
  check_error(save_checkpoint_async(runtime, scratch.path("saved"), {weights}).wait(),
              Code::resource_exhausted);
  CHECK(restore_checkpoint(runtime, scratch.path("saved"), {weights}) == 2);
}

TEST_CASE("shares that do not fit their variable are refused") {
  const auto declare = [](const VariableShares& shares) {
    return status_of([&] {
      const Variable made({.placement = Group::of_cpus(2), .shapes = {{2, 3}}, .shares = shares});
    });
  };
  CHECK(declare({{4, 3}, {{0, 0}, {2, 0}}}).ok());
  check_error(declare({{4, 3}, {{0, 0}}}), Code::invalid_argument, {"for each member"});
  check_error(declare({{4, 3}, {{0, 0}, {3, 0}}}), Code::invalid_argument, {"rank 1"});
  check_error(declare({{4}, {{0}, {2}}}), Code::invalid_argument, {"rank 0"});
}

}  // namespace
}  // namespace rondo::test
