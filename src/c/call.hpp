// An op call: one that the host makes, or one that a handler is lent. Running either leaves the
// results in it.
#pragma once

#include "c/attributes.hpp"

struct rondo_call final : rondo::c::Handle {
  static constexpr const char* name = "rondo_call";
  explicit rondo_call(rondo::OpCall call);

  void run();

  /// Where it goes: a lent call has `next` until its hook returns, and any other has a runtime.
  const rondo::Next* next = nullptr;
  std::optional<std::weak_ptr<rondo::Runtime>> runtime;
  rondo::c::Reference<const rondo_handler> handler;

  std::string op;
  rondo::c::References<rondo_value> inputs;
  rondo::Attributes attributes;
  /// Made when they are asked for.
  std::optional<rondo::c::LentAttributes> lent_attributes;
  rondo::c::Reference<const rondo_placement> placement;
  std::string file;
  std::size_t line;
  std::optional<rondo::c::References<rondo_value>> results;
};
