#include "value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "random.hpp"

namespace rondo::stress {
namespace {

// Integers wrap, and floats round.
double fit(DType dtype, double number) {
  switch (dtype) {
    case DType::u8:
      return static_cast<std::uint8_t>(static_cast<std::int64_t>(number));
    case DType::i32:
      return static_cast<std::int32_t>(static_cast<std::int64_t>(number));
    case DType::f16:
      return static_cast<float>(F16(number));
    case DType::f32:
      return static_cast<float>(number);
    default:
      return number;
  }
}

double combine(std::string_view reduce, DType dtype, double left, double right) {
  if (reduce == "sum" || reduce == "mean") return fit(dtype, left + right);
  if (reduce == "min") return std::min(left, right);
  if (reduce == "max") return std::max(left, right);
  // Only integers are multiplied. The low half of the product is all that either dtype keeps.
  return fit(dtype, static_cast<std::uint32_t>(static_cast<std::int64_t>(left) *
                                               static_cast<std::int64_t>(right)));
}

Value reduction(std::span<const Contribution> members) {
  const std::string_view reduce = members[0].node->terms.reduce;
  Value total = *members[0].input;
  const DType dtype = total.type.dtype;
  const DType wide = dtype == DType::f16 ? DType::f32 : dtype;
  const double divisor = reduce == "mean" ? static_cast<double>(members.size()) : 1;
  for (std::size_t index = 0; index < total.elements.size(); ++index) {
    double& element = total.elements[index];
    for (const Contribution& member : members.subspan(1))
      element = combine(reduce, wide, element, member.input->elements[index]);
    element = fit(dtype, fit(wide, element / divisor));
  }
  return total;
}

std::vector<std::int64_t> even_lengths(std::int64_t rows, std::size_t ranks) {
  std::vector<std::int64_t> lengths(ranks, rows / std::int64_t(ranks));
  for (std::int64_t rank = 0; rank < rows % std::int64_t(ranks); ++rank) ++lengths[rank];
  return lengths;
}

// Cuts `whole` along its rows, and puts each part at the end of the result of that rank.
void deal(const Value& whole, const std::vector<std::int64_t>& lengths,
          std::vector<Value>& results) {
  auto next = whole.elements.begin();
  for (std::size_t rank = 0; rank < lengths.size(); ++rank) {
    const std::int64_t count = lengths[rank] * whole.type.width;
    results[rank].type.rows += lengths[rank];
    results[rank].elements.insert(results[rank].elements.end(), next, next + count);
    next += count;
  }
}

Value shifted(std::span<const Contribution> members, std::size_t rank) {
  const Terms& terms = members[0].node->terms;
  const std::int64_t ranks = std::ssize(members);
  const std::int64_t source = std::int64_t(rank) - terms.offset;
  if (!terms.wrap && (source < 0 || source >= ranks)) return filled(members[0].input->type, 0);
  return *members[(source % ranks + ranks) % ranks].input;
}

template <class T>
double to_double(T element) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(element);
  } else {
    return static_cast<double>(element);
  }
}

}  // namespace

Value filled(const Type& type, double element) {
  return {type, std::vector(static_cast<std::size_t>(type.rows * type.width), element)};
}

// From the lowest bit up: 3 of the step, 3 of the device and 13 of the element. So a sum over all
// devices is exact in f32, in any order. The narrow dtypes get a remainder of that.
Value payload(const Operation& node, std::size_t rank, int device, std::int64_t step) {
  Value value = filled({node.type.dtype, node.rows[rank], node.type.width}, 0);
  const bool is_narrow = size_of(node.type.dtype) < 4;
  for (std::size_t index = 0; index < value.elements.size(); ++index) {
    const std::size_t code = step_count * (device + most_devices * ((index + 97 * node.id) % 8191));
    value.elements[index] = static_cast<double>((is_narrow ? code % 241 : code) + step);
  }
  return value;
}

std::vector<std::int64_t> uneven_lengths(const Operation& node, std::size_t rank,
                                         std::size_t ranks) {
  Random random(mix(node.id, rank));
  std::vector<std::int64_t> lengths(ranks, node.rows[rank]);
  for (std::size_t cut = 1; cut < ranks; ++cut) lengths[cut] = random.between(0, node.rows[rank]);
  std::ranges::sort(lengths);
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

Value sum(const Value& left, const Value& right) {
  Value total = left;
  for (std::size_t index = 0; index < total.elements.size(); ++index)
    total.elements[index] = fit(total.type.dtype, left.elements[index] + right.elements[index]);
  return total;
}

bool agree(std::span<const Contribution> members) {
  const Operation& first = *members[0].node;
  const Type& wanted = members[0].input->type;
  const bool rows_may_differ = first.op == Op::all_gather || first.op == Op::all_to_all;
  return std::ranges::all_of(members, [&](const Contribution& member) {
    const Type& type = member.input->type;
    const bool shape_fits =
        first.op == Op::barrier ||
        (type.width == wanted.width && (rows_may_differ || type.rows == wanted.rows));
    return member.node->op == first.op && member.node->terms == first.terms &&
           type.dtype == wanted.dtype && shape_fits;
  });
}

std::vector<Value> collective_results(std::span<const Contribution> members) {
  const Operation& first = *members[0].node;
  const Type& type = members[0].input->type;
  const std::size_t ranks = members.size();
  std::vector<Value> results(ranks, {{type.dtype, 0, type.width}});
  switch (first.op) {
    case Op::all_reduce:
      std::ranges::fill(results, reduction(members));
      break;
    case Op::broadcast:
      std::ranges::fill(results, *members[first.terms.root].input);
      break;
    case Op::all_gather:
      for (const Contribution& member : members)
        deal(*member.input, {member.input->type.rows}, results);
      std::fill(results.begin() + 1, results.end(), results[0]);
      break;
    case Op::reduce_scatter:
      deal(reduction(members), even_lengths(type.rows, ranks), results);
      break;
    case Op::all_to_all:
      for (const auto& [node, rank, input] : members) {
        deal(*input,
             node->rows.empty() ? even_lengths(input->type.rows, ranks)
                                : uneven_lengths(*node, rank, ranks),
             results);
      }
      break;
    default:
      for (std::size_t rank = 0; rank < ranks; ++rank)
        results[rank] = first.op == Op::shift ? shifted(members, rank) : *members[rank].input;
  }
  return results;
}

Tensor to_tensor(const Value& value) {
  Tensor tensor(value.type.dtype, {value.type.rows, value.type.width});
  visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    std::ranges::transform(value.elements, tensor.mutable_elements<T>().begin(),
                           [](double element) { return static_cast<T>(element); });
  });
  return tensor;
}

std::optional<std::string> difference(const Value& expected, const Tensor& given) {
  const TensorType type{expected.type.dtype, {expected.type.rows, expected.type.width}};
  if (!given || given.type() != type) {
    return fmt::format("it is {}, not {}", given ? to_string(given.type()) : "nothing",
                       to_string(type));
  }
  return visit_dtype(type.dtype, [&]<class T>(std::type_identity<T>) -> std::optional<std::string> {
    const std::span<const T> elements = given.elements<T>();
    for (std::size_t index = 0; index < elements.size(); ++index) {
      const double element = to_double(elements[index]);
      if (element == expected.elements[index]) continue;
      return fmt::format("element {} of {} is {}, not {}", index, to_string(type), element,
                         expected.elements[index]);
    }
    return std::nullopt;
  });
}

}  // namespace rondo::stress
