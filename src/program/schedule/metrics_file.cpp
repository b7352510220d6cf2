#include "program/schedule/metrics_file.hpp"

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "core/fail.hpp"
#include "core/quoting.hpp"
#include "core/time.hpp"
#include "files/atomic_file.hpp"

namespace rondo {
namespace {

// The file's own rows have the times that checkpoints know them by, so they stay where they are the
// known ones. Rows of one step differ only in those times, and not in their last column.
std::string with_rows_of_file(std::string_view known, std::string_view file) {
  const auto last_column = [](std::string_view line) { return line.substr(line.rfind(',') + 1); };
  std::string text;
  while (true) {
    const std::string_view known_line = known.substr(0, known.find('\n') + 1);
    const std::string_view file_line = file.substr(0, file.find('\n') + 1);
    if (known_line.empty() || last_column(known_line) != last_column(file_line))
      return text.append(known);
    text += file_line;
    known.remove_prefix(known_line.size());
    file.remove_prefix(file_line.size());
  }
}

bool is_standard_stream(const std::filesystem::path& path) {
  std::error_code is_closed;
  return equivalent(path, "/dev/stdout", is_closed) || equivalent(path, "/dev/stderr", is_closed);
}

}  // namespace

MetricsFile::MetricsFile(const ProgramDefinition& program, std::filesystem::path path,
                         bool is_writer, std::chrono::steady_clock::time_point start)
    : path_(std::move(path)), is_writer_(is_writer), start_(start) {
  if (program.datasets.empty())
    refuse("\"{}\" would stay empty: only a graph with a data set has metrics", path_.string());
  for (const ProgramGraph& graph : program.graphs)
    metrics_.insert(metrics_.end(), graph.metrics.begin(), graph.metrics.end());
  for (const std::string& metric : metrics_) header_ += ',' + csv_quoted(metric);
}

void MetricsFile::open_afresh() {
  if (!is_writer_) return;
  out_.open(path_, std::ios::app);
  check_written();
}

std::string MetricsFile::read() const {
  if (!is_writer_ || !is_regular_file(path_)) return {};
  std::ostringstream bytes;
  bytes << std::ifstream(path_).rdbuf();
  return bytes.str();
}

void MetricsFile::open_at(const std::optional<std::string>& saved_mark) {
  open_afresh();
  const std::string text = read();
  if (text.empty()) return;
  const std::size_t header_end = text.find_first_of("\r\n", header_.size());
  if (text.substr(0, header_end) != header_) {
    fail(Code::failed_precondition,
         "\"{}\" has other columns than this program's, which are {}; name another file",
         path_.string(), header_);
  }
  const std::size_t last = saved_mark ? text.find(*saved_mark, header_end) : std::string::npos;
  mark_ = last != std::string::npos ? saved_mark : std::nullopt;
  text_ = text.substr(0, std::min(text.find('\n', last), text.size() - 1) + 1);
}

// A new writer replaces the file, so that one that was frozen, and wakes, adds nothing to it.
void MetricsFile::rewrite(const std::string& known, bool was_writer) {
  const std::string file_text = read();
  text_ = with_rows_of_file(known, file_text);
  const bool is_current = was_writer && file_text.starts_with(text_);
  if (is_writer_ && !is_current && !is_other(status(path_)) && !is_standard_stream(path_)) {
    AtomicFile file(path_);
    file.write(text_);
    file.commit();
  }
  open_afresh();
  // A mark is a row without its graph and its end.
  std::size_t start = text_.size();
  for (std::size_t commas = 0; commas < metrics_.size() + 4 && start - 1 < text_.size(); ++commas)
    start = text_.rfind(',', start - 1);
  if (start < text_.size() && start > header_.size())
    mark_ = text_.substr(start, text_.find_first_of("\r\n", start) - start);
}

void MetricsFile::begin() noexcept {
  std::error_code is_a_pipe;
  if (is_writer_ && !is_standard_stream(path_)) resize_file(path_, text_.size(), is_a_pipe);
}

void MetricsFile::note(const Progress& progress) {
  if (!progress.epoch_ended && (!progress.entry_ended || progress.metrics.empty())) return;
  std::string row =
      fmt::format(",{},{},{:.3f},{:.1f}", progress.epochs > 0 ? std::to_string(progress.epoch) : "",
                  progress.step, to_seconds(std::chrono::steady_clock::now() - start_),
                  progress.samples_per_second);
  for (const std::string& name : metrics_) {
    const auto metric = std::ranges::find(progress.metrics, name, &Metric::name);
    row += metric != progress.metrics.end() ? fmt::format(",{}", metric->value) : ",";
  }
  // An editor or a crash may have left the last line open.
  const std::string before = text_.empty() ? header_ + '\n' : text_.back() != '\n' ? "\n" : "";
  const std::string added = before + csv_quoted(progress.graph) + row + '\n';
  if (is_writer_) out_ << added << std::flush;
  check_written();
  text_ += added;
  mark_ = std::move(row);
}

void MetricsFile::check_written() const {
  if (out_) return;
  fail(Code::unavailable, "cannot write \"{}\": {}", path_.string(),
       std::generic_category().message(errno));
}

}  // namespace rondo
