#pragma once

#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "command.h"
#include "core/check.h"
#include "tapegrad/core/device.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/nn/audio/vocoder.h"

// Each function makes a Flag that writes to `field`.

namespace tapegrad::cli {

template <class... Args>
void require_usage(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) throw UsageError(text(pattern, args...));
}

Flag required(Flag flag);
Flag switch_flag(const std::string& name, bool& field, const std::string& help);
/// The value must not be empty.
Flag text_flag(const std::string& name, const std::string& value, std::string& field,
               const std::string& help);

/// The T of a field that is a T or an optional one.
template <class Field>
using ValueOf = typename decltype(std::optional(std::declval<Field>()))::value_type;

template <class T>
T parse_number(const std::string& name, const std::string& given,
               T low = std::numeric_limits<T>::lowest(), T high = std::numeric_limits<T>::max()) {
  T number{};
  const char* const end = given.data() + given.size();
  const auto [rest, error] = std::from_chars(given.data(), end, number);
  const bool is_number = error == std::errc() && rest == end;
  if (is_number && number >= low && number <= high) return number;
  std::string range = high == std::numeric_limits<T>::max() ? text(" of at least {}", low)
                                                            : text(" from {} to {}", low, high);
  if (std::is_signed_v<T> && low == std::numeric_limits<T>::lowest()) range.clear();
  throw UsageError(text("{} must be a {}{}, but is \"{}\"", name,
                        std::is_integral_v<T> ? "whole number" : "number", range, given));
}

template <class Field, class T = ValueOf<Field>>
Flag number_flag(const std::string& name, Field& field, const std::string& help,
                 std::type_identity_t<T> low = 0,
                 std::type_identity_t<T> high = std::numeric_limits<T>::max()) {
  return {name, std::is_integral_v<T> ? "N" : "X", help, [=, &field](const std::string& given) {
            field = parse_number<T>(name, given, low, high);
          }};
}

template <class Field>
Flag choice_flag(const std::string& name, Field& field,
                 const std::vector<std::pair<std::string, std::type_identity_t<Field>>>& choices,
                 const std::string& help) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  return {name, names, help, [=, &field](const std::string& given) {
            for (const auto& choice : choices) {
              if (choice.first != given) continue;
              field = choice.second;
              return;
            }
            throw UsageError(text("{} must be one of {}, but is \"{}\"", name, names, given));
          }};
}

// Those that several commands share.

Flag model_flag(std::string& field);
Flag device_flag(std::optional<Device>& field);
Flag overwrite_flag(bool& field);
Flag matching_flag(VocodeOptions& field);
/// Sets this thread's count as it is parsed.
Flag threads_flag();
/// --key, --layout, --range and --labels.
void add_array_flags(std::vector<Flag>& flags, train::ArrayOptions& field);

}  // namespace tapegrad::cli
