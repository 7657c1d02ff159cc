#pragma once

#include <fmt/ranges.h>

#include "command.h"

namespace tapegrad::cli {

/// A line on standard output, in which nothing from a file can drive the terminal.
template <class... Args>
void print(fmt::format_string<const Args&...> pattern, const Args&... args) {
  fmt::print("{}\n", io::escaped(fmt::format(pattern, args...)));
}

inline void print_tags(const std::vector<std::string>& tags) {
  print("{} tags: {}", tags.size(), fmt::to_string(fmt::join(tags, ", ")));
}

/// A path as a word of a command, where it is not taken for a flag.
inline std::string shell_path(const std::string& path) {
  return shell_quoted(path.starts_with('-') ? "./" + path : path);
}

/// A summary for a person, and then all of its settings.
void print_model(const std::string& path);

}  // namespace tapegrad::cli
