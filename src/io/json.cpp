#include "tapegrad/io/json.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "core/check.h"
#include "io/file.h"
#include "io/json_parser.h"
#include "io/text.h"

namespace tapegrad::io {
namespace {

using Value = nlohmann::ordered_json;

bool alike(std::string_view written, std::string_view meant) {
  const size_t slips = meant.size() > 4 ? 2 : 1;
  return written.size() <= meant.size() + slips && edit_distance(written, meant) <= slips;
}

std::string shortened(std::string_view words) {
  constexpr size_t limit = 80;
  return escaped(words.substr(0, limit)) + (words.size() > limit ? "..." : "");
}

}  // namespace

struct Json::Origin {
  Origin(std::string source, std::string path) : source(std::move(source)), path(std::move(path)) {}

  std::string source;
  std::string path;
  // Reading notes the keys, yet threads may share a const Json.
  mutable std::mutex mutex;
  std::set<std::string, std::less<>> known;

  bool knows(std::string_view key) const {
    const std::scoped_lock lock(mutex);
    return known.contains(key);
  }

  std::string path_of(std::string_view key) const {
    return (path.empty() ? "" : path + ".") + shortened(key);
  }

  std::string describe_unknown(std::string_view key) const {
    const std::scoped_lock lock(mutex);
    for (const std::string& candidate : known) {
      if (alike(key, candidate)) {
        return text(R"("{}" (did you mean "{}"?))", path_of(key), candidate);
      }
    }
    return text(R"("{}")", path_of(key));
  }
};

struct Json::Tree {
  static const Value& of(const Json& json) { return *static_cast<const Value*>(json.value_.get()); }

  static Json owning(Value value) {
    return {std::make_shared<Value>(std::move(value)), "JSON", ""};
  }

  static Json child(const Json& parent, const Value& value, const std::string& path) {
    return {std::shared_ptr<const void>(parent.value_, &value), parent.source(), path};
  }

