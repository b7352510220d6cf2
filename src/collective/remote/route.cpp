// The router goes through the steps of this process's ranks and of their readers, round by round,
// and knows no algorithm. A step that reads from a rank in another process becomes a send there and
// a receive here. A round's folds go in *passes* over segments of their ranges, which bounds the
// scratch memory.
//
// Where hosts have several processes, data crosses between two hosts once. One process of a host,
// the *relay* for that data, sums the host's part before it leaves, and passes on what arrives.
#include "collective/remote/route.hpp"

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "collective/remote/halving.hpp"
#include "collective/remote/route_builder.hpp"
#include "core/split.hpp"

namespace rondo {
namespace {

class Router {
 public:
  Router(const Span& span, const Arrangement& arrangement, RouteBuilder& route)
      : span_(span),
        layout_(arrangement.layout()),
        algorithm_(*arrangement.algorithm()),
        route_(route),
        own_(span.owners[span.local_participants[0]]),
        own_host_(span.hosts[span.local_participants[0]]),
        relays_copies_(span.has_relays() && algorithm_.only_copies_inputs) {
    for (std::size_t rank = 0; rank < layout_.ranks; ++rank)
      rounds_ = std::max(rounds_, algorithm_.step_count(layout_, rank));
    if (algorithm_.readers != nullptr) return;
    // Only an algorithm in which any rank may read from any has steps that read from all.
    add_subtrees(subtrees_, {0, layout_.ranks}, span.owners);
    add_subtrees(host_subtrees_, {0, layout_.ranks}, span.hosts);
    for (const Subtree& tree : host_subtrees_) {
      if (!is_on_this_host(tree.first)) continue;
      OwnSubtree& own = own_subtrees_.emplace_back(OwnSubtree{tree, parts_of(tree).size() > 1, {}});
      for (const Subtree& part : parts_of(tree)) {
        if (is_local(part.first)) own.parts.push_back(part);
      }
    }
    // The steps of one process then move about a segment to each other in a pass.
    const std::int64_t ranks_each =
        block_count(std::ssize(span.owners), std::ssize(span.processes));
    fold_all_segment_ = block_count(direct_pass(span, layout_), ranks_each * std::ssize(subtrees_));
  }

  void add_rounds() {
    for (std::int64_t round = 0; round < rounds_; ++round) {
      collect_steps(round);
      if (needs_own_stage()) route_.end_stage();
      while (!steps_.empty()) add_pass();
      if (!algorithm_.only_copies_inputs) fetched_.clear();
    }
    add_relayed_copies();
    fetched_.clear();
  }

 private:
  using Terms = RouteBuilder::Terms;
  /// A process or a host, and what it reads: the rank, the area, the first element and the count.
  using Range = std::tuple<std::size_t, std::size_t, Area, std::int64_t, std::int64_t>;

  /// A subtree of this host, and those of the processes' subtrees in it that are here.
  struct OwnSubtree {
    Subtree tree;
    bool spans_processes;
    std::vector<Subtree> parts;
  };
  struct RankStep {
    std::size_t rank;
    Step step;
  };

  static Range range_of(std::size_t reader, const Step& step) {
    return {reader, step.peer, step.source, step.from, step.count};
  }
  [[nodiscard]] bool is_local(std::size_t rank) const { return span_.owners[rank] == own_; }

  [[nodiscard]] bool is_on_this_host(std::size_t rank) const {
    return span_.hosts[rank] == own_host_;
  }

  // `homes` are the ranks' processes or hosts.
  template <class Home>
  void add_subtrees(std::vector<Subtree>& found, Subtree tree, const std::vector<Home>& homes) {
    const auto own = std::span(homes).subspan(tree.first, tree.ranks);
    const bool is_together = std::ranges::count(own, own[0]) == std::ssize(own);
    if (tree.ranks == 1 || (is_together && algorithm_.order == Order::pairwise))
      return found.push_back(tree);
    const std::size_t left = std::bit_floor(tree.ranks - 1);
    add_subtrees(found, {tree.first, left}, homes);
    add_subtrees(found, {tree.first + left, tree.ranks - left}, homes);
  }

