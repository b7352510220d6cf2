// NumPy's .npz format: a zip archive of .npy files, each stored or deflated.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/descriptor.hpp"
#include "files/byte_stream.hpp"

namespace rondo {

/// What the directory of a zip archive says of one file in it.
struct ZipMember {
  std::uint64_t header_offset = 0;
  std::uint64_t stored_bytes = 0;
  std::uint32_t checksum = 0;
  std::uint16_t method = 0;
  bool is_encrypted = false;
};

class NpzArchive {
 public:
  /// Whether the file is a zip archive that is named .npz, or starts with a .npy file.
  [[nodiscard]] static bool is_one(const std::filesystem::path& path);

  /// Takes any bytes: what is wrong is an Error that names the file.
  explicit NpzArchive(const std::filesystem::path& path);

  /// Of the arrays, without `.npy`, in alphabetical order.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// For one of those names. The archive must outlive the stream. Errors do not name the file.
  [[nodiscard]] std::unique_ptr<ByteStream> open(const std::string& name) const;

 private:
  void read_directory();
  [[nodiscard]] std::string bytes_at(std::uint64_t offset, std::uint64_t count) const;

  Descriptor file_;
  std::uint64_t size_ = 0;
  std::map<std::string, ZipMember> members_;
  std::vector<std::string> names_;
};

}  // namespace rondo
