// One device's part in one instance of a collective, or in one send or receive.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <boost/intrusive/set_hook.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "actor/scheduler.hpp"
#include "cluster/topic_id.hpp"
#include "collective/algorithm.hpp"
#include "collective/channel.hpp"
#include "core/buffer.hpp"
#include "gpu/stream.hpp"

namespace rondo {

class IdleWork;
class Recorder;
class Rendezvous;

/// Members that give the same one meet.
struct InstanceKey {
  /// From `Rendezvous::new_scope`.
  std::uint64_t scope = 0;
  std::uint64_t number = 0;

  bool operator==(const InstanceKey&) const = default;
};

/// A member's owner lends it, and the tensors in it, from `Rendezvous::arrive` until `ended` is
/// called. That happens exactly once, and only when no peer's use of its memory can come after its
/// own.
struct Member : Task {
  using Unlinks = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

  /// A run of elements that ends at element `end` of the whole.
  struct Piece {
    std::byte* data = nullptr;
    std::int64_t count = 0;
    std::int64_t end = 0;
  };

  const Meeting* meeting = nullptr;
  /// Null for an instance that is private to a run.
  std::shared_ptr<Channel> channel;
  /// For an instance with participants in other processes. If it is private, the owner sets its
  /// topic.
  const std::shared_ptr<const Span>* span = nullptr;
  TopicId topic;
  /// Whether the member only stands for a member in another process, and whether that has a key.
  bool is_proxy = false;
  bool is_keyed_proxy = false;
  /// A proxy is given an output, of this many elements, only if a step here needs that.
  std::int64_t proxy_output_count = 0;
  /// Other than 0, the host's call that has all the instance's members, in every process.
  std::uint64_t whole_call = 0;
  std::size_t participant = 0;
  const CollectiveCall* call = nullptr;
  /// For a receiver.
  const TensorType* expected = nullptr;
  /// What messages call the member.
  std::string_view label;
  /// As in `CallOptions`.
  std::string_view site;
  std::string_view description;
  /// For a receive that is queued until a send comes: the channels on which one may. Until then its
  /// own channel is a stand-in, which nothing else has.
  std::span<const std::shared_ptr<Channel>> sources;
  /// For the host's memory.
  Allocator* allocator = nullptr;
  /// Null for a CPU. Those of its tensors that are on a card are at home there.
  Gpu* gpu = nullptr;
  /// For a replica on a fiber: how its thread is offered work, and that thread's index.
  IdleWork* idle_work = nullptr;
  std::size_t thread_index = 0;
  /// Called on any thread. It must be short.
  void (*ended)(Member&) noexcept = nullptr;
  /// For a replica's call: the `HostCall::thread` of an attached thread that is blocked on it.
  std::optional<std::uint64_t> (*blocked_thread)(const Member&) = nullptr;

  /// The owner's to set if the instance is private; otherwise `Rendezvous::enrol` does.
  InstanceKey key;
  /// If nothing else shares it, the result may be written over it.
  Tensor input;
  /// From an owner that uses the result only on its GPU's compute stream: the point of that stream
  /// at which the input is complete. Such a member may end once that stream waits for the steps.
  Event input_ready;
  /// Whether no kernel that is queued after that point reads the input.
  bool is_input_free = false;
  /// Where its last result lay on its GPU; see gpu/replay.hpp.
  mutable const std::byte* last_block = nullptr;
  /// The owner's memory for the result, if it has any. A receiver's owner does its own copying.
  Tensor destination;
  /// For an all-reduce in place over many runs of memory, which then stand for both tensors' data.
  std::span<const Piece> pieces;
  /// For an all-to-all: the rows for each rank, if given, and then the rows from each. It is
  /// always in the host's memory.
  Tensor lengths;
  /// A member that arrives with an error fails the instance. At the end it holds the outcome.
  Status status;
  Tensor output;
  /// For a list of the owner's. The rendezvous takes the member out when it stops waiting.
  boost::intrusive::list_member_hook<Unlinks> owner_hook;

  // The rendezvous's own.
  Rendezvous* rendezvous = nullptr;
  /// In f32, for the steps of f16 and bf16. Other dtypes keep their partials in the output.
  Tensor wide_partial;
  Instant arrival;
  Instant next_report;
  boost::intrusive::list_member_hook<Unlinks> report_hook;
  boost::intrusive::set_member_hook<Unlinks> timeout_hook;
  /// Set if the runtime profiles.
  struct Passage {
    Recorder* recorder = nullptr;
    std::uint64_t instance = 0;
    Instant arrived;
    Instant met;
  } passage;

  /// Gives the member back to its owner.
  void end() noexcept;

  [[nodiscard]] Device device() const noexcept { return meeting->device(participant); }
  [[nodiscard]] Signature signature() const noexcept {
    return {device(), *call, expected != nullptr ? *expected : input.type(), site, description};
  }

  [[nodiscard]] bool has_key() const noexcept { return channel || is_keyed_proxy; }
  [[nodiscard]] bool is_root() const noexcept {
    return call->kind == CollectiveKind::broadcast && std::cmp_equal(participant, call->root);
  }
  /// Whether anybody reads the elements of its input.
  [[nodiscard]] bool gives_elements() const noexcept {
    return call->kind != CollectiveKind::barrier && call->kind != CollectiveKind::receive &&
           (call->kind != CollectiveKind::broadcast || is_root());
  }

  /// The member's label, and its site if it has one.
  [[nodiscard]] std::string title() const;
  /// Says where, and for a shared instance under which key, since the label is then not the key.
  [[nodiscard]] Status cite(const Status& problem) const;
  /// Throws it as this member's own fault.
  [[noreturn]] void blame(const Status& problem) const;
  /// In the member's device's memory, or the host's; a failure is blamed on it.
  [[nodiscard]] Tensor allocate(const TensorType& type) const;
  [[nodiscard]] Tensor allocate_on_host(const TensorType& type) const;

  /// Where an element lies, which may be in one of its pieces.
  [[nodiscard]] std::byte* address(Area area, std::int64_t element) noexcept;
  /// Calls `visit(begin, end)` for the runs of that range which no piece ends inside. They count
  /// from element `origin`.
  void for_each_run(std::int64_t origin, std::int64_t begin, std::int64_t end,
                    FunctionRef<void(std::int64_t, std::int64_t)> visit) const;
};

/// Throws, with both sides, unless they may share an instance. They are in the order of
/// participants.
void check_members_agree(std::span<Member* const> members);

}  // namespace rondo
