// A stream that holds a header and then the elements of one array.
#pragma once

#include <bit>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>

#include "files/byte_stream.hpp"
#include "files/mapped_files.hpp"

namespace rondo {

struct ArrayLayout {
  TensorType type;
  std::endian byte_order = std::endian::native;
  bool is_column_major = false;
};

/// An array stream's errors do not name the file.
class ArrayStream {
 public:
  /// `path` is the file that holds the bytes.
  ArrayStream(std::filesystem::path path, std::unique_ptr<ByteStream> bytes, std::stop_token stop)
      : path_(std::move(path)), bytes_(std::move(bytes)), stop_(std::move(stop)) {}

  /// Throws if the stream ends first.
  [[nodiscard]] std::string read_header(std::size_t bytes);
  /// Throws unless they are just what is left of the stream. `mapped` may be null.
  [[nodiscard]] Tensor read_elements(const ArrayLayout& layout, MappedFiles* mapped);

 private:
  /// Gives the number of bytes read, which is less than asked for only at the end.
  std::size_t read(void* out, std::size_t bytes);
  /// Passes over up to `most` bytes, and gives their number.
  std::size_t skip(std::size_t most);
  /// Counts the bytes after the header, up to `most`, without keeping or passing them.
  std::size_t look_ahead(std::size_t most);

  std::filesystem::path path_;
  std::unique_ptr<ByteStream> bytes_;
  std::stop_token stop_;
  std::size_t header_bytes_ = 0;
};

// Both header readers go on from the file's first four bytes, and give nothing if those are another
// format's.
std::optional<ArrayLayout> read_npy_header(ArrayStream& stream, std::string_view magic);
std::optional<ArrayLayout> read_idx_header(ArrayStream& stream, std::string_view magic);

}  // namespace rondo
