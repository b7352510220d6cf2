// What a Value holds: its components, an output of a run, or a handler's own representation.
#pragma once

#include <any>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "rondo/handler.hpp"
#include "rondo/runtime.hpp"
#include "runtime/device/variable_version.hpp"
#include "runtime/eager/form.hpp"
#include "runtime/lineage.hpp"

namespace rondo {

struct ValueData {
  explicit ValueData(const std::shared_ptr<const Form>& shared) noexcept : form(shared) {}
  ValueData(const ValueData&) = delete;
  ValueData& operator=(const ValueData&) = delete;
  ~ValueData();

  static Value holding(std::shared_ptr<const ValueData> data) noexcept {
    Value value;
    value.data_ = std::move(data);
    return value;
  }
  /// One whose components are yet to be set.
  static std::shared_ptr<ValueData> with_components(const std::shared_ptr<const Form>& form);
  static Value output_of(const std::shared_ptr<const Form>& form, Future<Outputs> run,
                         std::size_t index, Lineage lineage);
  static Value literal(Engine& engine, const Tensor& tensor, const Placement& placement);
  /// For a tensor of that form's type, to which nobody will write.
  static std::shared_ptr<const ValueData> literal(Engine& engine,
                                                  const std::shared_ptr<const Form>& form,
                                                  Tensor tensor);
  static Value wrapped(const Handler& handler, std::any payload,
                       const std::shared_ptr<const Form>& form);
  /// `value`, at another address.
  static Value twin_of(const Value& value);

  /// Throws for a Value that holds nothing.
  static const ValueData& of(const Value& value) {
    if (!value.data_) refuse_empty();
    return *value.data_;
  }
  /// Null for a Value that holds nothing.
  static const ValueData* find(const Value& value) noexcept { return value.data_.get(); }
  /// Null if no handler has wrapped it. Throws if that handler has ended.
  static Handler* owner_of(const Value& value);
  static const std::any* payload_of(const Value& value, const Handler& handler) noexcept;

  /// Null unless its payload is a value.
  [[nodiscard]] const ValueData* inner() const noexcept;

  /// `live_engine` and `check_belongs_to` throw if the value's runtime has shut down, or is another
  /// one.
  [[nodiscard]] std::shared_ptr<Engine> live_engine() const;
  void check_belongs_to(Engine& expected) const;

  /// For an unwrapped value. Its components are the `output` of what this gives.
  [[nodiscard]] Future<Outputs> outputs() const;
  /// For an unwrapped value whose source, if it has one, has succeeded.
  [[nodiscard]] const Tensor& component(std::size_t rank) const {
    if (source) return (*detail::FutureAccess::state(*source)->value)[output][rank].tensor;
    return components[rank];
  }

  std::shared_ptr<const Form> form;

  /// An unwrapped value that was complete when it was made has its components, which lie in its own
  /// allocation. Any other has the run that gives them.
  std::span<Tensor> components;
  std::optional<Future<Outputs>> source;
  std::size_t output = 0;
  Lineage lineage;
  /// For a variable's value. It is set before the value is first given out.
  mutable std::optional<VariableVersion> version;
  /// The value's number in the CallLog, whose lock guards it, or 0.
  mutable std::uint64_t serial = 0;

  std::shared_ptr<Handler*> owner;
  std::any payload;
  /// Whether the value's handler has been seen to give the payload itself for it.
  mutable std::atomic<bool> equals_payload = false;

 private:
  [[noreturn]] static void refuse_empty();
};

}  // namespace rondo
