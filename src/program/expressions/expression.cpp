#include "program/expressions/expression.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numbers>

#include "program/yaml/names.hpp"

namespace rondo {
namespace {

using Form = Expression::Kind;

// The limit on tokens bounds the depth of the tree too.
constexpr int most_tokens = 2048;
// Each level of brackets, signs or powers takes several frames of the stack.
constexpr int most_depth = 64;

// By precedence, as in Python. Each level's operators start with the longer ones.
constexpr std::array<std::array<std::string_view, 6>, 6> operator_levels{
    {{"or"}, {"and"}, {}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "@", "%"}}};
constexpr std::size_t level_of_not = 2;
constexpr std::size_t level_of_comparisons = 3;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_in_name(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return byte >= 0x80 || is_digit(letter) || letter == '_' || letter == '.' ||
         ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

// What word processors and web pages make of spaces and signs. Each pair has one length in bytes,
// so that columns stay right.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> typeset_signs{
    {{"\u00a0", "  "},
     {"\u202f", "   "},
     {"\u2013", "  -"},
     {"\u2212", "  -"},
     {"\u00d7", " *"},
     {"\u2018", "  '"},
     {"\u2019", "'  "},
     {"\u201c", "  \""},
     {"\u201d", "\"  "}}};

// What is in plain quotes stays as it is.
std::string with_plain_signs(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '`' || text[at] == '\'' || text[at] == '"') {
      at = std::min(text.find(text[at], at + 1), text.size());
      continue;
    }
    for (const auto& [typeset, plain] : typeset_signs) {
      if (text.compare(at, typeset.size(), typeset) != 0) continue;
      text.replace(at, plain.size(), plain);
      at += plain.size() - 1;
    }
  }
  return text;
}

// Wide enough for any 64-bit integer.
long double number_in(const YamlValue& token) {
  const std::string_view text = token.text();
  long double number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc() || end != text.end())
    token.refuse("{} is not a number", token.describe());
  return number;
}

class ExpressionParser {
 public:
  ExpressionParser(Document& document, const YamlValue& written, const YamlValue* params,
                   int& tokens)
      : document_(document), written_(written), params_(params), tokens_(tokens) {}

  Expression parse() {
    count_token();
    if (written_.is(YamlValue::Kind::list)) {
      Expression list{Form::list, written_};
      for (const YamlValue& item : written_.list()) list.arguments.push_back(parse_within(item));
      return list;
    }
    const std::string text = with_plain_signs(std::string(written_.text()));
    text_ = text;
    Expression whole = parse_level(0);
    if (skip_spaces() < text_.size()) refuse_next("an operator");
    return whole;
  }

 private:
  [[nodiscard]] Expression parse_within(const YamlValue& value) const {
    ExpressionParser inner(document_, value, params_, tokens_);
    inner.depth_ = depth_;
    return inner.nested([&] { return inner.parse(); });
  }

  void count_token() {
    if (++tokens_ <= most_tokens) return;
    written_.fail(
        Code::resource_exhausted,
        "with its params, the expression is past the limit of {} parts; give some of them "
        "nodes of their own",
        most_tokens);
  }

  template <class Parse>
  Expression nested(const Parse& parse) {
    if (++depth_ > most_depth) {
      written_.fail(Code::resource_exhausted, "the expression is past the limit of {} levels",
                    most_depth);
    }
    Expression inner = parse();
    --depth_;
    return inner;
  }

  std::size_t skip_spaces() {
    return at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
  }

  YamlValue take(std::size_t length) {
    count_token();
    YamlValue token = document_.scalar_at(written_, text_.substr(at_, length));
    // A param's value has the place of its use.
    if (written_.source->param.empty()) token.column += static_cast<std::uint32_t>(at_);
    at_ += length;
    return token;
  }

  [[nodiscard]] bool is_next(std::string_view word) {
    const std::string_view rest = text_.substr(skip_spaces());
    if (word.empty() || !rest.starts_with(word)) return false;
    return !is_in_name(word[0]) || rest.size() == word.size() || !is_in_name(rest[word.size()]);
  }

