// The lines of a text file, gzipped or not, as UTF-8.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>

#include "files/byte_stream.hpp"

namespace rondo {

/// A text file's errors do not name the file.
class TextFile {
 public:
  /// `encoding` is a name that iconv knows. A byte order mark overrules it.
  TextFile(const std::filesystem::path& path, std::string encoding, std::stop_token stop);

  /// With its CR, LF or CRLF, and empty at the end of the file. It lasts until the next call.
  [[nodiscard]] std::string_view next_line();
  /// The number of the last line that was given, from 1.
  [[nodiscard]] std::int64_t line() const noexcept { return line_; }
  [[nodiscard]] double share_read() const { return file_.share_read(); }

 private:
  /// `read_block` and `decode_block` append a block, and give false at the end of the file.
  bool read_block();
  bool decode_block();

  FileStream file_;
  std::string encoding_;
  std::stop_token stop_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  /// What has been read but not decoded.
  std::string raw_;
  std::string text_;
  /// Where the next line starts in `text_`.
  std::size_t start_ = 0;
  std::int64_t line_ = 0;
  /// Whether something that is not text follows `text_`.
  bool is_stuck_ = false;
};

}  // namespace rondo
