#include "c/boundary.hpp"

#include <algorithm>
#include <cstring>

namespace rondo::c {
namespace {

static_assert(mirrors(RONDO_OK, Code::ok) &&
              mirrors(RONDO_INVALID_ARGUMENT, Code::invalid_argument) &&
              mirrors(RONDO_NOT_FOUND, Code::not_found) &&
              mirrors(RONDO_FAILED_PRECONDITION, Code::failed_precondition) &&
              mirrors(RONDO_OUT_OF_RANGE, Code::out_of_range) &&
              mirrors(RONDO_DEADLOCK, Code::deadlock) &&
              mirrors(RONDO_DEADLINE_EXCEEDED, Code::deadline_exceeded) &&
              mirrors(RONDO_CANCELLED, Code::cancelled) &&
              mirrors(RONDO_RESOURCE_EXHAUSTED, Code::resource_exhausted) &&
              mirrors(RONDO_UNAVAILABLE, Code::unavailable) &&
              mirrors(RONDO_UNIMPLEMENTED, Code::unimplemented) &&
              mirrors(RONDO_INTERNAL, Code::internal));

// A size past this was never set.
constexpr std::size_t most_struct_bytes = 4096;

const Handle& base_of(const void* handle) noexcept { return *static_cast<const Handle*>(handle); }

bool has_type(const void* handle, const std::type_info& type) noexcept {
  const Handle& base = base_of(handle);
  return typeid(base) == type;
}

// The message is short enough for a string to hold in itself.
rondo_error* out_of_memory() noexcept {
  static rondo_error error(Code::resource_exhausted, "out of memory");
  rondo_retain(&error);
  return &error;
}

}  // namespace

rondo_error* guarded(FunctionRef<void()> action, const char* function) noexcept try {
  Status status;
  try {
    action();
    return nullptr;
  } catch (const Misuse& misuse) {
    status = with_context(function, misuse.status());
  } catch (...) {
    status = caught_status();
  }
  return make<rondo_error>(status).release();
} catch (...) {
  return out_of_memory();
}

void rethrow(rondo_error* error) {
  if (error == nullptr) return;
  const Reference<rondo_error> taken(&given(error, "what a callback returned"));
  throw Error(taken->status());
}

void check_given(bool is_given, std::string_view name) {
  if (!is_given) throw Misuse("{} is null; it must be given", name);
}

void check_handle(const void* handle, const std::type_info& type, std::string_view type_name,
                  std::string_view name) {
  if (handle == nullptr) throw Misuse("{} is null; give it a {}", name, type_name);
  if (!has_type(handle, type))
    throw Misuse("{} is a {}; give it a {}", name, base_of(handle).type_name, type_name);
}

void check_constant(std::int64_t constant, std::int64_t last, std::string_view name) {
  if (constant < 0 || constant > last) {
    throw Misuse("{} is {}; give one of its constants in rondo.h, which go up to {}", name,
                 constant, last);
  }
}

std::size_t checked_size(const void* sized, std::string_view name) {
  const std::size_t size = *static_cast<const std::size_t*>(sized);
  if (size == 0 || size % sizeof(std::size_t) != 0 || size > most_struct_bytes)
    throw Misuse("{}.size is {}; set it to the struct's sizeof", name, size);
  return size;
}

void read_sized(const void* sized, std::span<std::byte> into, std::string_view name) {
  const std::span bytes(static_cast<const std::byte*>(sized), checked_size(sized, name));
  const std::size_t shared = std::min(bytes.size(), into.size());
  if (std::ranges::any_of(bytes.subspan(shared), [](std::byte at) { return at != std::byte(); })) {
    fail(Code::unimplemented, "{} sets a member that Rondo {} lacks; link a later version", name,
         rondo_version());
  }
  std::memcpy(into.data(), sized, shared);
}

}  // namespace rondo::c

using namespace rondo::c;

rondo_error::rondo_error(const rondo::Status& failure)
    : rondo_error(failure.code(), failure.message()) {
  const std::span<const std::size_t> ranks = failure.lost_ranks();
  if (rondo::is_loss(failure)) lost_ranks.emplace(ranks.begin(), ranks.end());
}

rondo::Status rondo_error::status() const {
  const rondo::Status plain(code, message);
  return lost_ranks ? rondo::loss_of(plain, *lost_ranks) : plain;
}

void rondo_retain(const void* handle) {
  // Relaxed: the caller's reference keeps it alive, and nothing is published here.
  if (handle != nullptr) base_of(handle).references.fetch_add(1, std::memory_order_relaxed);
}

void rondo_release(const void* handle) {
  // Pairs with itself: every use of the handle comes before its end.
  if (handle != nullptr && base_of(handle).references.fetch_sub(1, std::memory_order_acq_rel) == 1)
    delete &base_of(handle);
}

rondo_error* rondo_error_create(rondo_code code, const char* message) {
  return guarded([&] {
    if (code == RONDO_OK) throw Misuse("code is RONDO_OK; for success, return null");
    throw rondo::Error(enumerator(code, rondo::Code::internal, "code"), text(message, "message"));
  });
}

rondo_code rondo_error_code(const rondo_error* error) {
  if (error == nullptr) return RONDO_OK;
  return has_type(error, typeid(rondo_error)) ? static_cast<rondo_code>(error->code)
                                              : RONDO_INVALID_ARGUMENT;
}

const char* rondo_error_message(const rondo_error* error) {
  if (error == nullptr) return "";
  return has_type(error, typeid(rondo_error))
             ? error->message.c_str()
             : "rondo_error_message: error is another handle; give it a rondo_error";
}

size_t rondo_error_lost_ranks(const rondo_error* error, const size_t** ranks) {
  std::span<const std::size_t> lost;
  if (error != nullptr && has_type(error, typeid(rondo_error)) && error->lost_ranks)
    lost = *error->lost_ranks;
  tell(ranks, lost.data());
  return lost.size();
}
