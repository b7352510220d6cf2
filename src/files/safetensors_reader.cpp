#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/buffer.hpp"
#include "files/file.hpp"
#include "files/file_kind.hpp"
#include "files/safetensors.hpp"
#include "files/stop.hpp"

namespace rondo {
namespace {

std::string cut_short(std::string_view text) {
  constexpr std::size_t most = 100;
  return fmt::format("\"{}{}\"", text.substr(0, most), text.size() > most ? "..." : "");
}

std::optional<DType> dtype_called(std::string_view name) {
  const auto* const found = std::ranges::find(safetensors_dtypes, name);
  if (found == safetensors_dtypes.end()) return std::nullopt;
  return all_dtypes[static_cast<std::size_t>(found - safetensors_dtypes.begin())];
}

struct HeaderEntry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<std::vector<std::int64_t>> shape;
  std::optional<std::vector<std::int64_t>> offsets;
};

// The parser passes over the keys of a tensor that it does not know, stops at anything else that is
// out of place, and builds no tree, which could take many times the header's size.
class HeaderParser final : public nlohmann::json_sax<nlohmann::json> {
 public:
  std::vector<HeaderEntry> entries;
  std::map<std::string, std::string> metadata;

  bool start_object(std::size_t /*count*/) override {
    if (depth_ >= 2 && !is_skipping_) unexpected();
    ++depth_;
    return true;
  }
  bool end_object() override {
    if (depth_-- != 2 || in_metadata_) return true;
    is_skipping_ = false;
    check_entry(entries.back());
    return true;
  }
  bool key(std::string& text) override {
    if (depth_ > 2) return true;
    key_ = std::move(text);
    if (depth_ == 2) {
      is_skipping_ = !in_metadata_ && key_ != "dtype" && key_ != "shape" && key_ != "data_offsets";
      return true;
    }
    in_metadata_ = key_ == safetensors_metadata_key;
    if (!in_metadata_) entries.push_back({key_});
    if (in_metadata_ && std::exchange(has_metadata_, true)) unexpected();
    return true;
  }
  bool string(std::string& text) override {
    if (is_skipping_) return true;
    if (depth_ != 2) unexpected();
    if (in_metadata_) return metadata.try_emplace(key_, std::move(text)).second || unexpected();
    HeaderEntry& entry = entries.back();
    if (key_ != "dtype" || entry.dtype) unexpected();
    entry.dtype = std::move(text);
    return true;
  }
  bool start_array(std::size_t /*count*/) override {
    if (!is_skipping_) {
      if (depth_ != 2 || in_metadata_ || key_ == "dtype") unexpected();
      auto& numbers = key_ == "shape" ? entries.back().shape : entries.back().offsets;
      if (numbers) unexpected();
      numbers_ = &numbers.emplace();
    }
    ++depth_;
    return true;
  }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool number_unsigned(std::uint64_t number) override {
    if (is_skipping_) return true;
    if (depth_ != 3 || !std::in_range<std::int64_t>(number)) unexpected();
    numbers_->push_back(static_cast<std::int64_t>(number));
    return true;
  }
  bool null() override { return (depth_ == 1 && in_metadata_) || skip(); }
  bool boolean(bool /*value*/) override { return skip(); }
  bool number_integer(std::int64_t /*value*/) override { return skip(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return skip(); }
  bool binary(binary_t& /*value*/) override { return skip(); }
  bool parse_error(std::size_t place, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    refuse("its header is not JSON, at byte {}", place);
  }

 private:
  [[nodiscard]] bool skip() const { return is_skipping_ || unexpected(); }

  [[noreturn]] bool unexpected() const {
    if (depth_ == 0) refuse("its header is not a JSON object");
    refuse("its header has a repeated or malformed {}{}", cut_short(key_),
           depth_ > 1 && !in_metadata_ ? " in tensor " + cut_short(entries.back().name) : "");
  }

  static void check_entry(const HeaderEntry& entry) {
    if (!entry.dtype || !entry.shape || !entry.offsets || entry.offsets->size() != 2) {
      refuse("tensor {} needs a dtype, a shape and two data_offsets", cut_short(entry.name));
    }
    const std::int64_t given = entry.offsets->back() - entry.offsets->front();
    if (given < 0) refuse("tensor {} ends before it starts", cut_short(entry.name));
    const std::optional<DType> dtype = dtype_called(*entry.dtype);
    if (!dtype) return;
    const bool is_empty = std::ranges::count(*entry.shape, 0) > 0;
    std::int64_t bytes = is_empty ? 0 : static_cast<std::int64_t>(size_of(*dtype));
    for (const std::int64_t extent : *entry.shape) {
      if (!__builtin_mul_overflow(bytes, extent, &bytes)) continue;
      fail(Code::resource_exhausted, "tensor {} has more elements than a file can hold",
           cut_short(entry.name));
    }
    if (bytes != given) {
      refuse("tensor {} takes {} bytes by its dtype and shape, but its data_offsets give it {}",
             cut_short(entry.name), bytes, given);
    }
  }

  /// 1 in the header, 2 in a tensor or the metadata, 3 in a list.
  int depth_ = 0;
  bool in_metadata_ = false;
  bool has_metadata_ = false;
  /// Inside the value of a tensor's unknown key.
  bool is_skipping_ = false;
  std::string key_;
  std::vector<std::int64_t>* numbers_ = nullptr;
};

// Sorts the entries by their place in the file.
void check_layout(std::vector<HeaderEntry>& entries, std::uint64_t data_bytes) {
  std::ranges::sort(entries, {}, &HeaderEntry::offsets);
  std::int64_t end = 0;
  for (const HeaderEntry& entry : entries) {
    if (entry.offsets->front() != end) {
      refuse("tensor {} starts at {}, but the data before it ends at {}", cut_short(entry.name),
             entry.offsets->front(), end);
    }
    end = entry.offsets->back();
  }
  if (std::cmp_equal(end, data_bytes)) return;
  refuse("it is {}: its tensors take {} bytes, and it has {} for them",
         std::cmp_greater(end, data_bytes) ? "cut off" : "too long", end, data_bytes);
}

}  // namespace

// Opening a pipe would wait for a writer, but for the flag.
SafetensorsReader::SafetensorsReader(std::filesystem::path path, std::stop_token stop)
    : path_(std::move(path)),
      stop_(std::move(stop)),
      file_(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!file_.is_open()) fail_to_read(path_, errno);
  naming_file([&] { read_header(); });
}

