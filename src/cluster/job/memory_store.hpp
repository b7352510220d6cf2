// A store in a file in memory, which has no name and so cannot be left behind.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "core/descriptor.hpp"
#include "rondo/store.hpp"

namespace rondo {

/// Processes that have the file open share the store.
class MemoryStore final : public Store {
 public:
  /// An empty one.
  MemoryStore();
  explicit MemoryStore(Descriptor file) noexcept : file_(std::move(file)) {}

  [[nodiscard]] int descriptor() const noexcept { return file_.number(); }

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override;

 private:
  void read_new_blocks();

  Descriptor file_;
  off_t read_ = 0;
  /// The blocks so far of the latest record.
  std::string record_;
  std::map<std::string, std::string> values_;
};

}  // namespace rondo
