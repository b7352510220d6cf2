#include "generate/decoding/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "generate/errors.hpp"

namespace rondo::generation {
namespace {

// Ties go to the lower id, so that the order does not depend on the standard library.
constexpr auto is_likelier = [](const auto& one, const auto& other) {
  return one.weight != other.weight ? one.weight > other.weight : one.id < other.id;
};

[[noreturn]] void refuse_logits() {
  fail(Code::failed_precondition,
       "the model gave logits that are not finite; its weights may be damaged");
}

}  // namespace

void check_sampling(const Sampling& sampling) {
  const auto require = [](bool holds, const char* rule, auto given) {
    if (!holds) refuse("{}, not {}", rule, given);
  };
  require(std::isfinite(sampling.temperature) && sampling.temperature >= 0,
          "the temperature must be 0 or more", sampling.temperature);
  require(sampling.top_k >= 0, "top-k must be 0 or more", sampling.top_k);
  require(sampling.top_p >= 0 && sampling.top_p <= 1, "top-p must be from 0 to 1", sampling.top_p);
  require(sampling.repetition_penalty >= 1e-6 && sampling.repetition_penalty <= 1e6,
          "the repetition penalty must be from 1e-6 to 1e6", sampling.repetition_penalty);
}

std::size_t likeliest(std::span<const float> logits) {
  std::size_t best = 0;
  float greatest = -INFINITY;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (logits[id] <= greatest) [[likely]]
      continue;
    if (std::isnan(logits[id])) refuse_logits();
    greatest = logits[id];
    best = id;
  }
  if (std::isinf(greatest)) refuse_logits();
  return best;
}

Sampler::Sampler(const Sampling& sampling, std::span<const std::int64_t> prompt)
    : sampling_(sampling), random_(sampling.seed), seen_(prompt.begin(), prompt.end()) {}

std::int64_t Sampler::next(std::span<const float> logits) {
  if (sampling_.repetition_penalty != 1) logits = penalised(logits);
  const std::size_t best = likeliest(logits);
  const bool is_greedy = sampling_.is_greedy || sampling_.temperature == 0;
  const std::int64_t id = is_greedy ? static_cast<std::int64_t>(best) : draw(logits, logits[best]);
  seen_.insert(id);
  return id;
}

std::span<const float> Sampler::penalised(std::span<const float> logits) {
  logits_.assign(logits.begin(), logits.end());
  const auto penalty = static_cast<float>(sampling_.repetition_penalty);
  for (const std::int64_t id : seen_) {
    float& logit = logits_[static_cast<std::size_t>(id)];
    logit = logit < 0 ? logit * penalty : logit / penalty;
  }
  return logits_;
}

std::int64_t Sampler::draw(std::span<const float> logits, float greatest) {
  candidates_.resize(logits.size());
  for (std::size_t id = 0; id < logits.size(); ++id)
    candidates_[id] = {logits[id], static_cast<std::int32_t>(id)};
  if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + sampling_.top_k, is_likelier);
    candidates_.resize(static_cast<std::size_t>(sampling_.top_k));
  }

  const auto coldness = static_cast<float>(std::min(1 / sampling_.temperature, 1e30));
  double total = 0;
  for (Candidate& candidate : candidates_) {
    const float below = std::max(candidate.weight - greatest, -1e30F);
    candidate.weight = std::exp(below * coldness);
    total += candidate.weight;
  }
  if (sampling_.top_p < 1) total = keep_top_p(total);

  // The standard's distributions differ between libraries, and its generators do not.
  double left = static_cast<double>(random_() >> 11U) * 0x1p-53 * total;
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.id;
  }
  return std::ranges::min_element(candidates_, is_likelier)->id;
}

double Sampler::keep_top_p(double total) {
  // Candidates below `least` weigh less together than what top-p drops, so only the others need
  // sorting.
  const double least = (1 - sampling_.top_p) * total / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [&](const Candidate& each) { return each.weight < least; });
  std::ranges::sort(candidates_, is_likelier);
  std::size_t kept = 1;
  double mass = candidates_[0].weight;
  while (kept < candidates_.size() && mass < sampling_.top_p * total)
    mass += candidates_[kept++].weight;
  candidates_.resize(kept);
  return mass;
}

}  // namespace rondo::generation
