// Finds the tokens that were added to a vocabulary, which are cut out of a text before all else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rondo::generation {

struct AddedToken {
  std::int32_t id;
  /// The token is not found inside a word.
  bool single_word;
  /// The token swallows the white space on that side.
  bool lstrip;
  bool rstrip;
};

class AddedTokens {
 public:
  /// A token, or else text that has none.
  struct Piece {
    std::optional<std::int32_t> id;
    std::string_view text;
  };

  void add(std::string_view content, const AddedToken& token);

  /// Takes the leftmost token each time, and the longest of those. The pieces borrow the text.
  [[nodiscard]] std::vector<Piece> split(std::string_view text) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t size = 0;
  };

  [[nodiscard]] Match longest_at_start(std::string_view text) const;

  /// A trie, whose root is node 0: the token that ends at each node, and the child for each pair of
  /// a node and a byte.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::unordered_map<std::size_t, std::size_t> children_;
};

}  // namespace rondo::generation
