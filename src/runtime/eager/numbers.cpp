#include "runtime/eager/numbers.hpp"

#include <cmath>
#include <limits>
#include <mutex>
#include <tuple>

#include "actor/float_mode.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "rondo/operand.hpp"
#include "runtime/eager/chain.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// One element. Aligning it to a cache line, as other tensors are, would take as long as a brief op.
template <class T>
class NumberBuffer final : public Buffer {
 public:
  explicit NumberBuffer(T number) noexcept : number_(number) {}

  static Tensor make(T number) {
    NumberBuffer* const buffer = std::make_unique<NumberBuffer>(number).release();
    Tensor tensor =
        buffer->adopt(reinterpret_cast<std::byte*>(&buffer->number_), {dtype_of<T>, {}});
    std::ignore = Buffer::claim(tensor, Holder::state);
    return tensor;
  }

 private:
  void recycle() noexcept override { const std::unique_ptr<NumberBuffer> self(this); }

  T number_;
};

Tensor scalar_of(long double number, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (number != std::trunc(number) || number < Limits::lowest() || number > Limits::max()) {
        refuse("{} cannot hold the number {}; use cast on the value", name_of(dtype),
               static_cast<double>(number));
      }
      return NumberBuffer<T>::make(static_cast<T>(number));
    } else {
      return NumberBuffer<T>::make(static_cast<T>(static_cast<double>(number)));
    }
  });
}

}  // namespace

// A trace must have the same inputs whether or not two of its numbers happen to be equal.
std::shared_ptr<const ValueData> RecentNumbers::value_of(long double number,
                                                         const ValueData& like) {
  if (Tracer::current() == nullptr && has_default_float_mode()) {
    const std::lock_guard lock(lock_);
    for (const Entry& entry : entries_) {
      if (entry.number == number && std::signbit(entry.number) == std::signbit(number) &&
          entry.value)
        return entry.value;
    }
  }
  return add(number, like);
}

std::shared_ptr<const ValueData> RecentNumbers::add(long double number, const ValueData& like) {
  const std::shared_ptr<Engine> engine = like.live_engine();
  const Form& beside = *like.form;
  Tensor scalar = scalar_of(number, beside.types[0].dtype);
  std::shared_ptr<const ValueData> dropped;
  const std::lock_guard lock(lock_);
  if (!form_) {
    for (const Device device : beside.placement.devices()) engine->actor(device);
    form_ = std::make_shared<Form>(*engine, beside.placement,
                                   std::vector(beside.types.size(), scalar.type()));
  }
  Entry& entry = entries_[added_++ % entries_.size()];
  dropped = std::exchange(entry.value, ValueData::literal(*engine, form_, std::move(scalar)));
  // A number that was rounded in another mode must match no later one.
  entry.number = has_default_float_mode() ? number : std::numeric_limits<long double>::quiet_NaN();
  return entry.value;
}

Value detail::number_of(const Operand& operand, const Operand& other, const char* op,
                        const Site& site) try {
  if (other.number) refuse("one of its operands must be a Value, which gives the dtype");
  const ValueData& like = ValueData::of(other.value);
  return ValueData::holding(like.form->numbers.value_of(*operand.number, like));
} catch (const Error& error) {
  throw Error(with_context(fmt::format("{}: {}", to_string(site.source), op), error.status()));
}

}  // namespace rondo
