// Each key and its value are appended as a record, by one call of `write`, so no other's bytes come
// between. A kill can still cut a record off at the end of a page. So records are made of blocks
// that divide a page, and a block's first byte says whether it starts or ends a record.

#include "cluster/job/memory_store.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/shared_memory/system_call.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::string_view using_memory_store = "use the store of this host's processes";
constexpr std::size_t store_block_bytes = 128;
constexpr int starts_record = 1;
constexpr int ends_record = 2;

}  // namespace

MemoryStore::MemoryStore()
    : file_(check_system_call(memfd_create("rondo-store", MFD_CLOEXEC), using_memory_store)) {
  check_system_call(fcntl(file_.number(), F_SETFL, O_APPEND), using_memory_store);
}

void MemoryStore::set(const std::string& key, const std::string& value) {
  std::string record;
  WireWriter writer(record);
  writer.put_text(key);
  writer.put_text(value);
  std::string blocks;
  for (std::size_t done = 0; done < record.size(); done += store_block_bytes - 1) {
    const bool is_last = record.size() - done < store_block_bytes;
    blocks += static_cast<char>((done == 0 ? starts_record : 0) | (is_last ? ends_record : 0));
    blocks.append(record, done, store_block_bytes - 1);
  }
  blocks.resize((blocks.size() + store_block_bytes - 1) / store_block_bytes * store_block_bytes);
  const ssize_t written = write(file_.number(), blocks.data(), blocks.size());
  if (std::cmp_less(check_system_call(written, using_memory_store), blocks.size()))
    fail(Code::resource_exhausted, "cannot {}: it is full", using_memory_store);
}

std::optional<std::string> MemoryStore::get(const std::string& key,
                                            std::chrono::duration<double> timeout) {
  const Polling polling(timeout.count());
  do {
    read_new_blocks();
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
  } while (polling.pause());
  return std::nullopt;
}

void MemoryStore::read_new_blocks() {
  std::array<char, 4096> page{};
  while (true) {
    const ssize_t count = check_system_call(pread(file_.number(), page.data(), page.size(), read_),
                                            using_memory_store);
    std::string_view blocks(page.data(), static_cast<std::size_t>(count));
    if (blocks.size() < store_block_bytes) return;
    for (; blocks.size() >= store_block_bytes; blocks.remove_prefix(store_block_bytes)) {
      read_ += store_block_bytes;
      if ((blocks[0] & starts_record) != 0) record_.clear();
      record_ += blocks.substr(1, store_block_bytes - 1);
      if ((blocks[0] & ends_record) == 0) continue;
      WireReader reader(record_);
      const std::string_view key = reader.take_text();
      values_.emplace(key, reader.take_text());
    }
  }
}

}  // namespace rondo
