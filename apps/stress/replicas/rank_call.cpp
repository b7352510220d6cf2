#include "replicas/rank_call.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/collective.hpp"
#include "core/hash.hpp"
#include "lowering.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

constexpr std::size_t receiver = 1;

template <class Enum, std::size_t Count>
Enum named(const std::array<std::string_view, Count>& names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

Graph graph_of(const Collective& collective, std::size_t participant, const Group& group,
               const Group& devices) {
  GraphBuilder builder(devices, collective.key, builtin_ops());
  const Operation& node = collective.node;
  const Device device = cpu(collective.parts[participant].device);
  const Attributes type{{"dtype", node.type.dtype},
                        {"shape", Integers{node.rows[participant], node.type.width}}};
  NodeOptions options{.op = std::string(op_name(node.op)), .placement = device};
  Attributes& attributes = options.attributes;
  if (node.op == Op::send && participant == receiver) {
    options.op = op_name(Op::receive);
    attributes = type;
    attributes.set("from", cpu(collective.parts[0].device));
  } else {
    options.inputs = {builder.add({.op = "Input", .attributes = type, .placement = device})};
    node.op == Op::send ? attributes.set("to", cpu(collective.parts[receiver].device))
                        : attributes.set("group", group);
  }
  attributes.set("key", collective.key);
  set_terms(node, attributes);
  // As a replica's does, it waits until it is received.
  if (options.op == op_name(Op::send)) attributes.set("capacity", std::int64_t{0});
  builder.output(builder.add(std::move(options)));
  return std::move(builder).build();
}

}  // namespace

Answers::Answers(const Collective& collective, std::int64_t step) {
  const std::size_t participants = collective.parts.size();
  if (participants == 0) return;
  Operation node = collective.node;
  for (std::size_t participant = 0; participant < participants; ++participant)
    inputs.push_back(payload(node, participant, collective.parts[participant].device, step));
  if (!collective.is_uneven) node.rows.clear();
  std::vector<Contribution> members(participants);
  for (std::size_t participant = 0; participant < participants; ++participant)
    members[participant] = {&node, participant, &inputs[participant]};
  results =
      node.op == Op::send ? std::vector(participants, inputs[0]) : collective_results(members);
}

RankCall::RankCall(const Collective& collective, std::size_t participant, const Answers& answers,
                   Fault flaw, bool keeps_poison, std::optional<int> card)
    : collective_(collective),
      node_(collective.node),
      participant_(participant),
      part_(collective.parts[participant]),
      answers_(answers),
      flaw_(flaw),
      keeps_poison_(keeps_poison),
      card_(card),
      given_(to_tensor(answers.inputs[participant])) {}

std::string RankCall::name() const {
  return fmt::format("call {} of cpu:{}", node_.id, part_.device);
}

std::byte* RankCall::lend(std::span<const std::byte> content, std::size_t bytes) {
  // Any flawed view is then still aligned, and so is refused for its flaw alone.
  const std::size_t alignment = flaw_ == Fault::none ? size_of(given_.dtype()) : 8;
  // A flawed view is longer than its data, and must not reach into another call's memory.
  if (flaw_ == Fault::other_dtype || flaw_ == Fault::other_shape) bytes = 8 * bytes + 256;
  std::byte* const data = blocks_.emplace_back(bytes, alignment).bytes().data();
  std::ranges::copy(content, data);
  return data;
}

