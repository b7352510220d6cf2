// An op call whose parts stay where the caller has them, so that a warm call copies none.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rondo/handler.hpp"
#include "rondo/operand.hpp"

namespace rondo {

using InputRefs = std::span<const detail::InputRef>;

/// For InputRefs to view.
class InputList {
 public:
  InputList() = default;
  explicit InputList(std::span<const Value> values) : refs_(values.begin(), values.end()) {}
  void add(const Value& value) { refs_.emplace_back(value); }
  operator InputRefs() const noexcept { return {refs_.data(), refs_.size()}; }

 private:
  boost::container::small_vector<detail::InputRef, 8> refs_;
};

inline Values copies_of(InputRefs inputs) {
  Values copies;
  copies.reserve(inputs.size());
  for (const detail::InputRef& input : inputs) copies.push_back(*input.value);
  return copies;
}

/// What a call gives. A single result needs no list.
struct CallResults {
  void add(Value result) {
    if (count++ == 0) {
      first = std::move(result);
    } else {
      rest.push_back(std::move(result));
    }
  }
  [[nodiscard]] Values all() && {
    if (count > 0) rest.insert(rest.begin(), std::move(first));
    return std::move(rest);
  }

  std::size_t count = 0;
  Value first;
  Values rest;
};

struct CallView {
  [[nodiscard]] OpCall copy() const {
    return {std::string(op), copies_of(inputs), attributes, placement, source};
  }

  std::string_view op;
  InputRefs inputs;
  const Attributes& attributes;
  const std::optional<Placement>& placement;
  const SourceLine& source;
};

}  // namespace rondo
