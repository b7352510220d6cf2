// What every function of the C API does on the way in and out: it checks pointers, counts
// references, and turns exceptions into errors.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/rondo.h"

namespace rondo::c {

/// A mistake in a C function's own arguments. Its message gets that function's name.
class Misuse final : public Error {
 public:
  template <class... Arguments>
  explicit Misuse(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Error(Code::invalid_argument, fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// Gives what `action` throws, or null.
rondo_error* guarded(FunctionRef<void()> action,
                     const char* function = __builtin_FUNCTION()) noexcept;

/// Takes over what a callback gave, and throws it unless it is null.
void rethrow(rondo_error* error);

/// The only base of each handle, which therefore has its address.
struct Handle {
  explicit Handle(const char* type) noexcept : type_name(type) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  virtual ~Handle() = default;

  const char* const type_name;
  mutable std::atomic<std::size_t> references = 1;
};

struct Release {
  void operator()(const void* handle) const noexcept { rondo_release(handle); }
};
template <class T>
using Reference = std::unique_ptr<T, Release>;

template <class T, class... Arguments>
Reference<T> make(Arguments&&... arguments) {
  return Reference<T>(new T(std::forward<Arguments>(arguments)...));
}

void check_given(bool is_given, std::string_view name);
void check_handle(const void* handle, const std::type_info& type, std::string_view type_name,
                  std::string_view name);

/// `name` is the parameter's, for the message. A handle is checked for its type too.
template <class T>
T& given(T* pointer, std::string_view name) {
  if constexpr (std::is_base_of_v<Handle, T>) {
    check_handle(pointer, typeid(T), T::name, name);
  } else {
    check_given(pointer != nullptr, name);
  }
  return *pointer;
}

template <class T>
Reference<T> retained(T* handle, std::string_view name) {
  rondo_retain(&given(handle, name));
  return Reference<T>(handle);
}

template <class T>
std::span<T> list(T* first, std::size_t count, std::string_view name) {
  if (first == nullptr && count != 0) throw Misuse("{} is null, but should hold {}", name, count);
  return {first, count};
}

inline const char* text(const char* characters, std::string_view name) {
  return &given(characters, name);
}

void check_constant(std::int64_t constant, std::int64_t last, std::string_view name);

/// For an enum whose C constants count from 0 as it does.
template <class Enum>
Enum enumerator(std::int64_t constant, Enum last, std::string_view name) {
  check_constant(constant, static_cast<std::int64_t>(last), name);
  return static_cast<Enum>(constant);
}

template <class Enum>
constexpr bool mirrors(int constant, Enum enumerator) {
  return constant == static_cast<int>(enumerator);
}

/// The `size` with which a struct starts, once it is seen to be one.
std::size_t checked_size(const void* sized, std::string_view name);
void read_sized(const void* sized, std::span<std::byte> into, std::string_view name);

/// A struct as this version has it, from a caller that may be older or newer. Null gives zeros.
template <class T>
T sized(const T* theirs, std::string_view name) {
  static_assert(sizeof(T) % sizeof(std::size_t) == 0 && offsetof(T, size) == 0);
  T ours{};
  if (theirs != nullptr) read_sized(theirs, std::as_writable_bytes(std::span(&ours, 1)), name);
  return ours;
}

/// For the outputs of an `inspect` function.
template <class T>
void tell(T* output, const std::type_identity_t<T>& value) noexcept {
  if (output != nullptr) *output = value;
}

/// The host's data. Its cleanup is set last, so that a function that fails takes nothing over.
struct HostData {
  explicit HostData(void* given) noexcept : data(given) {}
  HostData(const HostData&) = delete;
  HostData& operator=(const HostData&) = delete;
  ~HostData() {
    if (cleanup != nullptr) cleanup(data);
  }

  void* data;
  rondo_cleanup cleanup = nullptr;
};

/// References as the array that C reads or fills. A place may be null.
template <class T>
class References {
 public:
  explicit References(std::size_t count = 0) : handles_(count) {}
  template <class Content>
  explicit References(const std::vector<Content>& contents) : References(contents.size()) {
    for (std::size_t at = 0; at < size(); ++at) handles_[at] = make<T>(contents[at]).release();
  }
  References(References&&) noexcept = default;
  References& operator=(References other) noexcept {
    handles_.swap(other.handles_);
    return *this;
  }
  ~References() {
    for (T* handle : handles_) rondo_release(handle);
  }

  [[nodiscard]] T** data() noexcept { return handles_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return handles_.size(); }

  /// `outputs` has room for them all.
  void hand_over(T** outputs) && noexcept {
    for (T*& handle : handles_) *outputs++ = std::exchange(handle, nullptr);
  }

 private:
  std::vector<T*> handles_;
};

/// Calls `visit` with what each handle of an array holds.
template <class T, class Visit>
void for_each_content(T* const* handles, std::size_t count, std::string_view name,
                      const Visit& visit) {
  for (T* const& handle : list(handles, count, name)) {
    if (handle == nullptr)
      throw Misuse("{}[{}] is null; give it a {}", name, &handle - handles, T::name);
    visit(given(handle, name).content);
  }
}

/// What the handles of an array hold.
template <class T>
auto contents(T* const* handles, std::size_t count, std::string_view name) {
  std::vector<std::remove_const_t<decltype(T::content)>> all;
  for_each_content(handles, count, name, [&](const auto& content) { all.push_back(content); });
  return all;
}

}  // namespace rondo::c

struct rondo_error final : rondo::c::Handle {
  static constexpr const char* name = "rondo_error";
  rondo_error(rondo::Code why, std::string words)
      : Handle(name), code(why), message(std::move(words)) {}
  explicit rondo_error(const rondo::Status& failure);

  /// A failure of its own each time.
  [[nodiscard]] rondo::Status status() const;

  const rondo::Code code;
  const std::string message;
  /// Set if the failure is a loss.
  std::optional<std::vector<std::size_t>> lost_ranks;
};