void RankCall::lend_memory() {
  if (node_.op == Op::barrier) return;
  const std::size_t element_bytes = size_of(given_.dtype());
  std::span<const std::byte> content(given_.data(), given_.bytes());
  for (const std::int64_t piece : collective_.pieces) {
    const std::size_t bytes = piece * element_bytes;
    outputs_.emplace_back(lend(content.first(bytes), bytes), bytes);
    content = content.subspan(bytes);
  }
  if (!outputs_.empty()) return;

  if (part_.form == Form::separate) input_ = lend(content, content.size());
  if (node_.op == Op::send && participant_ != receiver) return;
  const std::size_t bytes = answers_.results[participant_].elements.size() * element_bytes;
  const std::size_t spare = collective_.is_uneven ? node_.type.width * element_bytes : 0;
  outputs_.emplace_back(lend({}, bytes + spare), bytes);
  if (part_.form == Form::in_place) {
    input_ = outputs_[0].data();
    for (std::size_t participant = 0; node_.op == Op::all_gather && participant < participant_;
         ++participant)
      input_ += answers_.inputs[participant].elements.size() * element_bytes;
    std::ranges::copy(content, input_);
  }
  if (!collective_.is_uneven) return;
  const std::size_t participants = collective_.parts.size();
  Block& lengths = blocks_.emplace_back(participants * sizeof(std::int64_t), sizeof(std::int64_t));
  received_ = {reinterpret_cast<std::int64_t*>(lengths.bytes().data()), participants};
}

// Most collectives have all their memory on cards. In the rest, inputs and outputs may differ.
bool RankCall::is_on_card(const std::byte* data) const {
  const std::uint64_t choice = mix(node_.id, answers_.inputs[0].elements.size());
  const bool is_apart = data == input_ && part_.form == Form::separate && flaw_ == Fault::none;
  return card_ && (choice % 4 != 0 || mix(choice, 2 * participant_ + (is_apart ? 1 : 0)) % 2 == 0);
}

View RankCall::placed(const View& view, bool on_card) const {
  return on_card ? view.on_gpu({*card_}) : view;
}

// A flawed view may reach past its data. It must be refused before it is used.
View RankCall::view(std::byte* data, std::int64_t rows) const {
  const DType dtype = node_.type.dtype;
  const DType other = dtype == DType::f32 ? DType::f64 : DType::f32;
  const std::array<std::int64_t, 2> by_columns{1, rows};
  return placed({data,
                 flaw_ == Fault::other_dtype ? other : dtype,
                 {rows, node_.type.width + (flaw_ == Fault::other_shape ? 1 : 0)},
                 std::span(by_columns).first(flaw_ == Fault::strided ? 2 : 0)},
                is_on_card(data));
}

Future<void> RankCall::call(Replica& self, const Group& group) {
  const std::string& key = collective_.key;
  const Terms& terms = node_.terms;
  const auto reduce = named<Reduce>(reduce_names, terms.reduce);
  CallOptions options{.algorithm = named<AlgorithmChoice>(algorithm_names, terms.algorithm)};
  if (group != self.group()) options.group = group;
  if (flaw_ == Fault::timeout) options.timeout = Microseconds(100);
  if (flaw_ == Fault::other_call || node_.op == Op::barrier) return self.barrier(key, options);

  const View input = view(input_, node_.rows[participant_]);
  const auto rank_of = [&](std::size_t participant) {
    return *group.rank_of(cpu(collective_.parts[participant].device));
  };
  if (outputs_.empty()) return self.send(key, input, rank_of(receiver), options);
  const bool has_spare_row = flaw_ == Fault::wrong_size || collective_.is_uneven;
  const View output =
      view(flaw_ == Fault::overlap ? input_ + size_of(node_.type.dtype) : outputs_[0].data(),
           answers_.results[participant_].type.rows + (has_spare_row ? 1 : 0));

  switch (node_.op) {
    case Op::all_reduce:
      if (!collective_.pieces.empty()) return self.all_reduce(key, pieces(), reduce, options);
      if (part_.form == Form::in_place) return self.all_reduce(key, output, reduce, options);
      return self.all_reduce(key, input, output, reduce, options);
    case Op::broadcast:
      return self.broadcast(key, output, terms.root, options);
    case Op::all_gather:
      return self.all_gather(key, input, output, options);
    case Op::reduce_scatter:
      return self.reduce_scatter(key, input, output, reduce, options);
    case Op::all_to_all:
      if (!collective_.is_uneven) return self.all_to_all(key, input, output, options);
      return self.all_to_all(key, input, lengths_sent_, output, received_, options);
    case Op::shift:
      return self.shift(key, input, output, terms.offset, terms.wrap, options);
    default:
      return self.receive(key, output, rank_of(0), options);
  }
}

