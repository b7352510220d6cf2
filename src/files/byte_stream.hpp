// The bytes of a file, or of a member of an archive, from first to last and uncompressed.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace rondo {

/// A byte stream's errors do not name the file.
class ByteStream {
 public:
  /// Where the bytes lie in their file.
  struct Storage {
    /// Open for as long as the stream is.
    int descriptor = -1;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    bool is_compressed = false;
  };

  virtual ~ByteStream() = default;

  /// Gives the number of bytes read, which may be less than asked for, and is 0 at the end.
  virtual std::size_t read(void* out, unsigned bytes) = 0;
  virtual void rewind() = 0;
  /// Reads on to tell whether a byte is left. If none is, throws unless the checksum is right.
  [[nodiscard]] virtual bool check_end() = 0;
  [[nodiscard]] virtual Storage storage() const = 0;
};

/// A whole file, gzipped or not.
class FileStream final : public ByteStream {
 public:
  /// Throws an Error that names the file.
  explicit FileStream(const std::filesystem::path& path);

  std::size_t read(void* out, unsigned bytes) override;
  void rewind() override;
  [[nodiscard]] bool check_end() override;
  [[nodiscard]] Storage storage() const override;

  /// From 0 to 1. What zlib has read ahead counts too.
  [[nodiscard]] double share_read() const;

 private:
  [[noreturn]] void refuse_damage();

  std::size_t file_bytes_;
  /// `file_` owns it.
  int descriptor_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  /// Whether zlib has met the file's end inside a stream. From 1.3.2 on, its next read forgets
  /// that.
  bool is_cut_off_ = false;
};

/// Throws `resource_exhausted`, with the remedy, if reading a file needs more memory than the
/// process may have. Linux would grant the memory, and kill the process as it filled it.
void check_room(double bytes, std::string_view remedy);

}  // namespace rondo
