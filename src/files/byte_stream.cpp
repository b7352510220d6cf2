#include "files/byte_stream.hpp"

#include <fcntl.h>

#include <cstring>

#include "core/memory.hpp"
#include "files/file.hpp"
#include "files/file_kind.hpp"

namespace rondo {
namespace {

// This also turns away folders, and pipes, whose opening could wait for ever.
std::size_t size_of_file(const std::filesystem::path& path) {
  std::error_code problem;
  const std::size_t bytes = std::filesystem::file_size(path, problem);
  if (problem) refuse_wrong_kind(path, FileRole::tensor, '"' + path.string() + '"');
  if (problem) fail_to_read(path, problem.value());
  return bytes;
}

}  // namespace

FileStream::FileStream(const std::filesystem::path& path)
    : file_bytes_(size_of_file(path)),
      descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      file_(gzdopen(descriptor_, "rb"), gzclose) {
  if (!file_) fail_to_read(path, errno);
  gzbuffer(file_.get(), 1U << 17);
}

std::size_t FileStream::read(void* out, unsigned bytes) {
  const int got = gzread(file_.get(), out, bytes);
  if (got < 0) refuse_damage();
  int problem = Z_OK;
  gzerror(file_.get(), &problem);
  is_cut_off_ = is_cut_off_ || problem == Z_BUF_ERROR;
  return static_cast<std::size_t>(got);
}

void FileStream::rewind() {
  if (gzrewind(file_.get()) != 0) refuse_damage();
}

// Reading past the last byte is what makes zlib test the checksum.
bool FileStream::check_end() {
  // If its buffer filled just as the file ended, zlib would not look for the checksum without this.
  // From 1.3.2 on, it would then take the end of a whole file for a further stream that is cut off.
  if (strverscmp(zlibVersion(), "1.3.2") < 0) gzclearerr(file_.get());
  char extra = 0;
  if (read(&extra, 1) != 0) return false;
  if (is_cut_off_) refuse("it is cut off before the end of its gzip checksum");
  return true;
}

ByteStream::Storage FileStream::storage() const {
  return {descriptor_, 0, file_bytes_, gzdirect(file_.get()) == 0};
}

double FileStream::share_read() const {
  const z_off_t offset = gzoffset(file_.get());
  if (offset <= 0 || std::cmp_greater_equal(offset, file_bytes_)) return 1;
  return static_cast<double>(offset) / static_cast<double>(file_bytes_);
}

void FileStream::refuse_damage() {
  int problem = Z_OK;
  const std::string_view message = gzerror(file_.get(), &problem);
  // zlib's message starts with the descriptor, which says nothing to the user.
  refuse("it is corrupt: {}", message.substr(message.rfind(' ', message.rfind(": ") + 1) + 1));
}

void check_room(double bytes, std::string_view remedy) {
  constexpr double gibibyte = 1 << 30;
  // Looking the limit up takes longer than reading a small file.
  if (bytes < gibibyte / 64) return;
  const auto room = static_cast<double>(usable_memory());
  if (bytes <= room) return;
  fail(Code::resource_exhausted,
       "reading it needs about {:.1f} GiB of memory, and there are {:.1f}; {}", bytes / gibibyte,
       room / gibibyte, remedy);
}

}  // namespace rondo
