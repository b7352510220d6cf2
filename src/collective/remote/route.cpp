// The router goes through every rank's steps, round by round, and knows no algorithm. A step that
// reads from a rank in another process becomes a send there and a receive here. A round's folds go
// in *passes* over segments of their ranges, which bounds the scratch memory.
//
// Where hosts have several processes, data crosses between two hosts once. One process of a host,
// the *relay* for that data, sums the host's part before it leaves, and passes on what arrives.
#include "collective/remote/route.hpp"

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "core/split.hpp"

namespace rondo {
namespace {

class Router {
 public:
  Router(const Span& span, const Arrangement& arrangement, LocalAccess& access, Staging* staging)
      : span_(span),
        layout_(arrangement.layout()),
        algorithm_(*arrangement.algorithm()),
        access_(access),
        staging_(staging),
        combiner_(access.combiner()),
        own_(span.owners[span.local_seats[0]]),
        own_host_(span.hosts[span.local_seats[0]]),
        relays_copies_(span.has_relays() && algorithm_.only_copies_inputs) {
    add_subtrees(subtrees_, {0, layout_.ranks}, span.owners);
    add_subtrees(host_subtrees_, {0, layout_.ranks}, span.hosts);
    // The steps of one process then move about a segment to each other in a pass, up to a bound.
    constexpr std::int64_t most_segments = 32;
    const std::int64_t processes = std::ssize(span.processes);
    fold_all_segment_ =
        block_count(layout_.segment * std::min(processes, most_segments),
                    block_count(std::ssize(span.owners), processes) * std::ssize(subtrees_));
  }

  Route build(const Member& first) && {
    // The first walk, whose addresses in scratch are void, finds how much of that is needed.
    add_rounds();
    if (most_scratch_ == 0) return std::move(route_);
    route_.scratch = first.allocate_on_host({DType::u8, {most_scratch_}});
    add_rounds();
    return std::move(route_);
  }

 private:
  using Terms = std::vector<Combiner::Term>;
  /// A process or a host, and what it reads: the rank, the area, the first element and the count.
  using Range = std::tuple<std::size_t, std::size_t, Area, std::int64_t, std::int64_t>;

  /// Ranks of one process, or of one host, whose inputs are combined before any other's is.
  struct Subtree {
    std::size_t first;
    std::size_t ranks;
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

  void add_rounds() {
    route_.stages.assign(1, {});
    for (std::int64_t round = 0; collect_steps(round); ++round) {
      while (!steps_.empty()) add_pass();
    }
    add_relayed_copies();
    end_stage();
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
    if (!readers_.empty()) end_stage();
    for (const auto& [range, readers] : std::exchange(readers_, {})) {
      const RankStep& fetcher = fetcher_among(readers);
      for (auto [rank, step] : readers) {
        step.peer = fetcher.rank;
        step.source = fetcher.step.target;
        step.from = fetcher.step.to;
        if (rank != fetcher.rank && (is_local(rank) || is_local(fetcher.rank)))
          is_local(rank) ? add_local_step(rank, step) : add_remote_step(rank, step);
        if (is_local(rank)) note_result_later(rank, step);
      }
    }
  }

  // Takes the steps that concern this process, and gives whether any rank has that round.
  bool collect_steps(std::int64_t round) {
    bool has_round = false;
    for (std::size_t rank = 0; rank < layout_.ranks; ++rank) {
      if (round >= algorithm_.step_count(layout_, rank)) continue;
      has_round = true;
      const Step step = algorithm_.step(layout_, rank, round);
      if (step.count == 0) continue;
      if (crosses_by_relay(rank, step)) {
        if (is_on_this_host(rank) || is_local(step.peer))
          readers_[range_of(span_.hosts[rank], step)].push_back({rank, step});
      } else if (is_local(rank) || step.reads_all() || is_local(step.peer)) {
        steps_.push_back({rank, step});
      }
    }
    return has_round;
  }

  [[nodiscard]] Step first_segment(Step step) const {
    if (step.reads_all()) step.count = std::min(step.count, fold_all_segment_);
    if (step.action == Step::Action::fold) step.count = std::min(step.count, layout_.segment);
    return step;
  }

