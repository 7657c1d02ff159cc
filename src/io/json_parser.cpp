#include "io/json_parser.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/io/json.h"

namespace tapegrad::io {
namespace {

using Value = nlohmann::ordered_json;

// Python writes Infinity, as in diffusers' scheduler configs, though JSON has no such word. It
// passes through the parser as a number of the same length.
constexpr std::string_view infinity = "Infinity";
constexpr std::string_view disguised_infinity = "1.00E308";

std::string disguise_infinity(std::string_view original) {
  std::string text(original);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
    } else if (text[i] == '\\') {
      ++i;
    } else if (!quoted && original.substr(i).starts_with(infinity)) {
      text.replace(i, infinity.size(), disguised_infinity);
    }
  }
  return text;
}

/// Receives the parser's events. nlohmann's own builder has no limits, lets a repeated key win, and
/// takes quadratic time over an object whose keys keep their order.
class Builder {
 public:
  explicit Builder(const std::string& source) : source_(source), open_(1) {}

  Value result() { return std::move(open_.front().values.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& spelling) {
    const bool infinite = spelling.ends_with(disguised_infinity);
    return add(infinite ? value * std::numeric_limits<double>::infinity() : value);
  }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Value::binary_t& /*value*/) { return false; }

  bool start_array(size_t /*size*/) {
    require(open_.size() <= max_json_depth, "{}: is nested more than {} levels deep", source_,
            max_json_depth);
    open_.emplace_back();
    return true;
  }
  bool end_array() { return close(std::move(open_.back().values)); }

  bool start_object(size_t size) { return start_array(size); }
  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }
  bool end_object() {
    auto& [keys, values] = open_.back();
    std::unordered_set<std::string_view> seen;
    Value::object_t members;
    members.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      if (!seen.insert(keys[i]).second) {
        fail(R"({}: has the key "{}" twice)", source_, escaped(keys[i].substr(0, longest_quote)));
      }
      members.emplace_back(keys[i], std::move(values[i]));
    }
    return close(std::move(members));
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/, const std::exception& error) const {
    const std::string_view message = error.what();
    fail("{}: is not valid JSON: {}", source_,
         escaped(message.substr(message.find("] ") + 2, longest_quote)));
  }

 private:
  static constexpr size_t longest_quote = 240;

  struct Container {
    std::vector<std::string> keys;
    std::vector<Value> values;
  };

  bool add(Value value) {
    require(++count_ <= max_json_values, "{}: has more than {} values", source_, max_json_values);
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool close(Value container) {
    open_.pop_back();
    return add(std::move(container));
  }

  std::string source_;
  std::vector<Container> open_;
  int64_t count_ = 0;
};

}  // namespace

Value parse_json(std::string_view text, const std::string& source) {
  require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
          "{}: is UTF-16 text, but JSON must be saved as UTF-8", source);
  Builder builder(source);
  const std::string disguised = disguise_infinity(text);
  Value::sax_parse(disguised, &builder);
  return builder.result();
}

}  // namespace tapegrad::io
