// Einsum, as a chain of matrix products from left to right.
#include <algorithm>
#include <cctype>
#include <string>

#include "onnx/translators/families.hpp"

namespace rondo::importing {
namespace {

/// A tensor with a label for each axis. The axes of an ellipsis count down to `last_of_ellipsis`.
struct Labelled {
  Term term;
  std::string labels;
};

constexpr char last_of_ellipsis = '0';

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

// The letters of `labels` that are among `others`, or that are not.
std::string labels_where(std::string labels, std::string_view others, bool are_among) {
  std::erase_if(labels, [&](char label) { return has_label(others, label) != are_among; });
  return labels;
}

std::string spelt_out(std::string text, std::int64_t ellipsis_axes) {
  const std::size_t at = text.find("...");
  if (at != std::string::npos) text.erase(at, 3);
  if (!std::ranges::all_of(text, [](unsigned char each) { return std::isalpha(each) != 0; }))
    refuse("its equation has \"{}\", which is not letters and one ellipsis", text);
  for (std::int64_t axis = 0; at != std::string::npos && axis < ellipsis_axes; ++axis)
    text.insert(at, 1, static_cast<char>(last_of_ellipsis + axis));
  return text;
}

Integers axes_labelled(const Labelled& x, std::string_view labels) {
  Integers axes;
  for (const char label : labels) axes.push_back(static_cast<std::int64_t>(x.labels.find(label)));
  return axes;
}

// A label that an operand has twice takes the diagonal of those axes.
Labelled with_distinct_labels(Labelled x) {
  for (std::size_t last = x.labels.size(); last-- > 0;) {
    const auto first = static_cast<std::int64_t>(x.labels.find(x.labels[last]));
    const auto again = static_cast<std::int64_t>(last);
    if (first == again) continue;
    const Term rows = positions(x.term, first);
    const Term is_on_diagonal = equal(rows, positions(x.term, again));
    x.term = reduce("ReduceSum", where(is_on_diagonal, x.term, number(x.term, 0)), {again}, false);
    x.labels.erase(last, 1);
  }
  return x;
}

Labelled summed_to(const Labelled& x, std::string_view kept) {
  const Integers axes = axes_labelled(x, labels_where(x.labels, kept, false));
  return {reduce("ReduceSum", x.term, axes, false), labels_where(x.labels, kept, true)};
}

// `later` has the labels that the remaining operands and the result need.
Labelled contract(const Labelled& first, const Labelled& second, const std::string& later) {
  const Labelled left = summed_to(first, second.labels + later);
  const Labelled right = summed_to(second, left.labels + later);
  const std::string shared = labels_where(left.labels, right.labels, true);
  const std::string batch = labels_where(shared, later, true);
  const std::string inner = labels_where(shared, later, false);
  const std::string rows = labels_where(left.labels, shared, false);
  const std::string columns = labels_where(right.labels, shared, false);

  const Term a = transpose(left.term, axes_labelled(left, batch + rows + inner));
  const Term b = transpose(right.term, axes_labelled(right, batch + inner + columns));
  const std::int64_t stack = std::ssize(batch);
  const auto as_matrices = [&](const Term& x, std::int64_t middle) {
    return reshape_to(
        x, {extents(x, 0, stack), count_of(x, stack, middle), count_of(x, middle, x.rank())});
  };
  const std::int64_t rows_end = stack + std::ssize(rows);
  const std::int64_t inner_end = stack + std::ssize(inner);
  const Term product = apply_op("MatMul", {as_matrices(a, rows_end), as_matrices(b, inner_end)});
  return {reshape_to(product, {extents(product, 0, stack), extents(a, stack, rows_end),
                               extents(b, inner_end, b.rank())}),
          batch + rows + columns};
}

// With no arrow, the result has the ellipsis and then the labels that occur once, in order.
std::string implicit_result(std::string all_inputs) {
  const std::string given = all_inputs;
  std::erase_if(all_inputs, [&](char each) {
    return each == ',' || each == '.' || std::ranges::count(given, each) > 1;
  });
  std::ranges::sort(all_inputs);
  return "..." + all_inputs;
}

Term einsum(Call& call) {
  const auto* const given = call.find<std::string>("equation");
  if (given == nullptr) refuse("attribute \"equation\" is missing");
  constexpr std::size_t longest_equation = 4096;
  if (given->size() > longest_equation) unsupported("an equation of {} letters", given->size());
  std::string equation = *given;
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string all_inputs = equation.substr(0, arrow);
  if (std::ranges::count(all_inputs, ',') + 1 != static_cast<std::int64_t>(call.input_count()))
    refuse("its equation \"{}\" is not for {} inputs", equation, call.input_count());

  std::vector<Labelled> operands;
  std::int64_t widest_ellipsis = 0;
  for (std::size_t begin = 0; operands.size() < call.input_count();) {
    const std::string text = all_inputs.substr(begin, all_inputs.find(',', begin) - begin);
    begin += text.size() + 1;
    const Term x = call.input(operands.size());
    const std::int64_t unnamed = x.rank() - std::ssize(spelt_out(text, 0));
    const std::string labels = spelt_out(text, unnamed);
    if (std::ssize(labels) != x.rank()) refuse("\"{}\" does not fit {}", text, to_string(x.type()));
    widest_ellipsis = std::max(widest_ellipsis, unnamed);
    operands.push_back(with_distinct_labels({x, labels}));
  }
  const std::string wanted = spelt_out(
      arrow != std::string::npos ? equation.substr(arrow + 2) : implicit_result(all_inputs),
      widest_ellipsis);

  Labelled result = operands[0];
  for (std::size_t next = 1; next < operands.size(); ++next) {
    std::string later = wanted;
    for (std::size_t rest = next + 1; rest < operands.size(); ++rest)
      later += operands[rest].labels;
    result = contract(result, operands[next], later);
  }
  result = summed_to(result, wanted);
  if (!std::ranges::is_permutation(result.labels, wanted))
    refuse("the result of \"{}\" has a label twice, or one that no input has", equation);
  return transpose(result.term, axes_labelled(result, wanted));
}

}  // namespace

void add_einsum_translators(Translators& all) { all["Einsum"] = one_output(einsum); }

}  // namespace rondo::importing
