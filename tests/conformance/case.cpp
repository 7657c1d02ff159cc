#include "case.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace tapegrad::conformance {

Case::Case(std::map<std::string, Tensor> inputs, const std::string& arguments)
    : inputs_(std::move(inputs)) {
  for (const auto& [name, value] :
       nlohmann::json::parse(arguments).get<nlohmann::json::object_t>()) {
    if (value.is_string()) {
      words_[name] = value.get<std::string>();
    } else if (value.is_array()) {
      numbers_[name] = value.get<std::vector<double>>();
    } else if (value.is_boolean()) {
      numbers_[name] = {value.get<bool>() ? 1.0 : 0.0};
    } else if (!value.is_null()) {
      numbers_[name] = {value.get<double>()};
    }
  }
}

Tensor Case::operator[](const std::string& name) {
  if (!inputs_.contains(name)) throw Failure("the case has no input " + name);
  return optional(name);
}

Tensor Case::optional(const std::string& name) {
  used_.insert(name);
  return inputs_.contains(name) ? inputs_.at(name) : Tensor();
}

std::vector<double> Case::numbers(const std::string& name) {
  if (!has(name)) throw Failure("the case has no argument " + name);
  used_.insert(name);
  return numbers_.at(name);
}

double Case::number(const std::string& name, std::optional<double> fallback) {
  if (fallback && !has(name)) return *fallback;
  const std::vector<double> values = numbers(name);
  if (values.size() != 1) throw Failure("the argument " + name + " is not one number");
  return values[0];
}

int64_t Case::integer(const std::string& name, std::optional<int64_t> fallback) {
  // Through a double, the largest integer would wrap around.
  const double value = number(name, fallback);
  return value < 0x1p63 ? std::llround(value) : INT64_MAX;
}

bool Case::flag(const std::string& name, std::optional<bool> fallback) {
  return number(name, fallback) != 0;
}

Shape Case::integers(const std::string& name) {
  Shape values;
  for (const double value : numbers(name)) values.push_back(std::llround(value));
  return values;
}

std::string Case::word(const std::string& name) {
  if (!words_.contains(name)) throw Failure("the case has no argument " + name);
  used_.insert(name);
  return words_.at(name);
}

void Case::require_all_used() const {
  const auto check = [&](const auto& entries) {
    for (const auto& [name, value] : entries) {
      if (!used_.contains(name)) throw Failure("the op takes no " + name);
    }
  };
  check(inputs_);
  check(numbers_);
  check(words_);
}

}  // namespace tapegrad::conformance
