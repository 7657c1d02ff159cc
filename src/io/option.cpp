#include "tapegrad/io/option.h"

#include <charconv>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/io/file_info.h"

namespace tapegrad {

void Option::reject(const std::string& name, const std::string& expected,
                    const std::string& given) {
  throw OptionError(
      text("{} must be {}, but is \"{}\"", spelled(name), expected, io::escaped(given)));
}

Option size_option(const std::string& name, int64_t& width, int64_t& height,
                   const std::string& help) {
  const auto set = [name, &width, &height](const std::string& given) {
    const size_t cross = given.find_first_of("xX");
    try {
      width = parse_number<int64_t>(name, given.substr(0, cross), 1, io::max_resized_side);
      height = parse_number<int64_t>(name, given.substr(cross + 1), 1, io::max_resized_side);
    } catch (const OptionError&) {
      Option::reject(name, text("WxH or N, from 1 to {}", io::max_resized_side), given);
    }
  };
  // A program may set one side alone.
  const auto get = [&] {
    return text("{}x{}", width != 0 ? width : height, height != 0 ? height : width);
  };
  return {name, "WxH", help, set, get};
}

std::vector<Option> joined(const std::vector<std::vector<Option>>& lists) {
  std::vector<Option> all;
  for (const std::vector<Option>& list : lists) {
    for (const Option& option : list) {
      if (std::ranges::count(all, option.name, &Option::name) == 0) all.push_back(option);
    }
  }
  return all;
}

template <class T>
T parse_number(const std::string& name, const std::string& given, T low, T high) {
  T number{};
  const char* const end = given.data() + given.size();
  const auto [rest, error] = std::from_chars(given.data(), end, number);
  if (error == std::errc() && rest == end && number >= low && number <= high) return number;
  std::string range = high == std::numeric_limits<T>::max() ? text(" of at least {}", low)
                                                            : text(" from {} to {}", low, high);
  if (std::is_signed_v<T> && low == std::numeric_limits<T>::lowest()) range.clear();
  Option::reject(name, (std::is_integral_v<T> ? "a whole number" : "a number") + range, given);
}

template int parse_number(const std::string&, const std::string&, int, int);
template int64_t parse_number(const std::string&, const std::string&, int64_t, int64_t);
template uint64_t parse_number(const std::string&, const std::string&, uint64_t, uint64_t);
template double parse_number(const std::string&, const std::string&, double, double);

}  // namespace tapegrad
