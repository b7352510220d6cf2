// Includes, merges, params, loops and the check for repeated keys, in one walk whose length is
// limited.
#include <algorithm>
#include <array>
#include <unordered_set>
#include <vector>

#include "core/text.hpp"
#include "program/yaml/document.hpp"
#include "program/yaml/includes.hpp"
#include "program/yaml/loop.hpp"
#include "program/yaml/names.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

constexpr std::string_view merge_key = "<<";
constexpr std::array<std::string_view, 5> joined_keys{"params", "groups", "datasets", "graphs",
                                                      "op_versions"};

// Turns a leading `$$` into `$`.
void make_literal(YamlValue& scalar) {
  if (!scalar.is_literal && scalar.text().starts_with("$$")) {
    scalar.contents = static_cast<char*>(scalar.contents) + 1;
    --scalar.size;
  }
  scalar.is_literal = true;
}

class Expander {
 public:
  Expander(Document& document, Includes& includes) : document_(document), includes_(includes) {}

  // Takes in the programs that the key `include` names. What the including file has itself wins.
  void include_programs(YamlValue& root) {
    flatten(root, 0);
    YamlValue* const named = root.find("include");
    if (named == nullptr || named->is(Kind::null)) return;
    YamlValue paths = *named;
    for (const YamlValue& path : paths.is(Kind::list) ? paths.list() : std::span(&paths, 1)) {
      includes_.with_file(path, [&](YamlValue& other) {
        if (!other.is(Kind::mapping))
          path.refuse("{} is not a program; a list of nodes is included among nodes",
                      path.describe());
        include_programs(other);
        check_overrides(root, other);
        add_missing(root, other, true);
      });
    }
  }

  void declare_params(YamlValue& params,
                      std::span<const std::pair<std::string, std::string>> overrides) {
    flatten(params, 1);
    for (auto& [name, value] : params.mapping()) {
      names_.add(name);
      params_.push_back({&value});
    }
    for (const auto& [name, text] : overrides) {
      const Source source{.name = "--set " + name, .has_lines = false, .is_override = true};
      const std::size_t index = names_.find(name, {.source = &source});
      *params_[index].value = parse_yaml(document_, text, source, {});
    }
  }

  void walk(YamlValue& value, std::size_t depth) {
    substitute(value, depth);
    count(value, depth);
    if (value.is(Kind::list)) {
      walk_list(value, depth);
    } else if (value.is(Kind::mapping)) {
      flatten(value, depth);
      for (KeyedValue& entry : value.mapping()) walk(entry.value, depth + 1);
    }
  }

  // Leaves a mapping with each key once, and none that is a merge. Its own keys win over merged
  // ones, and those of an earlier merged mapping over a later one's.
  void flatten(YamlValue& mapping, std::size_t depth) {
    check_keys(mapping, depth);
    YamlValue* merged = mapping.find(merge_key);
    if (merged == nullptr) return;
    std::vector<KeyedValue> entries;
    std::unordered_set<std::string_view> seen{merge_key};
    const auto take = [&](const YamlValue& from) {
      for (const KeyedValue& entry : from.mapping()) {
        if (seen.insert(entry.key.text()).second) entries.push_back(entry);
      }
    };
    take(mapping);
    substitute(*merged, depth);
    for (YamlValue& base : merged->is(Kind::list) ? merged->list() : std::span(merged, 1)) {
      substitute(base, depth);
      if (!base.is(Kind::mapping)) base.refuse("<< merges mappings, not {}", base.describe());
      count(base, depth);
      flatten(base, depth + 1);
      take(base);
    }
    document_.store<KeyedValue>(mapping, entries);
  }

 private:
  struct Param {
    YamlValue* value = nullptr;
    /// What its uses cite. Set once the value is expanded.
    const Source* source = nullptr;
    bool is_expanding = false;
  };

