#include "files/array_stream.hpp"

#include <algorithm>
#include <vector>

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "files/stop.hpp"
#include "ops/strided.hpp"

namespace rondo {
namespace {

// Small enough that a request to stop is seen within milliseconds.
constexpr std::size_t block_bytes = std::size_t{1} << 20;

// A header that claims more than this many times the file's size is not believed without proof.
constexpr std::size_t likely_compression = 16;
// Deflate can do no better.
constexpr std::size_t best_compression = 1032;
constexpr std::string_view advice_to_map =
    "save it uncompressed, little-endian and in C order, and a data set maps it in place of "
    "reading";

}  // namespace

std::string ArrayStream::read_header(std::size_t bytes) {
  if (header_bytes_ == 0 && bytes_->storage().bytes == 0) refuse("it is empty");
  std::string text(bytes, '\0');
  if (read(text.data(), bytes) < bytes) refuse("it is cut off in its header");
  header_bytes_ += bytes;
  return text;
}

Tensor ArrayStream::read_elements(const ArrayLayout& layout, MappedFiles* mapped) {
  const TensorType& type = layout.type;
  const std::size_t bytes = checked_bytes(type);
  const std::size_t width = size_of(type.dtype);
  const bool is_swapped = layout.byte_order != std::endian::native && width > 1;
  const bool is_transposed = layout.is_column_major && type.shape.rank() > 1;
  const ByteStream::Storage stored = bytes_->storage();
  if (mapped != nullptr && !is_swapped && !is_transposed && !stored.is_compressed &&
      header_bytes_ + bytes == stored.bytes) {
    if (Tensor tensor = mapped->map(path_, stored.descriptor, stored.offset + header_bytes_, type))
      return tensor;
  }
  const auto check_count = [&](std::size_t found) {
    if (found == bytes) return;
    refuse("it is cut off: its header announces {}, which is {} bytes, but {} follow",
           to_string(type), bytes, found);
  };
  if (bytes / (stored.is_compressed ? best_compression : 1) <= stored.bytes) {
    check_room(static_cast<double>(is_transposed ? 2 * bytes : bytes), advice_to_map);
  }
  if (bytes / likely_compression > stored.bytes) check_count(look_ahead(bytes));
  Tensor tensor(type.dtype, type.shape);
  std::byte* const data = tensor.mutable_data();
  // A short read goes through zlib's own buffer, for which it reads on into the checksum.
  const std::size_t most = read(data, bytes - std::min<std::size_t>(bytes, 1));
  check_count(most + read(data + most, bytes - most));
  if (!bytes_->check_end())
    refuse("it is longer than the {} that its header announces", to_string(type));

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
    const std::size_t got = bytes_->read(static_cast<char*>(out) + done, wanted);
    if (got == 0) break;
    done += got;
  }
  return done;
}

std::size_t ArrayStream::skip(std::size_t most) {
  std::vector<char> block(std::min(most, block_bytes));
  std::size_t count = 0;
  while (const std::size_t got = read(block.data(), std::min(most - count, block.size()))) {
    count += got;
  }
  return count;
}

std::size_t ArrayStream::look_ahead(std::size_t most) {
  const std::size_t count = skip(most);
  bytes_->rewind();
  skip(header_bytes_);
  return count;
}

}  // namespace rondo
