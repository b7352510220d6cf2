// Only all-reduces without a key are joined: all their members are in one node, and so reach the
// same buckets. A ring is left alone, since the order of its sums depends on an element's place.

#include <map>

#include "compiler/passes.hpp"
#include "compiler/rewriter.hpp"
#include "compiler/wait_sets.hpp"
#include "core/buffer.hpp"
#include "graph/keys.hpp"

namespace rondo {
namespace {

// Past these, copying in and out costs more than an exchange does.
constexpr std::size_t most_bytes_to_bucket = std::size_t{8} << 10;
constexpr std::size_t most_bucket_bytes = std::size_t{64} << 10;

struct Bucket {
  std::vector<std::size_t> members;
  std::size_t bytes = 0;
  /// The bucket goes before that node, the first to need a member.
  std::size_t place = 0;
  WaitSets::Set needs;
  WaitSets::Set tolerates;
};

bool fits_a_bucket(const GraphData& graph, std::size_t index) {
  const Node& node = graph.nodes[index];
  if (!node.call || node.call->kind != CollectiveKind::all_reduce || node.has_key()) return false;
  const std::span<const TensorType> types = graph.types[index].all();
  return node.call->algorithm != AlgorithmChoice::ring && !node.call->timeout &&
         node.after.empty() && node.placement.size() > 1 && types.size() == 1 &&
         types[0].shape.is_known() && checked_bytes(types[0]) <= most_bytes_to_bucket &&
         reads_in_place(graph, node, node.inputs[0]) && !graph.nodes[node.inputs[0].node].call;
}

std::vector<Bucket> choose_buckets(const GraphData& graph, std::span<const std::size_t> candidates,
                                   const WaitSets& waits) {
  const std::vector<std::vector<std::size_t>> readers = readers_of(graph);
  std::vector<Bucket> buckets;
  // By what their members must have in common.
  std::map<std::string, std::size_t> latest;
  for (const std::size_t index : candidates) {
    const TensorType& type = graph.types[index].of(0)[0];
    const std::size_t input = graph.nodes[index].inputs[0].node;
    const Bucket own{{index},
                     checked_bytes(type),
                     readers[index].empty() ? graph.nodes.size() : readers[index][0],
                     waits.needs(input),
                     waits.tolerates(index)};
    std::string key(name_of(type.dtype));
    std::ignore = append_key(key, graph.nodes[index]);
    const auto [entry, is_first] = latest.try_emplace(key);
    Bucket* const open = is_first ? nullptr : &buckets[entry->second];
    if (open == nullptr || input >= open->place || open->bytes + own.bytes > most_bucket_bytes ||
        !WaitSets::is_within(open->needs | own.needs, open->tolerates & own.tolerates)) {
      entry->second = buckets.size();
      buckets.push_back(own);
      continue;
    }
    open->members.push_back(index);
    open->bytes += own.bytes;
    open->place = std::min(open->place, own.place);
    open->needs |= own.needs;
    open->tolerates &= own.tolerates;
  }
  std::erase_if(buckets, [](const Bucket& bucket) { return bucket.members.size() == 1; });
  std::ranges::stable_sort(buckets, {}, &Bucket::place);
  return buckets;
}

void add_bucket(Rewriter& rewriter, const GraphData& old, const Bucket& bucket) {
  Node joined = old.nodes[bucket.members[0]];
  std::vector<ValueRef> parts;
  Integers lengths;
  for (const std::size_t index : bucket.members) {
    const Node& member = old.nodes[index];
    if (!parts.empty() && !member.name.empty()) joined.name += '+' + member.name;
    lengths.push_back(old.types[index].of(0)[0].shape.count());
    parts.push_back(rewriter.add(member, "Reshape", {rewriter.mapped(member.inputs[0])},
                                 {{"shape", Integers{lengths.back()}}, {"allowzero", true}}));
  }
  joined.inputs = {rewriter.add(joined, "Concat", parts, {{"axis", std::int64_t{0}}})};
  ValueRef part = rewriter.add(joined, "Split", {rewriter.add(joined)}, {{"split", lengths}});
  for (const std::size_t index : bucket.members) {
    const Shape& shape = old.types[index].of(0)[0].shape;
    const ValueRef result =
        rewriter.add(old.nodes[index], "Reshape", {part},
                     {{"shape", Integers(shape.begin(), shape.end())}, {"allowzero", true}});
    rewriter.replace(index, {&result, 1});
    ++part.result;
  }
}

}  // namespace

Graph bucket_all_reduces(const Graph& graph, const Target& target) {
  const GraphData& old = *GraphData::of(graph);
  std::vector<std::size_t> candidates;
  for (std::size_t index = 0; index < old.nodes.size(); ++index) {
    if (fits_a_bucket(old, index)) candidates.push_back(index);
  }
  if (candidates.size() < 2) return graph;
  const std::vector<Bucket> buckets =
      choose_buckets(old, candidates, WaitSets::of(old, target.has_late_feeds));
  if (buckets.empty()) return graph;

  std::vector<bool> is_member(old.nodes.size());
  for (const Bucket& bucket : buckets) {
    for (const std::size_t index : bucket.members) is_member[index] = true;
  }
  Rewriter rewriter(old);
  auto next = buckets.begin();
  for (std::size_t index = 0; index <= old.nodes.size(); ++index) {
    for (; next != buckets.end() && next->place == index; ++next) add_bucket(rewriter, old, *next);
    if (index < old.nodes.size() && !is_member[index]) rewriter.keep(index);
  }
  return std::move(rewriter).finish();
}

}  // namespace rondo