  static bool mentions(const YamlValue& value, std::string_view text, std::size_t& budget) {
    // Aliases can make a tree of any size, which the walk refuses later.
    if (budget == 0) return true;
    --budget;
    if (value.is(Kind::scalar)) return value.text().find(text) != std::string_view::npos;
    if (value.is(Kind::list))
      return std::ranges::any_of(value.list(),
                                 [&](auto& item) { return mentions(item, text, budget); });
    return std::ranges::any_of(value.mapping(),
                               [&](auto& entry) { return mentions(entry.value, text, budget); });
  }

  // A misspelt param would leave the included file's in force.
  static void check_overrides(const YamlValue& own, const YamlValue& other) {
    for (const KeyedValue& param : own.mapping_at("params")) {
      NearestName nearest(param.key.text());
      for (const KeyedValue& theirs : other.mapping_at("params")) nearest.offer(theirs.key.text());
      const std::string use = fmt::format("${}", param.key.text());
      std::size_t budget = 4096;
      if (!nearest.suggestion().ends_with('?') ||
          other.at("params").find(param.key.text()) != nullptr || mentions(own, use, budget))
        continue;
      param.key.refuse("nothing uses the param {}{}", param.key.describe(), nearest.suggestion());
    }
  }

  // Of the top level's keys, those that hold things by name are joined, and so are the variables.
  void add_missing(YamlValue& own, const YamlValue& other, bool is_top) {
    std::vector<KeyedValue> entries(own.mapping().begin(), own.mapping().end());
    for (KeyedValue& entry : other.mapping()) {
      const std::string_view key = entry.key.text();
      const auto same = std::ranges::find(entries, key, [](auto& each) { return each.key.text(); });
      if (same == entries.end()) {
        entries.push_back(entry);
      } else if (is_top && key == "variables") {
        std::vector<YamlValue> all(entry.value.list().begin(), entry.value.list().end());
        all.insert(all.end(), same->value.list().begin(), same->value.list().end());
        same->value.kind = Kind::list;
        document_.store<YamlValue>(same->value, all);
      } else if (is_top && std::ranges::count(joined_keys, key) > 0) {
        flatten(same->value, 1);
        flatten(entry.value, 1);
        add_missing(same->value, entry.value, false);
      }
    }
    own.kind = Kind::mapping;
    document_.store<KeyedValue>(own, entries);
  }

  void walk_list(YamlValue& list, std::size_t depth) {
    if (std::ranges::none_of(list.list(), Loop::is_written_as) &&
        std::ranges::none_of(list.list(), Includes::is_written_as)) {
      for (YamlValue& item : list.list()) walk(item, depth + 1);
      return;
    }
    std::vector<YamlValue> items;
    add_items(list.list(), depth + 1, items);
    document_.store<YamlValue>(list, items);
  }

  void add_items(std::span<YamlValue> written, std::size_t depth, std::vector<YamlValue>& items) {
    for (YamlValue& item : written) {
      if (Loop::is_written_as(item)) {
        add_rounds(item, depth, items);
      } else if (Includes::is_written_as(item)) {
        add_included(item, depth, items);
      } else {
        walk(item, depth);
        items.push_back(item);
      }
    }
  }

  void add_included(const YamlValue& written, std::size_t depth, std::vector<YamlValue>& items) {
    YamlValue path = written.at("include");
    substitute(path, depth);
    count(path, depth);
    includes_.with_file(path, [&](YamlValue& contents) {
      if (contents.is(Kind::mapping))
        path.refuse("{} is not a list; a whole program is included at the top level",
                    path.describe());
      add_items(contents.list(), depth + 1, items);
    });
  }

