// What the tests of eager calls share.
#pragma once

#include <string>
#include <vector>

#include "rondo/function.hpp"
#include "rondo/handler.hpp"
#include "rondo/ops.hpp"
#include "runtime/partners.hpp"

namespace rondo::test {

using Floats = std::vector<float>;

inline Value floats(Runtime& runtime, const Floats& elements,
                    const std::optional<Placement>& placement = {}) {
  return runtime.value(Tensor::of<float>({static_cast<std::int64_t>(elements.size())}, elements),
                       placement);
}

inline Floats floats_of(const Value& value, std::size_t rank = 0) {
  return values_of<float>(value.get(rank));
}

/// Notes each call's op after its own tag, and forwards it.
class Witness : public Handler {
 public:
  explicit Witness(std::string& notes, std::string tag = {})
      : notes_(notes), tag_(std::move(tag)) {}

  Values call(OpCall call, const Next& next) override {
    notes_ += tag_ + call.op + ' ';
    return next(std::move(call));
  }

 private:
  std::string& notes_;
  std::string tag_;
};

}  // namespace rondo::test
