// Attention and RotaryEmbedding. ONNX has heads before positions, and Rondo after them.
#include <limits>

#include "onnx/translators/families.hpp"

namespace rondo::importing {
namespace {

Term swap_heads(const Term& x) { return transpose(x, {0, 2, 1, 3}); }

// With 3 axes, the heads lie side by side along the last.
Term with_heads_third(Call& call, const Term& x, const char* heads_attribute) {
  if (x.rank() == 3) return reshape(x, {0, 0, call.integer(heads_attribute), -1});
  call.ignore({heads_attribute});
  return swap_heads(x);
}

Term in_layout_of(const Term& input, const Term& result) {
  return input.rank() == 3 ? reshape(result, {0, 0, -1}) : swap_heads(result);
}

Term minus_infinity(const Term& like) {
  return number(like, -std::numeric_limits<double>::infinity());
}

// The mask as floats to add. A mask that has too few keys hides the rest.
Term additive_mask(Call& call, const Term& q, const Term& k) {
  Term mask = call.optional_input(3);
  if (!mask) return {};
  const Term hidden = minus_infinity(q);
  mask = mask.dtype() == DType::boolean ? where(mask, number(q, 0), hidden) : cast(mask, q.dtype());
  if (call.opset() < 24 || mask.rank() == 0 || symbols_of(mask).back() == symbols_of(k)[1])
    return mask;
  const Term missing = extent_of(k, 1) - extent_of(mask, -1);
  return concat({mask, expand(hidden, concat({extents(mask, 0, -1), missing}, 0))}, -1);
}

// Adds what `is_causal`, the windows and the lengths of padded keys hide.
Term with_hidden_keys(Call& call, Term mask, const Term& q, const Term& k) {
  const auto hide = [&](const Term& is_hidden) {
    mask = where(is_hidden, minus_infinity(q), mask ? mask : number(q, 0));
  };
  const Term keys = iota(extent_of(k, 1));
  Term queries = unsqueeze(iota(extent_of(q, 1)), {1});
  if (const Term past = call.optional_input(4)) queries = queries + extent_of(past, 2);
  if (const Term given = call.optional_input(6)) {
    const Term lengths = along_axis(given, 0, 4);
    queries = queries + lengths - extent_of(q, 1);
    hide(negation(less(keys, lengths)));
  }
  if (call.flag("is_causal")) hide(less(queries, keys));
  if (const std::int64_t reach = call.integer("left_window_size", -1); reach >= 0)
    hide(less(index(q, reach), queries - keys));
  if (const std::int64_t reach = call.integer("right_window_size", -1); reach >= 0)
    hide(less(index(q, reach), keys - queries));
  return mask;
}

Terms attention(Call& call) {
  // Rondo's takes its softmax in f32 at least.
  call.ignore({"softmax_precision", "qk_matmul_output_mode"});
  const Term q = with_heads_third(call, call.input(0), "q_num_heads");
  const auto with_past = [&](std::size_t place) {
    const Term fresh = with_heads_third(call, call.input(place), "kv_num_heads");
    const Term past = call.optional_input(place + 3);
    return past ? concat({swap_heads(past), fresh}, 1) : fresh;
  };
  const Term k = with_past(1);
  const Term v = with_past(2);
  Terms inputs{q, k, v};
  if (const Term mask = with_hidden_keys(call, additive_mask(call, q, k), q, k))
    inputs.push_back(mask);
  Attributes attributes{{"softcap", call.number("softcap", 0)}};
  if (const auto* const scale = call.find<double>("scale")) attributes.set("scale", *scale);
  return {in_layout_of(call.input(0), apply_op("Attention", inputs, attributes)), swap_heads(k),
          swap_heads(v)};
}

Term rotary_embedding(Call& call) {
  const Term x = with_heads_third(call, call.input(0), "num_heads");
  const Term places = call.optional_input(3);
  const auto table = [&](std::size_t place) {
    const Term all = frozen(call.input(place));
    return unsqueeze(places ? gather(all, places, 0) : all, {2});
  };
  const Terms inputs{x, table(1), table(2)};
  const std::int64_t given = call.integer("rotary_embedding_dim", 0);
  const std::int64_t turned = given != 0 ? given : x.fixed_extent(-1);
  if (inputs[1].fixed_extent(-1) != turned / 2)
    refuse("it turns {} elements, but has {} angles", turned, inputs[1].extent(-1));
  const Attributes attributes{{"interleaved", call.flag("interleaved")}};
  return in_layout_of(call.input(0), apply_op("RotaryEmbedding", inputs, attributes));
}

}  // namespace

void add_transformer_translators(Translators& all) {
  all["Attention"] = {attention, 23};
  all["RotaryEmbedding"] = one_output(rotary_embedding, 23);
}

}  // namespace rondo::importing
