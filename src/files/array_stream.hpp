// A file that holds a header and then the elements of one array, gzipped or not.
#pragma once

#include <zlib.h>

#include <bit>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>

#include "files/mapped_files.hpp"

namespace rondo {

struct ArrayLayout {
  TensorType type;
  std::endian byte_order = std::endian::native;
  bool is_column_major = false;
};

/// Only the constructor's errors name the file.
class ArrayStream {
 public:
  ArrayStream(const std::filesystem::path& path, std::stop_token stop);

  /// Throws if the file ends first.
  [[nodiscard]] std::string read_header(std::size_t bytes);
  /// Throws unless they are just what is left of the file. `mapped` may be null.
  [[nodiscard]] Tensor read_elements(const ArrayLayout& layout, MappedFiles* mapped);

 private:
  /// Gives the number of bytes read, which is less than asked for only at the end.
  std::size_t read(void* out, std::size_t bytes);
  /// Counts the bytes ahead, up to `most`, without keeping or passing them.
  std::size_t look_ahead(std::size_t most);
  void check_end(const TensorType& type);
  [[noreturn]] void refuse_damage();

  std::filesystem::path path_;
  std::size_t file_bytes_;
  /// `file_` owns it.
  int descriptor_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::stop_token stop_;
  /// Whether zlib has met the file's end inside a stream. From 1.3.2 on, its next read forgets
  /// that.
  bool is_cut_off_ = false;
};

// These go on from the file's first four bytes, and give nothing if those are another format's.
std::optional<ArrayLayout> read_npy_header(ArrayStream& stream, std::string_view magic);
std::optional<ArrayLayout> read_idx_header(ArrayStream& stream, std::string_view magic);

}  // namespace rondo
