// The steps that all the processes take together while a network starts. MPI's blocking calls would
// wait for ever for a process that does not come, so these use the others, under one time limit.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace rondo::mpi {

/// This class's calls take the lock themselves, and throw if the time runs out.
class Start {
 public:
  /// Duplicates the communicator.
  Start(MPI_Comm given, double seconds);

  /// The duplicate, which the caller must free.
  [[nodiscard]] MPI_Comm communicator() const noexcept { return communicator_; }
  [[nodiscard]] std::size_t process() const noexcept { return static_cast<std::size_t>(rank_); }

  /// Every process's value, by process.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> gather(const T& own) const {
    const std::string bytes = gather_bytes({reinterpret_cast<const char*>(&own), sizeof own});
    std::vector<T> all(bytes.size() / sizeof own);
    std::memcpy(all.data(), bytes.data(), bytes.size());
    return all;
  }

 private:
  [[nodiscard]] std::string gather_bytes(std::string_view own) const;
  /// `post` starts a request that writes to `memory`.
  template <class Post>
  void take_step(const char* what, const std::shared_ptr<void>& memory, const Post& post) const;

  double seconds_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace rondo::mpi
