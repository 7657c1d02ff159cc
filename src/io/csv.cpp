#include "io/csv.h"

#include <algorithm>

#include "core/check.h"

namespace tapegrad::io {
namespace {

bool drop_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

/// Cells that were pasted from a web page bring no-break spaces.
std::string without_spaces(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      drop_prefix(cell, space);
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return std::string(cell);
}

}  // namespace

std::vector<CsvRow> parse_csv(std::string_view text, char separator, const std::string& source) {
  const std::string cell_ends = {separator, '\r', '\n'};
  drop_prefix(text, "\xEF\xBB\xBF");
  std::vector<CsvRow> rows;
  for (int64_t line = 1; !text.empty(); ++line) {
    CsvRow row = {.line = line};
    do {
      std::string cell;
      while (drop_prefix(text, " ")) continue;
      for (bool is_first = true; drop_prefix(text, "\""); is_first = false) {
        const size_t quote = text.find('"');
        require(quote != std::string_view::npos, "{}: line {} opens a quote that is never closed",
                source, line);
        cell.append(is_first ? "" : "\"").append(text.substr(0, quote));
        text.remove_prefix(quote + 1);
      }
      line += std::ranges::count(cell, '\n');
      const std::string_view plain = text.substr(0, text.find_first_of(cell_ends));
      row.cells.push_back(without_spaces(cell.append(plain)));
      text.remove_prefix(plain.size());
    } while (drop_prefix(text, {&separator, 1}));
    drop_prefix(text, "\r");
    drop_prefix(text, "\n");
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace tapegrad::io
