#include "ucx/worker.hpp"

#include <ucm/api/ucm.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <utility>

#include "actor/own_threads.hpp"

namespace rondo::ucx {
namespace {

constexpr const char* thread_name = "rondo/ucx";

struct Setting {
  /// Older versions of UCX take a transport's settings without this, and newer ones with it.
  const char* transport;
  const char* name;
  const char* value;
};
constexpr std::array settings{
    // Rondo's own shared memory serves the peers on this host, and it stages what is on a GPU.
    Setting{"", "TLS", "tcp,ib"},
    Setting{"", "WARN_INVALID_CONFIG", "n"},
    // Only a probe finds that a peer on InfiniBand has died.
    Setting{"", "KEEPALIVE_INTERVAL", "500ms"},
    // A blocking connect to an address that does not answer would outlast any timeout.
    Setting{"TCP_", "CONN_NB", "y"},
};
// TCP is fastest with no handshake before a chunk, and no copy before the system call.
constexpr std::array settings_without_rdma{Setting{"", "RNDV_THRESH", "inf"},
                                           Setting{"", "ZCOPY_THRESH", "8k"}};

// Every caller gives a function that does the same.
std::atomic<MpiModule::Fail> fail_in_core = nullptr;
std::atomic<bool> is_exiting = false;
thread_local int quiet_depth = 0;
thread_local std::array<char, 256> last_error{};

bool is_set(const std::string& variable) {
  return std::getenv(variable.c_str()) != nullptr;  // NOLINT(concurrency-mt-unsafe): only read
}

ucs_log_func_rc_t hold_back(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                            ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                            const char* format, va_list arguments) {
  if (level == UCS_LOG_LEVEL_FATAL || (quiet_depth == 0 && !is_exiting))
    return UCS_LOG_FUNC_RC_CONTINUE;
  if (level == UCS_LOG_LEVEL_ERROR)
    std::vsnprintf(last_error.data(), last_error.size(), format, arguments);
  return UCS_LOG_FUNC_RC_STOP;
}

// To cache registrations, UCX would patch `mmap` and `malloc` for the whole process.
class WithoutMemoryHooks {
 public:
  WithoutMemoryHooks() noexcept {
    if (!is_set("UCX_MEM_EVENTS")) ucm_global_opts.enable_events = 0;
  }
  WithoutMemoryHooks(const WithoutMemoryHooks&) = delete;
  WithoutMemoryHooks& operator=(const WithoutMemoryHooks&) = delete;
  ~WithoutMemoryHooks() { ucm_global_opts.enable_events = were_enabled_; }

 private:
  int were_enabled_ = ucm_global_opts.enable_events;
};

// The files that hold the names of the threads that have the name that UCX gives its own.
std::set<std::filesystem::path> async_threads() {
  std::set<std::filesystem::path> found;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name == "async") found.insert(thread.path() / "comm");
  }
  return found;
}

void set_default(ucp_config_t* config, const Setting& setting) {
  const std::string full_name = std::string(setting.transport) + setting.name;
  if (is_set("UCX_" + full_name)) return;
  // Each version of UCX refuses or ignores one of the two.
  ucp_config_modify(config, full_name.c_str(), setting.value);
  if (full_name != setting.name) ucp_config_modify(config, setting.name, setting.value);
}

ucp_context_h make_context(const std::string& devices) {
  ucp_config_t* config = nullptr;
  check(ucp_config_read(nullptr, nullptr, &config), "UCX cannot read its variables");
  for (const Setting& setting : settings) set_default(config, setting);
  // Only an RDMA port's name has a colon.
  if (devices != "all" && devices.find(':') == std::string::npos) {
    for (const Setting& setting : settings_without_rdma) set_default(config, setting);
  }
  set_default(config, {"", "NET_DEVICES", devices.c_str()});
  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
  ucp_context_h context = nullptr;
  const ucs_status_t status = ucp_init(&parameters, config, &context);
  ucp_config_release(config);
  if (status != UCS_OK) {
    fail(Code::unavailable, "UCX cannot start on " + devices + ": " + describe(status) +
                                "; name an interface of this host in UCX_NET_DEVICES");
  }
  return context;
}

}  // namespace

void start(MpiModule::Fail thrower) {
  fail_in_core = thrower;
  static std::once_flag once;
  std::call_once(once, [] {
    if (is_set("UCX_LOG_LEVEL")) return;
    ucs_log_push_handler(hold_back);
    // UCX warns of a worker that outlives `main`, as a runtime's may.
    std::atexit([] { is_exiting = true; });
  });
}

void fail(Code code, const std::string& message) {
  fail_in_core.load()(code, message.c_str());
  std::terminate();
}

void check(ucs_status_t status, const char* what) {
  if (status != UCS_OK) fail(Code::unavailable, std::string(what) + ": " + describe(status));
}

std::string describe(ucs_status_t status) {
  const std::string logged = last_error.data();
  return ucs_status_string(status) + (logged.empty() ? "" : "; " + logged);
}

QuietLog::QuietLog() noexcept {
  if (quiet_depth++ == 0) last_error[0] = '\0';
}
QuietLog::~QuietLog() { --quiet_depth; }

Worker::Worker(const std::string& devices) {
  static std::mutex starting;
  const std::lock_guard one_at_a_time(starting);
  const QuietLog quiet;
  const WithoutMemoryHooks without_hooks;
  const StartingOwnThreads own_threads(thread_name);
  const std::set<std::filesystem::path> earlier_threads = async_threads();
  context_.reset(make_context(devices));
  const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context_.get(), &parameters, &worker), "UCX cannot make a worker");
  worker_.reset(worker);
  // By its name, Rondo would take UCX's thread for one of the host's.
  for (const std::filesystem::path& name : async_threads()) {
    if (!earlier_threads.contains(name)) std::ofstream(name) << thread_name;
  }
}

std::string Worker::address() const {
  ucp_address_t* address = nullptr;
  std::size_t length = 0;
  check(ucp_worker_get_address(get(), &address, &length), "UCX has no address");
  std::string bytes(reinterpret_cast<const char*>(address), length);
  ucp_worker_release_address(get(), address);
  return bytes;
}

void Worker::Destroy::operator()(ucp_context_h context) const noexcept {
  const QuietLog quiet;
  ucp_cleanup(context);
}

void Worker::Destroy::operator()(ucp_worker_h worker) const noexcept {
  const QuietLog quiet;
  ucp_worker_destroy(worker);
}

}  // namespace rondo::ucx
