// The runtime, its devices and its futures.
#include <cmath>

#include "c/handles.hpp"
#include "rondo/plugin.hpp"
#include "rondo/version.hpp"

namespace rondo::c {
namespace {

static_assert(mirrors(RONDO_CPU, DeviceKind::cpu) && mirrors(RONDO_GPU, DeviceKind::gpu));
// C's levels start at 1, which leaves 0 for the default.
static_assert(mirrors(RONDO_LOG_TRACE - 1, LogLevel::trace) &&
              mirrors(RONDO_LOG_DEBUG - 1, LogLevel::debug) &&
              mirrors(RONDO_LOG_INFO - 1, LogLevel::info) &&
              mirrors(RONDO_LOG_WARNING - 1, LogLevel::warning) &&
              mirrors(RONDO_LOG_ERROR - 1, LogLevel::error) &&
              mirrors(RONDO_LOG_OFF - 1, LogLevel::off));

RuntimeOptions options_of(const rondo_runtime_options& from) {
  RuntimeOptions to{.cpus = from.cpus, .threads = from.threads, .memory_limit = from.memory_limit};
  if (from.devices != nullptr) to.devices = group_of(from.devices, "options.devices");
  if (from.replica_stack_bytes != 0) to.replica_stack_bytes = from.replica_stack_bytes;
  if (!(from.stall_after >= 0))
    throw Misuse("options.stall_after is {}; give it seconds, or 0", from.stall_after);
  if (from.stall_after != 0) to.stall_after = std::chrono::duration<double>(from.stall_after);
  check_constant(from.log_level, RONDO_LOG_OFF, "options.log_level");
  if (from.log_level != 0) to.log_level = static_cast<LogLevel>(from.log_level - 1);
  if (from.log != nullptr) {
    to.log = [log = from.log, data = from.log_data](LogLevel level, std::string_view message) {
      log(data, static_cast<rondo_log_level>(level) + 1, std::string(message).c_str());
    };
  }
  if (from.handler != nullptr) {
    const std::shared_ptr<const rondo_handler> kept = retained(from.handler, "options.handler");
    to.handler = {kept, kept->content.get()};
  }
  if (from.plugin_count != 0) to.registry = registry_with(from.plugins, from.plugin_count);
  for (const rondo_device_card& each : list(from.cards, from.card_count, "options.cards"))
    to.cards.emplace_back(device_of(each.device), each.card);
  to.gpu_memory_limit = from.gpu_memory_limit;
  to.allows_tf32 = from.allows_tf32 != 0;
  to.is_alone = from.is_alone != 0;
  if (from.communicator != nullptr) to.communicator = *from.communicator;
  for (const std::size_t count :
       list(from.devices_per_process, from.process_count, "options.devices_per_process"))
    to.devices_per_process.push_back(count);
  if (from.peer_timeout != 0) to.peer_timeout = std::chrono::duration<double>(from.peer_timeout);
  if (from.store_folder != nullptr) {
    to.membership = {folder_store(from.store_folder), from.process, from.processes,
                     from.secret != nullptr ? from.secret : ""};
  } else if (from.process != 0 || from.processes != 0 || from.secret != nullptr) {
    throw Misuse("options.process, processes and secret need options.store_folder");
  }
  return to;
}

template <class Action>
auto with_future(const rondo_future* future, const Action& action) {
  return std::visit(action, given(future, "future").content);
}

}  // namespace

Device device_of(rondo_device device) {
  if (device.index < 0) throw Misuse("a device's index is {}; they count from 0", device.index);
  return {enumerator(device.kind, DeviceKind::gpu, "a device's kind"), device.index};
}

rondo_device to_c(Device device) noexcept {
  return {static_cast<rondo_device_kind>(device.kind), device.index};
}

const Group& group_of(const rondo_placement* group, std::string_view name) {
  const Placement& placement = given(group, name).content;
  if (placement.group() == nullptr) {
    throw Misuse("{} is the one device {}; give a group, as from rondo_placement_group", name,
                 to_string(placement));
  }
  return *placement.group();
}

std::optional<Placement> optional_placement(const rondo_placement* placement) {
  if (placement == nullptr) return std::nullopt;
  return given(placement, "placement").content;
}

OpRegistry registry_with(const char* const* plugins, std::size_t count) {
  OpRegistry registry = OpRegistry::builtin();
  for (const char* path : list(plugins, count, "options.plugins"))
    load_plugin(registry, text(path, "a plug-in's path"));
  return registry;
}

}  // namespace rondo::c

using namespace rondo;
using namespace rondo::c;

