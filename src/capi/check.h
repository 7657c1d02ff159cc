#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>
#include <string_view>

#include "tapegrad/core/error.h"
#include "tapegrad/core/shape.h"

namespace tapegrad::capi {

/// The checks of one C function's arguments. Each failure names the function.
class Check {
 public:
  explicit Check(const char* function) : function_(function) {}

  /// `pattern` is fmt's, and also takes shapes.
  template <class... Args>
  void that(bool condition, std::string_view pattern, const Args&... args) const {
    if (!condition) fail(pattern, printable(args)...);
  }

 private:
  static std::string printable(const std::derived_from<Shape> auto& shape) {
    return to_string(shape);
  }
  static const auto& printable(const auto& value) { return value; }

  template <class... Args>
  [[noreturn, gnu::cold]] void fail(std::string_view pattern, const Args&... args) const {
    throw Error(function_ + (": " + fmt::vformat(pattern, fmt::make_format_args(args...))));
  }

  const char* function_;
};

}  // namespace tapegrad::capi
