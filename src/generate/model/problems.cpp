#include "generate/model/problems.hpp"

#include <fmt/core.h>

#include <system_error>

#include "files/file_kind.hpp"

namespace rondo::generation {

bool Problems::attempt(FunctionRef<void()> step) {
  const std::size_t before = found_.size();
  try {
    step();
  } catch (const Error& error) {
    found_.push_back(error.status());
  }
  return found_.size() == before;
}

void Problems::throw_if_any(const std::filesystem::path& folder) const {
  if (found_.empty()) return;
  std::string message = fmt::format("cannot run the model in \"{}\":", folder.string());
  for (const Status& problem : found_)
    message += (found_.size() == 1 ? " " : "\n  ") + problem.message();
  throw Error(found_[0].code(), message);
}

void check_downloaded(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  std::error_code error;
  if (!exists(file, error) && !error) {
    throw Error(
        Code::not_found,
        name + (is_symlink(file, error) ? " is a link to a file that is missing" : " is missing"));
  }
  if (!is_regular_file(file, error)) {
    throw Error(Code::invalid_argument,
                name + (error ? " cannot be read: " + error.message() : " is not a regular file"));
  }
  refuse_wrong_kind(file, FileRole::any_contents, name);
}

}  // namespace rondo::generation
