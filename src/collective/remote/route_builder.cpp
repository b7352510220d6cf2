#include "collective/remote/route_builder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rondo {

Route RouteBuilder::build(const Member& first, std::int64_t likely_scratch,
                          FunctionRef<void()> add_stages) {
  const auto walk = [&] {
    route_.stages.assign(1, {});
    free_scratch();
    add_stages();
    end_stage();
  };
  try {
    if (likely_scratch > 0) route_.scratch = first.allocate_on_host({DType::u8, {likely_scratch}});
  } catch (const Error&) {
    likely_scratch = 0;
  }
  // Unless that guess is right, the first walk only finds how much scratch is needed.
  walk();
  if (most_scratch_ == likely_scratch) return std::move(route_);
  route_.scratch.reset();
  if (most_scratch_ == 0) return std::move(route_);
  route_.scratch = first.allocate_on_host({DType::u8, {most_scratch_}});
  walk();
  return std::move(route_);
}

std::byte* RouteBuilder::take_scratch(std::int64_t count, bool is_partial) {
  const bool has_room = route_.scratch && used_scratch_ <= route_.scratch.count();
  std::byte* const data = has_room ? route_.scratch.mutable_data() + used_scratch_ : nullptr;
  const auto bytes = static_cast<std::int64_t>(combiner_.bytes_of(count, is_partial));
  used_scratch_ += block_count(bytes, Buffer::alignment) * std::int64_t{Buffer::alignment};
  most_scratch_ = std::max(most_scratch_, used_scratch_);
  return data;
}

void RouteBuilder::send(std::uint32_t to, std::byte* data, std::int64_t count, bool is_partial) {
  transfers().push_back({to, true, {data, combiner_.bytes_of(count, is_partial)}});
}

void RouteBuilder::receive(std::uint32_t from, std::byte* data, std::int64_t count,
                           bool is_partial) {
  transfers().push_back({from, false, {data, combiner_.bytes_of(count, is_partial)}});
}

void RouteBuilder::send_subtree(std::uint32_t to, const Subtree& tree, Part elements) {
  if (tree.ranks == 1)
    return send(to, address(tree.first, Area::input, elements.begin), elements.count);
  Terms terms;
  add_inputs(terms, tree, elements.begin);
  std::byte* const partial = take_scratch(elements.count, true);
  route_.stages.back().operations.push_back(fold(std::move(terms), partial, false, elements.count));
  send(to, partial, elements.count, true);
}

Combiner::Term RouteBuilder::receive_term(std::uint32_t from, const Subtree& tree,
                                          std::int64_t count, bool is_partial) {
  std::byte* const data = take_scratch(count, is_partial);
  receive(from, data, count, is_partial);
  received_terms_.push_back(transfers().size() - 1);
  return {data, is_partial, tree.ranks};
}

void RouteBuilder::add_inputs(Terms& terms, const Subtree& tree, std::int64_t element) const {
  for (std::size_t rank = tree.first; rank < tree.first + tree.ranks; ++rank)
    terms.push_back({address(rank, Area::input, element)});
}

std::function<void()> RouteBuilder::fold(Terms terms, std::byte* target, bool finishes,
                                         std::int64_t count) const {
  return [=, &combiner = combiner_, terms = std::move(terms)] {
    combiner.combine(terms, target, finishes, count);
  };
}

void RouteBuilder::fold_later(Terms terms, std::byte* target, bool finishes, std::int64_t count) {
  // A term that is received can then be read where its sender has put it.
  auto received = received_terms_.begin();
  for (Combiner::Term& term : terms) {
    if (received != received_terms_.end() && transfers()[*received].data.data() == term.data)
      transfers()[*received++].place = &term.data;
  }
  received_terms_.clear();
  after_transfers_.push_back(fold(std::move(terms), target, finishes, count));
}

void RouteBuilder::copy_later(const std::byte* source, std::byte* target, std::int64_t count) {
  const std::size_t bytes = combiner_.bytes_of(count, false);
  if (source != target) after_transfers_.emplace_back([=] { std::memcpy(target, source, bytes); });
}

void RouteBuilder::perform_later(std::size_t rank, const Step& step) {
  after_transfers_.emplace_back([&access = access_, rank, step] { access.perform(rank, 0, step); });
}

void RouteBuilder::note_result_later(std::size_t rank, Part elements) {
  if (staging_ == nullptr) return;
  after_transfers_.emplace_back(
      [staging = staging_, rank, elements] { staging->note_result(rank, elements); });
}

void RouteBuilder::end_stage() {
  if (!transfers().empty()) route_.stages.emplace_back();
  std::ranges::move(after_transfers_, std::back_inserter(route_.stages.back().operations));
  after_transfers_.clear();
}

}  // namespace rondo
