#include "files/array_stream.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/buffer.hpp"
#include "files/file.hpp"
#include "files/stop.hpp"
#include "ops/strided.hpp"

namespace rondo {
namespace {

// Small enough that a request to stop is seen within milliseconds.
constexpr std::size_t block_bytes = std::size_t{1} << 20;

// A header that claims more than this many times the file's size is not believed without proof.
constexpr std::size_t likely_compression = 16;

// This also turns away folders, and pipes, whose opening could wait for ever.
std::size_t size_of_file(const std::filesystem::path& path) {
  std::error_code problem;
  const std::size_t bytes = std::filesystem::file_size(path, problem);
  if (problem) fail_to_read(path, problem.value());
  return bytes;
}

}  // namespace

ArrayStream::ArrayStream(const std::filesystem::path& path, std::stop_token stop)
    : path_(path),
      file_bytes_(size_of_file(path)),
      descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      file_(gzdopen(descriptor_, "rb"), gzclose),
      stop_(std::move(stop)) {
  if (!file_) fail_to_read(path, errno);
  gzbuffer(file_.get(), 1U << 17);
}

std::string ArrayStream::read_header(std::size_t bytes) {
  if (file_bytes_ == 0) refuse("it is empty");
  std::string text(bytes, '\0');
  if (read(text.data(), bytes) < bytes) refuse("it is cut off in its header");
  return text;
}

Tensor ArrayStream::read_elements(const ArrayLayout& layout, MappedFiles* mapped) {
  const TensorType& type = layout.type;
  const std::size_t bytes = checked_bytes(type);
  const std::size_t width = size_of(type.dtype);
  const bool is_swapped = layout.byte_order != std::endian::native && width > 1;
  const bool is_transposed = layout.is_column_major && type.shape.rank() > 1;
  const auto offset = static_cast<std::size_t>(gztell(file_.get()));
  if (mapped != nullptr && !is_swapped && !is_transposed && gzdirect(file_.get()) != 0 &&
      offset + bytes == file_bytes_) {
    if (Tensor tensor = mapped->map(path_, descriptor_, offset, type)) return tensor;
  }
  const auto check_count = [&](std::size_t found) {
    if (found == bytes) return;
    refuse("it is cut off: its header announces {}, which is {} bytes, but {} follow",
           to_string(type), bytes, found);
  };
  if (bytes / likely_compression > file_bytes_) check_count(look_ahead(bytes));
  Tensor tensor(type.dtype, type.shape);
  std::byte* const data = tensor.mutable_data();
  // A short read goes through zlib's own buffer, for which it reads on into the checksum.
  const std::size_t most = read(data, bytes - std::min<std::size_t>(bytes, 1));
  check_count(most + read(data + most, bytes - most));
  check_end(type);

  for (std::size_t at = 0; is_swapped && at < bytes; at += width)
    std::reverse(data + at, data + at + width);
  if (type.dtype == DType::boolean)
    std::replace_if(
        data, data + bytes, [](std::byte byte) { return byte > std::byte{1}; }, std::byte{1});
  return is_transposed ? ops::to_row_major(tensor) : tensor;
}

std::size_t ArrayStream::read(void* out, std::size_t bytes) {
  std::size_t done = 0;
  while (done < bytes) {
    throw_if_stopped(stop_);
    const auto wanted = static_cast<unsigned>(std::min(bytes - done, block_bytes));
    const int got = gzread(file_.get(), static_cast<char*>(out) + done, wanted);
    if (got < 0) refuse_damage();
    int problem = Z_OK;
    gzerror(file_.get(), &problem);
    is_cut_off_ = is_cut_off_ || problem == Z_BUF_ERROR;
    if (got == 0) break;
    done += static_cast<std::size_t>(got);
  }
  return done;
}

std::size_t ArrayStream::look_ahead(std::size_t most) {
  const z_off_t start = gztell(file_.get());
  std::vector<char> block(block_bytes);
  std::size_t count = 0;
  while (const std::size_t got = read(block.data(), std::min(most - count, block.size()))) {
    count += got;
  }
  if (gzseek(file_.get(), start, SEEK_SET) != start) refuse_damage();
  return count;
}

// Reading past the last element is also what makes zlib test the checksum.
void ArrayStream::check_end(const TensorType& type) {
  // If its buffer filled just as the file ended, zlib would not look for the checksum without this.
  // From 1.3.2 on, it would then take the end of a whole file for a further stream that is cut off.
  if (strverscmp(zlibVersion(), "1.3.2") < 0) gzclearerr(file_.get());
  char extra = 0;
  if (read(&extra, 1) != 0) {
    refuse("it is longer than the {} that its header announces", to_string(type));
  }
  if (is_cut_off_) refuse("it is cut off before the end of its gzip checksum");
}

void ArrayStream::refuse_damage() {
  int problem = Z_OK;
  const std::string_view message = gzerror(file_.get(), &problem);
  // zlib's message starts with the descriptor, which says nothing to the user.
  refuse("it is corrupt: {}", message.substr(message.rfind(' ', message.rfind(": ") + 1) + 1));
}

}  // namespace rondo
