// A value on a group has a component a member already, so this handler wraps nothing: it only
// places calls.

#include "core/fail.hpp"
#include "rondo/handler.hpp"
#include "runtime/eager/chain.hpp"

namespace rondo {

Value ParallelDevice::pack(Values components, Site site) const {
  site.placement = group_;
  return first_of(call_op("Pack", std::move(components), {}, site), "Pack", site.source);
}

Values ParallelDevice::unpack(const Value& value, Site site) const {
  if (value.placement() != Placement(group_)) {
    refuse("{}: the value to unpack is on {}, not on {}", to_string(site.source),
           to_string(value.placement()), to_string(Placement(group_)));
  }
  Values components;
  for (const Device device : group_.devices()) {
    site.placement = device;
    components.push_back(first_of(call_op("Identity", {value}, {}, site), "Identity", site.source));
  }
  return components;
}

Values ParallelDevice::call(OpCall call, const Next& next) {
  if (!call.placement && call.attributes.find<Variable>("variable") == nullptr)
    call.placement = group_;
  return next(std::move(call));
}

}  // namespace rondo
