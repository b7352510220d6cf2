#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <numeric>
#include <utility>

namespace rondo {
namespace {

// Only the start of a longer name is compared, which keeps a search of many names quick.
constexpr std::size_t compared_length = 48;

// Values of `NearestName::distance_` while no name is near. With the first, `nearest_` lists the
// names so far; with the second, they were too many to list.
constexpr std::size_t all_far = std::string::npos;
constexpr std::size_t too_many = all_far - 1;
constexpr std::size_t longest_list = 240;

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

// A name without what differs between snake_case and CamelCase.
struct FoldedName {
  explicit FoldedName(std::string_view name) {
    char before = '_';
    for (const char letter : name) {
      const char last = std::exchange(before, letter);
      if (is_separator(letter)) continue;
      if (letters.size() == compared_length) return;
      word_starts[letters.size()] = is_separator(last) || is_digit(letter) != is_digit(last) ||
                                    (letter != lower(letter) && last == lower(last));
      letters += lower(letter);
    }
    word_starts[letters.size()] = true;
  }

  static bool is_separator(char letter) {
    return std::string_view("_-./ ").find(letter) != std::string_view::npos;
  }
  static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

  std::string letters;
  /// By place in `letters`. The name's end counts as one.
  std::bitset<compared_length + 1> word_starts;
};

// The most edits that still make one name a slip for the other.
std::size_t most_slips(std::string_view left, std::string_view right) {
  const std::size_t length = std::max(left.size(), right.size());
  if (length < 3) return length == 2 && left.front() == right.front() ? 1 : 0;
  // One more letter before a short word makes another word, as `Rand` is not `And`.
  if (length < 5 && left.size() != right.size() && left.front() != right.front()) return 0;
  // People misspell the middle of a word far more often than its ends.
  const bool has_same_ends =
      left.size() == right.size() && left.front() == right.front() && left.back() == right.back();
  if (length < 6) return has_same_ends ? 2 : 1;
  return length < 12 ? 2 : 3;
}

// Whether `part` is whole words of `whole`, as `Mean` of `ReduceMean`, or abbreviates those, as
// `Mul` does `Multiply`.
bool is_clear_part(const FoldedName& part, const FoldedName& whole) {
  const std::size_t length = part.letters.size();
  if (length < 3) return false;
  for (std::size_t at = 0; (at = whole.letters.find(part.letters, at)) != std::string::npos; ++at) {
    if (!whole.word_starts[at]) continue;
    if (whole.word_starts[at + length] || 3 * length >= whole.letters.size()) return true;
  }
  return false;
}

// Less is nearer: the same letters, one slip, a name that has the wanted one in it, a name that is
// in the wanted one, and then more slips. Among parts, the fewer letters are left over the better.
std::size_t distance_between(const FoldedName& wanted, const FoldedName& offered) {
  constexpr std::size_t slip = 2 * compared_length;
  if (wanted.letters.empty() || offered.letters.empty()) return all_far;
  const std::size_t slips = edit_distance(wanted.letters, offered.letters);
  const std::size_t by_slips =
      slips <= most_slips(wanted.letters, offered.letters) ? slips * slip : all_far;
  if (is_clear_part(wanted, offered)) return std::min(by_slips, slip + slips);
  if (is_clear_part(offered, wanted)) return std::min(by_slips, slip + compared_length + slips);
  return by_slips;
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
    : wanted_(wanted.substr(0, 2 * compared_length)) {}

void NearestName::offer(std::string_view name) {
  const std::size_t distance = distance_between(FoldedName(wanted_), FoldedName(name));
  if (distance < distance_) {
    distance_ = distance;
    nearest_ = name;
  } else if (distance_ == all_far) {
    const std::string quoted = fmt::format("\"{}\"", name);
    if (nearest_.find(quoted) == std::string::npos)
      nearest_ += (nearest_.empty() ? "" : ", ") + quoted;
    if (nearest_.size() > longest_list) distance_ = too_many;
  }
}

std::string NearestName::suggestion() const {
  if (distance_ < too_many) return fmt::format("; did you mean \"{}\"?", nearest_);
  if (distance_ == too_many || nearest_.empty()) return "";
  const std::size_t last = nearest_.rfind("\", \"");
  if (last == std::string::npos) return "; the only one is " + nearest_;
  return fmt::format("; the choices are {}\" and {}", nearest_.substr(0, last),
                     nearest_.substr(last + 3));
}

}  // namespace rondo
