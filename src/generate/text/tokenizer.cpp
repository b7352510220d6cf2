// Reads tokenizer.json, and runs its stages in order.

#include "rondo/tokenizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "generate/text/added_tokens.hpp"
#include "generate/text/bpe.hpp"
#include "generate/text/detokenizer.hpp"
#include "generate/text/normalizer.hpp"
#include "generate/text/pre_tokenizer.hpp"
#include "generate/text/unicode.hpp"

namespace rondo {

namespace generation {
namespace {

/// The tokens that the post-processor puts around a text.
struct Surround {
  std::vector<std::int64_t> before;
  std::vector<std::int64_t> after;
};

Surround read_template(const JsonPart& step) {
  Surround surround;
  int texts = 0;
  for (const JsonPart& item : step["single"].items()) {
    if (!item["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const std::string& name = item["SpecialToken"]["id"].text();
    for (const JsonPart& id : step["special_tokens"][name]["ids"].items())
      (texts == 0 ? surround.before : surround.after).push_back(id.whole_number());
  }
  if (texts != 1) step["single"].reject("expected the text exactly once");
  return surround;
}

Surround read_post_processor(const JsonPart& stage) {
  std::optional<Surround> surround;
  for (const JsonPart& step : steps_of(stage, "processors")) {
    // ByteLevel changes only the tokens' offsets.
    if (step["type"].text() == "ByteLevel") continue;
    if (step["type"].text() != "TemplateProcessing" || surround)
      step["type"].reject_as_unsupported("ByteLevel and one TemplateProcessing");
    surround = read_template(step);
  }
  return surround.value_or(Surround{});
}

}  // namespace
}  // namespace generation

struct detail::TokenizerData {
  struct Token {
    std::string spelling;
    bool is_special = false;
  };

  explicit TokenizerData(const generation::JsonPart& file);
  void add_token(const generation::JsonPart& entry);
  void encode_between_tokens(std::string_view text, bool is_first,
                             std::vector<std::int64_t>& ids) const;

  generation::Bpe model;
  generation::Normalizer normalizer;
  generation::PreTokenizer pre_tokenizer;
  generation::Surround surround;
  generation::Detokenizer detokenizer;
  /// The tokens that are looked for before the normalizer runs, and those after.
  generation::AddedTokens raw_tokens;
  generation::AddedTokens normalized_tokens;
  generation::Vocabulary added_ids;
  std::unordered_map<std::int64_t, Token> tokens;
  std::int64_t size = 0;
};

detail::TokenizerData::TokenizerData(const generation::JsonPart& file)
    : model(file["model"]),
      normalizer(file["normalizer"]),
      pre_tokenizer(file["pre_tokenizer"]),
      surround(generation::read_post_processor(file["post_processor"])),
      detokenizer(file["decoder"]) {
  tokens.reserve(model.vocabulary().size());
  for (const auto& [spelling, id] : model.vocabulary()) {
    if (!tokens.try_emplace(id, Token{spelling}).second)
      file["model"]["vocab"].reject(fmt::format("two tokens have the id {}", id));
    size = std::max(size, std::int64_t{id} + 1);
  }
  for (const generation::JsonPart& entry : file["added_tokens"].items()) add_token(entry);
  for (const std::vector<std::int64_t>* ids : {&surround.before, &surround.after})
    for (const std::int64_t id : *ids)
      if (!tokens.contains(id)) file["post_processor"].reject(fmt::format("no token is {}", id));
}

void detail::TokenizerData::add_token(const generation::JsonPart& entry) {
  const std::string& content = entry["content"].text();
  const std::int32_t id = entry["id"].whole_number();
  if (const std::optional<std::int32_t> known = model.id_of(content); known && *known != id)
    entry.reject(fmt::format("has the id {}, but {} in the vocabulary", id, *known));
  if (!model.id_of(content) && tokens.contains(id))
    entry.reject(fmt::format("another token has the id {}", id));

  const bool is_special = entry["special"].flag_or(false);
  const bool is_normalized = entry["normalized"].flag_or(!is_special);
  const std::string spelling = is_normalized ? normalizer.apply(content) : content;
  (is_normalized ? normalized_tokens : raw_tokens)
      .add(spelling, {id, entry["single_word"].flag_or(false), entry["lstrip"].flag_or(false),
                      entry["rstrip"].flag_or(false)});
  added_ids[content] = id;
  tokens[id] = {spelling, is_special};
  size = std::max(size, std::int64_t{id} + 1);
}

void detail::TokenizerData::encode_between_tokens(std::string_view text, bool is_first,
                                                  std::vector<std::int64_t>& ids) const {
  const std::string normalized = normalizer.apply(text);
  for (const auto& [id, piece] : normalized_tokens.split(normalized)) {
    if (id) {
      ids.push_back(*id);
      continue;
    }
    const bool starts = is_first && piece.data() == normalized.data();
    for (const generation::Word& word : pre_tokenizer.apply({std::string(piece), starts}))
      model.encode(word.text, ids);
  }
}

Tokenizer::Tokenizer(std::shared_ptr<const detail::TokenizerData> data) noexcept
    : data_(std::move(data)) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto file = std::filesystem::is_directory(path, ignored) ? path / "tokenizer.json" : path;
  return parse(generation::read_text_file(file), file);
}

Tokenizer Tokenizer::parse(std::string_view json, const std::filesystem::path& file) {
  const generation::Json root = generation::parse_json_object(json, file);
  return Tokenizer(
      std::make_shared<const detail::TokenizerData>(generation::JsonPart(root, file.string())));
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  generation::check_utf8(text, "the text to encode");
  std::vector<std::int64_t> ids;
  if (add_special_tokens) ids = data_->surround.before;
  for (const auto& [id, piece] : data_->raw_tokens.split(text)) {
    if (id) {
      ids.push_back(*id);
    } else {
      data_->encode_between_tokens(piece, piece.data() == text.data(), ids);
    }
  }
  if (add_special_tokens)
    ids.insert(ids.end(), data_->surround.after.begin(), data_->surround.after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const std::int64_t> ids, bool skip_special_tokens) const {
  TextStream stream(*this, skip_special_tokens);
  std::string text;
  for (const std::int64_t id : ids) text += stream.push(id);
  return text + stream.finish();
}

std::optional<std::int64_t> Tokenizer::id_of(std::string_view token) const {
  const auto added = data_->added_ids.find(token);
  if (added != data_->added_ids.end()) return added->second;
  return data_->model.id_of(token);
}

std::int64_t Tokenizer::size() const noexcept { return data_->size; }

TextStream::TextStream(Tokenizer tokenizer, bool skip_special_tokens)
    : tokenizer_(std::move(tokenizer)), skip_special_tokens_(skip_special_tokens) {}

std::string TextStream::push(std::int64_t id) {
  const detail::TokenizerData& data = *tokenizer_.data_;
  const auto token = data.tokens.find(id);
  if (token == data.tokens.end() || (skip_special_tokens_ && token->second.is_special)) return {};
  return data.detokenizer.push(token->second.spelling, state_);
}

std::string TextStream::finish() { return tokenizer_.data_->detokenizer.flush(state_); }

}  // namespace rondo
