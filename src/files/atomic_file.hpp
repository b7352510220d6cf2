// Replacing a file so that a crash at any moment leaves either the old one or the new one, whole.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "core/descriptor.hpp"

namespace rondo {

/// The bytes go to `PATH.partial`, which takes over what a killed writer left. Errors name the
/// path: `resource_exhausted` for lack of space, and otherwise `unavailable`.
class AtomicFile {
 public:
  /// Throws if the path cannot be written, or if another writer is at it. It follows links.
  /// `partial`, if given, is where the bytes go instead. It must be on the same file system.
  explicit AtomicFile(std::filesystem::path path, std::filesystem::path partial = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Without `commit`, the path is left as it was.
  ~AtomicFile();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return given_; }

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// The slow part of `commit`.
  void sync();
  /// When it returns, the new file survives a loss of power.
  void commit();

 private:
  void open_partial();
  [[noreturn]] void fail_with(int number) const;

  std::filesystem::path given_;
  std::filesystem::path target_;
  std::filesystem::path partial_;
  Descriptor folder_;
  Descriptor file_;
};

/// The error of a write to that path, for a value of `errno`.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, int number);

}  // namespace rondo
