// The stage of a tokenizer that cuts text into words, across which nothing is merged.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generate/text/json_part.hpp"

namespace rondo::generation {

struct Word {
  std::string text;
  /// Whether the word starts the whole text.
  bool is_first;
};

class PreTokenizer {
 public:
  /// Appends what it makes of one word, which is not empty.
  using Step = std::function<void(const Word& word, std::vector<Word>& words)>;

  explicit PreTokenizer(const JsonPart& stage);

  [[nodiscard]] std::vector<Word> apply(Word text) const;

 private:
  std::vector<Step> steps_;
};

/// SentencePiece's mark for a space, as a pre-tokenizer or a decoder describes it.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const JsonPart& step);

  std::string mark;
  Prepend prepend = Prepend::always;
};

}  // namespace rondo::generation