// The view is of a literal, so a null follows it.
const char* rondo_version() { return version().data(); }  // NOLINT(*-stringview-data-usage)

rondo_placement::rondo_placement(Placement placement) : Holder(name, std::move(placement)) {
  for (const Device device : content.devices()) devices.push_back(to_c(device));
}

rondo_error* rondo_placement_device(rondo_device device, rondo_placement** placement) {
  return guarded([&] {
    auto& output = given(placement, "placement");
    output = make<rondo_placement>(device_of(device)).release();
  });
}

rondo_error* rondo_placement_group(const char* name, const rondo_device* devices, size_t count,
                                   rondo_placement** group) {
  return guarded([&] {
    auto& output = given(group, "group");
    std::vector<Device> members;
    for (const rondo_device each : list(devices, count, "devices"))
      members.push_back(device_of(each));
    output = make<rondo_placement>(Group(text(name, "name"), std::move(members))).release();
  });
}

rondo_error* rondo_placement_inspect(const rondo_placement* placement, const char** name,
                                     const rondo_device** devices, size_t* count) {
  return guarded([&] {
    const Group* const group = given(placement, "placement").content.group();
    tell(name, group != nullptr ? group->name().c_str() : nullptr);
    tell(devices, placement->devices.data());
    tell(count, placement->devices.size());
  });
}

rondo_error* rondo_runtime_create(const rondo_runtime_options* options, rondo_runtime** runtime) {
  return guarded([&] {
    auto& output = given(runtime, "runtime");
    const RuntimeOptions chosen = options_of(sized(options, "options"));
    output = make<rondo_runtime>(std::make_shared<Runtime>(chosen)).release();
  });
}

rondo_error* rondo_runtime_shrink(rondo_runtime* runtime, rondo_runtime** smaller) {
  return guarded([&] {
    auto& output = given(smaller, "smaller");
    output = make<rondo_runtime>(runtime_of(runtime).shrink()).release();
  });
}

rondo_error* rondo_runtime_process(const rondo_runtime* runtime, size_t* process,
                                   size_t* processes) {
  return guarded([&] {
    tell(process, runtime_of(runtime).process());
    tell(processes, runtime_of(runtime).processes());
  });
}

rondo_error* rondo_runtime_name_thread(rondo_runtime* runtime, const char* name) {
  return guarded([&] { runtime_of(runtime).name_thread(text(name, "name")); });
}

rondo_error* rondo_runtime_devices(const rondo_runtime* runtime, rondo_placement** group) {
  return guarded([&] {
    auto& output = given(group, "group");
    output = make<rondo_placement>(runtime_of(runtime).devices()).release();
  });
}

rondo_error* rondo_runtime_reset(rondo_runtime* runtime, const rondo_placement* group,
                                 const char* key) {
  return guarded([&] {
    runtime_of(runtime).reset(group_of(group, "group"),
                              key != nullptr ? std::optional<std::string>(key) : std::nullopt);
  });
}

rondo_error* rondo_runtime_describe(const rondo_runtime* runtime,
                                    void (*write)(void* data, const char* text), void* data) {
  return guarded([&] { given(write, "write")(data, runtime_of(runtime).describe().c_str()); });
}

rondo_error* rondo_future_ready(const rondo_future* future, bool* ready) {
  return guarded([&] {
    given(ready, "ready") = with_future(future, [](const auto& held) { return held.ready(); });
  });
}

rondo_error* rondo_future_wait(const rondo_future* future) {
  return guarded([&] { with_future(future, [](const auto& held) { held.get(); }); });
}

rondo_error* rondo_future_wait_for(const rondo_future* future, double seconds, bool* ready) {
  return guarded([&] {
    bool& output = given(ready, "ready");
    if (std::isnan(seconds)) throw Misuse("seconds is not a number; give it a limit");
    const std::chrono::duration<double> limit(seconds);
    output = with_future(future, [&](const auto& held) { return held.wait_for(limit); });
  });
}

rondo_error* rondo_future_cancel(const rondo_future* future) {
  return guarded([&] { with_future(future, [](const auto& held) { held.cancel(); }); });
}

rondo_error* rondo_future_on_ready(const rondo_future* future, void (*callback)(void* data),
                                   void* data) {
  return guarded([&] {
    given(callback, "callback");
    const std::function<void()> call = [callback, data] { callback(data); };
    // A function's place in its page is the same in every process, wherever that was loaded.
    const auto place =
        static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(callback) % 4096);
    with_future(future, [&](const auto& held) {
      rondo::detail::FutureAccess::state(held)->on_ready(call, nullptr, place);
    });
  });
}
