#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tapegrad/core/error.h"
#include "tapegrad/io/json.h"

namespace tapegrad {

/// The value of an option is not one that it takes.
class OptionError : public Error {
 public:
  using Error::Error;
};

/// One setting as text reaches it, from a command line or a file. It refers to a field that must
/// outlive it: a value, an optional one, or a Json.
struct Option {
  /// As in "batch_size".
  std::string name = {};
  /// What a help text calls the value, as in "PATH". A switch has none, and takes "true".
  std::string value = {};
  std::string help = {};
  /// Writes the field, or throws an OptionError.
  std::function<void(const std::string& given)> set = {};
  /// Reads it. `set` takes the text of a string, and the dump() of anything else.
  std::function<Json()> get = {};
  bool required = false;

  /// Whether its value names a file or a folder.
  bool is_path() const {
    return value == "PATH" || value == "MODEL" || value == "RUN" || value.starts_with("FILE");
  }

  /// Throws "NAME must be EXPECTED, but is GIVEN".
  [[noreturn]] static void reject(const std::string& name, const std::string& expected,
                                  const std::string& given);
};

inline Option required(Option option) {
  option.required = true;
  return option;
}

/// Several lists as one, in which a name that comes again is left out.
std::vector<Option> joined(const std::vector<std::vector<Option>>& lists);

/// T is int, int64_t, uint64_t or double.
template <class T>
T parse_number(const std::string& name, const std::string& given,
               T low = std::numeric_limits<T>::lowest(), T high = std::numeric_limits<T>::max());

template <class Field>
Option switch_option(const std::string& name, Field& field, const std::string& help) {
  const auto set = [name, &field](const std::string& given) {
    if (given != "true" && given != "false") Option::reject(name, "true or false", given);
    field = given == "true";
  };
  return {name, "", help, set, [&field] { return Json(field); }};
}

template <class Field>
Option text_option(const std::string& name, const std::string& value, Field& field,
                   const std::string& help) {
  const auto set = [name, &field](const std::string& given) {
    if (given.empty()) Option::reject(name, "some text", given);
    field = given;
  };
  return {name, value, help, set, [&field] { return Json(field); }};
}

/// WxH, or one number for a square.
Option size_option(const std::string& name, int64_t& width, int64_t& height,
                   const std::string& help);

/// For a Json, name the number's type: `number_option<Json, double>`.
template <class Field,
          class T = typename decltype(std::optional(std::declval<Field>()))::value_type>
Option number_option(const std::string& name, Field& field, const std::string& help,
                     std::type_identity_t<T> low = 0,
                     std::type_identity_t<T> high = std::numeric_limits<T>::max()) {
  return {name, std::is_integral_v<T> ? "N" : "X", help,
          [=, &field](const std::string& given) { field = parse_number(name, given, low, high); },
          [&field] { return Json(field); }};
}

template <class Field>
Option choice_option(
    const std::string& name, Field& field,
    const std::vector<std::pair<std::string, std::type_identity_t<Field>>>& choices,
    const std::string& help) {
  using Choice = std::pair<std::string, Field>;
  std::string names;
  for (const Choice& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  const auto set = [=, &field](const std::string& given) {
    const auto found = std::ranges::find(choices, given, &Choice::first);
    if (found == choices.end()) Option::reject(name, "one of " + names, given);
    field = found->second;
  };
  const auto get = [choices, &field] {
    const auto found = std::ranges::find(choices, field, &Choice::second);
    return found == choices.end() ? Json() : Json(found->first);
  };
  return {name, names, help, set, get};
}

}  // namespace tapegrad
