// The safetensors format: the length of a header as 8 bytes, the header as JSON, and then the
// tensors' elements with no gap. Numbers are little-endian.
#pragma once

#include <array>
#include <bit>
#include <filesystem>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "core/split.hpp"
#include "files/atomic_file.hpp"
#include "files/mapped_files.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

static_assert(std::endian::native == std::endian::little);

/// The limit of the format's own reader.
inline constexpr std::size_t max_safetensors_header = 100'000'000;
inline constexpr std::string_view safetensors_metadata_key = "__metadata__";
/// In the order of `all_dtypes`.
inline constexpr std::array<std::string_view, all_dtypes.size()> safetensors_dtypes{
    "F16", "BF16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};

struct TensorFile {
  std::map<std::string, Tensor> tensors{};
  std::map<std::string, std::string> metadata{};
};

using TakeBytes = FunctionRef<void(std::span<const std::byte>)>;
/// Gives a tensor's bytes to `take` in order, in any number of pieces. So a file can be written, or
/// summed, from tensors that only stand in for those of their type.
using TensorBytes =
    FunctionRef<void(const std::string& name, const Tensor& tensor, TakeBytes take)>;

/// The `TensorBytes` of tensors that have their elements.
void own_bytes(const std::string& name, const Tensor& tensor, TakeBytes take);

/// Takes any bytes: what is wrong is an Error that names the file. The whole header is checked
/// against the file's size before a tensor is allocated.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::filesystem::path path, std::stop_token stop = {});

  /// In alphabetical order.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const { return metadata_; }
  /// `type` and `read` take one of `names()`. Only they refuse a tensor that Rondo cannot hold.
  [[nodiscard]] TensorType type(const std::string& name) const;
  /// `rows`, if given, lie within the tensor's first axis.
  [[nodiscard]] Tensor read(const std::string& name, MappedFiles* mapped = nullptr,
                            std::optional<Part> rows = {}) const;
  /// Needs little memory, however large the tensor is.
  void read_bytes(const std::string& name, TakeBytes take) const;

  /// Gives what `step` does. What that throws is put down to this file.
  template <class Step>
  auto naming_file(const Step& step) const try {
    return step();
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("cannot read \"{}\"", path_.string()), error.status()));
  }

 private:
  struct Entry {
    std::string dtype;
    std::vector<std::int64_t> extents;
    /// From the start of the file.
    std::uint64_t offset = 0;
  };

  void read_header();
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;

  std::filesystem::path path_;
  std::stop_token stop_;
  Descriptor file_;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> metadata_;
};

TensorFile read_safetensors(const std::filesystem::path& path, const std::stop_token& stop = {});

/// Replaces the file as an AtomicFile does. All text must be UTF-8, and no tensor may be called
/// `__metadata__`.
void write_safetensors(const std::filesystem::path& path, const TensorFile& contents);
/// Writes as the overload with a path does, but the caller commits the file.
void write_safetensors(AtomicFile& file, const TensorFile& contents, TensorBytes bytes_of);

/// Any bytes as a name that the format allows and that has no `@`. Different names stay different,
/// and most stay as they are: `%`, `@` and what the format forbids become `%` and two hex digits.
std::string escape_tensor_name(std::string_view name);

}  // namespace rondo
