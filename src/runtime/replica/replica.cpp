#include "rondo/replica.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <thread>
#include <vector>

#include "core/fail.hpp"
#include "core/waiter.hpp"
#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

using Kind = CollectiveKind;

struct Request {
  const std::shared_ptr<Team>& team;
  std::size_t rank;
  std::string_view key;
  const CallOptions& options;
  CollectiveCall what;
  /// For a send, and for a receive from one member.
  std::optional<std::size_t> peer{};
};

std::shared_ptr<Call> make_receive_from_any(const Request& request, const Group& group,
                                            std::size_t participant) {
  std::vector<std::shared_ptr<Channel>> sources;
  sources.reserve(group.size());
  for (const Device sender : group.devices())
    sources.push_back(
        request.team->channel(request.rank, request.key, nullptr, sender, group[participant]));
  // The call is private to the team only if all its sources are.
  std::uint64_t team = sources[0]->meeting.team;
  for (const std::shared_ptr<Channel>& source : sources)
    team = std::min(team, source->meeting.team);
  auto call = std::make_shared<Call>(request.team, request.rank, sources[0], participant,
                                     request.what, request.options);
  call->queue_for(std::move(sources), {.key = std::string(request.key),
                                       .group = group,
                                       .to = group[participant],
                                       .team = team,
                                       .is_from_any = true});
  return call;
}

std::shared_ptr<Call> make_call(Request& request) {
  Team& team = *request.team;
  check_enum(request.what.reduce, reduce_names.size(), "Reduce");
  check_enum(request.what.algorithm, algorithm_names.size(), "AlgorithmChoice");
  const Group& group = request.options.group ? *request.options.group : team.group();
  const Device own = team.group()[request.rank];
  const auto participant = request.options.group ? group.rank_of(own) : request.rank;
  if (!participant) refuse("{} is not a member of group \"{}\"", to_string(own), group.name());
  if (request.options.timeout && request.options.timeout->count() > 0)
    request.what.timeout = to_duration(request.options.timeout->count());
  const auto among = [&](const Group* members, Device from, Device to,
                         std::size_t own_participant) {
    return std::make_shared<Call>(request.team, request.rank,
                                  team.channel(request.rank, request.key, members, from, to),
                                  own_participant, request.what, request.options);
  };
  if (!request.what.is_point_to_point()) return among(&group, {}, {}, *participant);
  if (!request.peer) return make_receive_from_any(request, group, *participant);
  if (*request.peer >= group.size()) {
    refuse("its peer is rank {}, but the group's ranks go from 0 to {}", *request.peer,
           group.size() - 1);
  }
  const Device peer = group[*request.peer];
  return request.what.kind == Kind::send ? among(nullptr, own, peer, Meeting::sender)
                                         : among(nullptr, peer, own, Meeting::receiver);
}

void check_call(const Call& call, const CallOptions& options) {
  if (options.timeout && !call.call->timeout)
    refuse("timeout must be a number of seconds above 0, not {}", options.timeout->count());
  if (options.deadlock_after && !call.deadlock_after()) {
    refuse("deadlock_after must be a number of seconds above 0, not {}",
           options.deadlock_after->count());
  }
  check_root(call.call->root, call.meeting->participants());
  if (call.call->kind == Kind::all_reduce || call.call->kind == Kind::reduce_scatter)
    check_reduce(call.call->reduce, call.input.dtype());
}

// Once it is known whom the call meets, a mistake still goes to the rendezvous: that spends its
// number, and tells the others.
Future<void> submit(Request request, FunctionRef<void(Call&)> lend) {
  if (!request.team) {
    return failed_future<void>({Code::failed_precondition, "this replica has been moved from"});
  }
  Team& team = *request.team;
  // A child may share its parent's links to the other processes.
  if (team.engine().scheduler().is_forked()) return failed_future<void>(forked_child());
  std::shared_ptr<Call> call;
  try {
    call = make_call(request);
  } catch (...) {
    // The failed call has spent no number, so this member's next call would meet its partners'
    // present one.
    Status cause = with_context(fmt::format("key \"{}\"", request.key), caught_status());
    if (!request.options.site.empty()) cause = with_context(request.options.site, cause);
    team.abort(request.rank, cause);
    return failed_future<void>(with_context(team.label(request.rank), cause));
  }
  if (!team.engine().teams().gate().enter()) {
    return failed_future<void>(team.is_closed()
                                   ? Status(Code::cancelled, "the runtime is shutting down")
                                   : runtime_has_ended());
  }
  try {
    lend(*call);
    check_call(*call, request.options);
  } catch (...) {
    call->status = call->cite(with_context(to_string(call->device()), caught_status()));
  }
  return Call::start(std::move(call));
}

std::optional<Future<void>> try_standing(const Request& request, const ConstView& input,
                                         const ConstView& output) {
  if (!request.team || request.team->engine().scheduler().is_forked()) return std::nullopt;
  return request.team->try_standing(request.rank, request.key, request.what, request.options, input,
                                    output);
}

Future<void> submit(Request request, const ConstView& input, const View& output) {
  if (auto done = try_standing(request, input, output)) return std::move(*done);
  return submit(std::move(request), [&](Call& call) {
    call.read_from(input);
    call.write_to(output);
  });
}

CollectiveCall reduction(Reduce reduce, const CallOptions& options) {
  return {.kind = Kind::all_reduce, .reduce = reduce, .algorithm = options.algorithm};
}

}  // namespace

