// Attributes, from C's form and back.
#pragma once

#include "c/handles.hpp"

namespace rondo::c {

void set_attribute(Attributes& attributes, const rondo_attribute& attribute);

/// Valid while the attributes that it was made from stay as they are.
class LentAttributes {
 public:
  explicit LentAttributes(const Attributes& attributes);

  [[nodiscard]] std::span<const rondo_attribute> all() const noexcept { return all_; }

 private:
  void fill(rondo_attribute& to, const Attribute& from);
  template <class T, class Content>
  const T* keep(const Content& content);

  std::vector<rondo_attribute> all_;
  std::vector<Reference<const Handle>> handles_;
  std::vector<References<rondo_tensor>> lists_;
};

}  // namespace rondo::c
