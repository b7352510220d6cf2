// A recursive descent over the tokens, with Jinja's order of operators.

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "generate/errors.hpp"
#include "generate/jinja/lexer.hpp"
#include "generate/jinja/syntax.hpp"

namespace rondo::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

// These limits keep the parser and every walk of the tree within a small stack.
constexpr std::size_t most_nesting = 64;
constexpr std::size_t most_height = 200;

Expression literal_of(Value value) { return {.literal = std::move(value)}; }

template <class... Operands>
std::vector<Expression> operands_of(Operands... operands) {
  std::vector<Expression> all;
  (all.push_back(std::move(operands)), ...);
  return all;
}

class Parser {
 public:
  Parser(std::string_view source, std::string_view file)
      : tokens_(tokens_of(source, file)), file_(file) {}

  /// Stops after the name of a tag that is among `endings`. With none, it reads to the end.
  Block block(Words endings) {
    const Nested nested(*this);
    Block statements;
    while (peek().kind != Token::Kind::end) {
      const std::size_t line = peek().line;
      if (peek().kind == Token::Kind::text) {
        statements.push_back({Statement::Kind::print, line, literal_of(Value(next().text))});
      } else if (accept("{{")) {
        statements.push_back({Statement::Kind::print, line, expression()});
        expect("}}");
      } else {
        expect("{%");
        if (accept_any(endings)) return statements;
        statements.push_back(tag());
        expect("%}");
      }
    }
    if (endings.size() > 0) unexpected(fmt::format("`{}`", *endings.begin()));
    return statements;
  }

 private:
  using Kind = Expression::Kind;

  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(parser.depth_) {
      if (depth_ == most_nesting) parser.reject("the template is nested too deeply");
      ++depth_;
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    std::size_t& depth_;
  };

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& next() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  [[nodiscard]] const std::string& accepted() const { return tokens_[at_ - 1].text; }

