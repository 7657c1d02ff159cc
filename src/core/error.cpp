#include "tapegrad/core/error.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "core/check.h"

namespace tapegrad {
namespace {

std::recursive_mutex handler_mutex;
WarningHandler current_handler;
std::atomic<Spelling> current_spelling = nullptr;

}  // namespace

void set_option_spelling(Spelling spelling) { current_spelling = spelling; }

std::string spelled(std::string_view option) {
  const Spelling spelling = current_spelling;
  const std::string name = spelling != nullptr ? spelling(option) : "";
  return name.empty() ? "`" + std::string(option) + "`" : name;
}

// Only the pattern is respelled, so backticks in a user's text stay as they are.
std::string detail::formatted(std::string_view pattern, fmt::format_args values) {
  std::string own;
  for (size_t open = 0; (open = pattern.find('`')) != std::string_view::npos;) {
    const size_t close = pattern.find('`', open + 1);
    if (close == std::string_view::npos) break;
    own.append(pattern, 0, open).append(spelled(pattern.substr(open + 1, close - open - 1)));
    pattern.remove_prefix(close + 1);
  }
  return fmt::vformat(own.append(pattern), values);
}

void warn(std::string_view message) {
  const std::scoped_lock lock(handler_mutex);
  if (current_handler) {
    current_handler(message);
  } else {
    fmt::print(stderr, "warning: {}\n", message);
  }
}

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(handler_mutex);
  return std::exchange(current_handler, std::move(handler));
}

}  // namespace tapegrad
