// Replicas, and their collectives on the caller's memory.
#include "rondo/replica.hpp"

#include "c/handles.hpp"
#include "runtime/engine.hpp"

struct rondo_replica final : rondo::c::Handle {
  static constexpr const char* name = "rondo_replica";
  explicit rondo_replica(rondo::Replica* lent) noexcept : Handle(name), replica(lent) {}
  explicit rondo_replica(rondo::Replica own) noexcept
      : Handle(name), attached(std::move(own)), replica(&*attached) {}

  std::optional<rondo::Replica> attached;
  /// Null once the body that it was lent to has returned.
  rondo::Replica* replica;
};

namespace rondo::c {
namespace {

static_assert(mirrors(RONDO_SUM, Reduce::sum) && mirrors(RONDO_PROD, Reduce::prod) &&
              mirrors(RONDO_MIN, Reduce::min) && mirrors(RONDO_MAX, Reduce::max) &&
              mirrors(RONDO_MEAN, Reduce::mean) && mirrors(RONDO_BIT_AND, Reduce::bit_and) &&
              mirrors(RONDO_BIT_OR, Reduce::bit_or) && mirrors(RONDO_BIT_XOR, Reduce::bit_xor));
static_assert(mirrors(RONDO_ALGORITHM_AUTOMATIC, AlgorithmChoice::automatic) &&
              mirrors(RONDO_ALGORITHM_RING, AlgorithmChoice::ring) &&
              mirrors(RONDO_ALGORITHM_DIRECT, AlgorithmChoice::direct));

Replica& replica_of(const rondo_replica* self) {
  if (given(self, "self").replica == nullptr) {
    fail(Code::failed_precondition,
         "this replica's body has returned; make its calls there, or use rondo_attach");
  }
  return *self->replica;
}

const Group& members_of(const rondo_runtime* runtime, const rondo_placement* group) {
  return group != nullptr ? group_of(group, "group") : runtime_of(runtime).devices();
}

View view_of(const rondo_view* view, std::string_view name) {
  const TensorType type = type_of(given(view, name).type);
  const View made(view->elements, type.dtype, type.shape,
                  std::span(view->strides, view->strides != nullptr ? type.shape.rank() : 0));
  return view->gpu != nullptr ? made.on_gpu(memory_of(*view->gpu)) : made;
}

Reduce reduce_of(rondo_reduce reduce) { return enumerator(reduce, Reduce::bit_xor, "reduce"); }

CallOptions options_of(const rondo_collective_options& from) {
  CallOptions to{.algorithm =
                     enumerator(from.algorithm, AlgorithmChoice::direct, "options.algorithm")};
  if (from.group != nullptr) to.group = group_of(from.group, "options.group");
  if (from.timeout != 0) to.timeout = std::chrono::duration<double>(from.timeout);
  if (from.site != nullptr) to.site = from.site;
  if (from.description != nullptr) to.description = from.description;
  if (from.deadlock_after != 0)
    to.deadlock_after = std::chrono::duration<double>(from.deadlock_after);
  return to;
}

void give_or_wait(Future<void> started, rondo_future** future) {
  if (future == nullptr) return started.get();
  *future = make<rondo_future>(std::move(started)).release();
}

using Start = FunctionRef<Future<void>(Replica&, const CallOptions&)>;

// A call that never starts spends no number of its key, so this member's next call would meet the
// others' present one. The abort rules that out.
rondo_error* collective(rondo_replica* self, const char* key,
                        const rondo_collective_options* options, rondo_future** future, Start start,
                        const char* function = __builtin_FUNCTION()) noexcept {
  const auto action = [&] {
    Replica& replica = replica_of(self);
    std::optional<Future<void>> started;
    try {
      given(key, "key");
      started = start(replica, options_of(sized(options, "options")));
    } catch (...) {
      replica.abort(with_context(function, caught_status()));
      throw;
    }
    give_or_wait(std::move(*started), future);
  };
  return guarded(action, function);
}

}  // namespace
}  // namespace rondo::c

using namespace rondo;
using namespace rondo::c;

rondo_error* rondo_replicate(rondo_runtime* runtime, const rondo_placement* group,
                             rondo_error* (*body)(void* data, rondo_replica* self), void* data,
                             rondo_future** future) {
  return guarded([&] {
    given(body, "body");
    const auto run = [body, data](Replica& replica) {
      const auto self = make<rondo_replica>(&replica);
      rondo_error* const outcome = body(data, self.get());
      self->replica = nullptr;
      rethrow(outcome);
    };
    Teams& teams = Engine::of(runtime_of(runtime)).teams();
    give_or_wait(
        teams.replicate(members_of(runtime, group), run, reinterpret_cast<const void*>(body)),
        future);
  });
}