  // The processes' subtrees that a host's is made of.
  [[nodiscard]] std::span<const Subtree> parts_of(const Subtree& tree) const {
    return {std::ranges::lower_bound(subtrees_, tree.first, {}, &Subtree::first),
            std::ranges::lower_bound(subtrees_, tree.first + tree.ranks, {}, &Subtree::first)};
  }

  // A host's processes take turns at being the relay for what a rank elsewhere folds.
  [[nodiscard]] std::uint32_t relay_for(std::size_t rank, std::size_t host) const {
    const Processes& processes = span_.neighbours[host];
    return host == span_.hosts[rank] ? span_.owners[rank] : processes[rank % processes.size()];
  }
  [[nodiscard]] bool is_summed_by_relay(const Subtree& tree, std::size_t rank) const {
    return span_.hosts[tree.first] != span_.hosts[rank] && parts_of(tree).size() > 1;
  }

  [[nodiscard]] bool crosses_by_relay(std::size_t rank, const Step& step) const {
    return relays_copies_ && step.action == Step::Action::copy &&
           span_.hosts[rank] != span_.hosts[step.peer];
  }

  // The relay of a copy is the process of one of its readers, which take turns.
  void add_relayed_copies() {
    const auto fetcher_among = [](const std::vector<RankStep>& readers) -> const RankStep& {
      return readers[readers[0].step.peer % readers.size()];
    };
    for (const auto& [range, readers] : readers_) {
      const auto& [rank, step] = fetcher_among(readers);
      if (is_local(rank)) add_local_step(rank, step);
      if (is_local(step.peer)) add_remote_step(rank, step);
    }
    if (!readers_.empty()) {
      route_.end_stage();
      fetched_.clear();
    }
    for (const auto& [range, readers] : std::exchange(readers_, {})) {
      const RankStep& fetcher = fetcher_among(readers);
      for (auto [rank, step] : readers) {
        step.peer = fetcher.rank;
        step.source = fetcher.step.target;
        step.from = fetcher.step.to;
        if (rank != fetcher.rank && (is_local(rank) || is_local(fetcher.rank)))
          is_local(rank) ? add_local_step(rank, step) : add_remote_step(rank, step);
        if (is_local(rank)) route_.note_result_later(rank, {step.to, step.count});
      }
    }
  }

  // Finds the ranks whose steps of that round may concern this process, in order.
  void find_ranks(std::int64_t round) {
    if (algorithm_.readers == nullptr) {
      ranks_.resize(layout_.ranks);
      return std::iota(ranks_.begin(), ranks_.end(), 0);
    }
    ranks_ = relays_copies_ ? span_.followers[own_host_] : span_.local_participants;
    for (const std::size_t participant : span_.local_participants) {
      algorithm_.readers(layout_, participant, round, [&](std::size_t reader) {
        if (!is_local(reader)) ranks_.push_back(reader);
      });
    }
    std::ranges::sort(ranks_);
    ranks_.erase(std::ranges::unique(ranks_).begin(), ranks_.end());
  }

  // Takes the steps that concern this process.
  void collect_steps(std::int64_t round) {
    find_ranks(round);
    for (const std::size_t rank : ranks_) {
      if (round >= algorithm_.step_count(layout_, rank)) continue;
      const Step step = algorithm_.step(layout_, rank, round);
      if (step.count == 0) continue;
      if (crosses_by_relay(rank, step)) {
        if (is_on_this_host(rank) || is_local(step.peer))
          readers_[range_of(span_.hosts[rank], step)].push_back({rank, step});
      } else if (is_local(rank) || step.reads_all() || is_local(step.peer)) {
        steps_.push_back({rank, step});
      }
    }
  }

  // A round that waits for nothing can travel with the copies of the round before. It does not if
  // that would put off work here, or let several readers drift apart, so that what they both read
  // left the cache in between.
  [[nodiscard]] bool needs_own_stage() const {
    const auto waits = [](const RankStep& each) { return each.step.after > 0; };
    const auto is_remote = [this](const RankStep& each) { return !is_local(each.rank); };
    return !algorithm_.only_copies_inputs &&
           (std::ranges::any_of(steps_, waits) || route_.has_later_work() ||
            std::ranges::count_if(steps_, is_remote) > 1);
  }