  bool skip(std::string_view word) {
    if (!is_next(word)) return false;
    at_ += word.size();
    return true;
  }

  [[noreturn]] void refuse_next(std::string_view expected) {
    const bool is_cut = skip_spaces() == text_.size();
    const YamlValue rest = take(text_.size() - at_);
    if (is_cut) {
      rest.refuse(
          "{} ends where {} should follow; within {{...}} or [...], put quotes around an "
          "expression that has commas",
          written_.describe(), expected);
    }
    const char first = rest.text()[0];
    rest.refuse("expected {}, not {}{}", expected, rest.describe(),
                first == '^'   ? "; a power is written **"
                : first == '[' ? "; to pick elements, use slice or gather"
                               : "");
  }

  Expression parse_level(std::size_t level) {
    if (level == operator_levels.size()) return parse_signed();
    if (level == level_of_not && is_next("not")) {
      Expression negation{Form::operation, take(3)};
      negation.arguments.push_back(nested([&] { return parse_level(level); }));
      return negation;
    }
    Expression left = parse_level(level + 1);
    for (int count = 0;; ++count) {
      const auto& signs = operator_levels[level];
      const auto* const sign =
          std::ranges::find_if(signs, [&](auto each) { return is_next(each); });
      if (sign == signs.end()) return left;
      const YamlValue token = take(sign->size());
      if (level == level_of_comparisons && count > 0)
        token.refuse("join two comparisons with \"and\"");
      left = operation(token, std::move(left), parse_level(level + 1));
    }
  }

  Expression parse_signed() {
    return nested([this] { return parse_signed_within(); });
  }

  Expression parse_signed_within() {
    if (skip("+")) count_token();
    if (is_next("-")) {
      const YamlValue minus = take(1);
      Expression operand = parse_signed();
      if (!operand.is(Form::number)) return {Form::operation, minus, {std::move(operand)}};
      const std::string digits(operand.token.text());
      return {Form::number,
              document_.scalar_at(minus, digits[0] == '-' ? digits.substr(1) : '-' + digits)};
    }
    Expression base = parse_term();
    if (!is_next("**")) return base;
    const YamlValue power = take(2);
    return operation(power, std::move(base), parse_signed());
  }

  Expression operation(const YamlValue& sign, Expression left, Expression right) {
    const std::string_view name = sign.text();
    if (!left.is(Form::number) || !right.is(Form::number) ||
        name.find_first_not_of("+-*/") != std::string_view::npos) {
      Expression both{Form::operation, sign};
      both.arguments.push_back(std::move(left));
      both.arguments.push_back(std::move(right));
      return both;
    }
    const long double first = number_in(left.token);
    const long double second = number_in(right.token);
    const long double result = name == "+"   ? first + second
                               : name == "-" ? first - second
                               : name == "*" ? first * second
                               : name == "/" ? first / second
                                             : std::pow(first, second);
    if (!std::isfinite(static_cast<double>(result)))
      sign.refuse("the result is not a finite number");
    const bool is_whole = name != "/" && is_written_whole(left) && is_written_whole(right) &&
                          result == std::trunc(result) && std::abs(result) < 0x1p63L;
    const std::string digits = is_whole ? std::to_string(static_cast<std::int64_t>(result))
                                        : fmt::format("{:#}", static_cast<double>(result));
    return {Form::number, document_.scalar_at(left.token, digits)};
  }

  Expression parse_term() {
    if (is_next("(")) {
      take(1);
      Expression inner = parse_level(0);
      if (!skip(")")) refuse_next("\")\"");
      return inner;
    }
    if (is_next("[")) return with_arguments({Form::list, take(1)}, "]");
    if (is_next("'") || is_next("\"")) return {Form::text, take_quoted()};
    if (is_next("`")) return {Form::name, take_quoted()};
    Expression term = is_next("$") ? parse_param() : parse_word();
    if (!term.is(Form::name) || !skip("(")) return term;
    term.kind = Form::call;
    return with_arguments(std::move(term), ")");
  }

