#pragma once

#include <string>
#include <string_view>

namespace tapegrad::io {

/// A file's bytes, or UTF-8 if it is in UTF-16 as Windows writes it.
std::string read_text(const std::string& path);
/// Fails unless `value`, which is from `origin`, is UTF-8.
void require_utf8(std::string_view value, const std::string& origin);

/// As normalized(), but also in one case and without invisible characters.
std::string folded(const std::string& text);

/// How many bytes must be added, dropped or changed to make one into the other.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace tapegrad::io