  void add_pass() {
    used_scratch_ = 0;
    const bool relays_sums = span_.has_relays() && !algorithm_.only_copies_inputs;
    if (relays_sums) {
      for (const auto& [rank, step] : steps_) {
        if (step.reads_all()) sum_within_host(rank, first_segment(step));
      }
      end_stage();
    }
    for (const auto& [rank, step] : steps_) {
      const Step part = first_segment(step);
      is_local(rank) ? add_local_step(rank, part) : add_remote_step(rank, part);
      if (is_local(rank) && step.action != Step::Action::fold_all && step.target == Area::output)
        note_result_later(rank, part);
    }
    if (!algorithm_.only_copies_inputs) end_stage();
    if (relays_sums) {
      for (const auto& [rank, step] : steps_) {
        if (step.action == Step::Action::fold_all) send_to_relays(rank, first_segment(step));
      }
      end_stage();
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
    if (!algorithm_.only_copies_inputs && steps_.empty()) end_stage();
  }

  void add_local_step(std::size_t rank, const Step& step) {
    if (step.action == Step::Action::zero || (!step.reads_all() && is_local(step.peer)))
      return void(after_transfers_.emplace_back(
          [&access = access_, rank, step] { access.perform(rank, 0, step); }));
    std::byte* const target = access_.address(rank, step.target, step.to);
    if (step.action == Step::Action::copy) {
      const auto [entry, is_new] = fetched_.try_emplace(range_of(own_, step), target);
      return is_new ? receive(span_.owners[step.peer], target, step.count)
                    : copy_later(entry->second, target, step.count);
    }
    Terms terms;
    if (step.action == Step::Action::fold) {
      terms.push_back(receive_term(span_.owners[step.peer], {step.peer, 1}, step.count,
                                   step.source == Area::partial));
      add_inputs(terms, {rank, 1}, step);
    } else {
      for (const Subtree& tree : host_subtrees_) {
        const std::uint32_t relay = relay_for(rank, span_.hosts[tree.first]);
        is_summed_by_relay(tree, rank)
            ? terms.push_back(receive_term(relay, tree, step.count, true))
            : add_parts(terms, tree, step);
      }
    }
    after_transfers_.push_back(
        fold(std::move(terms), target, step.target == Area::output, step.count));
  }

  // Sends what a rank in another process reads here.
  void add_remote_step(std::size_t rank, const Step& step) {
    const std::uint32_t to = span_.owners[rank];
    if (step.reads_all()) {
      for (const Subtree& tree : host_subtrees_) {
        if (!is_on_this_host(tree.first)) continue;
        if (!is_summed_by_relay(tree, rank)) {
          send_parts(to, tree, step);
        } else if (relay_for(rank, own_host_) == own_) {
          send(to, host_sums_.front(), step.count, true);
          host_sums_.pop_front();
        }
      }
    } else if (step.action == Step::Action::fold ||
               (step.action == Step::Action::copy &&
                fetched_.try_emplace(range_of(to, step)).second)) {
      send(to, access_.address(step.peer, step.source, step.from), step.count,
           step.source == Area::partial);
    }
  }

  void sum_within_host(std::size_t rank, const Step& step) {
    const std::uint32_t relay = relay_for(rank, own_host_);
    for (const Subtree& tree : host_subtrees_) {
      if (!is_on_this_host(tree.first) || !is_summed_by_relay(tree, rank)) continue;
      if (relay != own_) {
        send_parts(relay, tree, step);
        continue;
      }
      Terms terms;
      add_parts(terms, tree, step);
      std::byte* const sum = host_sums_.emplace_back(take_scratch(step.count, true));
      after_transfers_.push_back(fold(std::move(terms), sum, false, step.count));
    }
  }

  void add_parts(Terms& terms, const Subtree& tree, const Step& step) {
    for (const Subtree& part : parts_of(tree)) {
      const std::uint32_t from = span_.owners[part.first];
      from == own_ ? add_inputs(terms, part, step)
                   : terms.push_back(receive_term(from, part, step.count, part.ranks > 1));
    }
  }

  void send_parts(std::uint32_t to, const Subtree& tree, const Step& step) {
    for (const Subtree& part : parts_of(tree)) {
      if (is_local(part.first)) send_subtree(to, part, step);
    }
  }

  void send_subtree(std::uint32_t to, const Subtree& tree, const Step& step) {
    if (tree.ranks == 1)
      return send(to, access_.address(tree.first, Area::input, step.from), step.count);
    Terms terms;
    add_inputs(terms, tree, step);
    std::byte* const partial = take_scratch(step.count, true);
    route_.stages.back().operations.push_back(fold(std::move(terms), partial, false, step.count));
    send(to, partial, step.count, true);
  }

  [[nodiscard]] std::byte* result_of(std::size_t rank, const Step& step) const {
    return access_.address(is_local(rank) ? rank : span_.local_seats[0], Area::output, step.to);
  }

  void send_to_relays(std::size_t rank, const Step& step) {
    if (is_local(rank)) {
      for (std::size_t host = 0; host < span_.neighbours.size(); ++host) {
        if (host != own_host_) send(relay_for(rank, host), result_of(rank, step), step.count);
      }
    } else if (relay_for(rank, own_host_) == own_) {
      receive(span_.owners[rank], result_of(rank, step), step.count);
    }
  }

  // A `fold_all`'s result goes once to each other process, and from there to its other outputs.
  void share_result(std::size_t rank, const Step& step) {
    std::byte* const result = result_of(rank, step);
    const bool has_relays = span_.has_relays();
    const std::uint32_t source = has_relays ? relay_for(rank, own_host_) : span_.owners[rank];
    if (source != own_) {
      receive(source, result, step.count);
    } else {
      for (const std::uint32_t to : has_relays ? span_.neighbours[own_host_] : span_.processes) {
        if (to != own_) send(to, result, step.count);
      }
    }
    for (const std::size_t seat : span_.local_seats) {
      copy_later(result, access_.address(seat, Area::output, step.to), step.count);
      note_result_later(seat, step);
    }
  }

  void note_result_later(std::size_t rank, const Step& step) {
    if (staging_ == nullptr) return;
    after_transfers_.emplace_back([staging = staging_, rank, written = Part{step.to, step.count}] {
      staging->note_result(rank, written);
    });
  }

  void add_inputs(Terms& terms, const Subtree& tree, const Step& step) {
    for (std::size_t rank = tree.first; rank < tree.first + tree.ranks; ++rank)
      terms.push_back({access_.address(rank, Area::input, step.from)});
  }

  std::function<void()> fold(Terms terms, std::byte* target, bool finishes, std::int64_t count) {
    // A term that is received can then be read where its sender has put it.
    for (Combiner::Term& term : terms) {
      if (received_terms_.empty() || transfers()[received_terms_[0]].data.data() != term.data)
        continue;
      transfers()[received_terms_[0]].place = &term.data;
      received_terms_.erase(received_terms_.begin());
    }
    return [=, &combiner = combiner_, terms = std::move(terms)] {
      combiner.combine(terms, target, finishes, count);
    };
  }

  void copy_later(const std::byte* source, std::byte* target, std::int64_t count) {
    const std::size_t bytes = combiner_.bytes_of(count, false);
    if (source != target)
      after_transfers_.emplace_back([=] { std::memcpy(target, source, bytes); });
  }

  std::vector<Transfer>& transfers() { return route_.stages.back().transfers; }
  void send(std::uint32_t to, std::byte* data, std::int64_t count, bool is_partial = false) {
    transfers().push_back({to, true, {data, combiner_.bytes_of(count, is_partial)}});
  }
  void receive(std::uint32_t from, std::byte* data, std::int64_t count, bool is_partial = false) {
    transfers().push_back({from, false, {data, combiner_.bytes_of(count, is_partial)}});
  }
  Combiner::Term receive_term(std::uint32_t from, const Subtree& tree, std::int64_t count,
                              bool is_partial) {
    std::byte* const data = take_scratch(count, is_partial);
    receive(from, data, count, is_partial);
    received_terms_.push_back(transfers().size() - 1);
    return {data, is_partial, tree.ranks};
  }

  std::byte* take_scratch(std::int64_t count, bool is_partial) {
    std::byte* const data =
        route_.scratch ? route_.scratch.mutable_data() + used_scratch_ : nullptr;
    const auto bytes = static_cast<std::int64_t>(combiner_.bytes_of(count, is_partial));
    used_scratch_ += block_count(bytes, Buffer::alignment) * std::int64_t{Buffer::alignment};
    most_scratch_ = std::max(most_scratch_, used_scratch_);
    return data;
  }

  void end_stage() {
    if (!transfers().empty()) route_.stages.emplace_back();
    std::ranges::move(after_transfers_, std::back_inserter(route_.stages.back().operations));
    after_transfers_.clear();
    fetched_.clear();
  }

  const Span& span_;
  const Layout& layout_;
  const Algorithm& algorithm_;
  LocalAccess& access_;
  Staging* staging_;
  const Combiner& combiner_;
  std::uint32_t own_;
  std::size_t own_host_;
  bool relays_copies_;
  /// The largest that cover all ranks, in rank order: within a process, and within a host.
  std::vector<Subtree> subtrees_;
  std::vector<Subtree> host_subtrees_;
  std::int64_t fold_all_segment_ = 1;

  Route route_;
  /// What is left of the steps of this round.
  std::vector<RankStep> steps_;
  std::vector<std::function<void()>> after_transfers_;
  /// A process fetches a range once a stage. If it is this one, the value is where to.
  boost::unordered_flat_map<Range, std::byte*> fetched_;
  /// The copies from another host, by the host that reads and its range.
  std::map<Range, std::vector<RankStep>> readers_;
  /// What this process has summed as a relay and has yet to send, oldest first.
  std::deque<std::byte*> host_sums_;
  /// The places among the stage's transfers of the terms that no fold has taken yet.
  std::vector<std::size_t> received_terms_;
  std::int64_t used_scratch_ = 0;
  std::int64_t most_scratch_ = 0;
};

}  // namespace

Route make_route(const Span& span, const Arrangement& arrangement, LocalAccess& access,
                 const Member& first, Staging* staging) {
  return Router(span, arrangement, access, staging).build(first);
}

}  // namespace rondo
