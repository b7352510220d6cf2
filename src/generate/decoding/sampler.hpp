// Choosing the next token of one sequence from its logits.
#pragma once

#include <cstdint>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "rondo/generate.hpp"

namespace rondo::generation {

/// Throws `invalid_argument` for a setting that is out of range.
void check_sampling(const Sampling& sampling);

/// The first of the greatest. Throws `failed_precondition` for a NaN, or if that is not finite.
std::size_t likeliest(std::span<const float> logits);

class Sampler {
 public:
  Sampler(const Sampling& sampling, std::span<const std::int64_t> prompt);

  std::int64_t next(std::span<const float> logits);

 private:
  struct Candidate {
    /// The token's logit at first, and then its probability times some constant.
    float weight;
    std::int32_t id;
  };

  std::span<const float> penalised(std::span<const float> logits);
  std::int64_t draw(std::span<const float> logits, float greatest);
  /// Gives the weight of the candidates that stay.
  double keep_top_p(double total);

  Sampling sampling_;
  std::mt19937_64 random_;
  std::set<std::int64_t> seen_;
  // `logits_` and `candidates_` are members only to save their allocations.
  std::vector<float> logits_;
  std::vector<Candidate> candidates_;
};

}  // namespace rondo::generation
