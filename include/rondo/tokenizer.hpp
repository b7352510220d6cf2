// Text to tokens and back, and the form of a chat, from the files of a Hugging Face model.
// These are in the library `rondo::generate`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/export.h"

namespace rondo {

namespace detail {
struct TokenizerData;
struct ChatTemplateData;
struct TextStreamState {
  bool has_token = false;
  bool has_text = false;
  /// Bytes whose text depends on those to come.
  std::string held;
};
}  // namespace detail

/// A BPE tokenizer, byte-level or with byte fallback, which gives the ids that the `tokenizers`
/// library gives. Immutable, cheap to copy, and safe to share among threads.
class RONDO_API Tokenizer {
 public:
  /// From a `tokenizer.json`, or from the folder that holds one. Throws an Error that names the
  /// file: `unimplemented` for a part that is not covered, and `invalid_argument` for a damaged
  /// one.
  [[nodiscard]] static Tokenizer load(const std::filesystem::path& path);

  /// The tokenizer that `json` describes, read as `load` would if `file` held that text.
  [[nodiscard]] static Tokenizer parse(std::string_view json,
                                       const std::filesystem::path& file = "tokenizer.json");

  /// `text` must be UTF-8. A special token that is spelt out in it always becomes its id.
  /// `add_special_tokens` adds what the model expects around a text, such as its BOS token.
  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text,
                                                 bool add_special_tokens = true) const;

  /// Bytes that are not UTF-8 become U+FFFD. An id that has no token gives no text, since a model
  /// may have more rows than its tokenizer has tokens.
  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids,
                                   bool skip_special_tokens = true) const;

  /// The id of a token as `tokenizer.json` spells it, such as `<|im_end|>`.
  [[nodiscard]] std::optional<std::int64_t> id_of(std::string_view token) const;

  /// One more than the greatest id.
  [[nodiscard]] std::int64_t size() const noexcept;

 private:
  friend class TextStream;

  explicit Tokenizer(std::shared_ptr<const detail::TokenizerData> data) noexcept;

  std::shared_ptr<const detail::TokenizerData> data_;
};

/// Decodes one token at a time, and gives only whole UTF-8 characters. The pieces add up to what
/// `Tokenizer::decode` gives. It keeps its tokenizer alive, and is for one thread at a time.
class RONDO_API TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer, bool skip_special_tokens = true);

  /// The text that `id` completes, which may be none. Some tokenizers drop the space that starts a
  /// text: to continue a prompt, push its ids first, call `finish`, and discard what those give.
  std::string push(std::int64_t id);

  /// The text that is still held back, with U+FFFD for a character that was cut short.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool skip_special_tokens_;
  detail::TextStreamState state_;
};

struct ChatMessage {
  /// Usually `system`, `user` or `assistant`.
  std::string role;
  std::string content;
};

/// A model's own Jinja template for chats. Immutable, cheap to copy, and safe to share among
/// threads.
class RONDO_API ChatTemplate {
 public:
  /// From the folder's `chat_template.jinja`, or else its `tokenizer_config.json`. Throws
  /// `not_found` if the model has no template, and `unimplemented` for Jinja that is not covered.
  /// `variables` adds to the names of the special tokens, as in `{"enable_thinking": false}`.
  [[nodiscard]] static ChatTemplate load(const std::filesystem::path& folder,
                                         std::string_view variables = "{}");

  /// From the template's text. `variables` is a JSON object of the scalars that it may read beside
  /// the messages, such as `bos_token`. Errors name `file`.
  [[nodiscard]] static ChatTemplate parse(std::string_view jinja, std::string_view variables = "{}",
                                          const std::filesystem::path& file = "chat_template");

  /// The prompt, which has its special tokens already: encode it with `add_special_tokens` off.
  /// `add_generation_prompt` ends it with the start of the assistant's turn. If the template
  /// rejects the messages, this throws `invalid_argument` with the template's own words.
  [[nodiscard]] std::string render(std::span<const ChatMessage> messages,
                                   bool add_generation_prompt = true) const;

 private:
  explicit ChatTemplate(std::shared_ptr<const detail::ChatTemplateData> data) noexcept;

  std::shared_ptr<const detail::ChatTemplateData> data_;
};

}  // namespace rondo
