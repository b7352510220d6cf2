// Peer access within one address space: a step reads the peer's own buffer, with no copy between.
#pragma once

#include <span>

#include "collective/combiner.hpp"
#include "collective/member.hpp"
#include "collective/peer_access.hpp"

namespace rondo {

class LocalAccess final : public PeerAccess {
 public:
  /// Who shares its long steps from now on. At first nobody does.
  void use(Splitter& threads) noexcept { threads_ = &threads; }

  /// The members, in rank order, have agreed and have their outputs. A proxy may have none, and is
  /// then left out of a `fold_all`'s results. Throws if there is no memory.
  void open(std::span<Member* const> members, const Algorithm& algorithm);

  void perform(std::size_t rank, std::int64_t index, const Step& step) override;
  /// Calls `body` on ranges that cover `count` elements, side by side if that pays. The work on an
  /// element touches that many buffers.
  void share(std::int64_t count, std::size_t buffers,
             FunctionRef<void(std::int64_t, std::int64_t)> body) const;

  [[nodiscard]] std::byte* address(std::size_t rank, Area area, std::int64_t element) const {
    return members_[rank]->address(area, element);
  }
  [[nodiscard]] const Combiner& combiner() const noexcept { return combiner_; }

 private:
  /// `perform_run` and `fold_all` do the part of a step that has `count` elements, and follows the
  /// first `done`.
  void perform_run(std::size_t rank, const Step& step, std::int64_t done, std::int64_t count);
  void fold_all(std::size_t rank, const Step& step, std::int64_t done, std::int64_t count);

  Splitter* threads_ = nullptr;
  std::span<Member* const> members_;
  Combiner combiner_;
};

}  // namespace rondo
