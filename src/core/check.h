#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "tapegrad/core/array.h"
#include "tapegrad/core/error.h"

namespace tapegrad {
namespace detail {

/// fmt::vformat, which newer versions of fmt declare only in their large header.
std::string formatted(std::string_view pattern, fmt::format_args values);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_same_v<T, Array>) {
    return value ? to_string(value.shape()) : "(absent)";
  } else if constexpr (std::is_base_of_v<Shape, T> || std::is_enum_v<T>) {
    return to_string(value);
  } else if constexpr (requires { value.native(); }) {
    return value.native();
  } else {
    return value;
  }
}

}  // namespace detail

/// fmt::format that also takes shapes, arrays (as their shape), paths and enums with a to_string.
/// Backticks in the pattern enclose the name of an option, which is given as spelled() says.
template <class... Args>
std::string text(std::string_view pattern, const Args&... args) {
  return [&](const auto&... values) {
    return detail::formatted(pattern, fmt::make_format_args(values...));
  }(detail::printable(args)...);
}

/// Throws an Error. Start the message with the operation's name.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view pattern, const Args&... args) {
  throw Error(text(pattern, args...));
}

template <class Condition, class... Args>
void require(const Condition& condition, std::string_view pattern, const Args&... args) {
  if (!static_cast<bool>(condition)) fail(pattern, args...);
}

/// `dim` as an index below `rank`, where a negative one counts from the end.
inline int checked_dim(std::string_view op, int64_t dim, int rank) {
  require(dim >= -rank && dim < rank, "{}: dimension {} does not exist among {} dimensions", op,
          dim, rank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

}  // namespace tapegrad
