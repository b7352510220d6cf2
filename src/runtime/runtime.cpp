#include "rondo/runtime.hpp"

#include "runtime/engine.hpp"

namespace rondo {

Runtime::Runtime(const RuntimeOptions& options) : engine_(std::make_shared<Engine>(options)) {}

Runtime::Runtime(std::shared_ptr<Engine> engine) noexcept : engine_(std::move(engine)) {}

Runtime::~Runtime() {
  // A task cannot wait for its own pool. Leaking is then the one way not to hang or crash.
  if (!engine_->shut_down())
    std::ignore = std::make_unique<std::shared_ptr<Engine>>(engine_).release();
}

const Group& Runtime::devices() const noexcept { return engine_->devices(); }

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

void Runtime::reset(const Group& group, const std::optional<std::string>& key) {
  const auto matches = [group, key](const Meeting& meeting) {
    if (key && meeting.key != *key) return false;
    return meeting.group ? *meeting.group == group
                         : group.rank_of(meeting.from) && group.rank_of(meeting.to);
  };
  const std::string what = key ? fmt::format("key \"{}\" of ", *key) : "";
  engine_->reset(matches,
                 {Code::cancelled, fmt::format("{}group \"{}\" was reset", what, group.name())},
                 true);
}

std::string Runtime::describe() const { return engine_->describe().get(); }

std::shared_ptr<detail::Waiter> Runtime::waiter() const noexcept { return engine_->waiter(); }

}  // namespace rondo
