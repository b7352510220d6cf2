#include "actor/blocking_report.hpp"

#include <string>
#include <vector>

#include "support/catch.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

// The warnings about a thread that is sampled each second for 25 s, with a limit of 10 s.
std::vector<std::string> warnings(FunctionRef<CarrierSample(std::uint64_t second)> sample_at) {
  std::vector<std::string> lines;
  const Logger logger([&](LogLevel, std::string_view line) { lines.emplace_back(line); },
                      LogLevel::warning);
  BlockingReport report;
  for (std::uint64_t second = 0; second <= 25; ++second) {
    report.note(sample_at(second), Instant(std::chrono::seconds(100 + second)), 10s,
                Group("all", {cpu(4), cpu(7)}), logger);
  }
  return lines;
}

TEST_CASE("a replica that sleeps, or computes while others wait, is reported once a period") {
  const auto asleep = warnings([](std::uint64_t) { return CarrierSample{.turn = 3, .device = 1}; });
  REQUIRE(asleep.size() == 2);
  CHECK(asleep[1].starts_with("the replica on cpu:7 has blocked its thread for 20 s."));
  const auto busy = warnings(
      [](std::uint64_t second) { return CarrierSample{3, 0, true, std::chrono::seconds(second)}; });
  REQUIRE(busy.size() == 2);
  CHECK(busy[0].starts_with("the replica on cpu:4 has kept its thread for 10 s, while other"));
}

TEST_CASE("no report is made of computing alone, of short turns, or of a thread without a turn") {
  CHECK(warnings([](std::uint64_t second) {
          return CarrierSample{3, 0, false, std::chrono::seconds(second)};
        }).empty());
  CHECK(warnings([](std::uint64_t second) {
          return CarrierSample{1 + second / 9, 0, true};
        }).empty());
  CHECK(warnings([](std::uint64_t) { return CarrierSample{0, 0, true}; }).empty());
}

}  // namespace
}  // namespace rondo
