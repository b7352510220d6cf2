#include "collective/channel.hpp"

namespace rondo {

std::shared_ptr<Channel> ChannelTable::channel_for(const Meeting& meeting) {
  const std::lock_guard lock(mutex_);
  // Sweeping each time that the table has doubled costs a constant for each key.
  if (channels_.size() >= next_sweep_) {
    std::erase_if(channels_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * channels_.size() + 16;
  }
  std::weak_ptr<Channel>& known = channels_[meeting];
  std::shared_ptr<Channel> channel = known.lock();
  if (channel) return channel;
  known = channel = std::make_shared<Channel>(Channel{meeting, Span::of(meeting, spread_)});
  return channel;
}

void ChannelTable::for_each(FunctionRef<void(Channel&)> visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& [meeting, known] : channels_) {
    if (const std::shared_ptr<Channel> channel = known.lock()) visit(*channel);
  }
}

}  // namespace rondo
