#include "program/polls.hpp"

#include <functional>
#include <memory>

namespace rondo {

Future<std::vector<Vote>> Polls::take(Vote own, bool is_for_first) {
  if (is_alone()) {
    Promise<std::vector<Vote>> promise;
    Future<std::vector<Vote>> future = promise.future();
    promise.set_value(1, std::move(own));
    return future;
  }
  Future<std::vector<Vote>> votes =
      Gathering::join(cluster_.assembly(), {scope_, taken_++}, cluster_.spread().everyone())
          ->vote(std::move(own), is_for_first);
  auto giving_up = std::make_shared<std::stop_callback<std::function<void()>>>(
      giving_up_.get_token(), [votes] { votes.cancel(); });
  votes.on_ready([giving_up] {});
  return votes;
}

void check_verdict(const std::vector<Vote>& votes) {
  if (const Status verdict = verdict_of(votes); !verdict.ok()) throw Error(verdict);
}

}  // namespace rondo