  static Value& edit(Json& json) {
    if (json.value_.use_count() > 1) json.value_ = std::make_shared<Value>(of(json));
    // No value is made const: the pointer is, so that only this function can write.
    return *static_cast<Value*>(std::const_pointer_cast<void>(json.value_).get());
  }
};

Json::Json(std::shared_ptr<const void> value, const std::string& source, const std::string& path)
    : value_(std::move(value)), origin_(std::make_shared<Origin>(source, path)) {}

Json::Json() : Json(Tree::owning(nullptr)) {}
Json::Json(bool value) : Json(Tree::owning(value)) {}
Json::Json(int64_t value) : Json(Tree::owning(value)) {}
Json::Json(uint64_t value) : Json(Tree::owning(value)) {}
Json::Json(double value) : Json(Tree::owning(value)) {}
Json::Json(std::string_view value) : Json(Tree::owning(std::string(value))) {}

Json Json::list(std::initializer_list<Json> items) {
  Json result = Tree::owning(Value::array());
  for (const Json& item : items) result.push_back(item);
  return result;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result = Tree::owning(Value::object());
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

Json Json::parse(std::string_view text, const std::string& source) {
  const std::string name = escaped(source);
  return {std::make_shared<Value>(parse_json(text, name)), name, ""};
}

Json Json::read(const std::string& path) {
  return parse(read_file(path, max_json_file_bytes), path);
}

const std::string& Json::source() const { return origin_->source; }

bool Json::is_null() const { return Tree::of(*this).is_null(); }
bool Json::is_bool() const { return Tree::of(*this).is_boolean(); }
bool Json::is_number() const { return Tree::of(*this).is_number(); }
bool Json::is_string() const { return Tree::of(*this).is_string(); }
bool Json::is_list() const { return Tree::of(*this).is_array(); }
bool Json::is_object() const { return Tree::of(*this).is_object(); }

std::vector<Json> Json::items() const {
  if (!is_list()) reject("a list");
  std::vector<Json> result;
  for (const Value& item : Tree::of(*this)) {
    result.push_back(Tree::child(*this, item, text("{}[{}]", origin_->path, result.size())));
  }
  return result;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  if (!is_object()) reject("an object");
  std::vector<std::pair<std::string, Json>> result;
  for (const auto& [key, value] : Tree::of(*this).get_ref<const Value::object_t&>()) {
    result.emplace_back(key, Tree::child(*this, value, origin_->path_of(key)));
  }
  return result;
}

bool Json::has(std::string_view key) const {
  if (!is_object()) reject("an object");
  ignore({key});
  return Tree::of(*this).contains(std::string(key));
}

Json Json::operator[](std::string_view key) const {
  if (has(key))
    return Tree::child(*this, Tree::of(*this).at(std::string(key)), origin_->path_of(key));
  for (const auto& [other, value] : members()) {
    const bool misspelt = !origin_->knows(other) && alike(other, key);
    require(!misspelt, R"({}: "{}" is missing; is "{}" a misspelling of it?)", origin_->source,
            origin_->path_of(key), origin_->path_of(other));
  }
  fail(R"({}: "{}" is missing)", origin_->source, origin_->path_of(key));
}

void Json::ignore(std::initializer_list<std::string_view> keys) const {
  const std::scoped_lock lock(origin_->mutex);
  for (const std::string_view key : keys) origin_->known.emplace(key);
}

void Json::reject_unknown_keys() const {
  constexpr int most_named = 10;
  std::string names;
  int count = 0;
  for (const auto& [key, value] : members()) {
    if (origin_->knows(key) || ++count > most_named) continue;
    names += (count > 1 ? ", " : "") + origin_->describe_unknown(key);
  }
  require(count == 0, "{}: unknown key{} {}{}", origin_->source, count > 1 ? "s" : "", names,
          count > most_named ? ", and more" : "");
}

void Json::reject(std::string_view expected) const {
  fail("{}: {} must be {}, but is {}", origin_->source,
       origin_->path.empty() ? "the whole" : '"' + origin_->path + '"', expected,
       shortened(dump()));
}

void Json::into(bool& value) const {
  if (!is_bool()) reject("true or false");
  value = Tree::of(*this).get<bool>();
}

void Json::into(int& value) const {
  const auto wide = as<int64_t>();
  if (!std::in_range<int>(wide)) reject("an integer that fits 32 bits");
  value = static_cast<int>(wide);
}

void Json::into(int64_t& value) const {
  if (!Tree::of(*this).is_number_integer()) reject("an integer");
  if (Tree::of(*this).is_number_unsigned() &&
      !std::in_range<int64_t>(Tree::of(*this).get<uint64_t>())) {
    reject("an integer below 2^63");
  }
  value = Tree::of(*this).get<int64_t>();
}

void Json::into(uint64_t& value) const {
  if (!Tree::of(*this).is_number_unsigned() && as<int64_t>() < 0)
    reject("an integer that is not negative");
  value = Tree::of(*this).get<uint64_t>();
}

void Json::into(float& value) const { value = static_cast<float>(as<double>()); }

void Json::into(double& value) const {
  if (!is_number()) reject("a number");
  value = Tree::of(*this).get<double>();
}

void Json::into(std::string& value) const {
  if (!is_string()) reject("a string");
  value = Tree::of(*this).get<std::string>();
}

Json& Json::set(std::string_view key, const Json& value) {
  if (!is_object()) reject("an object");
  Value copy = Tree::of(value);
  Tree::edit(*this)[std::string(key)] = std::move(copy);
  return *this;
}

Json& Json::push_back(const Json& value) {
  if (!is_list()) reject("a list");
  Value copy = Tree::of(value);
  Tree::edit(*this).push_back(std::move(copy));
  return *this;
}

std::string Json::dump(int indent) const {
  return Tree::of(*this).dump(indent, ' ', false, Value::error_handler_t::replace);
}

void Json::write(const std::string& path) const { write_file(path, dump(2) + "\n"); }

bool Json::operator==(const Json& other) const { return Tree::of(*this) == Tree::of(other); }

}  // namespace tapegrad::io
