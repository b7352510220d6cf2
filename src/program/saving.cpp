// Putting a graph's text in a file, without risk to what is there.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "core/fail.hpp"
#include "rondo/graph_file.hpp"

namespace rondo {
namespace {

namespace fs = std::filesystem;

void check_call(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// The text goes to a new file beside the target, and takes its name only once it is all on disk.
void replace_file(const fs::path& file, std::string_view text) {
  // A link stays a link.
  const fs::path target = weakly_canonical(absolute(file));
  const fs::file_status old = status(target);
  if (exists(old) && !is_regular_file(old)) {
    refuse("cannot write \"{}\": it is not a regular file", file.string());
  }
  const fs::path draft =
      target.parent_path() / fmt::format(".rondo-{:08x}", std::random_device()());
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> out(std::fopen(draft.c_str(), "wbxe"), close);
  check_call(out != nullptr);
  try {
    if (exists(old)) permissions(draft, old.permissions());
    check_call(std::fwrite(text.data(), 1, text.size(), out.get()) == text.size());
    check_call(std::fflush(out.get()) == 0 && fsync(fileno(out.get())) == 0);
    fs::rename(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

void save_graph(const Graph& graph, const std::filesystem::path& file) try {
  replace_file(file, format_graph(graph));
} catch (const std::system_error& error) {
  const bool is_missing = error.code() == std::errc::no_such_file_or_directory ||
                          error.code() == std::errc::not_a_directory;
  fail(is_missing ? Code::not_found : Code::unavailable, "cannot write \"{}\": {}", file.string(),
       error.code().message());
}

}  // namespace rondo