Replica::Replica(std::shared_ptr<Team> team, std::size_t rank) noexcept
    : team_(std::move(team)),
      group_(team_->group()),
      rank_(rank),
      exceptions_at_start_(std::uncaught_exceptions()) {}

Replica::Replica(Replica&& other) noexcept
    : team_(std::move(other.team_)),
      group_(other.group_),  // NOLINT(performance-move-constructor-init): both keep a group
      rank_(other.rank_),
      exceptions_at_start_(other.exceptions_at_start_) {}

Replica::~Replica() {
  if (!team_ || team_->is_closed() || team_->engine().scheduler().is_forked()) return;
  if (std::uncaught_exceptions() > exceptions_at_start_)
    team_->abort(rank_, {Code::cancelled, "its thread has left by an exception"});
  team_->engine().teams().detach(*team_, rank_);
}

Future<void> Replica::all_reduce(std::string_view key, const View& data, Reduce reduce,
                                 const CallOptions& options) {
  return all_reduce(key, data, data, reduce, options);
}

Future<void> Replica::all_reduce(std::string_view key, const ConstView& input, const View& output,
                                 Reduce reduce, const CallOptions& options) {
  return submit({team_, rank_, key, options, reduction(reduce, options)}, input, output);
}

Future<void> Replica::all_reduce(std::string_view key, const std::vector<View>& parts,
                                 Reduce reduce, const CallOptions& options) {
  return submit({team_, rank_, key, options, reduction(reduce, options)},
                [&](Call& call) { call.update_parts(parts); });
}

Future<void> Replica::broadcast(std::string_view key, const View& data, std::size_t root,
                                const CallOptions& options) {
  const CollectiveCall what{.kind = Kind::broadcast, .root = static_cast<std::int64_t>(root)};
  return submit({team_, rank_, key, options, what}, data, data);
}

Future<void> Replica::all_gather(std::string_view key, const ConstView& input, const View& output,
                                 const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::all_gather}}, input, output);
}

Future<void> Replica::reduce_scatter(std::string_view key, const ConstView& input,
                                     const View& output, Reduce reduce,
                                     const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::reduce_scatter, .reduce = reduce}},
                input, output);
}

Future<void> Replica::all_to_all(std::string_view key, const ConstView& input, const View& output,
                                 const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::all_to_all}}, input, output);
}

Future<void> Replica::all_to_all(std::string_view key, const ConstView& input,
                                 std::span<const std::int64_t> lengths, const View& output,
                                 std::span<std::int64_t> received, const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::all_to_all}}, [&](Call& call) {
    call.read_from(input);
    call.write_to(output);
    call.exchange_lengths(lengths, received);
  });
}

Future<void> Replica::shift(std::string_view key, const ConstView& input, const View& output,
                            std::int64_t offset, bool wrap, const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::shift, .wrap = wrap, .offset = offset}},
                input, output);
}

Future<void> Replica::barrier(std::string_view key, const CallOptions& options) {
  Request request{team_, rank_, key, options, {.kind = Kind::barrier}};
  const ConstView nothing = std::span<const float>();
  if (auto done = try_standing(request, nothing, nothing)) return std::move(*done);
  return submit(std::move(request), [&](Call& call) { call.read_from(nothing); });
}

Future<std::optional<Group>> Replica::stay_if(std::string_view key, bool stays,
                                              const CallOptions& options) {
  const Group& group = options.group ? *options.group : group_;
  // The last is this member's own.
  const auto flags = std::make_shared<std::vector<std::uint8_t>>(group.size() + 1, stays ? 1 : 0);
  CallOptions described = options;
  if (described.description.empty()) described.description = "stay_if";
  const std::span all(*flags);
  // The callback owns the flags, and is called or dropped only once no peer can touch them.
  Future<void> gathered = all_gather(key, all.last(1), all.first(group.size()), described);
  gathered.on_ready([flags] {});
  return std::move(gathered).then([flags, group]() -> std::optional<Group> {
    if (flags->back() == 0) return std::nullopt;
    std::vector<Device> staying;
    for (std::size_t rank = 0; rank < group.size(); ++rank) {
      if ((*flags)[rank] != 0) staying.push_back(group[rank]);
    }
    return staying.size() == group.size() ? group : Group(group.name(), std::move(staying));
  });
}

Future<void> Replica::send(std::string_view key, const ConstView& data, std::size_t to,
                           const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::send}, to},
                [&](Call& call) { call.read_from(data); });
}

Future<void> Replica::receive(std::string_view key, const View& data, std::size_t from,
                              const CallOptions& options) {
  return submit({team_, rank_, key, options, {.kind = Kind::receive}, from},
                [&](Call& call) { call.write_to(data); });
}

Future<std::size_t> Replica::receive_any(std::string_view key, const View& data,
                                         const CallOptions& options) {
  const Call* made = nullptr;
  Future<void> received =
      submit({team_, rank_, key, options, {.kind = Kind::receive}}, [&](Call& call) {
        made = &call;
        call.write_to(data);
      });
  // The call is the state of the future, and so lasts for as long as this link needs it.
  return std::move(received).then([made, senders = options.group.value_or(group_)] {
    return *senders.rank_of(made->meeting->from);
  });
}

void Replica::abort(const Status& cause) {
  if (cause.ok()) refuse("abort needs a status that is not ok");
  if (!team_) fail(Code::failed_precondition, "this replica has been moved from");
  if (!team_->engine().scheduler().is_forked()) team_->abort(rank_, cause);
}

void Replica::yield() {
  Parker* const parker = locals().parker;
  parker != nullptr ? parker->yield() : std::this_thread::yield();
}

}  // namespace rondo