  [[nodiscard]] std::size_t end_of_name(std::size_t from) const {
    return static_cast<std::size_t>(
        std::find_if_not(text_.begin() + from, text_.end(), is_in_name) - text_.begin());
  }

  Expression parse_word() {
    std::size_t end = end_of_name(at_);
    if (end == at_) refuse_next("a name, a number or \"(\"");
    if (!is_digit(text_[at_]) && text_[at_] != '.') {
      const YamlValue name = take(end - at_);
      if (name.text() != "pi") return {Form::name, name};
      return {Form::number, document_.scalar_at(name, fmt::format("{}", std::numbers::pi))};
    }
    if ((text_[end - 1] | 0x20) == 'e' && end < text_.size() &&
        (text_[end] == '-' || text_[end] == '+'))
      end = end_of_name(end + 1);
    const YamlValue number = take(end - at_);
    number_in(number);
    return {Form::number, number};
  }

  Expression parse_param() {
    const YamlValue use = take(end_of_name(at_ + 1) - at_);
    const std::string_view name = use.text().substr(1);
    Names names("param");
    const std::span<KeyedValue> declared =
        params_ != nullptr ? params_->mapping() : std::span<KeyedValue>();
    for (const KeyedValue& param : declared) names.add(param.key.text());
    YamlValue value = declared[names.find(name, use)].value;
    value.source =
        document_.keep({.name = use.source->name,
                        .has_lines = use.source->has_lines,
                        .param = fmt::format("{} (from {})", use.text(), value.where())});
    value.line = use.line;
    value.column = use.column;
    return parse_within(value);
  }

  YamlValue take_quoted() {
    const std::size_t end = text_.find(text_[at_], at_ + 1);
    if (end == std::string_view::npos) take(1).refuse("this quote is never closed");
    ++at_;
    const YamlValue inside = take(end - at_);
    ++at_;
    return inside;
  }

  Expression with_arguments(Expression whole, std::string_view closing) {
    while (!skip(closing)) {
      YamlValue keyword;
      const std::size_t end = end_of_name(skip_spaces());
      const std::string_view after =
          text_.substr(std::min(text_.find_first_not_of(' ', end), text_.size()));
      if (whole.is(Form::call) && end > at_ && after.starts_with('=') && !after.starts_with("==")) {
        keyword = take(end - at_);
        skip("=");
      }
      whole.arguments.push_back(parse_level(0));
      whole.arguments.back().keyword = keyword;
      if (!skip(",") && !is_next(closing)) refuse_next(fmt::format("\",\" or \"{}\"", closing));
    }
    return whole;
  }

  Document& document_;
  const YamlValue& written_;
  const YamlValue* params_;
  int& tokens_;
  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

bool Expression::is_literal() const noexcept {
  return is(Kind::number) ||
         (is(Kind::list) && std::ranges::all_of(arguments, &Expression::is_literal));
}

YamlValue Expression::as_yaml(Document& document) const {
  if (is(Kind::call) || is(Kind::operation))
    token.refuse("this must be a plain number, name or list, since it is fixed before the run");
  if (!is(Kind::list)) return token;
  std::vector<YamlValue> items;
  items.reserve(arguments.size());
  for (const Expression& item : arguments) items.push_back(item.as_yaml(document));
  YamlValue list = token;
  list.kind = YamlValue::Kind::list;
  document.store<YamlValue>(list, items);
  return list;
}

bool is_written_whole(const Expression& literal) {
  if (literal.is(Form::list)) return std::ranges::all_of(literal.arguments, is_written_whole);
  return literal.token.text().find_first_not_of("-0123456789") == std::string_view::npos;
}

Expression parse_expression(Document& document, const YamlValue& written, const YamlValue* params) {
  int tokens = 0;
  return ExpressionParser(document, written, params, tokens).parse();
}

}  // namespace rondo
