#pragma once

#include <string>
#include <string_view>

namespace tapegrad::io {

/// A file in UTF-8, or in UTF-16 as Windows writes it, as UTF-8. Anything else is an error.
std::string read_text(const std::string& path);

/// As normalized(), but also in one case and without invisible characters.
std::string folded(const std::string& text);

/// How many bytes must be added, dropped or changed to make one into the other.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace tapegrad::io
