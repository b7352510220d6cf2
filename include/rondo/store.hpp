// How processes that no MPI launcher has started find each other.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "rondo/export.h"

namespace rondo {

/// Small values by key, which all the processes of a job can reach. A runtime uses it only in its
/// constructor and in `Runtime::shrink`, on the caller's thread. Whoever can read it can join the
/// job, unless the job has a secret of its own.
class RONDO_API Store {
 public:
  virtual ~Store() = default;

  /// A key keeps the first value that any process gives it, and later calls change nothing. That is
  /// how survivors agree on who is left. A value is any bytes.
  virtual void set(const std::string& key, const std::string& value) = 0;
  /// Waits until the key has been set. Gives nothing if that takes longer than `timeout`.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::duration<double> timeout) = 0;
};

/// A store of files in a folder that every process sees. It is made if it is missing.
RONDO_API std::shared_ptr<Store> folder_store(const std::filesystem::path& folder);

/// One process's place in a job.
struct Membership {
  std::shared_ptr<Store> store;
  std::size_t process = 0;
  std::size_t processes = 1;
  /// What a peer must present. If it is empty, process 0 draws one and puts it in the store.
  std::string secret{};
};

}  // namespace rondo