  [[nodiscard]] bool sees(Words words, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
           std::ranges::find(words, token.text) != words.end();
  }
  bool accept_any(Words words) {
    if (!sees(words)) return false;
    ++at_;
    return true;
  }
  bool accept(std::string_view word) { return accept_any({word}); }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("`{}`", word));
  }
  std::string name() {
    if (peek().kind != Token::Kind::name) unexpected("a name");
    return next().text;
  }

  [[noreturn]] void reject(std::string_view problem, Code code = Code::invalid_argument) const {
    generation::fail(code, "{}:{}: {}", file_, peek().line, problem);
  }
  [[noreturn]] void unsupported(std::string_view what) const {
    reject(fmt::format("{} is not supported", what), Code::unimplemented);
  }
  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (peek().kind == Token::Kind::end) reject(fmt::format("expected {} before the end", wanted));
    reject(fmt::format("expected {}, but found `{:.40}`", wanted, peek().text));
  }

  /// Each kind of tag leaves its last `%}` unread.
  Statement tag() {
    const std::size_t line = peek().line;
    if (accept("if")) return branch(line);
    if (accept("for")) return loop(line);
    if (accept("set")) return assignment(line);
    if (accept_any({"break", "continue"})) {
      if (loops_ == 0) reject(fmt::format("`{}` is outside a loop", accepted()));
      const bool breaks = accepted() == "break";
      return {breaks ? Statement::Kind::break_loop : Statement::Kind::continue_loop, line};
    }
    // This only marks the assistant's words, for training.
    if (accept("generation")) {
      Statement marked{Statement::Kind::branch, line, literal_of(Value(true))};
      marked.body = body({"endgeneration"});
      return marked;
    }
    if (sees({"elif", "else", "endif", "endfor"})) unexpected("the start of a statement");
    unsupported(fmt::format("the tag `{}`", name()));
  }

  Block body(Words endings) {
    expect("%}");
    return block(endings);
  }

  Statement branch(std::size_t line) {
    const Nested nested(*this);
    Statement statement{Statement::Kind::branch, line, expression()};
    statement.body = body({"endif", "elif", "else"});
    if (accepted() == "elif") {
      statement.otherwise.push_back(branch(peek().line));
    } else if (accepted() == "else") {
      statement.otherwise = body({"endif"});
    }
    return statement;
  }

  Statement loop(std::size_t line) {
    Statement statement{.kind = Statement::Kind::loop, .line = line, .names = targets()};
    expect("in");
    statement.value = logical("or");
    statement.condition = accept("if") ? expression() : literal_of(Value(true));
    if (sees({"recursive"})) unsupported("a recursive loop");
    ++loops_;
    statement.body = body({"endfor", "else"});
    --loops_;
    if (accepted() == "else") statement.otherwise = body({"endfor"});
    return statement;
  }

  Statement assignment(std::size_t line) {
    Statement statement{.kind = Statement::Kind::set, .line = line, .names = targets()};
    if (statement.names.size() == 1 && accept(".")) {
      statement.kind = Statement::Kind::set_attribute;
      statement.names.push_back(name());
    }
    if (sees({"%}", "|"})) unsupported("`set` with a block");
    expect("=");
    statement.value = expression();
    return statement;
  }

  std::vector<std::string> targets() {
    std::vector<std::string> names{name()};
    while (accept(",")) names.push_back(name());
    return names;
  }

  [[nodiscard]] Expression node(Kind kind, std::string label,
                                std::vector<Expression> operands) const {
    std::size_t height = 0;
    for (const Expression& operand : operands) height = std::max(height, operand.height + 1);
    if (height > most_height) reject("the expression is too long");
    return {kind, std::move(label), std::move(operands), {}, {}, height};
  }

  [[nodiscard]] Expression negated_if(bool negates, Expression value) const {
    if (!negates) return value;
    return node(Kind::negation, "", operands_of(std::move(value)));
  }

  Expression expression() {
    const Nested nested(*this);
    Expression value = logical("or");
    while (accept("if")) {
      Expression condition = logical("or");
      Expression otherwise = accept("else") ? expression() : literal_of(Value(Undefined{"else"}));
      value = node(Kind::conditional, "",
                   operands_of(std::move(value), std::move(condition), std::move(otherwise)));
    }
    return value;
  }

  Expression logical(std::string_view word) {
    const auto operand = [&] { return word == "or" ? logical("and") : negation(); };
    Expression value = operand();
    while (accept(word))
      value = node(Kind::logical, std::string(word), operands_of(std::move(value), operand()));
    return value;
  }

  Expression negation() {
    if (!accept("not")) return comparison();
    const Nested nested(*this);
    return negated_if(true, negation());
  }

  Expression comparison() {
    const Words symbols = {"==", "!=", "<", "<=", ">", ">=", "in"};
    Expression left = arithmetic(0);
    const bool negates = sees({"in"}, 1) && accept("not");
    if (!accept_any(symbols)) return left;
    const std::string& symbol = accepted();
    Expression value = node(Kind::binary, symbol, operands_of(std::move(left), arithmetic(0)));
    if (sees(symbols)) unsupported("a chain of comparisons");
    return negated_if(negates, std::move(value));
  }

  /// A higher level binds more tightly.
  Expression arithmetic(int level) {
    if (level == 3) return filtered(signed_value());
    Expression value = arithmetic(level + 1);
    while (level == 0   ? accept_any({"+", "-"})
           : level == 1 ? accept("~")
                        : accept_any({"*", "//", "%", "/", "**"})) {
      const std::string& symbol = accepted();
      value = node(Kind::binary, symbol, operands_of(std::move(value), arithmetic(level + 1)));
    }
    return value;
  }

  Expression signed_value() {
    if (!accept("-")) return postfixed(primary());
    const Nested nested(*this);
    return node(Kind::binary, "-", operands_of(literal_of(Value(std::int64_t{0})), signed_value()));
  }

  Expression filtered(Expression value) {
    while (accept_any({"|", "is"})) {
      const bool is_test = accepted() == "is";
      const bool negates = is_test && accept("not");
      std::string label = name();
      std::vector<Expression> operands = operands_of(std::move(value));
      if (accept("(")) {
        read_arguments(operands);
      } else if (is_test && sees_bare_argument()) {
        operands.push_back(postfixed(primary()));
      }
      value = negated_if(negates, node(is_test ? Kind::test : Kind::filter, std::move(label),
                                       std::move(operands)));
    }
    return value;
  }

  /// As in `x is divisibleby 3`.
  [[nodiscard]] bool sees_bare_argument() const {
    if (peek().kind == Token::Kind::symbol) return sees({"[", "{"});
    return !sees({"if", "else", "and", "or", "is"});
  }

  Expression postfixed(Expression value) {
    while (accept_any({".", "["})) {
      if (accepted() == "[") {
        value = subscript(std::move(value));
        continue;
      }
      Expression key = peek().kind == Token::Kind::integer ? primary() : literal_of(Value(name()));
      std::vector<Expression> operands = operands_of(std::move(value));
      if (accept("(")) {
        read_arguments(operands);
        value = node(Kind::method, key.literal.text(), std::move(operands));
      } else {
        operands.push_back(std::move(key));
        value = node(Kind::item, "", std::move(operands));
      }
    }
    return value;
  }

  Expression subscript(Expression subject) {
    const auto bound = [&] { return sees({":", "]"}) ? literal_of(Value(None{})) : expression(); };
    std::vector<Expression> operands = operands_of(std::move(subject), bound());
    while (operands.size() < 4 && accept(":")) operands.push_back(bound());
    expect("]");
    if (operands.size() == 2) return node(Kind::item, "", std::move(operands));
    operands.resize(4, literal_of(Value(None{})));
    return node(Kind::slice, "", std::move(operands));
  }

  /// Whether a list, with commas between its items and perhaps after them, has another.
  bool has_item(std::string_view closing, bool is_first) {
    if (!is_first && !sees({closing})) expect(",");
    return !accept(closing);
  }

  void read_arguments(std::vector<Expression>& operands) {
    for (bool is_first = true; has_item(")", is_first); is_first = false) {
      std::string keyword;
      if (sees({"="}, 1)) {
        keyword = name();
        expect("=");
      }
      operands.emplace_back(expression()).keyword = std::move(keyword);
    }
  }

  Expression primary() {
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += next().text;
      return literal_of(Value(text));
    }
    if (peek().kind == Token::Kind::integer) {
      const std::string& digits = next().text;
      std::int64_t number = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc())
        unsupported("an integer of over 63 bits");
      return literal_of(Value(number));
    }
    if (accept_any({"true", "True"})) return literal_of(Value(true));
    if (accept_any({"false", "False"})) return literal_of(Value(false));
    if (accept_any({"none", "None"})) return literal_of(Value(None{}));
    if (accept_any({"(", "[", "{"})) return bracketed(accepted());
    if (peek().kind != Token::Kind::name) unexpected("a value");
    std::string label = name();
    if (!accept("(")) return node(Kind::variable, std::move(label), {});
    std::vector<Expression> operands;
    read_arguments(operands);
    return node(Kind::function, std::move(label), std::move(operands));
  }

  /// A tuple is read as a list.
  Expression bracketed(std::string_view opening) {
    const std::string_view closing = opening == "(" ? ")" : opening == "[" ? "]" : "}";
    std::vector<Expression> items;
    while (has_item(closing, items.empty())) {
      items.push_back(expression());
      if (opening == "(" && items.size() == 1 && accept(")")) return std::move(items[0]);
      if (opening != "{") continue;
      expect(":");
      items.push_back(expression());
    }
    return node(opening == "{" ? Kind::dict : Kind::list, "", std::move(items));
  }

  std::vector<Token> tokens_;
  std::string_view file_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
  std::size_t loops_ = 0;
};

}  // namespace

Block parse(std::string_view source, std::string_view file) {
  return Parser(source, file).block({});
}

}  // namespace rondo::jinja
