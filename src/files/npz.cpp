// A zip archive ends with a record that locates its directory, which locates each member's own
// header, which the member's bytes follow. A number that is too large for its place is all ones
// there, and stands in a "zip64" record instead. Numbers are little-endian.
//
// The directory is read here because mapping needs each member's offset, which libzip does not
// tell, and because the minizip of Debian 12 misreads zip64.
#include "files/npz.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "files/file.hpp"

namespace rondo {
namespace {

constexpr std::string_view member_signature = "PK\3\4";
constexpr std::string_view entry_signature = "PK\1\2";
constexpr std::string_view end_signature = "PK\5\6";
constexpr std::string_view zip64_end_signature = "PK\6\6";
constexpr std::string_view zip64_locator_signature = "PK\6\7";
constexpr std::size_t member_header_bytes = 30;
constexpr std::size_t entry_bytes = 46;
constexpr std::size_t end_bytes = 22;
constexpr std::size_t zip64_end_bytes = 56;
constexpr std::size_t zip64_locator_bytes = 20;
constexpr std::size_t longest_zip_comment = 0xffff;
constexpr std::size_t largest_directory = 100'000'000;
constexpr std::string_view array_suffix = ".npy";

[[noreturn]] void refuse_archive() { refuse("it is a .npz archive that is cut off or corrupt"); }

std::string_view zip_slice(std::string_view bytes, std::size_t offset, std::size_t count) {
  if (offset + count > bytes.size()) refuse_archive();
  return bytes.substr(offset, count);
}

template <class Number>
Number zip_number(std::string_view bytes, std::size_t offset) {
  Number number = 0;
  zip_slice(bytes, offset, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

// Gives the number of bytes read, which is not 0.
std::size_t read_some(int descriptor, std::uint64_t offset, void* out, std::size_t bytes) {
  for (;;) {
    const ssize_t count = pread(descriptor, out, bytes, static_cast<off_t>(offset));
    if (count > 0) return static_cast<std::size_t>(count);
    if (count == 0) refuse_archive();
    if (errno != EINTR) refuse("{}", std::generic_category().message(errno));
  }
}

// `extra` is a list of blocks, each with a kind and a length. That of zip64 is kind 1.
std::string_view zip64_block(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view block = zip_slice(extra, 4, zip_number<std::uint16_t>(extra, 2));
    if (zip_number<std::uint16_t>(extra, 0) == 1) return block;
    extra.remove_prefix(4 + block.size());
  }
  return {};
}

ZipMember read_zip_entry(std::string_view entry, std::string_view extra) {
  std::size_t taken = 0;
  const auto widened = [&](std::size_t offset) -> std::uint64_t {
    const auto narrow = zip_number<std::uint32_t>(entry, offset);
    if (narrow != 0xffffffffU) return narrow;
    return zip_number<std::uint64_t>(zip64_block(extra), 8 * taken++);
  };
  // The zip64 block has the full size first, which the array's own header tells too.
  widened(24);
  const std::uint64_t stored_bytes = widened(20);
  return {.header_offset = widened(42),
          .stored_bytes = stored_bytes,
          .checksum = zip_number<std::uint32_t>(entry, 16),
          .method = zip_number<std::uint16_t>(entry, 10),
          .is_encrypted = (zip_number<std::uint16_t>(entry, 8) & 1U) != 0};
}

class MemberStream final : public ByteStream {
 public:
  MemberStream(const Storage& storage, std::uint32_t checksum)
      : storage_(storage), expected_checksum_(checksum) {
    if (inflateInit2(&zlib_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;
  ~MemberStream() override { inflateEnd(&zlib_); }

  std::size_t read(void* out, unsigned bytes) override {
    const std::size_t count = storage_.is_compressed ? inflate_into(out, bytes) : take(out, bytes);
    checksum_ = crc32_z(checksum_, static_cast<const Bytef*>(out), count);
    return count;
  }
  void rewind() override {
    inflateReset(&zlib_);
    zlib_.avail_in = 0;
    taken_ = 0;
    checksum_ = 0;
  }
  bool check_end() override {
    char extra = 0;
    if (read(&extra, 1) != 0) return false;
    if (checksum_ != expected_checksum_) refuse("it is corrupt: its checksum is wrong");
    return true;
  }
  [[nodiscard]] Storage storage() const override { return storage_; }

 private:
  std::size_t take(void* out, std::size_t bytes) {
    bytes = std::min(bytes, storage_.bytes - taken_);
    if (bytes > 0) bytes = read_some(storage_.descriptor, storage_.offset + taken_, out, bytes);
    taken_ += bytes;
    return bytes;
  }

  std::size_t inflate_into(void* out, unsigned bytes) {
    zlib_.next_out = static_cast<Bytef*>(out);
    zlib_.avail_out = bytes;
    for (int outcome = Z_OK; zlib_.avail_out > 0 && outcome != Z_STREAM_END;) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = input_.data();
        zlib_.avail_in = static_cast<uInt>(take(input_.data(), input_.size()));
      }
      outcome = inflate(&zlib_, Z_NO_FLUSH);
      if (outcome != Z_OK && outcome != Z_STREAM_END)
        refuse("it is corrupt: {}", zlib_.msg != nullptr ? zlib_.msg : "its data ends too soon");
    }
    return bytes - zlib_.avail_out;
  }

  Storage storage_;
  std::uint32_t expected_checksum_;
  z_stream zlib_{};
  std::array<Bytef, std::size_t{1} << 16> input_{};
  std::size_t taken_ = 0;
  uLong checksum_ = 0;
};

}  // namespace

bool NpzArchive::is_one(const std::filesystem::path& path) {
  std::error_code left_to_the_reader;
  if (!is_regular_file(path, left_to_the_reader)) return false;
  std::string start(1024, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (path.extension() == ".npz") return start.starts_with("PK");
  return start.starts_with(member_signature) &&
         start.substr(member_header_bytes, zip_number<std::uint16_t>(start, 26))
             .ends_with(array_suffix);
}

// Opening a pipe would wait for a writer, but for the flag.
NpzArchive::NpzArchive(const std::filesystem::path& path)
    : file_(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  struct stat status = {};
  if (!file_.is_open() || fstat(file_.number(), &status) != 0) fail_to_read(path, errno);
  size_ = static_cast<std::uint64_t>(status.st_size);
  try {
    read_directory();
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("cannot read \"{}\"", path.string()), error.status()));
  }
  for (const auto& [name, member] : members_) names_.push_back(name);
}

void NpzArchive::read_directory() {
  const std::uint64_t tail_bytes =
      std::min<std::uint64_t>(size_, zip64_locator_bytes + end_bytes + longest_zip_comment);
  if (tail_bytes < end_bytes) refuse_archive();
  const std::string tail = bytes_at(size_ - tail_bytes, tail_bytes);
  const std::size_t end = tail.rfind(end_signature, tail.size() - end_bytes);
  if (end == std::string::npos) refuse_archive();
  std::uint64_t bytes = zip_number<std::uint32_t>(tail, end + 12);
  std::uint64_t offset = zip_number<std::uint32_t>(tail, end + 16);
  if (end >= zip64_locator_bytes &&
      zip_slice(tail, end - zip64_locator_bytes, 4) == zip64_locator_signature) {
    const std::string record =
        bytes_at(zip_number<std::uint64_t>(tail, end - zip64_locator_bytes + 8), zip64_end_bytes);
    if (!record.starts_with(zip64_end_signature)) refuse_archive();
    bytes = zip_number<std::uint64_t>(record, 40);
    offset = zip_number<std::uint64_t>(record, 48);
  }
  if (bytes > largest_directory) refuse_archive();
  const std::string directory = bytes_at(offset, bytes);
  for (std::string_view rest = directory; !rest.empty();) {
    if (!rest.starts_with(entry_signature)) refuse_archive();
    std::string_view name = zip_slice(rest, entry_bytes, zip_number<std::uint16_t>(rest, 28));
    const std::string_view extra =
        zip_slice(rest, entry_bytes + name.size(), zip_number<std::uint16_t>(rest, 30));
    const std::string_view entry = zip_slice(
        rest, 0, entry_bytes + name.size() + extra.size() + zip_number<std::uint16_t>(rest, 32));
    rest.remove_prefix(entry.size());
    if (!name.ends_with(array_suffix)) continue;
    name.remove_suffix(array_suffix.size());
    if (!members_.emplace(name, read_zip_entry(entry, extra)).second)
      refuse("it has the array \"{}\" twice", name);
  }
  if (members_.empty()) refuse("it is a zip archive without .npy files");
}

std::unique_ptr<ByteStream> NpzArchive::open(const std::string& name) const {
  const ZipMember& member = members_.at(name);
  if (member.is_encrypted || (member.method != 0 && member.method != Z_DEFLATED)) {
    refuse("it is encrypted, or compressed by another method than deflate; use numpy.savez");
  }
  const std::string header = bytes_at(member.header_offset, member_header_bytes);
  const std::uint64_t offset = member.header_offset + member_header_bytes +
                               zip_number<std::uint16_t>(header, 26) +
                               zip_number<std::uint16_t>(header, 28);
  if (!header.starts_with(member_signature) || offset > size_ ||
      member.stored_bytes > size_ - offset)
    refuse_archive();
  return std::make_unique<MemberStream>(
      ByteStream::Storage{file_.number(), offset, member.stored_bytes, member.method != 0},
      member.checksum);
}

std::string NpzArchive::bytes_at(std::uint64_t offset, std::uint64_t count) const {
  if (offset > size_ || count > size_ - offset) refuse_archive();
  std::string bytes(count, '\0');
  for (std::size_t done = 0; done < count;)
    done += read_some(file_.number(), offset + done, &bytes[done], count - done);
  return bytes;
}

}  // namespace rondo
