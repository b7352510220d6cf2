// Programs as other tools and editors write them.
#include <random>

#include "programs.hpp"

namespace rondo::test {
namespace {

const std::vector<std::string> lines{
    "devices: {cpu: 1} # Just one.",
    "nodes:",
    "- {name: x, op: Constant, dtype: i32, value: [[1, 2], [3, 4]]}",
    "- name: y",
    "  op: ReduceSum # Of each row.",
    "  axes: [1]",
    "  inputs: [x]",
    "outputs: [y]"};

std::string joined(FunctionRef<std::string()> next_break) {
  std::string text;
  for (const std::string& line : lines) text += line + next_break();
  return text;
}

std::string in_units(std::string_view text, std::size_t width, bool is_big_endian, bool has_mark) {
  std::u32string units = has_mark ? U"\ufeff" : U"";
  units.append(text.begin(), text.end());
  // Its low byte is that of a CR.
  units += U"# \u010d oops";
  std::string bytes;
  for (const char32_t unit : units) {
    for (std::size_t byte = 0; byte < width; ++byte)
      bytes += static_cast<char>(unit >> 8 * (is_big_endian ? width - 1 - byte : byte));
  }
  return bytes;
}

TEST_CASE("any mix of line ends gives the same program, in any encoding") {
  std::mt19937 random(1);
  const auto any_break = [&] { return std::string(std::array{"\n", "\r", "\r\n"}[random() % 3]); };
  for (int round = 0; round < 40; ++round) {
    std::string text = joined(any_break);
    std::string wrong = text + "oops: 1";
    if (round % 2 == 1) {
      const auto choice = random();
      const auto widen = [&](const std::string& narrow) {
        return in_units(narrow, (choice & 1U) != 0 ? 2 : 4, (choice & 2U) != 0, (choice & 4U) != 0);
      };
      text = widen(text);
      wrong += ' ';
      wrong = widen(wrong);
    }
    CHECK(numbers(run(text), "y") == Numbers{3, 7});
    check_error(load_status(wrong), Code::invalid_argument, {"test.yaml:9:1", "oops"});
  }
  check_error(load_status(in_units("a: 1", 2, false, true) + 'x'), Code::invalid_argument,
              {"UTF-16LE"});
}

TEST_CASE("a comment may not go on after a character that only some take for a line's end") {
  for (const std::string mark : {"\v", "\f", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"}) {
    int line = 0;
    check_error(load_status(joined([&] { return ++line == 5 ? mark : "\n"; })),
                Code::invalid_argument, {"test.yaml:5:", "comment", "U+"});
    line = 0;
    CHECK(numbers(run(joined([&] { return ++line == 5 ? mark + '\n' : "\n"; })), "y") ==
          Numbers{3, 7});
  }
}

TEST_CASE("what comes along when a program is copied from a page is named") {
  check_error(load_status("```yaml\ndevices: {cpu: 1}\n```\n"), Code::invalid_argument,
              {"test.yaml:1:", "Markdown"});
  check_error(load_status("nodes:\n- name: x\n  op:\u00a0Neg\n  inputs: []\n"),
              Code::invalid_argument, {"line 3 has a no-break space"});
}

TEST_CASE("the tags that tools write for plain data change nothing") {
  const std::string text = R"(--- !!map
params: {day: !!timestamp 2030-01-02}
devices: {cpu: !!int "1"}
variables: !!null ""
nodes: !!seq
  - &first {name: a, op: Constant, dtype: f32, value: !!float 2, shape: !!python/tuple [2]}
  - name: !!str null
    !!merge <<: *first
    after: !!null null
  - {!<tag:yaml.org,2002:merge> "<<": [*first], name: c}
outputs: [!!str null, c]
)";
  CHECK(numbers(run(text), "null") == Numbers{2, 2});
  CHECK(numbers(run(text), "c") == Numbers{2, 2});
  for (const char* tag : {"!include a", "!!binary YQ==", "!!null a", "!!set {a}"})
    check_error(load_status(std::string("devices: ") + tag), Code::invalid_argument, {"the tag"});
}

}  // namespace
}  // namespace rondo::test
