#include "program/checkpoint/vote_exchange.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>

#include "cluster/wire.hpp"

namespace rondo {

Future<std::vector<Vote>> VoteExchange::gather(Vote own, bool is_for_first) {
  Future<std::vector<Vote>> votes =
      cluster_.gather(TopicId{scope_, count_++}, std::move(own), is_for_first);
  auto giving_up = std::make_shared<std::stop_callback<std::function<void()>>>(
      giving_up_.get_token(), [votes] { votes.cancel(); });
  votes.on_ready([giving_up] {});
  return votes;
}

Future<void> move_tensor(Cluster& cluster, std::uint64_t scope, std::uint32_t from, Processes to,
                         Tensor& tensor) {
  constexpr std::size_t most_bytes_a_message = std::size_t{1} << 20;
  const bool is_sender = cluster.spread().process() == from;
  Processes parties = std::move(to);
  parties.insert(std::ranges::lower_bound(parties, from), from);
  for (std::size_t done = 0; done < tensor.bytes(); done += most_bytes_a_message) {
    const std::size_t count = std::min(most_bytes_a_message, tensor.bytes() - done);
    Vote own;
    if (is_sender) WireWriter(own.payload).put_bytes(tensor.data() + done, count);
    const TopicId topic{scope, done / most_bytes_a_message};
    const Future<std::vector<Vote>> gathered =
        gather(cluster.assembly(), topic, parties, std::move(own));
    const std::vector<Vote> votes = co_await gathered;
    check_verdict(votes);
    if (!is_sender) std::memcpy(tensor.mutable_data() + done, votes[from].payload.data(), count);
  }
}

void check_verdict(const std::vector<Vote>& votes) {
  if (const Status verdict = verdict_of(votes); !verdict.ok()) throw Error(verdict);
}

}  // namespace rondo