std::vector<View> RankCall::pieces() const {
  std::vector<View> views;
  views.reserve(outputs_.size());
  for (std::size_t piece = 0; piece < outputs_.size(); ++piece) {
    views.push_back(placed({outputs_[piece].data(), node_.type.dtype, {collective_.pieces[piece]}},
                           is_on_card(outputs_[0].data())));
  }
  return views;
}

void RankCall::start(Replica& self, const Group& group, const RankCall* after) {
  lend_memory();
  if (collective_.is_uneven) lengths_sent_ = uneven_lengths(node_, participant_, received_.size());
  const auto make_call = [this, &self, group] { return call(self, group); };
  future_ = after != nullptr ? after->future().then(make_call) : make_call();
  is_watched_ = part_.is_watched;
  if (!is_watched_) return;
  future_->on_ready([this] {
    take_back();
    ++settlements_;
  });
}

void RankCall::start_as_graph(Runtime& runtime, const Group& group) {
  std::vector<Tensor> feeds;
  if (node_.op != Op::send || participant_ != receiver) {
    has_feed_ = true;
    input_ = lend({given_.data(), given_.bytes()}, given_.bytes());
    const auto release = [this] {
      take_back();
      ++releases_;
    };
    feeds.push_back(
        is_on_card(input_)
            ? Tensor::borrow_gpu(input_, given_.dtype(), given_.shape(), {*card_}, release)
            : Tensor::borrow(input_, given_.dtype(), given_.shape(), release));
  }
  const Graph graph = graph_of(collective_, participant_, group, runtime.devices());
  future_ = runtime.run(graph, std::move(feeds)).then([this](const Outputs& outputs) {
    const Tensor& output = outputs[0][0].tensor;
    result_ = Tensor(output.dtype(), output.shape());
    std::copy_n(output.data(), output.bytes(), result_.mutable_data());
  });
}

void RankCall::take_back() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_taken_back_, true)) return;
  if (!outputs_.empty()) {
    result_ = Tensor(given_.dtype(), {answers_.results[participant_].type.rows, node_.type.width});
    std::byte* next = result_.mutable_data();
    for (const std::span<std::byte> output : outputs_) next = std::ranges::copy(output, next).out;
  }
  lengths_received_.assign(received_.begin(), received_.end());
  if (input_ != nullptr && part_.form != Form::in_place &&
      !std::equal(input_, input_ + given_.bytes(), given_.data()))
    harm_ = "its input was written to";
  for (Block& block : blocks_) {
    if (!block.take_back(keeps_poison_)) harm_ = "its guard bytes were written to";
  }
}

void RankCall::wait() {
  outcome_ = future_->wait();
  if (!future_->ready()) throw Violation("hang", name() + " should have ended");
  if (part_.form != Form::graph) take_back();
}

void RankCall::drop() {
  if (!future_) return;
  future_.reset();
  if (part_.form != Form::graph) take_back();
}

void RankCall::check_result() const {
  if (const char* const harm = harm_)
    throw Violation("harmed memory", fmt::format("{}: {}", name(), harm));
  if (!outcome_ || !outcome_->ok() || (outputs_.empty() && part_.form != Form::graph)) return;
  if (const auto wrong = difference(answers_.results[participant_], result_))
    throw Violation("wrong result", fmt::format("{}: {}", name(), *wrong));
  for (std::size_t from = 0; from < received_.size(); ++from) {
    if (lengths_received_[from] != uneven_lengths(node_, from, received_.size())[participant_])
      throw Violation("wrong result",
                      fmt::format("{}: its lengths are {}", name(), lengths_received_));
  }
}

void RankCall::check_aftermath() const {
  if (is_watched_ && settlements_ != 1)
    throw Violation("not settled once", fmt::format("{}: {} times", name(), settlements_.load()));
  if (has_feed_ && releases_ != 1)
    throw Violation("not released once", fmt::format("{}: {} times", name(), releases_.load()));
  if (std::ranges::any_of(blocks_, &Block::was_written_late))
    throw Violation("late write", name() + ": its memory was written to after it was given back");
  check_result();
}

}  // namespace rondo::stress