void SafetensorsReader::read_header() {
  refuse_wrong_kind(path_, FileRole::safetensors, "it");
  struct stat status = {};
  if (fstat(file_.number(), &status) != 0 || !S_ISREG(status.st_mode))
    refuse("it is not a regular file");
  const auto size = static_cast<std::uint64_t>(status.st_size);
  std::uint64_t length = 0;
  if (size < sizeof length) refuse("it is cut off: it has only {} bytes", size);
  read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > max_safetensors_header) refuse("it is not a safetensors file");
  const std::uint64_t data = sizeof length + length;
  if (data > size)
    refuse("it is cut off: it has {} bytes, and its header alone takes {}", size, length);
  std::string text(length, '\0');
  read_at(sizeof length, std::as_writable_bytes(std::span(text)));
  // The parser would take it for the end.
  if (const std::size_t place = text.find('\0'); place != std::string::npos)
    refuse("its header is not JSON, at byte {}", place + 1);

  HeaderParser header;
  nlohmann::json::sax_parse(text, &header);
  check_layout(header.entries, size - data);
  metadata_ = std::move(header.metadata);
  for (const HeaderEntry& entry : header.entries) {
    const auto offset = data + static_cast<std::uint64_t>(entry.offsets->front());
    if (!entries_.emplace(entry.name, Entry{*entry.dtype, *entry.shape, offset}).second)
      refuse("it has tensor {} twice", cut_short(entry.name));
  }
  for (const auto& [name, entry] : entries_) names_.push_back(name);
}

void SafetensorsReader::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  constexpr std::size_t block = std::size_t{1} << 24;
  for (std::size_t done = 0; done < bytes.size();) {
    throw_if_stopped(stop_);
    const ssize_t count = pread(file_.number(), &bytes[done], std::min(bytes.size() - done, block),
                                static_cast<off_t>(offset + done));
    if (count == 0) refuse("it is cut off");
    if (count < 0 && errno != EINTR) refuse("{}", std::generic_category().message(errno));
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

TensorType SafetensorsReader::type(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  return naming_file([&] {
    const std::optional<DType> dtype = dtype_called(entry.dtype);
    if (!dtype) {
      refuse("tensor {} has the dtype {}, which Rondo lacks", cut_short(name),
             cut_short(entry.dtype));
    }
    if (entry.extents.size() > Shape::max_rank)
      refuse("tensor {} has more than {} axes", cut_short(name), std::size_t{Shape::max_rank});
    TensorType found{*dtype, Shape(entry.extents)};
    check_size(found);
    return found;
  });
}

Tensor SafetensorsReader::read(const std::string& name, MappedFiles* mapped,
                               std::optional<Part> rows) const {
  TensorType found = type(name);
  std::uint64_t offset = entries_.at(name).offset;
  if (rows) {
    found.shape[0] = rows->begin;
    offset += checked_bytes(found);
    found.shape[0] = rows->count;
  }
  if (mapped != nullptr) {
    if (Tensor tensor = mapped->map(path_, file_.number(), offset, found)) return tensor;
  }
  return naming_file([&] {
    Tensor tensor(found.dtype, found.shape);
    const std::span bytes(tensor.mutable_data(), tensor.bytes());
    read_at(offset, bytes);
    if (found.dtype == DType::boolean &&
        std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
      refuse("tensor {} has a bool that is neither 0 nor 1", cut_short(name));
    }
    return tensor;
  });
}

void SafetensorsReader::read_bytes(const std::string& name, TakeBytes take) const {
  const std::size_t bytes = checked_bytes(type(name));
  std::vector<std::byte> block(std::min(bytes, std::size_t{1} << 20));
  for (std::size_t done = 0; done < bytes; done += block.size()) {
    const std::span part(block.data(), std::min(block.size(), bytes - done));
    naming_file([&] { read_at(entries_.at(name).offset + done, part); });
    take(part);
  }
}

TensorFile read_safetensors(const std::filesystem::path& path, const std::stop_token& stop) {
  const SafetensorsReader reader(path, stop);
  TensorFile contents{.metadata = reader.metadata()};
  for (const std::string& name : reader.names()) contents.tensors[name] = reader.read(name);
  return contents;
}

}  // namespace rondo
