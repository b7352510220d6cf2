// Windows and Fourier transforms. A transform is a product with a matrix, so it suits short frames.
#include <numbers>

#include "onnx/translators/families.hpp"

namespace rondo::importing {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

Term cosine_window(Call& call, double constant, double first, double second) {
  const Term size = cast(call.input(0), DType::i64);
  const Term period = cast(size, DType::f64) - (call.flag("periodic", true) ? 0 : 1);
  const Term angles = cast(iota(size), DType::f64) * full_turn / period;
  const Term main_lobe = apply_op("Cos", {angles}) * -first + constant;
  const Term window = main_lobe + apply_op("Cos", {angles * 2}) * second;
  return cast(window, call.dtype("output_datatype", DType::f32));
}

// Before opset 29 the coefficients are 25/46 and 21/46.
Term hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.number("alpha", 0.54), call.number("beta", 0.46), 0);
}

// The transform sums in f64, since the terms of a small coefficient nearly cancel. `x` has its
// samples along the last axis but one, and along the last their one or two parts.
Term fourier_transform(const Term& x, const Term& length, bool is_one_sided, bool is_inverse) {
  const std::int64_t parts = x.fixed_extent(-1);
  if (parts != 1 && parts != 2) refuse("the last axis of {} must be 1 or 2", to_string(x.type()));
  const Term samples =
      apply_op("Slice", {cast(x, DType::f64), list(x, {0}), length}, {{"axes", Integers{-2}}});
  const Term times = positions(samples, -2);
  const Term phases =
      apply_op("Mod", {times * iota(is_one_sided ? length / 2 + 1 : length), length});
  const Term period = cast(length, DType::f64);
  const Term angles = cast(phases, DType::f64) * (is_inverse ? full_turn : -full_turn) / period;
  const auto transform = [&](std::int64_t part, const char* function) {
    const Term waves = apply_op(function, {angles});
    const Term matrix = is_inverse ? waves / period : waves;
    return unsqueeze(apply_op("MatMul", {pick(samples, -1, part), matrix}), {-1});
  };
  Terms result{transform(0, "Cos"), transform(0, "Sin")};
  if (parts == 2) result = {result[0] - transform(1, "Sin"), result[1] + transform(1, "Cos")};
  return cast(concat(result, -1), x.dtype());
}

Term as_length(const Term& count) { return reshape(cast(count, DType::i64), {1}); }

Term dft(Call& call) {
  const Term x = call.input(0);
  std::int64_t axis = call.integer("axis", call.opset() < 20 ? 1 : -2);
  if (const Tensor given = call.constant_input(2)) axis = integers_in(given.reshaped({}))[0];
  if (x.axis(axis) == x.rank() - 1) refuse("the last axis holds the parts, and not the samples");
  const bool is_one_sided = call.flag("onesided");
  const bool is_inverse = call.flag("inverse");
  if (is_one_sided && is_inverse) unsupported("a one-sided inverse transform");
  const Term given = call.optional_input(1);
  const Term length = given ? as_length(given) : extent_of(x, axis);
  return move_axis(fourier_transform(move_axis(x, axis, -2), length, is_one_sided, is_inverse), -2,
                   axis);
}

Term stft(Call& call) {
  const Term signal = call.input(0);
  const Term step = as_length(call.input(1));
  const Term window = call.optional_input(2);
  const Term given = call.optional_input(3);
  if (!window && !given) unsupported("a transform with neither a window nor a frame length");
  const Term length = window ? extent_of(window, 0) : as_length(given);
  const Term starts = iota((extent_of(signal, 1) - length) / step + 1) * step;
  Term frames = gather(signal, unsqueeze(starts, {1}) + iota(length), 1);
  if (window) frames = frames * unsqueeze(window, {1});
  return fourier_transform(frames, length, call.flag("onesided", true), false);
}

}  // namespace

void add_signal_translators(Translators& all) {
  all["HannWindow"] = one_output([](Call& call) { return cosine_window(call, 0.5, 0.5, 0); });
  all["BlackmanWindow"] =
      one_output([](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); });
  all["HammingWindow"] = one_output(hamming_window);
  all["DFT"] = one_output(dft);
  all["STFT"] = one_output(stft);
}

}  // namespace rondo::importing
