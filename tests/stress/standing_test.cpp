// The harness's scenarios for standing channels: what they reach, and that they can fail.

#include "jitter.hpp"
#include "standing/rounds.hpp"
#include "standing/warm_trial.hpp"
#include "support/catch.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

// How many scenarios it takes depends on how the threads fall. It is usually a few dozen.
constexpr std::uint64_t most_warm_seeds = 5'000;

TEST_CASE("every fault meets a warm channel") {
  Coverage coverage;
  const auto first_unmet = [&] {
    for (int fault = 0; fault <= static_cast<int>(WarmFault::killed); ++fault) {
      const std::string_view name = name_of(static_cast<WarmFault>(fault));
      if (coverage.times(Section::warm_channels, name) == 0) return name;
    }
    return std::string_view();
  };
  for (std::uint64_t seed = 0; seed < most_warm_seeds && !first_unmet().empty(); ++seed) {
    CAPTURE(seed);
    check_standing_channels(make_jittery_pool(seed, 2), seed, coverage);
  }
  CHECK(first_unmet().empty());
}

// The field that `blind_fingerprint` leaves out. It is set while no runtime exists.
std::string_view left_out;

std::uint64_t blind_fingerprint(const Signature& signature) noexcept {
  CollectiveCall call = signature.call;
  TensorType type = signature.type;
  if (left_out == "kind") call.kind = {};
  if (left_out == "reduce") call.reduce = {};
  if (left_out == "algorithm") call.algorithm = {};
  if (left_out == "root") call.root = 0;
  if (left_out == "dtype") type.dtype = DType::f32;
  if (left_out == "shape") type.shape = {type.shape.count()};
  return fingerprint_of({.device = signature.device,
                         .call = call,
                         .type = type,
                         .description = left_out == "description" ? "" : signature.description});
}

TEST_CASE("a fingerprint that leaves something out is caught") {
  left_out = GENERATE("kind", "reduce", "algorithm", "root", "dtype", "shape", "description");
  CAPTURE(left_out);
  Coverage coverage;
  std::string found;
  for (std::uint64_t seed = 0; seed < most_warm_seeds && found.empty(); ++seed) {
    try {
      check_standing_channels(make_jittery_pool(seed, 2), seed, coverage,
                              {.fingerprint = blind_fingerprint});
    } catch (const Violation& violation) {
      found = violation.kind();
    }
  }
  CHECK(found == "missing error");
}

}  // namespace
}  // namespace rondo::stress
