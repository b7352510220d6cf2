// The handles that more than one file of the C API meets, and the plain structs as C++ has them.
#pragma once

#include <optional>
#include <variant>

#include "c/boundary.hpp"
#include "rondo/handler.hpp"
#include "rondo/program.hpp"
#include "rondo/runtime.hpp"

namespace rondo::c {

template <class Self, class Content>
struct Holder : Handle {
  explicit Holder(Content held) : Handle(Self::name), content(std::move(held)) {}
  const Content content;
};

}  // namespace rondo::c

struct rondo_tensor final : rondo::c::Holder<rondo_tensor, rondo::Tensor> {
  static constexpr const char* name = "rondo_tensor";
  using Holder::Holder;
};

struct rondo_value final : rondo::c::Holder<rondo_value, rondo::Value> {
  static constexpr const char* name = "rondo_value";
  using Holder::Holder;
};

struct rondo_variable final : rondo::c::Holder<rondo_variable, rondo::Variable> {
  static constexpr const char* name = "rondo_variable";
  using Holder::Holder;
};

/// Shared only so that a call can tell that it has ended.
struct rondo_runtime final : rondo::c::Holder<rondo_runtime, std::shared_ptr<rondo::Runtime>> {
  static constexpr const char* name = "rondo_runtime";
  using Holder::Holder;
};

struct rondo_handler final : rondo::c::Holder<rondo_handler, std::unique_ptr<rondo::Handler>> {
  static constexpr const char* name = "rondo_handler";
  using Holder::Holder;
};

struct rondo_placement final : rondo::c::Holder<rondo_placement, rondo::Placement> {
  static constexpr const char* name = "rondo_placement";
  explicit rondo_placement(rondo::Placement placement);
  std::vector<rondo_device> devices;
};

struct rondo_future final
    : rondo::c::Holder<rondo_future,
                       std::variant<rondo::Future<void>, rondo::Future<rondo::Tensors>,
                                    rondo::Future<rondo::ProgramResult>>> {
  static constexpr const char* name = "rondo_future";
  using Holder::Holder;
};

namespace rondo::c {

inline Runtime& runtime_of(const rondo_runtime* runtime) {
  return *given(runtime, "runtime").content;
}

Device device_of(rondo_device device);
rondo_device to_c(Device device) noexcept;
/// Refuses one device.
const Group& group_of(const rondo_placement* group, std::string_view name);
std::optional<Placement> optional_placement(const rondo_placement* placement);

DType dtype_from(rondo_dtype dtype);
/// Every extent must be known.
TensorType type_of(rondo_type type);
/// Its shape points into `type`.
rondo_type to_c(const TensorType& type) noexcept;

/// The built-in ops, and those of these plug-ins.
OpRegistry registry_with(const char* const* plugins, std::size_t count);

/// For the C functions that have no `file` and `line`: messages start with the function's name.
inline Site site_named(const char* function) noexcept {
  Site site;
  site.source = {function, 0};
  return site;
}

}  // namespace rondo::c
