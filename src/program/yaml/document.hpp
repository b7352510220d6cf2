// A program file as a tree of Values: first as written, then with merges and params worked in.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <memory_resource>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "program/reader/attachments.hpp"
#include "program/yaml/value.hpp"

namespace rondo {

inline constexpr std::size_t max_program_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_nesting = 64;
/// Counted with aliases and params written out. Text counts once more for every 16 bytes.
inline constexpr std::size_t max_values = std::size_t{1} << 23;

/// Owns the contents of Values.
class Document {
 public:
  /// Makes `items` the contents of `value`.
  template <class T>
  void store(YamlValue& value, std::span<const T> items) {
    value.contents = arena_.allocate(items.size_bytes(), alignof(T));
    value.size = static_cast<std::uint32_t>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), static_cast<T*>(value.contents));
  }

  /// A scalar with that text, at the place of `place`.
  YamlValue scalar_at(YamlValue place, std::string_view text) {
    place.kind = YamlValue::Kind::scalar;
    place.is_literal = true;
    store<char>(place, text);
    return place;
  }

  const Source* keep(Source source) {
    source.attachments = &attachments_;
    return &sources_.emplace_back(std::move(source));
  }
  [[nodiscard]] Attachments& attachments() noexcept { return attachments_; }

 private:
  std::pmr::monotonic_buffer_resource arena_;
  std::deque<Source> sources_;
  Attachments attachments_;
};

/// Reads one YAML document. An alias shares the contents of its anchor, so the tree may be far
/// larger than the text: only `expand` may walk it.
YamlValue parse_yaml(Document& document, std::string_view text, Source source,
                     const std::stop_token& stop);

class Includes;

/// Carries out includes, merges and loops, puts params in their places, and holds the whole to the
/// limits.
void expand(Document& document, YamlValue& root, Includes& includes,
            std::span<const std::pair<std::string, std::string>> overrides);

}  // namespace rondo