rondo_error* rondo_attach(rondo_runtime* runtime, const rondo_placement* group, size_t rank,
                          rondo_replica** replica) {
  return guarded([&] {
    auto& output = given(replica, "replica");
    output =
        make<rondo_replica>(runtime_of(runtime).attach(members_of(runtime, group), rank)).release();
  });
}

rondo_error* rondo_replica_inspect(const rondo_replica* self, size_t* rank, size_t* ranks) {
  return guarded([&] {
    const Replica& replica = replica_of(self);
    tell(rank, replica.rank());
    tell(ranks, replica.ranks());
  });
}

rondo_error* rondo_replica_abort(rondo_replica* self, const rondo_error* cause) {
  return guarded([&] {
    const rondo_error& error = given(cause, "cause");
    replica_of(self).abort(error.status());
  });
}

rondo_error* rondo_replica_yield(rondo_replica* self) {
  return guarded([&] { replica_of(self).yield(); });
}

rondo_error* rondo_all_reduce(rondo_replica* self, const char* key, const rondo_view* input,
                              const rondo_view* output, rondo_reduce reduce,
                              const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.all_reduce(key, view_of(input, "input"), view_of(output, "output"),
                              reduce_of(reduce), how);
  });
}

rondo_error* rondo_all_reduce_parts(rondo_replica* self, const char* key, const rondo_view* parts,
                                    size_t count, rondo_reduce reduce,
                                    const rondo_collective_options* options,
                                    rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    std::vector<View> views;
    for (const rondo_view& part : list(parts, count, "parts"))
      views.push_back(view_of(&part, "a part"));
    return replica.all_reduce(key, std::as_const(views), reduce_of(reduce), how);
  });
}

rondo_error* rondo_broadcast(rondo_replica* self, const char* key, const rondo_view* data,
                             size_t root, const rondo_collective_options* options,
                             rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.broadcast(key, view_of(data, "data"), root, how);
  });
}

rondo_error* rondo_all_gather(rondo_replica* self, const char* key, const rondo_view* input,
                              const rondo_view* output, const rondo_collective_options* options,
                              rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.all_gather(key, view_of(input, "input"), view_of(output, "output"), how);
  });
}

rondo_error* rondo_reduce_scatter(rondo_replica* self, const char* key, const rondo_view* input,
                                  const rondo_view* output, rondo_reduce reduce,
                                  const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.reduce_scatter(key, view_of(input, "input"), view_of(output, "output"),
                                  reduce_of(reduce), how);
  });
}

rondo_error* rondo_all_to_all(rondo_replica* self, const char* key, const rondo_view* input,
                              const int64_t* lengths, const rondo_view* output, int64_t* received,
                              const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    const View from = view_of(input, "input");
    const View to = view_of(output, "output");
    if (lengths == nullptr && received == nullptr) return replica.all_to_all(key, from, to, how);
    const std::size_t ranks = how.group ? how.group->size() : replica.ranks();
    return replica.all_to_all(key, from, list(lengths, ranks, "lengths"), to,
                              list(received, ranks, "received"), how);
  });
}

rondo_error* rondo_shift(rondo_replica* self, const char* key, const rondo_view* input,
                         const rondo_view* output, int64_t offset, bool wrap,
                         const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.shift(key, view_of(input, "input"), view_of(output, "output"), offset, wrap,
                         how);
  });
}

rondo_error* rondo_barrier(rondo_replica* self, const char* key,
                           const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.barrier(key, how);
  });
}

rondo_error* rondo_stay_if(rondo_replica* self, const char* key, bool stays,
                           rondo_placement** group, const rondo_collective_options* options,
                           rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    given(group, "group");
    return replica.stay_if(key, stays, how).then([group](const std::optional<Group>& staying) {
      *group = staying ? make<rondo_placement>(*staying).release() : nullptr;
    });
  });
}

rondo_error* rondo_send(rondo_replica* self, const char* key, const rondo_view* data, size_t to,
                        const rondo_collective_options* options, rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.send(key, view_of(data, "data"), to, how);
  });
}

rondo_error* rondo_receive(rondo_replica* self, const char* key, const rondo_view* data,
                           size_t from, const rondo_collective_options* options,
                           rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.receive(key, view_of(data, "data"), from, how);
  });
}

rondo_error* rondo_receive_any(rondo_replica* self, const char* key, const rondo_view* data,
                               size_t* from, const rondo_collective_options* options,
                               rondo_future** future) {
  return collective(self, key, options, future, [&](Replica& replica, const CallOptions& how) {
    return replica.receive_any(key, view_of(data, "data"), how).then([from](std::size_t sender) {
      tell(from, sender);
    });
  });
}
