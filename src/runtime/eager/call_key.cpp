#include "runtime/eager/call_key.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "graph/key_parts.hpp"
#include "runtime/eager/value_data.hpp"

namespace rondo {
namespace {

template <class Word>
Word word_at(const char* bytes) noexcept {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Calls `visit` with the type and the offset of words that cover the bytes, and may overlap. Most
// parts of a key are too short to repay a call of memcmp.
template <class Visit>
[[gnu::always_inline]] inline void for_each_word(std::size_t size, const Visit& visit) {
  if (size >= 8) {
    for (std::size_t offset = 0; offset + 8 < size; offset += 8) visit(std::uint64_t(), offset);
    visit(std::uint64_t(), size - 8);
  } else if (size >= 4) {
    visit(std::uint32_t(), 0);
    if (size > 4) visit(std::uint32_t(), size - 4);
  } else {
    for (std::size_t offset = 0; offset < size; ++offset) visit(std::uint8_t(), offset);
  }
}

// The hash is quick rather than strong: calls that collide only cost a comparison or a plan.
struct KeyHasher {
  [[gnu::always_inline]] void append(const char* bytes, std::size_t size) noexcept {
    for_each_word(size, [&]<class Word>(Word, std::size_t offset) {
      hash = (std::rotl(hash, 29) ^ word_at<Word>(bytes + offset)) * 0x9e3779b97f4a7c15;
    });
  }

  std::uint64_t hash = 0;
};

struct KeyMatcher {
  [[gnu::always_inline]] void append(const char* bytes, std::size_t size) noexcept {
    if (size > rest.size()) {
      differences = 1;
      return;
    }
    for_each_word(size, [&]<class Word>(Word, std::size_t offset) {
      differences |= std::uint64_t{word_at<Word>(bytes + offset)} ^
                     std::uint64_t{word_at<Word>(rest.data() + offset)};
    });
    rest.remove_prefix(size);
  }

  /// What is still to be compared.
  std::string_view rest;
  std::uint64_t differences = 0;
};

bool is_same_text(std::string_view one, std::string_view other) noexcept {
  if (one.size() != other.size()) return false;
  if (one.size() > 32) return std::memcmp(one.data(), other.data(), one.size()) == 0;
  KeyMatcher matcher{one};
  matcher.append(other.data(), other.size());
  return matcher.differences == 0;
}

bool has_settings(const CallView& call) noexcept {
  return call.attributes.begin() != call.attributes.end() || call.placement;
}

template <class Sink>
[[nodiscard]] bool put_settings(Sink& key, const CallView& call) {
  if (!keys::put_attributes(key, call.attributes)) return false;
  if (call.placement) keys::put(key, *call.placement);
  return true;
}

// `hash_settings` and `match_settings` are flattened, so that the sink stays in registers.
[[gnu::flatten, gnu::noinline]] std::optional<std::uint64_t> hash_settings(const CallView& call,
                                                                           KeyHasher hasher) {
  if (!put_settings(hasher, call)) return std::nullopt;
  return hasher.hash;
}

[[gnu::flatten, gnu::noinline]] bool match_settings(const CallView& call,
                                                    std::string_view settings) {
  KeyMatcher matcher{settings};
  return put_settings(matcher, call) && matcher.differences == 0 && matcher.rest.empty();
}

}  // namespace

std::optional<std::uint64_t> CallKey::hash_of(const CallView& call) {
  const std::string_view file = call.source.file;
  KeyHasher hasher{call.source.line << 16 ^ file.size()};
  if (file.size() >= 12) hasher.append(file.data() + file.size() - 12, 8);
  hasher.append(call.op.data(), call.op.size());
  for (const detail::InputRef& input : call.inputs)
    keys::put(hasher, ValueData::of(*input.value).form->hash);
  return has_settings(call) ? hash_settings(call, hasher) : hasher.hash;
}

CallKey::CallKey(const CallView& call)
    : op_(call.op), file_(call.source.file), line_(call.source.line) {
  forms_.reserve(call.inputs.size());
  for (const detail::InputRef& input : call.inputs)
    forms_.push_back(ValueData::of(*input.value).form->key);
  if (has_settings(call)) std::ignore = put_settings(settings_, call);
}

bool CallKey::matches(const CallView& call) const {
  const auto has_form = [](const detail::InputRef& input, const std::string& form) {
    return is_same_text(ValueData::of(*input.value).form->key, form);
  };
  return call.source.line == line_ && is_same_text(call.op, op_) &&
         is_same_text(call.source.file, file_) &&
         std::ranges::equal(call.inputs, forms_, has_form) &&
         (has_settings(call) ? match_settings(call, settings_) : settings_.empty());
}

}  // namespace rondo
