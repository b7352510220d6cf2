#include "cluster/shared_memory/queue.hpp"

#include <sys/stat.h>

#include <deque>
#include <random>
#include <thread>
#include <utility>

#include "job.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

std::size_t bytes_in_use(const SharedFile& file) {
  struct stat facts{};
  REQUIRE(fstat(file.descriptor(), &facts) == 0);
  return static_cast<std::size_t>(facts.st_blocks) * 512;
}

// Mostly short, often near the end of a line or a block, and now and then of several blocks.
std::size_t awkward_length(std::mt19937& random, std::size_t block_bytes) {
  if (random() % 16 == 0) return random() % (5 * block_bytes);
  if (random() % 2 == 0) return random() % 80;
  return (random() % (block_bytes / cache_line_bytes) + 1) * cache_line_bytes - 6 - random() % 5;
}

TEST_CASE("a queue gives what was written, however writes and reads alternate") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    SharedFile file;
    BlockPool blocks(file, (2 + random() % 12) * cache_line_bytes, random() % 4);
    QueueWriter writer(blocks);
    QueueReader reader(file, writer.start());
    std::deque<std::pair<std::uint8_t, std::string>> unread;
    for (int burst = 0; burst < 60; ++burst) {
      for (auto writes = random() % 8; writes > 0; --writes) {
        const auto& [kind, bytes] = unread.emplace_back(
            random(), patterned(random(), awkward_length(random, blocks.block_bytes())));
        writer.write({kind, bytes});
      }
      for (auto reads = random() % 10; reads > 0; --reads) {
        REQUIRE(reader.is_empty() == unread.empty());
        const std::optional<QueueRecord> record = reader.read();
        REQUIRE(record.has_value() == !unread.empty());
        if (!record) break;
        REQUIRE(record->kind == unread[0].first);
        REQUIRE(record->bytes == unread[0].second);
        unread.pop_front();
      }
    }
  }
}

TEST_CASE("a queue's reader may run beside its writer") {
  constexpr std::size_t records = 20'000;
  const auto record_of = [](std::mt19937& random) {
    const std::size_t length = awkward_length(random, 512);
    return patterned(random(), length);
  };
  SharedFile file;
  BlockPool blocks(file, 512, 1000);
  QueueWriter writer(blocks);
  QueueReader reader(file, writer.start());
  const std::jthread writing([&] {
    std::mt19937 random(1);
    for (std::size_t index = 0; index < records; ++index) writer.write({0, record_of(random)});
  });
  std::mt19937 random(1);
  std::size_t wrong = 0;
  for (std::size_t index = 0; index < records; ++index) {
    std::optional<QueueRecord> record;
    while (!(record = reader.read())) std::this_thread::yield();
    if (record->bytes != record_of(random)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a queue needs two blocks while its reader keeps up, and frees what a burst took") {
  constexpr std::size_t block_bytes = 64 << 10;
  SharedFile file;
  BlockPool blocks(file, block_bytes - cache_line_bytes, 1);
  QueueWriter writer(blocks);
  QueueReader reader(file, writer.start());
  const std::string bytes = patterned(0, 1000);
  for (int index = 0; index < 1000; ++index) {
    writer.write({0, bytes});
    REQUIRE(reader.read());
  }
  CHECK(bytes_in_use(file) <= 2 * block_bytes);

  const std::string burst = patterned(1, 4 << 20);
  writer.write({0, burst});
  CHECK(bytes_in_use(file) > burst.size());
  CHECK((reader.read()->bytes == burst));
  blocks.collect();
  CHECK(bytes_in_use(file) <= 2 * block_bytes);
}

}  // namespace
}  // namespace rondo::test
