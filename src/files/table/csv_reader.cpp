#include "files/table/csv_reader.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "files/table/cells.hpp"

namespace rondo {

CsvReader::CsvReader(const std::filesystem::path& path, const std::string& encoding, char separator,
                     const std::stop_token& stop)
    : file_(path, encoding, stop) {
  csv_init(&parser_, 0);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  csv_set_blk_size(&parser_, std::size_t{1} << 16);
}

bool CsvReader::next() {
  while (read_record()) {
    cells_.clear();
    std::size_t start = 0;
    for (const std::size_t end : ends_) {
      cells_.push_back(trim_cell(std::string_view(text_).substr(start, end - start)));
      start = end;
    }
    if (!std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
  return false;
}

bool CsvReader::read_record() {
  text_.clear();
  ends_.clear();
  has_record_ = false;
  line_ = file_.line() + 1;
  // A stray quote, as in `5" pipe`, is text. But in a record that goes on into a second line it is
  // an error, or a quote that was never closed would swallow the rows up to the next one.
  csv_set_opts(&parser_, CSV_REPALL_NL);
  while (!has_record_) {
    std::string_view line = file_.next_line();
    if (line.ends_with("\r\n")) line.remove_suffix(1);
    const bool is_sound = line.empty() ? csv_fini(&parser_, end_cell, end_record, this) == 0
                                       : csv_parse(&parser_, line.data(), line.size(), end_cell,
                                                   end_record, this) == line.size();
    if (!is_sound && csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    if (!is_sound)
      refuse("line {} has a quote that is not closed; inside quotes, write a quote as \"\"", line_);
    if (line.empty()) break;
    csv_set_opts(&parser_, CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI);
  }
  return has_record_;
}

void CsvReader::end_cell(void* text, std::size_t length, void* reader) {
  auto& self = *static_cast<CsvReader*>(reader);
  if (length > 0) self.text_.append(static_cast<const char*>(text), length);
  self.ends_.push_back(self.text_.size());
}

void CsvReader::end_record(int /*terminator*/, void* reader) {
  static_cast<CsvReader*>(reader)->has_record_ = true;
}

}  // namespace rondo
