#include "program/parcels.hpp"

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "files/safetensors.hpp"
#include "graph/graph_data.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// For code that is running in the rendezvous. A value waits in its sender's process.
SavedParcels read_parcels(Engine& engine, const KeyBalance::Backlog& backlog) {
  const Meeting& meeting = backlog.meeting;
  SavedParcels saved{escape_tensor_name(meeting.key), meeting.from, meeting.to, backlog.sent,
                     std::vector<Tensor>(backlog.unreceived)};
  if (!engine.spread().is_local(meeting.from)) return saved;
  const std::shared_ptr<Channel> channel = engine.rendezvous().channels().channel_for(meeting);
  const std::uint64_t end = channel->scope != 0 ? channel->uses[Meeting::sender] : 0;
  std::uint64_t number = end - backlog.unreceived;
  for (Tensor& value : saved.values) {
    const Instance* const instance = engine.rendezvous().find({channel->scope, number++});
    if (instance == nullptr || !instance->parcel) {
      fail(Code::failed_precondition,
           "a value sent under {} is gone, so the program cannot be saved; nothing else may use "
           "or reset its keys",
           to_string(meeting));
    }
    value = instance->parcel;
  }
  return saved;
}

}  // namespace

Future<std::vector<SavedParcels>> collect_parcels(Runtime& runtime, const KeyBalance& balance) {
  const auto promise = std::make_shared<Promise<std::vector<SavedParcels>>>();
  Future<std::vector<SavedParcels>> future = promise->future();
  std::vector<KeyBalance::Backlog> backlogs = balance.backlogs();
  if (backlogs.empty()) {
    promise->set_value();
    return future;
  }
  Engine& engine = Engine::of(runtime);
  engine.rendezvous().call([&engine, promise, backlogs = std::move(backlogs)] {
    std::vector<SavedParcels> all;
    Status outcome;
    try {
      for (const KeyBalance::Backlog& backlog : backlogs)
        all.push_back(read_parcels(engine, backlog));
    } catch (...) {
      outcome = caught_status();
    }
    // The future's callbacks must not run in a handler.
    engine.scheduler().call_at(engine.scheduler().now(), [promise, outcome, all = std::move(all)] {
      outcome.ok() ? promise->set_value(all) : promise->set_error(outcome);
    });
  });
  return future;
}

std::vector<SavedParcels> match_parcels(const std::vector<SavedParcels>& saved,
                                        const KeyBalance& balance) {
  if (balance.is_overdrawn()) {
    fail(Code::failed_precondition,
         "this schedule would run a graph again whose partners under a key have run already");
  }
  std::vector<SavedParcels> matched;
  for (const KeyBalance::Backlog& backlog : balance.backlogs()) {
    const Meeting& meeting = backlog.meeting;
    const auto found = std::ranges::find_if(saved, [&](const SavedParcels& each) {
      return each.key == escape_tensor_name(meeting.key) && each.from.index == meeting.from.index &&
             each.to.index == meeting.to.index && each.sent == backlog.sent &&
             each.values.size() == backlog.unreceived &&
             std::ranges::none_of(matched, [&](const SavedParcels& taken) {
               return taken.key == each.key && taken.from == each.from && taken.to == each.to;
             });
    });
    if (found == saved.end()) {
      fail(Code::failed_precondition,
           "it lacks the values that were sent and not received under {}", to_string(meeting));
    }
    matched.push_back(*found);
  }
  return matched;
}

Future<void> restore_parcels(Runtime& runtime, const KeyBalance& balance,
                             const std::vector<SavedParcels>& matched) {
  GraphBuilder builder(runtime.devices(), "checkpoint");
  std::vector<Tensor> feeds;
  const std::vector<KeyBalance::Backlog> backlogs = balance.backlogs();
  for (std::size_t index = 0; index < matched.size(); ++index) {
    const Meeting& meeting = backlogs[index].meeting;
    const std::vector<Tensor>& values = matched[index].values;
    for (const Tensor& value : values) {
      builder.add({.op = "Send",
                   .inputs = {GraphData::add_input(builder, meeting.from, {&value.type(), 1})},
                   .attributes = {{"to", meeting.to},
                                  {"key", meeting.key},
                                  {"capacity", static_cast<std::int64_t>(values.size())}}});
      feeds.push_back(value);
    }
  }
  return Engine::of(runtime)
      .run_apart(std::move(builder).build(), std::move(feeds))
      .then([](const Outputs&) {});
}

}  // namespace rondo
