#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tapegrad {

/// What the library throws. The message names the operation, what it expected and what it got.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using WarningHandler = std::function<void(std::string_view message)>;

/// Reports something that the user should know and that does not stop the work.
void warn(std::string_view message);

/// Sends warnings from all threads to `handler` and returns the one before. An empty handler
/// restores the default, which prints `warning: ...` on standard error.
WarningHandler set_warning_handler(WarningHandler handler);

using Spelling = std::string (*)(std::string_view option);

/// Messages name an option as its field is called, in backticks: `batch_size`. A program whose
/// users know it by another name gives that here. Where it returns "", the field's name stays.
void set_option_spelling(Spelling spelling);

/// An option's name as messages give it.
std::string spelled(std::string_view option);

}  // namespace tapegrad
