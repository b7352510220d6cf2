#include "console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>

namespace rondo::command {
namespace {

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_time(double seconds) {
  const auto whole = static_cast<long long>(std::ceil(std::min(seconds, 1e15)));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string heading(const Progress& progress) {
  if (progress.epochs == 0) {
    return fmt::format("{} {}/{}", progress.graph, progress.step, progress.steps);
  }
  return fmt::format("epoch {:>{}}/{}", progress.epoch, std::to_string(progress.epochs).size(),
                     progress.epochs);
}

std::string metric_figures(std::span<const Metric> metrics) {
  std::string text;
  for (const Metric& metric : metrics) {
    text += fmt::format("  {} {:#.4g}", metric.name,
                        std::isnan(metric.value) ? std::abs(metric.value) : metric.value);
  }
  return text;
}

std::string figures(const Progress& progress, std::size_t most_metrics) {
  std::string text = metric_figures(
      std::span(progress.metrics).first(std::min(most_metrics, progress.metrics.size())));
  if (progress.samples_per_second > 0) {
    text += fmt::format("  {:.0f} samples/s", progress.samples_per_second);
  }
  return text;
}

// The last lines of an entry with `early_stopping` or `keep_best`.
std::string verdict(const Progress& progress, const BestEpoch& best) {
  const std::string start = progress.stopped_early ? "stopping early: " : "";
  if (best.epoch == 0) {
    return fmt::format("{}{} was NaN in every epoch, so there is no best to keep", start,
                       best.metric);
  }
  const std::string reason =
      fmt::format("{}{} has not improved since epoch {}\n", start, best.metric, best.epoch);
  return (progress.stopped_early ? reason : "") +
         (best.is_kept
              ? fmt::format("keeping epoch {}, the best:", best.epoch)
              : fmt::format("keeping epoch {}, the last; the best was epoch {}:", progress.epoch,
                            best.epoch)) +
         metric_figures(best.metrics);
}

// One column short of the width: a line that wraps cannot be drawn over. A narrow one loses its
// bar, then its heading, then its metric, then its rate.
std::string bar(const Progress& progress, std::size_t width) {
  const std::string left = heading(progress);
  const std::string time = fmt::format("  {} left", clock_time(progress.seconds_left));
  const std::string right = figures(progress, 1) + time;
  const std::size_t used = left.size() + right.size() + 4;
  if (used + 5 > width) {
    for (const std::string& line :
         {left + right, right.substr(2), (figures(progress, 0) + time).substr(2)}) {
      if (line.size() < width) return line;
    }
    return time.substr(2, width - 1);
  }
  const std::size_t cells = std::min<std::size_t>(width - used, 30);
  const double fraction = static_cast<double>(progress.step) / static_cast<double>(progress.steps);
  const std::string filled(static_cast<std::size_t>(fraction * static_cast<double>(cells)), '#');
  return fmt::format("{} [{:.<{}}]{}", left, filled, cells, right);
}

}  // namespace

Console::Console() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

Console::~Console() { replace_bar(""); }

void Console::print_line(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  replace_bar(std::string(line) + '\n');
}

void Console::show(const Progress& progress) {
  if (progress.epoch_ended) {
    // Without a metric's name, the line would not say which graph it is of.
    print_line(heading(progress) + (progress.metrics.empty() ? " of " + progress.graph : "") +
               figures(progress, progress.metrics.size()) +
               (progress.best && progress.best->epoch == progress.epoch ? "  best so far" : ""));
    if (progress.best && progress.entry_ended) print_line(verdict(progress, *progress.best));
  } else if (is_terminal_ && !progress.entry_ended) {
    const std::scoped_lock lock(mutex_);
    replace_bar(bar(progress, terminal_width()));
    has_bar_ = true;
  }
}

void Console::replace_bar(std::string_view text) {
  const std::string all = (std::exchange(has_bar_, false) ? "\r\x1b[K" : "") + std::string(text);
  std::fwrite(all.data(), 1, all.size(), stderr);
}

}  // namespace rondo::command