  void add_rounds(const YamlValue& written, std::size_t depth, std::vector<YamlValue>& items) {
    check_keys(written, depth);
    written.allow_keys({"for", "each"});
    walk(*written.find("for"), depth + 1);
    const YamlValue& body = written.at("each");
    const auto put_param = [&](YamlValue& value, std::size_t level) { substitute(value, level); };
    const auto count_copy = [&](const YamlValue& value, std::size_t level) { count(value, level); };
    const Loop loop(document_, written.at("for"), count_copy, put_param);
    for (std::int64_t round = 0; round < loop.rounds(); ++round) {
      YamlValue copy = loop.copy(body, round, depth);
      add_items(copy.is(Kind::list) ? copy.list() : std::span(&copy, 1), depth + 1, items);
    }
  }

  void count(const YamlValue& value, std::size_t depth) {
    count_ += 1 + (value.is(Kind::scalar) ? value.size / 16 : 0);
    if (count_ > max_values) {
      value.fail(
          Code::resource_exhausted,
          "with its aliases, params and loops expanded, the file is past the limit of {} values",
          max_values);
    }
    if (depth > max_nesting) {
      value.fail(Code::resource_exhausted,
                 "with aliases and params expanded, nesting is past the limit of {} levels",
                 max_nesting);
    }
  }

  void check_keys(const YamlValue& mapping, std::size_t depth) {
    keys_.clear();
    for (KeyedValue& entry : mapping.mapping()) {
      count(entry.key, depth);
      make_literal(entry.key);
      keys_.emplace_back(entry.key.text(), &entry.key);
    }
    std::ranges::sort(keys_);
    const auto twice = std::ranges::adjacent_find(keys_, {}, &Key::first);
    if (twice == keys_.end()) return;
    const YamlValue& second = *std::next(twice)->second;
    second.refuse("the key {} is repeated; it is also on line {}", second.describe(),
                  twice->second->line);
  }

  // As `$rate * 2`, whose params the reader of expressions puts in. `$folder/file` is none.
  [[nodiscard]] bool starts_expression(std::string_view text) const {
    const std::size_t end = text.find_first_of(" *+(@<>=%/-");
    if (end == std::string_view::npos || names_.contains(text.substr(1))) return false;
    const bool may_be_path = (text[end] == '/' || text[end] == '-') &&
                             text.find_first_of("0123456789$( ", end) != end + 1;
    return !may_be_path && names_.contains(text.substr(1, end - 1));
  }

  void substitute(YamlValue& use, std::size_t depth) {
    if (!use.is(Kind::scalar) || use.is_literal) return;
    const std::string_view text = use.text();
    if (!text.starts_with('$') || text.starts_with("$$") || starts_expression(text))
      return make_literal(use);

    count(use, depth);
    Param& param = params_[names_.find(text.substr(1), use)];
    if (param.is_expanding) use.refuse("the param \"{}\" depends on itself", text.substr(1));
    if (param.source == nullptr) {
      const std::string given_at = param.value->where();
      param.is_expanding = true;
      walk(*param.value, depth + 1);
      param.is_expanding = false;
      param.source = document_.keep({.name = use.source->name,
                                     .param = fmt::format("{} (from {})", text, given_at),
                                     .is_override = param.value->source->is_override,
                                     .folder = param.value->source->folder});
    }
    YamlValue replacement = *param.value;
    if (use.source->has_lines && use.source->name == param.source->name) {
      replacement.source = param.source;
      replacement.line = use.line;
      replacement.column = use.column;
    }
    use = replacement;
  }

  using Key = std::pair<std::string_view, const YamlValue*>;

  Document& document_;
  Includes& includes_;
  Names names_{"param"};
  std::vector<Param> params_;
  std::vector<Key> keys_;
  std::size_t count_ = 0;
};

}  // namespace

void expand(Document& document, YamlValue& root, Includes& includes,
            std::span<const std::pair<std::string, std::string>> overrides) {
  Expander expander(document, includes);
  expander.include_programs(root);
  YamlValue none{.source = root.source};
  YamlValue* params = root.find("params");
  expander.declare_params(params != nullptr ? *params : none, overrides);
  expander.walk(root, 0);
}

}  // namespace rondo