  [[nodiscard]] Step first_segment(Step step) const {
    if (step.reads_all()) step.count = std::min(step.count, fold_all_segment_);
    if (step.action == Step::Action::fold) step.count = std::min(step.count, layout_.segment);
    return step;
  }

  void add_pass() {
    route_.free_scratch();
    const bool reads_all = std::ranges::any_of(steps_, &Step::reads_all, &RankStep::step);
    const bool folds = reads_all || std::ranges::any_of(steps_, [](const RankStep& each) {
                         return each.step.action == Step::Action::fold;
                       });
    const bool relays_sums = span_.has_relays() && reads_all;
    if (relays_sums) {
      for (const auto& [rank, step] : steps_) {
        if (step.reads_all()) sum_within_host(rank, first_segment(step));
      }
      route_.end_stage();
    }
    for (const auto& [rank, step] : steps_) {
      const Step part = first_segment(step);
      is_local(rank) ? add_local_step(rank, part) : add_remote_step(rank, part);
      if (is_local(rank) && step.action != Step::Action::fold_all && step.target == Area::output)
        route_.note_result_later(rank, {part.to, part.count});
    }
    if (folds) route_.end_stage();
    if (relays_sums) {
      for (const auto& [rank, step] : steps_) {
        if (step.action == Step::Action::fold_all) send_to_relays(rank, first_segment(step));
      }
      route_.end_stage();
    }
    for (auto& [rank, step] : steps_) {
      const Step done = first_segment(step);
      if (step.action == Step::Action::fold_all) share_result(rank, done);
      step.from += done.count;
      step.to += done.count;
      step.count -= done.count;
    }
    std::erase_if(steps_, [](const RankStep& each) { return each.step.count == 0; });
    // The next pass touches other elements, so its inputs can travel with this one's results.
    if (reads_all && steps_.empty()) route_.end_stage();
  }

  void add_local_step(std::size_t rank, const Step& step) {
    if (step.action == Step::Action::zero || (!step.reads_all() && is_local(step.peer)))
      return route_.perform_later(rank, step);
    std::byte* const target = route_.address(rank, step.target, step.to);
    if (step.action == Step::Action::copy) {
      const auto [entry, is_new] = fetched_.try_emplace(range_of(own_, step), target);
      return is_new ? route_.receive(span_.owners[step.peer], target, step.count)
                    : route_.copy_later(entry->second, target, step.count);
    }
    Terms terms;
    if (step.action == Step::Action::fold) {
      terms.push_back(route_.receive_term(span_.owners[step.peer], {step.peer, 1}, step.count,
                                          step.source == Area::partial));
      route_.add_inputs(terms, {rank, 1}, step.from);
    } else {
      for (const Subtree& tree : host_subtrees_) {
        const std::uint32_t relay = relay_for(rank, span_.hosts[tree.first]);
        is_summed_by_relay(tree, rank)
            ? terms.push_back(route_.receive_term(relay, tree, step.count, true))
            : add_parts(terms, tree, step);
      }
    }
    route_.fold_later(std::move(terms), target, step.target == Area::output, step.count);
  }

  // Sends what a rank in another process reads here.
  void add_remote_step(std::size_t rank, const Step& step) {
    const std::uint32_t to = span_.owners[rank];
    if (step.reads_all()) {
      for (const OwnSubtree& own : own_subtrees_) {
        if (is_on_this_host(rank) || !own.spans_processes) {
          send_parts(to, own, step);
        } else if (relay_for(rank, own_host_) == own_) {
          route_.send(to, host_sums_.front(), step.count, true);
          host_sums_.pop_front();
        }
      }
    } else if (step.action == Step::Action::fold ||
               (step.action == Step::Action::copy &&
                fetched_.try_emplace(range_of(to, step)).second)) {
      route_.send(to, route_.address(step.peer, step.source, step.from), step.count,
                  step.source == Area::partial);
    }
  }

