// A store for the processes of one host, which find it by their job's name. The process that has
// made it hands its file to each caller of a local socket.
#pragma once

#include <optional>
#include <string>

#include "cluster/job/memory_store.hpp"
#include "cluster/local_socket.hpp"

namespace rondo {

class HostStore final : public Store {
 public:
  /// This user's processes that give the same `job` share it. The one that `serves` makes it,
  /// empty, and lets the others in while it is inside `get`. Those must get a key before they set
  /// one.
  HostStore(const std::string& job, bool serves);

  /// Frees the name for the job's next runtime. Those that have the store keep it.
  void stop_serving() noexcept { socket_ = Descriptor(); }

  void set(const std::string& key, const std::string& value) override {
    memory_.value().set(key, value);
  }
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override;

 private:
  void let_callers_in() const;
  void fetch_file();

  LocalName name_;
  bool serves_;
  /// The socket listens if this process serves, and otherwise awaits the file.
  Descriptor socket_;
  std::optional<MemoryStore> memory_;
};

}  // namespace rondo
