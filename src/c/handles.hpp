// The handles that more than one file of the C API meets, and the plain structs as C++ has them.
#pragma once

#include <optional>
#include <variant>

#include "c/boundary.hpp"
#include "rondo/handler.hpp"
#include "rondo/program.hpp"
#include "rondo/runtime.hpp"

namespace rondo::c {

template <class Held>
struct Holder : Handle {
  using Content = Held;
  Holder(const char* type, Content held) : Handle(type), content(std::move(held)) {}
  const Content content;
};

}  // namespace rondo::c

struct rondo_tensor final : rondo::c::Holder<rondo::Tensor> {
  static constexpr const char* name = "rondo_tensor";
  explicit rondo_tensor(Content held) : Holder(name, std::move(held)) {}
};

struct rondo_value final : rondo::c::Holder<rondo::Value> {
  static constexpr const char* name = "rondo_value";
  explicit rondo_value(Content held) : Holder(name, std::move(held)) {}
};

struct rondo_variable final : rondo::c::Holder<rondo::Variable> {
  static constexpr const char* name = "rondo_variable";
  explicit rondo_variable(Content held) : Holder(name, std::move(held)) {}
};

struct rondo_graph final : rondo::c::Holder<rondo::Graph> {
  static constexpr const char* name = "rondo_graph";
  explicit rondo_graph(Content held) : Holder(name, std::move(held)) {}
};

/// Shared only so that a call can tell that it has ended.
struct rondo_runtime final : rondo::c::Holder<std::shared_ptr<rondo::Runtime>> {
  static constexpr const char* name = "rondo_runtime";
  explicit rondo_runtime(Content held) : Holder(name, std::move(held)) {}
};

struct rondo_handler final : rondo::c::Holder<std::unique_ptr<rondo::Handler>> {
  static constexpr const char* name = "rondo_handler";
  explicit rondo_handler(Content held) : Holder(name, std::move(held)) {}
};

struct rondo_placement final : rondo::c::Holder<rondo::Placement> {
  static constexpr const char* name = "rondo_placement";
  explicit rondo_placement(rondo::Placement placement);
  std::vector<rondo_device> devices;
};

struct rondo_future final
    : rondo::c::Holder<std::variant<rondo::Future<void>, rondo::Future<rondo::Tensors>,
                                    rondo::Future<rondo::ProgramResult>>> {
  static constexpr const char* name = "rondo_future";
  explicit rondo_future(Content held) : Holder(name, std::move(held)) {}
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
GpuMemory memory_of(const rondo_gpu_memory& where) noexcept;
TensorType type_of(rondo_type type);
/// The result's shape points into `type`.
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
