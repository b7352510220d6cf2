#include "files/table/text_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/fail.hpp"
#include "files/stop.hpp"

namespace rondo {

TextFile::TextFile(const std::filesystem::path& path, std::string encoding, std::stop_token stop)
    : file_(path), encoding_(std::move(encoding)), stop_(std::move(stop)) {
  using namespace std::string_view_literals;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> marks{
      {{"\xef\xbb\xbf", "UTF-8"},
       {"\xff\xfe\0\0"sv, "UTF-32LE"},
       {"\0\0\xfe\xff"sv, "UTF-32BE"},
       {"\xff\xfe", "UTF-16LE"},
       {"\xfe\xff", "UTF-16BE"}}};
  read_block();
  for (const auto& [mark, name] : marks) {
    if (!raw_.starts_with(mark)) continue;
    raw_.erase(0, mark.size());
    encoding_ = name;
    break;
  }
  iconv_t decoder = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(decoder) == -1)
    refuse("there is no encoding \"{}\"; `iconv --list` has their names", encoding_);
  decoder_.reset(decoder);
}

std::string_view TextFile::next_line() {
  std::size_t length = 0;
  for (;;) {
    const std::string_view rest = std::string_view(text_).substr(start_);
    while (length < rest.size() && rest[length] != '\n' && rest[length] != '\r') ++length;
    // An LF may follow a CR in the next block.
    const bool is_whole = length + 1 < rest.size() || (length < rest.size() && is_stuck_);
    if (is_whole || !decode_block()) break;
  }
  const std::string_view rest = std::string_view(text_).substr(start_);
  const std::string_view line = rest.substr(0, length + (rest.substr(length, 2) == "\r\n" ? 2 : 1));
  start_ += line.size();
  if (!line.empty()) ++line_;
  return line;
}

bool TextFile::read_block() {
  constexpr unsigned block = 1U << 16;
  throw_if_stopped(stop_);
  const std::size_t kept = raw_.size();
  raw_.resize(kept + block);
  raw_.resize(kept + file_.read(&raw_[kept], block));
  if (raw_.size() > kept) return true;
  std::ignore = file_.check_end();
  return false;
}

bool TextFile::decode_block() {
  if (is_stuck_) {
    refuse(
        "line {} is not {} text; save the table as UTF-8, or give the data set its \"encoding\", "
        "such as windows-1252 or UTF-16LE",
        line_ + 1, encoding_);
  }
  const bool has_more = read_block();
  if (raw_.empty()) return false;
  text_.erase(0, std::exchange(start_, 0));
  const std::size_t kept = text_.size();
  std::size_t unread = raw_.size();
  std::size_t room = 4 * unread;
  text_.resize(kept + room);
  char* from = raw_.data();
  char* to = &text_[kept];
  const bool has_failed = iconv(decoder_.get(), &from, &unread, &to, &room) == std::size_t(-1);
  // A block may end inside a character, but the file may not.
  is_stuck_ = has_failed && (errno == EILSEQ || !has_more);
  raw_.erase(0, raw_.size() - unread);
  text_.resize(text_.size() - room);
  if (const std::size_t zero = text_.find('\0', kept); zero != std::string::npos) {
    text_.resize(zero);
    is_stuck_ = true;
  }
  return true;
}

}  // namespace rondo
