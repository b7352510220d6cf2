// A process's vote for an instance: all that the others need to check its members against theirs,
// and the members' elements too if they are few. So a small collective takes one message each way.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "cluster/assembly.hpp"
#include "cluster/wire.hpp"
#include "collective/member.hpp"

namespace rondo {

/// `members` is by seat. Elements go with it if there are up to `most_bytes` of them, on the host.
void write_offer(std::string& offer, std::uint64_t name, const Span& span,
                 std::span<Member* const> members, std::size_t most_bytes);
[[nodiscard]] bool offers_elements(std::string_view offer) noexcept;
/// What the process that wrote it calls the instance.
[[nodiscard]] std::uint64_t name_in_offer(std::string_view offer);

/// An instance's members, from all its offers. It points into the votes, and into itself.
class Roll {
 public:
  /// `local` is by seat. A sender that has gone on is not in it.
  void read(const Span& span, const std::vector<Vote>& votes, std::span<Member* const> local);
  /// Lets go of the tensors.
  void clear() noexcept;

  /// By seat. Those of other processes have tensors with a type and no elements.
  [[nodiscard]] std::span<Member* const> members() const noexcept { return members_; }
  [[nodiscard]] bool has_elements() const noexcept { return has_elements_; }
  /// Those of a member that `gives_elements`, if all offers have theirs.
  [[nodiscard]] const std::byte* elements(std::size_t seat) const noexcept {
    return elements_[seat];
  }

 private:
  struct Nothing final : Buffer {
    Nothing() noexcept : Buffer(true) {}
    void recycle() noexcept override {}
    Tensor typed(const TensorType& type) noexcept {
      return adopt(reinterpret_cast<std::byte*>(this), type);
    }
  };
  struct Proxy {
    Nothing input;
    Nothing destination;
    CollectiveCall call;
    TensorType type;
    std::vector<Member::Piece> pieces;
    Member member;
  };

  /// As many as the largest group that this object has served.
  std::deque<Proxy> proxies_;
  std::vector<Member*> members_;
  std::vector<const std::byte*> elements_;
  std::vector<WireReader> readers_;
  bool has_elements_ = false;
};

}  // namespace rondo
