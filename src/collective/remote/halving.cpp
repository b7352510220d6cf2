#include "collective/remote/halving.hpp"

#include <algorithm>
#include <bit>
#include <boost/container/flat_map.hpp>
#include <ranges>
#include <utility>

namespace rondo {
namespace {

// The model of docs/hosts.md, whose unit here is the microsecond that it takes to send a message.
constexpr double latency_of_a_round = 5;
constexpr double bytes_in_a_microsecond = 12'500;

// The largest power of two, in blocks of which the ranks have the same home.
template <class Home>
std::size_t ranks_at_one_home(const std::vector<Home>& homes) {
  std::size_t bounds = std::bit_ceil(homes.size());
  for (std::size_t rank = 1; rank < homes.size(); ++rank) {
    if (homes[rank] != homes[rank - 1]) bounds |= rank;
  }
  return std::size_t{1} << std::countr_zero(bounds);
}

bool has_consecutive_ranks(const Span& span) {
  std::size_t runs = 1;
  for (std::size_t rank = 1; rank < span.owners.size(); ++rank)
    runs += span.owners[rank] != span.owners[rank - 1] ? 1 : 0;
  return runs == span.processes.size();
}

}  // namespace

std::optional<Halving> Halving::choose(const Span& span, const Layout& layout,
                                       std::size_t element_bytes, const HalvingTuning& tuning) {
  // A few hosts have few messages to save, and a direct all-reduce sends least between them.
  const bool may_win = span.processes.size() > tuning.radix ||
                       (span.neighbours.size() == 1 && layout.ranks > span.processes.size());
  if (!tuning.is_chosen.value_or(may_win) || !has_consecutive_ranks(span)) return std::nullopt;
  Halving halving(span, layout, tuning.radix);
  if (!tuning.is_chosen && !halving.is_faster(element_bytes)) return std::nullopt;
  return halving;
}

Halving::Halving(const Span& span, const Layout& layout, std::size_t radix)
    : span_(span),
      layout_(layout),
      own_(span.owners[span.local_participants[0]]),
      unit_ranks_(ranks_at_one_home(span.owners)),
      units_((layout.ranks + unit_ranks_ - 1) / unit_ranks_),
      padded_units_(std::bit_ceil(units_)),
      host_ranks_(ranks_at_one_home(span.hosts)) {
  for (std::size_t unit = 0; unit < units_;) {
    const std::size_t count = units_beside(unit).count;
    most_units_ = std::max(most_units_, count);
    unit += count;
  }
  add_levels(host_ranks_ / unit_ranks_, radix);
  add_levels(padded_units_ * unit_ranks_ / host_ranks_, radix);
  // A piece of the widest level is then a segment.
  const std::size_t widest = std::ranges::max(levels_, {}, &Level::radix).radix;
  pass_ = block_count(layout.segment * static_cast<std::int64_t>(widest),
                      static_cast<std::int64_t>(most_units_));
}

// Adds the fewest levels that join that many subtrees. Even radixes make for the fewest messages.
void Halving::add_levels(std::size_t subtrees, std::size_t radix) {
  std::int64_t bits = std::countr_zero(subtrees);
  for (std::int64_t left = block_count(bits, std::countr_zero(radix)); left > 0; --left) {
    const std::int64_t taken = block_count(bits, left);
    const std::size_t stride = levels_.empty() ? 1 : levels_.back().stride * levels_.back().radix;
    levels_.push_back({stride, std::size_t{1} << taken});
    bits -= taken;
  }
}

// This compares the busiest process's time up to the last sum. Gathering takes each as long again.
bool Halving::is_faster(std::size_t element_bytes) const {
  const auto time = [&](std::int64_t pass, std::size_t rounds, std::size_t messages,
                        std::size_t tensors_sent) {
    const std::size_t bytes = static_cast<std::size_t>(layout_.count) * element_bytes;
    return static_cast<double>(block_count(layout_.count, pass)) *
               (latency_of_a_round * static_cast<double>(rounds) + static_cast<double>(messages)) +
           static_cast<double>(tensors_sent * bytes) / bytes_in_a_microsecond;
  };
  const std::size_t padding = units_ < padded_units_ ? 2 : 1;
  std::size_t partners = 0;
  for (const Level& level : levels_) partners += level.radix - 1;
  // A host's processes share its link, and each of its subtrees sends a whole tensor.
  std::size_t tensors = most_units_;
  if (span_.neighbours.size() > 1) {
    const auto ranks_of = [](const std::vector<std::size_t>& host) { return host.size(); };
    tensors =
        (std::ranges::max(span_.followers | std::views::transform(ranks_of)) - 1) / host_ranks_ + 1;
  }
  const std::size_t processes = span_.processes.size();
  return time(pass_, levels_.size(), padding * most_units_ * partners, padding * tensors) <
         time(direct_pass(span_, layout_), 1, layout_.ranks - layout_.ranks / processes, 1);
}

// The units of the process that has that unit.
Halving::Units Halving::units_beside(std::size_t unit) const {
  const std::uint32_t process = process_of(unit);
  std::size_t first = unit;
  while (first > 0 && process_of(first - 1) == process) --first;
  while (unit < units_ && process_of(unit) == process) ++unit;
  return {first, unit - first};
}

Subtree Halving::subtree_of(std::size_t unit, const Level& level) const {
  const std::size_t first = std::min((unit - unit % level.stride) * unit_ranks_, layout_.ranks);
  return {first, std::min(level.stride * unit_ranks_, layout_.ranks - first)};
}

Part Halving::piece_of(std::size_t unit, std::size_t levels, Part pass) const {
  for (const auto& [stride, radix] : std::span(levels_).first(levels)) {
    const Part part = part_of(pass.count, radix, unit / stride % radix);
    pass = {pass.begin + part.begin, part.count};
  }
  return pass;
}

std::vector<std::size_t> Halving::own_groups(const Level& level) const {
  std::vector<std::size_t> groups;
  const Units own = units_beside(span_.local_participants[0] / unit_ranks_);
  for (std::size_t real = own.first; real < own.first + own.count; ++real) {
    for (const std::size_t unit : {real, real + padded_units_ / 2}) {
      if (unit >= padded_units_ || real_unit(unit) != real) continue;
      const std::size_t first = unit - unit / level.stride % level.radix * level.stride;
      if (subtree_of(first, level).ranks > 0) groups.push_back(first);
    }
  }
  std::ranges::sort(groups);
  groups.erase(std::ranges::unique(groups).begin(), groups.end());
  return groups;
}

void Halving::add_stages(RouteBuilder& route) const {
  for (std::int64_t done = 0; done < layout_.count; done += pass_) {
    const Part pass{done, std::min(pass_, layout_.count - done)};
    route.free_scratch();
    reduce(route, pass);
    // The last stage stays open: the next pass's inputs can travel with this one's results.
    for (std::size_t depth = levels_.size(); depth-- > 0;) {
      route.end_stage();
      gather(route, depth, pass);
    }
    const std::byte* const result = route.address(span_.local_participants[0], Area::output, done);
    for (const std::size_t participant : span_.local_participants) {
      route.copy_later(result, route.address(participant, Area::output, done), pass.count);
      route.note_result_later(participant, pass);
    }
  }
}

void Halving::reduce(RouteBuilder& route, Part pass) const {
  // By unit of this process, the sum over its piece after the level before, and after this one.
  boost::container::flat_map<std::size_t, std::byte*> sums;
  boost::container::flat_map<std::size_t, std::byte*> next_sums;
  for (std::size_t depth = 0; depth < levels_.size(); ++depth) {
    if (depth > 0) route.end_stage();
    const Level& level = levels_[depth];
    const auto add_up = [&](std::size_t group, std::size_t adder, Part piece) {
      const std::uint32_t to = process_of(adder);
      const std::int64_t offset = piece.begin - piece_of(adder, depth, pass).begin;
      RouteBuilder::Terms terms;
      for (std::size_t place = 0; place < level.radix; ++place) {
        const std::size_t giver = group + place * level.stride;
        const Subtree tree = subtree_of(giver, level);
        const std::uint32_t from = process_of(giver);
        if (tree.ranks == 0 || (from != own_ && to != own_)) continue;
        if (from != own_) {
          terms.push_back(route.receive_term(from, tree, piece.count, depth > 0 || tree.ranks > 1));
        } else if (depth == 0) {
          to == own_ ? route.add_inputs(terms, tree, piece.begin)
                     : route.send_subtree(to, tree, piece);
        } else {
          std::byte* const sum = route.within(sums.at(giver), offset);
          to == own_ ? terms.push_back({sum, true, tree.ranks})
                     : route.send(to, sum, piece.count, true);
        }
      }
      if (to != own_) return;
      const bool finishes = depth + 1 == levels_.size();
      std::byte* const target =
          finishes ? route.address(span_.local_participants[0], Area::output, piece.begin)
                   : route.take_scratch(piece.count, true);
      next_sums[adder] = target;
      route.fold_later(std::move(terms), target, finishes, piece.count);
    };
    for (const std::size_t group : own_groups(level)) {
      for (std::size_t place = 0; place < level.radix; ++place) {
        const std::size_t adder = group + place * level.stride;
        const Part piece = piece_of(adder, depth + 1, pass);
        if (piece.count > 0) add_up(group, adder, piece);
      }
    }
    sums = std::exchange(next_sums, {});
  }
}

// A process's units share one copy of the result, so it fetches only the pieces that it lacks, and
// each of those once. Units that are a whole number of groups apart hold the same piece.
void Halving::gather(RouteBuilder& route, std::size_t depth, Part pass) const {
  const auto [stride, radix] = levels_[depth];
  const std::size_t pieces = stride * radix;
  for (const std::size_t group : own_groups(levels_[depth])) {
    for (std::size_t taker = group; taker < std::min(group + pieces, units_); taker += stride) {
      const std::uint32_t to = process_of(taker);
      const Units beside = units_beside(taker);
      if (taker >= beside.first + stride) continue;
      for (std::size_t giver = group; giver < group + pieces; giver += stride) {
        const std::uint32_t from = process_of(giver);
        if (from == to || (from != own_ && to != own_)) continue;
        const Part piece = piece_of(giver, depth + 1, pass);
        const bool is_held = (giver + padded_units_ - beside.first) % pieces < beside.count;
        if (is_held || piece.count == 0) continue;
        std::byte* const data =
            route.address(span_.local_participants[0], Area::output, piece.begin);
        from == own_ ? route.send(to, data, piece.count) : route.receive(from, data, piece.count);
      }
    }
  }
}

}  // namespace rondo
