#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace rondo {
namespace {

// Only the start of a longer name is compared, which keeps a search of many names quick.
constexpr std::size_t compared_length = 48;

char lower(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// Insertions, deletions, changes, and swaps of neighbours.
std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::array<std::array<std::size_t, compared_length + 1>, 3> rows{};
  std::iota(rows[0].begin(), rows[0].end(), std::size_t{0});
  for (std::size_t i = 1; i <= left.size(); ++i) {
    auto& row = rows[i % 3];
    const auto& above = rows[(i + 2) % 3];
    const auto& two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (std::size_t j = 1; j <= right.size(); ++j) {
      const std::size_t change = left[i - 1] == right[j - 1] ? 0 : 1;
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + change});
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return rows[left.size() % 3][right.size()];
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower);
  return result;
}

bool equal_in_any_case(std::string_view left, std::string_view right) noexcept {
  return std::ranges::equal(left, right, {}, lower, lower);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

NearestName::NearestName(std::string_view wanted)
    : wanted_(lower_case(wanted.substr(0, compared_length))) {}

void NearestName::offer(std::string_view name) {
  const std::size_t distance = edit_distance(wanted_, lower_case(name.substr(0, compared_length)));
  if (distance >= distance_) return;
  distance_ = distance;
  nearest_ = name;
}

std::string NearestName::suggestion() const {
  return distance_ == std::string::npos ? "" : fmt::format("; did you mean \"{}\"?", nearest_);
}

}  // namespace rondo
