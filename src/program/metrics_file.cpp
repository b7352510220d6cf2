#include "program/metrics_file.hpp"

#include <algorithm>
#include <cerrno>

#include "core/fail.hpp"
#include "core/quoting.hpp"
#include "core/time.hpp"

namespace rondo {

MetricsFile::MetricsFile(const ProgramDefinition& program, const ProgramRunOptions& options)
    : path_(*options.metrics_file) {
  if (program.datasets.empty())
    refuse("\"{}\" would stay empty: only a graph with a data set has metrics", path_.string());
  for (const ProgramGraph& graph : program.graphs)
    metrics_.insert(metrics_.end(), graph.metrics.begin(), graph.metrics.end());
  for (const std::string& metric : metrics_) header_ += ',' + csv_quoted(metric);
  header_ += '\n';
  const auto& checkpoint = options.checkpoint;
  out_.open(path_, std::ios::app);
  check_written();

  const bool resumes = checkpoint && checkpoint->resumes && exists(checkpoint->path);
  if (!resumes || !is_regular_file(path_) || is_empty(path_)) return;
  std::ifstream old(path_);
  std::string found(header_.size(), '\0');
  old.read(found.data(), std::ssize(found));
  if (found.back() == '\r' || old.eof()) found.back() = '\n';
  if (found != header_) {
    header_.pop_back();
    fail(Code::failed_precondition,
         "\"{}\" has other columns than this program's, which are {}; name another file",
         path_.string(), header_);
  }
  // An editor or a crash may have left the last line open.
  old.clear();
  header_ = old.seekg(-1, std::ios::end).get() == '\n' ? "" : "\n";
  is_continued_ = true;
}

void MetricsFile::begin() noexcept {
  std::error_code is_a_pipe;
  if (!is_continued_) resize_file(path_, 0, is_a_pipe);
}

void MetricsFile::note(const Progress& progress) {
  if (!progress.epoch_ended && (!progress.entry_ended || progress.metrics.empty())) return;
  std::string row = fmt::format(
      "{},{},{},{:.3f},{:.1f}", csv_quoted(progress.graph),
      progress.epochs > 0 ? std::to_string(progress.epoch) : "", progress.step,
      to_seconds(std::chrono::steady_clock::now() - start_), progress.samples_per_second);
  for (const std::string& name : metrics_) {
    const auto metric = std::ranges::find(progress.metrics, name, &Metric::name);
    row += metric != progress.metrics.end() ? fmt::format(",{}", metric->value) : ",";
  }
  out_ << std::exchange(header_, "") << row << '\n' << std::flush;
  check_written();
}

void MetricsFile::check_written() const {
  if (out_) return;
  fail(Code::unavailable, "cannot write \"{}\": {}", path_.string(),
       std::generic_category().message(errno));
}

}  // namespace rondo
