#include "support/catch.hpp"

#include <string>

namespace rondo::test {

Status status_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.status();
  }
  return {};
}

void check_error(const Status& status, Code code, std::initializer_list<std::string_view> words) {
  INFO("message: " << status.message());
  CHECK(std::string(name_of(status.code())) == std::string(name_of(code)));
  for (const std::string_view word : words) {
    INFO("should mention: " << word);
    CHECK(status.message().find(word) != std::string::npos);
  }
}

}  // namespace rondo::test
