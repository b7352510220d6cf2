#include "cluster/pipeline.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rondo {
namespace {

constexpr std::size_t most_slots_a_stream = 4;
// With more streams than this, each has one slot, and they overlap each other instead.
constexpr std::size_t slots_a_flow = 16;

}  // namespace

void Pipeline::begin(Flow& flow, Network& network, SpareStagingBuffers& spares,
                     std::span<const Transfer> transfers, std::span<const std::uint32_t> tags,
                     const Tensor& scratch) {
  network_ = &network;
  spares_ = &spares;
  scratch_ = &scratch;
  // Receives go first, so that a peer's chunks find them waiting.
  const auto stream_of = [](const Transfer& each) { return std::pair(each.is_sent, each.peer); };
  transfers_.assign(transfers.begin(), transfers.end());
  if (!std::ranges::is_sorted(transfers_, {}, stream_of))
    std::ranges::stable_sort(transfers_, {}, stream_of);
  streams_.clear();
  for (std::size_t index = 0; index < transfers_.size(); ++index) {
    const Transfer& each = transfers_[index];
    if (index == 0 || stream_of(each) != stream_of(transfers_[index - 1]))
      streams_.push_back({index, index, tags[each.is_sent ? each.peer : network.process()]});
    ++streams_.back().end;
  }
  busy_slots_ = streams_.size() *
                std::clamp<std::size_t>(slots_a_flow / streams_.size(), 1, most_slots_a_stream);
  slots_.resize(busy_slots_);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].flow = &flow;
    slots_[index].stream = index % streams_.size();
    post_next(slots_[index]);
  }
}

bool Pipeline::advance(Slot& slot) {
  if (!slot.destination.empty())
    std::memcpy(slot.destination.data(), slot.buffer->bytes.get(), slot.destination.size());
  post_next(slot);
  return busy_slots_ == 0;
}

void Pipeline::post_next(Slot& slot) {
  Stream& stream = streams_[slot.stream];
  slot.destination = {};
  if (stream.next == stream.end) {
    if (slot.buffer) spares_->give(std::move(slot.buffer));
    --busy_slots_;
    return;
  }
  Transfer& transfer = transfers_[stream.next];
  const std::size_t most = network_->chunk_bytes();
  std::span<std::byte> chunk = transfer.data.first(std::min(most, transfer.data.size()));
  transfer.data = transfer.data.subspan(chunk.size());
  if (transfer.data.empty()) ++stream.next;
  const bool shares_memory = network_->shares_memory(transfer.peer);
  const bool is_whole =
      transfer.place != nullptr && *transfer.place == chunk.data() && transfer.data.empty();
  if (shares_memory && is_whole) {
    borrowed_.push_back(transfer);
    return network_->borrow_data(transfer.peer, stream.tag, *transfer.place, &slot);
  }
  if (!shares_memory && !is_scratch(chunk.data())) {
    if (!slot.buffer) slot.buffer = spares_->take();
    if (!slot.buffer) {
      slot.buffer = std::make_unique<StagingBuffer>(
          StagingBuffer{std::make_unique_for_overwrite<std::byte[]>(most)});
    }
    if (transfer.is_sent) std::memcpy(slot.buffer->bytes.get(), chunk.data(), chunk.size());
    if (!transfer.is_sent) slot.destination = chunk;
    chunk = {slot.buffer->bytes.get(), chunk.size()};
  }
  transfer.is_sent ? network_->send_data(transfer.peer, stream.tag, chunk, &slot)
                   : network_->receive_data(transfer.peer, stream.tag, chunk, &slot);
}

bool Pipeline::is_scratch(const std::byte* data) const noexcept {
  return *scratch_ && reinterpret_cast<std::uintptr_t>(data) -
                              reinterpret_cast<std::uintptr_t>(scratch_->data()) <
                          scratch_->bytes();
}

void Pipeline::return_borrowed() noexcept {
  for (const Transfer& each : borrowed_) network_->return_data(each.peer, *each.place);
  borrowed_.clear();
}

std::shared_ptr<void> Pipeline::abandon() {
  borrowed_.clear();
  return std::make_shared<std::pair<std::vector<Slot>, Tensor>>(std::exchange(slots_, {}),
                                                                *scratch_);
}

}  // namespace rondo
