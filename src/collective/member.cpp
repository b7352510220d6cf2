#include "collective/member.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "gpu/gpu.hpp"
#include "profile/recorder.hpp"

namespace rondo {
namespace {

const Member::Piece& piece_at(const Member& member, std::int64_t element) {
  return *std::ranges::upper_bound(member.pieces, element, {}, &Member::Piece::end);
}

}  // namespace

void check_members_agree(std::span<Member* const> members) {
  const Signature first = members[0]->signature();
  for (const Member* member : members.subspan(1)) {
    try {
      check_agreement(first, member->signature());
    } catch (const Error& error) {
      throw Error(member->cite(error.status()));
    }
  }
}

void Member::end() noexcept {
  wide_partial.reset();
  input_ready = {};
  if (passage.recorder != nullptr) {
    const bool sends = call->kind == CollectiveKind::send;
    passage.recorder->record(device(), name_of(call->kind), meeting->key,
                             {.kind = sends ? TraceEvent::Kind::sender : TraceEvent::Kind::member,
                              .has_failed = !status.ok(),
                              .begin = passage.arrived,
                              .met = passage.met,
                              .instance = passage.instance});
  }
  ended(*this);
}

std::string Member::title() const {
  return site.empty() ? std::string(label) : fmt::format("{} at {}", label, site);
}

Status Member::cite(const Status& problem) const {
  return with_context(title(), has_key() ? with_context(to_string(*meeting), problem) : problem);
}

void Member::blame(const Status& problem) const {
  throw Error(cite(with_context(to_string(device()), problem)));
}

Tensor Member::allocate(const TensorType& type) const try {
  return gpu != nullptr ? gpu->allocate(type, last_block) : allocator->allocate(type);
} catch (const Error& error) {
  blame(error.status());
}

Tensor Member::allocate_on_host(const TensorType& type) const try {
  return is_proxy ? Tensor(type.dtype, type.shape) : allocator->allocate(type);
} catch (const Error& error) {
  blame(error.status());
}

std::byte* Member::address(Area area, std::int64_t element) noexcept {
  const bool is_wide = area == Area::partial && wide_partial;
  Tensor& tensor = is_wide ? wide_partial : area == Area::input ? input : output;
  const std::size_t width = size_of(tensor.dtype());
  if (is_wide || pieces.empty())
    return tensor.mutable_data() + static_cast<std::size_t>(element) * width;
  const Piece& piece = piece_at(*this, element);
  return piece.data + static_cast<std::size_t>(element - piece.end + piece.count) * width;
}

// All ranks' pieces end at the same elements, and an all-reduce writes where it reads.
void Member::for_each_run(std::int64_t origin, std::int64_t begin, std::int64_t end,
                          FunctionRef<void(std::int64_t, std::int64_t)> visit) const {
  if (pieces.empty()) return visit(begin, end);
  while (begin < end) {
    const std::int64_t stop = std::min(end, piece_at(*this, origin + begin).end - origin);
    visit(std::exchange(begin, stop), stop);
  }
}

}  // namespace rondo