  void sum_within_host(std::size_t rank, const Step& step) {
    if (is_on_this_host(rank)) return;
    const std::uint32_t relay = relay_for(rank, own_host_);
    for (const OwnSubtree& own : own_subtrees_) {
      if (!own.spans_processes) continue;
      if (relay != own_) {
        send_parts(relay, own, step);
        continue;
      }
      Terms terms;
      add_parts(terms, own.tree, step);
      std::byte* const sum = host_sums_.emplace_back(route_.take_scratch(step.count, true));
      route_.fold_later(std::move(terms), sum, false, step.count);
    }
  }

  void add_parts(Terms& terms, const Subtree& tree, const Step& step) {
    for (const Subtree& part : parts_of(tree)) {
      const std::uint32_t from = span_.owners[part.first];
      from == own_ ? route_.add_inputs(terms, part, step.from)
                   : terms.push_back(route_.receive_term(from, part, step.count, part.ranks > 1));
    }
  }

  void send_parts(std::uint32_t to, const OwnSubtree& own, const Step& step) {
    for (const Subtree& part : own.parts) route_.send_subtree(to, part, {step.from, step.count});
  }

  [[nodiscard]] std::byte* result_of(std::size_t rank, const Step& step) const {
    return route_.address(is_local(rank) ? rank : span_.local_participants[0], Area::output,
                          step.to);
  }

  void send_to_relays(std::size_t rank, const Step& step) {
    if (is_local(rank)) {
      for (std::size_t host = 0; host < span_.neighbours.size(); ++host) {
        if (host != own_host_)
          route_.send(relay_for(rank, host), result_of(rank, step), step.count);
      }
    } else if (relay_for(rank, own_host_) == own_) {
      route_.receive(span_.owners[rank], result_of(rank, step), step.count);
    }
  }

  // A `fold_all`'s result goes once to each other process, and from there to its other outputs.
  void share_result(std::size_t rank, const Step& step) {
    std::byte* const result = result_of(rank, step);
    const bool has_relays = span_.has_relays();
    const std::uint32_t source = has_relays ? relay_for(rank, own_host_) : span_.owners[rank];
    if (source != own_) {
      route_.receive(source, result, step.count);
    } else {
      for (const std::uint32_t to : has_relays ? span_.neighbours[own_host_] : span_.processes) {
        if (to != own_) route_.send(to, result, step.count);
      }
    }
    for (const std::size_t participant : span_.local_participants) {
      route_.copy_later(result, route_.address(participant, Area::output, step.to), step.count);
      route_.note_result_later(participant, {step.to, step.count});
    }
  }

  const Span& span_;
  const Layout& layout_;
  const Algorithm& algorithm_;
  RouteBuilder& route_;
  std::uint32_t own_;
  std::size_t own_host_;
  bool relays_copies_;
  std::int64_t rounds_ = 0;
  /// The largest that cover all ranks, in rank order: within a process, and within a host. Their
  /// inputs are combined before any other's is.
  std::vector<Subtree> subtrees_;
  std::vector<Subtree> host_subtrees_;
  std::vector<OwnSubtree> own_subtrees_;
  std::int64_t fold_all_segment_ = 1;

  std::vector<std::size_t> ranks_;
  /// What is left of the steps of this round.
  std::vector<RankStep> steps_;
  /// A process fetches a range once a round, or once in all if the algorithm only copies inputs. If
  /// it is this one, the value is where to.
  boost::unordered_flat_map<Range, std::byte*> fetched_;
  /// The copies from another host, by the host that reads and its range.
  std::map<Range, std::vector<RankStep>> readers_;
  /// What this process has summed as a relay and has yet to send, oldest first.
  std::deque<std::byte*> host_sums_;
};

}  // namespace

Route make_route(const Span& span, const Arrangement& arrangement, LocalAccess& access,
                 const Member& first, Staging* staging, std::int64_t likely_scratch) {
  RouteBuilder route(access, staging);
  if (arrangement.algorithm() == &pairwise_all_reduce) {
    const std::optional<Halving> halving = Halving::choose(
        span, arrangement.layout(), size_of(first.input.dtype()), arrangement.halving());
    if (halving) return route.build(first, likely_scratch, [&] { halving->add_stages(route); });
  }
  Router router(span, arrangement, route);
  return route.build(first, likely_scratch, [&] { router.add_rounds(); });
}

}  // namespace rondo
