#include "rondo/runtime.hpp"

#include <exception>

#include "cluster/exit.hpp"
#include "cluster/launch.hpp"
#include "core/hash.hpp"
#include "rondo/function.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

std::shared_ptr<Engine> start_engine(const RuntimeOptions& options) {
  Joined joined = join_network(options);
  auto engine = std::make_shared<Engine>(options, nullptr, CollectiveTuning{}, GpuSetting{},
                                         std::move(joined.network));
  engine->cluster().member() = std::move(joined.member);
  return engine;
}

}  // namespace

Runtime::Runtime(const RuntimeOptions& options) : Runtime(start_engine(options)) {
  // Having delegated, a throw here runs the destructor, which takes leave of the others.
  if (processes() == 1) return;
  if (!options.communicator)
    close_at_exit(std::shared_ptr<Assembly>(engine_, &engine_->cluster().assembly()));
  engine_->cluster().greet().get();
}

Runtime::Runtime(std::shared_ptr<Engine> engine) noexcept : engine_(std::move(engine)) {}

Runtime::~Runtime() {
  if (const auto& written = engine_->host_checkpoint().written) std::ignore = written->wait();
  Assembly* const assembly = engine_->rendezvous().assembly();
  // The others hear at once, though a kernel here may take long to end.
  if (assembly != nullptr && !engine_->scheduler().is_forked()) {
    engine_->begin_shut_down();
    assembly->begin_closing(std::uncaught_exceptions() > 0);
  }
  // A task cannot wait for its own pool. Leaking is then the one way not to hang or crash.
  if (!engine_->shut_down())
    std::ignore = std::make_unique<std::shared_ptr<Engine>>(engine_).release();
}

const Group& Runtime::devices() const noexcept { return engine_->devices(); }

std::size_t Runtime::process() const noexcept { return engine_->spread().process(); }

std::size_t Runtime::processes() const noexcept { return engine_->spread().processes(); }

std::size_t Runtime::process_of(Device device) const {
  return engine_->spread().process_of(device);
}

void Runtime::name_thread(const std::string& name) {
  engine_->cluster().callers().name_thread(name);
}

Future<void> Runtime::agree(const Status& outcome) { return engine_->agree(outcome); }

Future<Outputs> Runtime::run(const Graph& graph, std::vector<Tensor> feeds,
                             const RunOptions& options) {
  return engine_->run(graph, std::move(feeds), options);
}

Future<Outputs> Runtime::run_task(Device device, std::function<void()> task) {
  return engine_->run_task(device, std::move(task));
}

void Runtime::prepare(const Graph& graph, std::span<const TensorType> feeds) {
  engine_->prepare(graph, feeds);
}

Future<void> Runtime::replicate(const Group& group, std::function<void(Replica&)> body) {
  return engine_->teams().replicate(group, std::move(body));
}

Replica Runtime::attach(const Group& group, std::size_t rank) {
  return engine_->teams().attach(group, rank);
}

Value Runtime::value(const Tensor& tensor, const std::optional<Placement>& placement) try {
  return ValueData::literal(*engine_, tensor, placement.value_or(devices()[0]));
} catch (...) {
  engine_->note_local_throw();
  throw;
}

void Runtime::add_function(const std::string& name, Function function) {
  engine_->eager().add_function(name, std::move(function));
}

Function Runtime::find_function(const std::string& name) const {
  return engine_->eager().find_function(name);
}

void Runtime::remove_function(const std::string& name) { engine_->eager().remove_function(name); }

void Runtime::reset(const Group& group, const std::optional<std::string>& key) {
  const std::string what = key ? fmt::format("key \"{}\" of ", *key) : "";
  engine_->reset(keys_of(group, key), digest_of(Meeting{.key = what, .group = group}),
                 {Code::cancelled, fmt::format("{}group \"{}\" was reset", what, group.name())},
                 true);
  if (!key) engine_->teams().forget_aborts(group);
}

std::string Runtime::describe() const { return engine_->describe().get(); }

std::shared_ptr<detail::Waiter> Runtime::waiter() const noexcept { return engine_->waiter(); }

}  // namespace rondo
