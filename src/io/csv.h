#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::io {

struct CsvRow {
  /// Where it starts in the file, from 1.
  int64_t line = 0;
  /// Without the spaces around them, and without the empty ones at the end.
  std::vector<std::string> cells = {};
};

/// The rows that hold anything. Lines may end in any way, and a byte-order mark is dropped.
/// `source` is what errors call the text.
std::vector<CsvRow> parse_csv(std::string_view text, char separator, const std::string& source);

}  // namespace tapegrad::io
