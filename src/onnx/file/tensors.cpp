#include "onnx/file/tensors.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "files/file_kind.hpp"
#include "onnx/errors.hpp"
#include "onnx/file/model.hpp"

namespace rondo::importing {
namespace {

namespace fs = std::filesystem;

struct NumberedType {
  std::string_view name;
  std::optional<DType> dtype{};
};

// By ONNX's numbers, of which the schema that is installed may know only the first 17.
constexpr std::array<NumberedType, 27> numbered_types{{
    {"undefined"},
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16", DType::u16},
    {"int16", DType::i16},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
}};

std::size_t bytes_of(const TensorType& type) {
  const auto width = static_cast<std::int64_t>(size_of(type.dtype));
  if (type.shape.count() > max_tensor_bytes / width)
    throw Error(Code::resource_exhausted, to_string(type) + " is past the limit for one tensor");
  return static_cast<std::size_t>(type.shape.count() * width);
}

std::size_t parse_bytes(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  std::size_t number = 0;
  const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc{} || stop != text.data() + text.size())
    refuse("the {} of its external data is \"{}\", which is no number of bytes", entry.key(), text);
  return number;
}

// Links are followed first, so that none can lead out of the folder.
fs::path resolve_inside(const fs::path& folder, const std::string& location) {
  const auto refuse_outside = [&] {
    refuse("the external data \"{}\" is outside the model's folder; copy it there, with no link",
           location);
  };
  if (location.empty() || location.find('\0') != std::string::npos)
    refuse("its external data has no usable location");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") refuse_outside();
  std::error_code problem;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, problem);
  fs::path file = problem ? fs::path() : fs::canonical(root / location, problem);
  if (problem) {
    throw Error(Code::not_found, fmt::format("cannot read the external data \"{}\": {}",
                                             (folder / location).string(), problem.message()));
  }
  if (std::ranges::mismatch(root, file).in1 != root.end()) refuse_outside();
  return file;
}

Tensor read_external(const onnx::TensorProto& proto, const TensorType& type, const fs::path& folder,
                     ModelFiles& files) {
  std::string location;
  std::size_t offset = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_bytes(entry);
    if (entry.key() == "length" && parse_bytes(entry) != bytes_of(type)) {
      refuse("its external data has {} bytes, but {} takes {}", entry.value(), to_string(type),
             bytes_of(type));
    }
  }
  const fs::path file = resolve_inside(folder, location);
  refuse_wrong_kind(file, FileRole::any_contents, fmt::format("\"{}\"", file.string()));
  return files.read(file, offset, type);
}

Tensor from_raw_bytes(const std::string& raw, const TensorType& type) {
  if (raw.size() != bytes_of(type))
    refuse("it has {} bytes, but {} takes {}", raw.size(), to_string(type), bytes_of(type));
  Tensor tensor(type.dtype, type.shape);
  if (type.dtype == DType::boolean) {
    std::ranges::transform(raw, tensor.mutable_elements<bool>().begin(),
                           [](char byte) { return byte != 0; });
  } else if (!raw.empty()) {
    std::memcpy(tensor.mutable_data(), raw.data(), raw.size());
  }
  return tensor;
}

template <class T, class Field>
Tensor from_field(const Field& field, const TensorType& type) {
  if (field.size() != type.shape.count())
    refuse("it has {} elements, but is declared as {}", field.size(), to_string(type));
  Tensor tensor(type.dtype, type.shape);
  std::ranges::transform(field, tensor.mutable_elements<T>().begin(), [](auto stored) {
    T element{};
    if constexpr (std::is_class_v<T>) {
      element.bits = static_cast<std::uint16_t>(stored);
    } else {
      element = static_cast<T>(stored);
    }
    return element;
  });
  return tensor;
}

Tensor from_typed_field(const onnx::TensorProto& proto, const TensorType& type) {
  return visit_dtype(type.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, float>) {
      return from_field<T>(proto.float_data(), type);
    } else if constexpr (std::is_same_v<T, double>) {
      return from_field<T>(proto.double_data(), type);
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      return from_field<T>(proto.int64_data(), type);
    } else if constexpr (std::is_unsigned_v<T> && sizeof(T) >= 4) {
      return from_field<T>(proto.uint64_data(), type);
    } else {
      return from_field<T>(proto.int32_data(), type);
    }
  });
}

}  // namespace

DType dtype_numbered(std::int64_t number) {
  if (number < 0 || number >= std::ssize(numbered_types))
    unsupported("the element type numbered {}", number);
  const NumberedType& type = numbered_types[static_cast<std::size_t>(number)];
  if (!type.dtype) unsupported("the element type {}", type.name);
  return *type.dtype;
}

Tensor take_tensor(onnx::TensorProto& proto, const fs::path& folder, ModelFiles& files) {
  TensorType type{dtype_numbered(proto.data_type()), {}};
  for (const std::int64_t extent : proto.dims()) {
    if (extent < 0) refuse("it has an extent of {}", extent);
    type.shape.push_back(extent);
  }
  if (proto.has_segment()) unsupported("a tensor in segments");
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return read_external(proto, type, folder, files);
  if (!proto.has_raw_data()) return from_typed_field(proto, type);
  const std::string raw = std::move(*proto.mutable_raw_data());
  return from_raw_bytes(raw, type);
}

}  // namespace rondo::importing
