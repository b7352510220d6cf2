// Handlers whose hooks are C functions, and the parallel device.
#include "c/call.hpp"

namespace rondo::c {
namespace {

using Payload = std::shared_ptr<HostData>;

class Hooked final : public Handler {
 public:
  explicit Hooked(const rondo_handler_hooks& hooks) : hooks_(hooks), host_(hooks.data) {}

  static Reference<rondo_handler> create(const rondo_handler_hooks& hooks) {
    auto handle = make<rondo_handler>(std::make_unique<Hooked>(hooks));
    auto& hooked = static_cast<Hooked&>(*handle->content);
    hooked.handle_ = handle.get();
    hooked.host_.cleanup = hooks.cleanup;
    return handle;
  }

  Values call(OpCall call, const Next& next) override {
    if (hooks_.call == nullptr) return next(std::move(call));
    const auto lent = make<rondo_call>(std::move(call));
    lent->next = &next;
    rondo_error* const outcome = hooks_.call(host_.data, handle_, lent.get());
    lent->next = nullptr;
    rethrow(outcome);
    if (!lent->results) {
      refuse("a handler gave no results for {}; use rondo_call_run or rondo_call_set_results",
             lent->op);
    }
    return contents(lent->results->data(), lent->results->size(), "results");
  }

  Value copy_on(const Value& value) override {
    return hooks_.copy_on != nullptr ? copy(hooks_.copy_on, value, "the copy from copy_on") : value;
  }

  Value copy_off(const Value& value) override {
    if (hooks_.copy_off == nullptr)
      fail(Code::unimplemented, "a value cannot leave the handler that wrapped it; set copy_off");
    return copy(hooks_.copy_off, value, "the copy from copy_off");
  }

 private:
  Value copy(decltype(rondo_handler_hooks::copy_on) hook, const Value& value,
             std::string_view name) const {
    References<rondo_value> result(1);
    rethrow(hook(host_.data, handle_, make<rondo_value>(value).get(), result.data()));
    return given(*result.data(), name).content;
  }

  rondo_handler_hooks hooks_;
  HostData host_;
  /// The one that owns this.
  rondo_handler* handle_ = nullptr;
};

Handler& handler_of(const rondo_handler* handler) { return *given(handler, "handler").content; }

rondo_value* wrapped(const rondo_handler* handler, void* payload, rondo_cleanup cleanup,
                     FunctionRef<Value(const Handler&, const Payload&)> wrap) {
  if (dynamic_cast<Hooked*>(&handler_of(handler)) == nullptr)
    throw Misuse("a parallel device wraps nothing; give a handler from rondo_handler_create");
  check_given(payload != nullptr, "payload");
  const auto host = std::make_shared<HostData>(payload);
  auto value = make<rondo_value>(wrap(*handler->content, host));
  host->cleanup = cleanup;
  return value.release();
}

const ParallelDevice& parallel_of(const rondo_handler* device, std::size_t count) {
  const auto* parallel = dynamic_cast<ParallelDevice*>(given(device, "device").content.get());
  if (parallel == nullptr)
    throw Misuse("device is another handler; give one from rondo_parallel_create");
  if (count != parallel->group().size()) {
    throw Misuse("count is {}; give it {}, the size of group \"{}\"", count,
                 parallel->group().size(), parallel->group().name());
  }
  return *parallel;
}

}  // namespace
}  // namespace rondo::c

using namespace rondo;
using namespace rondo::c;

rondo_error* rondo_handler_create(const rondo_handler_hooks* hooks, rondo_handler** handler) {
  return guarded([&] {
    auto& output = given(handler, "handler");
    output = Hooked::create(sized(&given(hooks, "hooks"), "hooks")).release();
  });
}

rondo_error* rondo_handler_scope(const rondo_handler* handler, rondo_error* (*body)(void* data),
                                 void* data) {
  return guarded([&] {
    const auto kept = retained(handler, "handler");
    const Scope scope(*kept->content);
    rethrow(given(body, "body")(data));
  });
}

rondo_error* rondo_handler_wrap(const rondo_handler* handler, void* payload, rondo_cleanup cleanup,
                                const rondo_value* like, rondo_value** value) {
  return guarded([&] {
    auto& output = given(value, "value");
    output = wrapped(handler, payload, cleanup, [&](const Handler& owner, const Payload& host) {
      return owner.wrap(host, given(like, "like").content);
    });
  });
}

rondo_error* rondo_handler_wrap_as(const rondo_handler* handler, void* payload,
                                   rondo_cleanup cleanup, const rondo_runtime* runtime,
                                   const rondo_placement* placement, const rondo_type* types,
                                   size_t count, rondo_value** value) {
  return guarded([&] {
    auto& output = given(value, "value");
    std::vector<TensorType> all;
    for (const rondo_type type : list(types, count, "types")) all.push_back(type_of(type));
    output = wrapped(handler, payload, cleanup, [&](const Handler& owner, const Payload& host) {
      return owner.wrap(host, runtime_of(runtime), given(placement, "placement").content, all);
    });
  });
}

rondo_error* rondo_handler_payload(const rondo_handler* handler, const rondo_value* value,
                                   void** payload) {
  return guarded([&] {
    const auto* host =
        std::any_cast<Payload>(handler_of(handler).payload(given(value, "value").content));
    given(payload, "payload") = host != nullptr ? (*host)->data : nullptr;
  });
}

rondo_error* rondo_parallel_create(const rondo_placement* group, rondo_handler** device) {
  return guarded([&] {
    auto& output = given(device, "device");
    output =
        make<rondo_handler>(std::make_unique<ParallelDevice>(group_of(group, "group"))).release();
  });
}

rondo_error* rondo_parallel_pack(const rondo_handler* device, rondo_value* const* components,
                                 size_t count, rondo_value** value) {
  return guarded([&] {
    auto& output = given(value, "value");
    const Value packed =
        parallel_of(device, count)
            .pack(contents(components, count, "components"), site_named("rondo_parallel_pack"));
    output = make<rondo_value>(packed).release();
  });
}

rondo_error* rondo_parallel_unpack(const rondo_handler* device, const rondo_value* value,
                                   rondo_value** components, size_t count) {
  return guarded([&] {
    given(components, "components");
    const Values parts =
        parallel_of(device, count)
            .unpack(given(value, "value").content, site_named("rondo_parallel_unpack"));
    References<rondo_value>(parts).hand_over(components);
  });
}
