#include "rondo/attributes.hpp"

#include "core/fail.hpp"

namespace rondo {

void Attributes::set(std::string_view name, Attribute value) {
  for (Entry& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  // An eager call sets its attributes one by one, and growing would take longer than a brief op.
  if (entries_.empty()) entries_.reserve(2);
  entries_.emplace_back(name, std::move(value));
}

const Attribute* Attributes::find(std::string_view name) const noexcept {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

void Attributes::refuse_name(std::string_view name) {
  fail(Code::not_found, "there is no attribute \"{}\" of the type asked for", name);
}

}  // namespace rondo
