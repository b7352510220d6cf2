// The processes tell each other which tensors they have, and the first that has one is to store it.
// A process with little to store sends that to process 0, and any other writes a shard. Process 0
// then writes a draft of the checkpoint's own file, and moves it into place once all have voted
// again. So a process 0 that is cut off, or wakes from a freeze, replaces nothing.

#include "program/checkpoint/save.hpp"

#include <algorithm>
#include <utility>

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "core/outcome.hpp"
#include "program/checkpoint/nan_guard.hpp"
#include "program/checkpoint/save_files.hpp"
#include "program/checkpoint/vote_exchange.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_bytes_without_shard = std::size_t{256} << 10;

class Save {
 public:
  Save(const JobServices& services, std::uint64_t scope, const std::filesystem::path& path,
       Checkpoint own)
      : services_(services),
        process_(static_cast<std::uint32_t>(services.cluster().spread().process())),
        exchange_(services.cluster(), scope),
        state_(std::move(own)),
        files_(path, [link = services.cluster().link()] {
          if (link != nullptr && link->is_lost())
            throw Error(loss_of({Code::unavailable, "a process was lost during a save"}));
        }) {}

  static Future<void> run(std::unique_ptr<Save> save, Status prepared) {
    const Future<void> steps = save->take_steps(std::move(prepared));
    const Future<Status> ended = outcome_of(steps);
    const Status outcome = co_await ended;
    const Future<Status> cleaned = save->on_first([&save] { save->files_.clean_up(); });
    co_await cleaned;
    if (!outcome.ok()) throw Error(outcome);
  }

 private:
  Future<void> take_steps(Status prepared) {
    Vote own;
    own.status = std::move(prepared);
    if (own.status.ok() && !exchange_.is_alone()) {
      const Future<Status> begun = on_first([this] { list_.save = files_.begin_with_shards(); });
      own.status = co_await begun;
    }
    own.payload = list_own_tensors();
    const Future<std::vector<Vote>> lists = exchange_.gather(own);
    share_out(co_await lists);

    own.payload.clear();
    const Future<Status> stored =
        on_disk(services_, [this, &own] { own.payload = store_own_tensors(); });
    own.status = co_await stored;
    const Future<std::vector<Vote>> receipts = exchange_.gather(own, true);
    check_verdict(co_await receipts);

    const Future<Status> drafted = on_first([this, &receipts] { write_draft(receipts.get()); });
    const Future<void> all_are_there = exchange_.agree(co_await drafted);
    co_await all_are_there;
    const Future<Status> committed = on_first([this] { files_.commit(); });
    const Future<void> all_have_heard = exchange_.agree(co_await committed);
    co_await all_have_heard;
  }

  Future<Status> on_first(std::function<void()> work) {
    return exchange_.is_first() ? on_disk(services_, std::move(work)) : ready_future(Status());
  }

  [[nodiscard]] std::string list_own_tensors() {
    std::string payload;
    WireWriter writer(payload);
    writer.put_text(list_.save);
    for (const auto& [name, place] : tensors_of(state_)) {
      if (!*place.tensor) continue;
      writer.put_text(name);
      writer.put_type(place.tensor->type());
    }
    return payload;
  }

  void share_out(const std::vector<Vote>& votes) {
    check_verdict(votes);
    std::vector<std::size_t> bytes(votes.size());
    for (std::uint32_t process = 0; process < votes.size(); ++process) {
      WireReader reader(votes[process].payload);
      if (const std::string_view save = reader.take_text(); process == 0) list_.save = save;
      while (!reader.rest().empty()) {
        const std::string name(reader.take_text());
        const TensorType type = reader.take_type();
        if (stored_.try_emplace(name, ShardedTensor{process, type}).second)
          bytes[process] += checked_bytes(type);
      }
    }
    drop_unset_variables();
    const auto is_much = [](std::size_t count) { return count > most_bytes_without_shard; };
    if (std::none_of(bytes.begin() + 1, bytes.end(), is_much)) return;
    for (const auto& [name, tensor] : stored_) {
      if (is_much(bytes[tensor.process])) list_.tensors.emplace(name, tensor);
    }
  }

  void drop_unset_variables() {
    for (auto& [name, variable] : state_.variables) {
      const std::size_t copies = variable.copies.size();
      std::size_t set = 0;
      for (std::size_t copy = 0; copy < copies; ++copy)
        set += stored_.count(copy_name(name, copy, copies));
      if (set == 0) variable.copies.clear();
      if (set > 0 && set < copies)
        fail(Code::failed_precondition, "variable \"{}\" has a value on only some devices", name);
    }
  }

  // Gives what process 0 needs to know of them.
  [[nodiscard]] std::string store_own_tensors() {
    TensorFile shard;
    std::string sent;
    WireWriter writer(sent);
    for (const auto& [name, place] : tensors_of(state_)) {
      if (stored_.at(name).process != process_) continue;
      const bool is_in_shard = list_.tensors.contains(name);
      const bool is_sent = !is_in_shard && process_ != 0;
      if (is_in_shard) shard.tensors[name] = *place.tensor;
      writer.put_text(name);
      writer.put(place.variable != nullptr && !place.variable->second.may_turn_nan &&
                 holds_nan(*place.tensor));
      writer.put(is_sent);
      if (is_sent) writer.put_tensor(*place.tensor);
    }
    std::string payload;
    WireWriter(payload).put_text(
        shard.tensors.empty() ? "" : files_.write_shard(list_.save, process_, std::move(shard)));
    return payload + sent;
  }

  void write_draft(const std::vector<Vote>& receipts) {
    const std::map<std::string, SavedTensor> places = tensors_of(state_);
    std::set<std::string> with_nan;
    for (std::uint32_t process = 0; process < receipts.size(); ++process) {
      WireReader reader(receipts[process].payload);
      if (const std::string_view checksum = reader.take_text(); !checksum.empty())
        list_.checksums[process] = checksum;
      while (!reader.rest().empty()) {
        const SavedTensor& place = places.at(std::string(reader.take_text()));
        if (reader.take<bool>()) with_nan.insert(place.variable->first);
        if (reader.take<bool>()) *place.tensor = reader.take_tensor();
      }
    }
    files_.write_draft(std::move(state_), list_, with_nan);
  }

  JobServices services_;
  std::uint32_t process_;
  VoteExchange exchange_;
  Checkpoint state_;
  SaveFiles files_;
  /// Every tensor, with the process that is to store it.
  std::map<std::string, ShardedTensor> stored_;
  ShardList list_;
};

}  // namespace

Future<Status> on_disk(const JobServices& services, std::function<void()> work) {
  const auto promise = std::make_shared<Promise<Status>>(nullptr, services.waiter());
  Future<Status> future = promise->future();
  const Status started = status_of([&] {
    services.scheduler().run_blocking(
        [promise, work = std::move(work)] { promise->set_value(status_of(work)); });
  });
  if (!started.ok()) promise->set_value(started);
  return future;
}

Future<void> save_in_background(const JobServices& services, std::uint64_t scope,
                                const std::filesystem::path& path, Checkpoint own,
                                const Status& prepared) {
  return detached(
      Save::run(std::make_unique<Save>(services, scope, path, std::move(own)), prepared),
      services.waiter());
}

}  // namespace rondo
