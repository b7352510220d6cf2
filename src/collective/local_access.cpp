#include "collective/local_access.hpp"

#include <algorithm>
#include <cstring>

#include "collective/streaming_copy.hpp"
#include "op/sharder.hpp"

namespace rondo {
namespace {

constexpr double nanoseconds_a_byte = 0.03;
// A range's length falls with its cost. Counting no more buffers than this keeps it at 8 KiB or
// more of each; shorter runs spend their time on misses of the TLB, and are never prefetched.
constexpr std::size_t most_counted_buffers = 96;

}  // namespace

void LocalAccess::open(std::span<Member* const> members, const Algorithm& algorithm) {
  members_ = members;
  const Member& first = *members[0];
  combiner_ = {first.input.dtype(), first.call->reduce, members.size(), algorithm.order};
  if (!combiner_.widens() || !algorithm.uses_partials) return;
  for (Member* member : members) {
    if (member->output)
      member->wide_partial = member->allocate_on_host({DType::f32, first.input.shape()});
  }
}

void LocalAccess::perform(std::size_t rank, std::int64_t /*index*/, const Step& step) {
  const auto perform_range = [&](std::int64_t first, std::int64_t last) {
    members_[rank]->for_each_run(step.from, first, last, [&](std::int64_t begin, std::int64_t end) {
      perform_run(rank, step, begin, end - begin);
    });
  };
  share(step.count, step.reads_all() ? members_.size() : 1, perform_range);
}

void LocalAccess::share(std::int64_t count, std::size_t buffers,
                        FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  if (threads_ == nullptr) return body(0, count);
  const std::size_t bytes = std::min(buffers, most_counted_buffers) * combiner_.bytes_of(1, true);
  shard(*threads_, count, nanoseconds_a_byte * static_cast<double>(bytes), body);
}

void LocalAccess::perform_run(std::size_t rank, const Step& step, std::int64_t done,
                              std::int64_t count) {
  if (step.reads_all()) {
    // A block's result is copied to the other outputs while it is in the cache.
    for (const std::int64_t end = done + count; done < end; done += combiner_.block())
      fold_all(rank, step, done, std::min(combiner_.block(), end - done));
    return;
  }
  std::byte* const to = address(rank, step.target, step.to + done);
  const std::size_t bytes = combiner_.bytes_of(count, false);
  if (step.action == Step::Action::zero) return void(std::memset(to, 0, bytes));
  const std::byte* const from = address(step.peer, step.source, step.from + done);
  if (step.action == Step::Action::fold) {
    const std::array<Combiner::Term, 2> terms{
        {{from, step.source == Area::partial}, {address(rank, Area::input, step.from + done)}}};
    combiner_.combine(terms, to, step.target == Area::output, count);
  } else if (to != from) {
    std::memcpy(to, from, bytes);
  }
}

void LocalAccess::fold_all(std::size_t rank, const Step& step, std::int64_t done,
                           std::int64_t count) {
  const std::size_t ranks = members_.size();
  const auto term = [&](std::size_t index) {
    const std::size_t peer = step.peer + index;
    return Combiner::Term{
        address(peer < ranks ? peer : peer - ranks, Area::input, step.from + done)};
  };
  const std::size_t bytes = combiner_.bytes_of(count, false);
  // With this much, the first ranks' lines have left the caches by the time that they are written.
  const bool streams = ranks * bytes > std::size_t{8} << 20;
  std::byte* result = nullptr;
  const auto give_result = [&](std::size_t peer) {
    if (!members_[peer]->output) return;
    std::byte* const out = address(peer, Area::output, step.to + done);
    if (result != nullptr)
      return streams ? streaming_copy(out, result, bytes) : void(std::memcpy(out, result, bytes));
    combiner_.combine_block(ranks, term, out, true, count);
    result = out;
  };
  give_result(rank);
  if (step.action == Step::Action::fold_all_here) return;
  for (std::size_t peer = 0; peer < ranks; ++peer) {
    if (peer != rank) give_result(peer);
  }
  if (streams) end_streaming();
}

}  // namespace rondo
