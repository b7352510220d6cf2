// The writing of a route, a stage at a time: its transfers, its arithmetic and its scratch memory.
// Two processes must add the transfers between them in the same order.
#pragma once

#include <functional>
#include <vector>

#include "collective/remote/route.hpp"

namespace rondo {

/// Consecutive ranks that are a node of the pairwise tree, or a single rank.
struct Subtree {
  std::size_t first = 0;
  std::size_t ranks = 1;
};

/// Lengths are in elements. What is done *later* follows the transfers of the current stage.
class RouteBuilder {
 public:
  using Terms = std::vector<Combiner::Term>;

  /// As for `make_route`.
  RouteBuilder(LocalAccess& access, Staging* staging) noexcept
      : access_(access), staging_(staging), combiner_(access.combiner()) {}

  /// `add_stages` may be called twice, and must add the same each time. The builder is then
  /// spent.
  Route build(const Member& first, std::int64_t likely_scratch, FunctionRef<void()> add_stages);

  [[nodiscard]] std::byte* address(std::size_t rank, Area area, std::int64_t element) const {
    return access_.address(rank, area, element);
  }
  /// The address of an element of a partial in scratch.
  [[nodiscard]] std::byte* within(std::byte* partial, std::int64_t element) const {
    return partial != nullptr ? partial + combiner_.bytes_of(element, true) : nullptr;
  }
  [[nodiscard]] std::byte* take_scratch(std::int64_t count, bool is_partial);
  /// No transfer of this stage, and nothing that is done later, uses the scratch taken so far.
  void free_scratch() noexcept { used_scratch_ = 0; }

  void send(std::uint32_t to, std::byte* data, std::int64_t count, bool is_partial = false);
  void receive(std::uint32_t from, std::byte* data, std::int64_t count, bool is_partial = false);
  /// Sends the reduction of those elements of the inputs of ranks that are here.
  void send_subtree(std::uint32_t to, const Subtree& tree, Part elements);
  /// A term for this stage's next `fold_later`.
  [[nodiscard]] Combiner::Term receive_term(std::uint32_t from, const Subtree& tree,
                                            std::int64_t count, bool is_partial);
  void add_inputs(Terms& terms, const Subtree& tree, std::int64_t element) const;

  void fold_later(Terms terms, std::byte* target, bool finishes, std::int64_t count);
  void copy_later(const std::byte* source, std::byte* target, std::int64_t count);
  void perform_later(std::size_t rank, const Step& step);
  /// Adds a step after which `elements` of that rank's output are final.
  void note_result_later(std::size_t rank, Part elements);

  [[nodiscard]] bool has_later_work() const noexcept { return !after_transfers_.empty(); }
  void end_stage();

 private:
  [[nodiscard]] std::vector<Transfer>& transfers() { return route_.stages.back().transfers; }
  [[nodiscard]] std::function<void()> fold(Terms terms, std::byte* target, bool finishes,
                                           std::int64_t count) const;

  LocalAccess& access_;
  Staging* staging_;
  const Combiner& combiner_;
  Route route_;
  std::vector<std::function<void()>> after_transfers_;
  /// The places among the stage's transfers of the terms that no fold has taken yet.
  std::vector<std::size_t> received_terms_;
  std::int64_t used_scratch_ = 0;
  std::int64_t most_scratch_ = 0;
};

}  // namespace rondo
