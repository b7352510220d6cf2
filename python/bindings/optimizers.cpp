#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "call_site.hpp"
#include "interpreter.hpp"
#include "rondo/optimizer.hpp"

namespace rondo::python {
namespace {

/// Sets the options that `given` names, and leaves the others at their defaults.
OptimizerOptions optimizer_options(OptimizerKind kind, const nb::dict& given) {
  OptimizerOptions options{.kind = kind};
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    const auto take = [&, object = value](const char* wanted, auto& option) {
      if (name != wanted) return false;
      if (nb::try_cast(object, option)) return true;
      throw nb::type_error(fmt::format("{} cannot be {}", name, nb::repr(object).c_str()).c_str());
    };
    RateSchedule& schedule = options.schedule;
    if (take("rate", options.rate) || take("schedule", schedule.kind) ||
        take("warmup_steps", schedule.warmup_steps) || take("total_steps", schedule.total_steps) ||
        take("final_factor", schedule.final_factor) || take("decay_every", schedule.decay_every) ||
        take("decay", schedule.decay) || take("momentum", options.momentum) ||
        take("nesterov", options.nesterov) || take("beta1", options.beta1) ||
        take("beta2", options.beta2) || take("epsilon", options.epsilon) ||
        take("weight_decay", options.weight_decay) || take("clip_norm", options.clip_norm) ||
        take("clip_value", options.clip_value) || take("algorithm", options.algorithm) ||
        take("name", options.name)) {
      continue;
    }
    throw nb::type_error(fmt::format("an optimiser has no option '{}'", name).c_str());
  }
  return options;
}

void step_optimizer(const Optimizer& optimizer, const Values& gradients,
                    const std::optional<Value>& rate) {
  const CallSite caller;
  const WithoutGil released;
  optimizer.step(gradients, rate, caller.site);
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<OptimizerKind>(module, "OptimizerKind")
      .value("sgd", OptimizerKind::sgd)
      .value("adam", OptimizerKind::adam)
      .value("adamw", OptimizerKind::adamw);
  nb::enum_<ScheduleKind>(module, "ScheduleKind")
      .value("constant", ScheduleKind::constant)
      .value("cosine", ScheduleKind::cosine)
      .value("step", ScheduleKind::step);
  nb::enum_<AlgorithmChoice>(module, "AlgorithmChoice")
      .value("auto", AlgorithmChoice::automatic)
      .value("ring", AlgorithmChoice::ring)
      .value("direct", AlgorithmChoice::direct);
  nb::class_<Optimizer>(module, "Optimizer")
      .def("__init__",
           [](Optimizer* self, std::vector<Variable> variables, OptimizerKind kind,
              const nb::dict& options) {
             new (self) Optimizer(std::move(variables), optimizer_options(kind, options));
           })
      .def("state", &Optimizer::state, nb::rv_policy::copy)
      .def("step", step_optimizer, "gradients"_a, "rate"_a.none());
}

}  // namespace rondo::python
