#include "rondo/handler.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/engine.hpp"

namespace rondo {

Handler::Handler() : self_(std::make_shared<Handler*>(this)) {}

Handler::~Handler() { *self_ = nullptr; }

Value Handler::copy_on(const Value& value) { return value; }

Value Handler::copy_off(const Value& value) {
  if (const auto* inner = std::any_cast<Value>(payload(value))) return *inner;
  fail(Code::unimplemented, "a handler whose payload is not a Value must override copy_off");
}

Value Handler::wrap(std::any payload, const Value& like) const {
  return ValueData::wrapped(*this, std::move(payload), ValueData::of(like).form);
}

Value Handler::wrap(std::any payload, const Runtime& runtime, const Placement& placement,
                    std::vector<TensorType> types) const {
  if (types.size() == 1) types.resize(placement.size(), TensorType(types[0]));
  if (types.size() != placement.size()) {
    refuse("a value on {} cannot have {}; give one, or one a member", to_string(placement),
           counted(types.size(), "type"));
  }
  return ValueData::wrapped(
      *this, std::move(payload),
      std::make_shared<Form>(Engine::of(runtime), placement, std::move(types)));
}

const std::any* Handler::payload(const Value& value) const noexcept {
  return ValueData::payload_of(value, *this);
}

Scope::Scope(Handler& handler) noexcept : frame_{&handler, locals().handlers} {
  locals().handlers = &frame_;
}

// Scopes that are kept in optionals may end in any order.
Scope::~Scope() {
  const detail::HandlerFrame** link = &locals().handlers;
  while (*link != nullptr && *link != &frame_)
    link = &const_cast<detail::HandlerFrame*>(*link)->outer;
  if (*link != nullptr) *link = frame_.outer;
}

}  // namespace rondo
