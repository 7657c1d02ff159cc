#include "data/tables.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <regex>
#include <sstream>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"
#include "io/text.h"
#include "tapegrad/io/json.h"

namespace tapegrad::train {
namespace {

// By preference.
constexpr std::array<std::string_view, 11> file_columns = {
    "filename", "file",  "filepath", "path",      "imagepath", "audiopath",
    "image",    "audio", "imageid",  "imagename", "id"};

/// "File Name" and "file_name" are one column.
std::string column_key(std::string_view name) {
  std::string key = io::lower_case(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

using Rows = std::vector<io::CsvRow>;

std::optional<size_t> find_column(const io::CsvRow& header,
                                  std::span<const std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto found = std::ranges::find(header.cells, column_key(key), column_key);
    if (found != header.cells.end()) return found - header.cells.begin();
  }
  return std::nullopt;
}

/// Spreadsheets separate cells as their language does, and people put titles above the header.
Rows read_csv(const std::string& bytes, const std::string& name) {
  for (const char separator : {',', ';', '\t'}) {
    Rows rows = io::parse_csv(bytes, separator, name);
    const auto header = std::ranges::find_if(rows, [](const io::CsvRow& row) {
      return row.cells.size() > 1 && find_column(row, file_columns);
    });
    if (header != rows.end()) return {header, rows.end()};
  }
  return {io::CsvRow()};
}

Rows read_jsonl(const std::string& bytes, const std::string& name) {
  Rows rows(1);
  std::istringstream lines(bytes);
  std::string line;
  for (int64_t number = 1; std::getline(lines, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    // Python writes a missing number as NaN, which is not JSON.
    static const std::regex missing(R"((": ?)NaN(?=[,}]))");
    if (line.find("NaN") != std::string::npos) line = std::regex_replace(line, missing, "$1null");
    io::CsvRow row = {.line = number};
    std::vector<std::string>& columns = rows[0].cells;
    for (const auto& [key, value] :
         io::Json::parse(line, text("{}, line {}", name, number)).members()) {
      const size_t column = std::ranges::find(columns, key) - columns.begin();
      if (column == columns.size()) columns.push_back(key);
      row.cells.resize(columns.size());
      if (value.is_null()) continue;
      row.cells[column] = value.is_string() ? value.as<std::string>() : value.dump();
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

bool is_table(std::string_view name) {
  const std::string plain = io::lower_case(name);
  return plain == "metadata.csv" || plain == "metadata.jsonl";
}

FileIndex::FileIndex(const std::vector<DataFile>& files) {
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = io::normalized(files[i].name);
    by_name_.emplace(name, i);
    by_name_.emplace(without_extension(name), i);
    by_own_name_.emplace(base_name(name), i);
  }
}

std::optional<size_t> FileIndex::find(const std::string& home, std::string file,
                                      const std::string& origin) const {
  std::ranges::replace(file, '\\', '/');
  auto found =
      by_name_.equal_range(std::filesystem::path(io::normalized(home + file)).lexically_normal());
  // A table may give a bare name for a file in a sub-folder, or a path from another machine.
  const bool is_loose = file.find('/') == std::string::npos || file[0] == '/' || file[1] == ':';
  if (found.first == found.second && is_loose) {
    found = by_own_name_.equal_range(io::normalized(std::string(base_name(file))));
  }
  if (found.first == found.second) return std::nullopt;
  require(std::next(found.first) == found.second, R"({}: "{}" could be more than one file)", origin,
          file);
  return found.first->second;
}

Table::Table(const std::string& folder, const std::string& name)
    : name_(io::escaped(folder + name)),
      home_(name.substr(0, name.size() - base_name(name).size())),
      rows_((io::extension(name) == ".csv" ? read_csv : read_jsonl)(io::read_text(folder + name),
                                                                    name_)) {
  const auto file = find_column(rows_[0], file_columns);
  require(file, "{}: has no column file_name beside one of labels or captions", name_);
  file_column_ = file.value_or(0);
}

std::optional<size_t> Table::column(std::span<const std::string_view> names) const {
  return find_column(rows_[0], names);
}

size_t Table::named_column(const std::string& name) const {
  const auto found = column(std::array{std::string_view(name)});
  require(found, R"({}: has no column "{}" (`labels`) among {})", name_, io::escaped(name),
          io::escaped(io::Json(rows_[0].cells).dump()));
  return found.value_or(0);
}

std::vector<Table::Cell> Table::cells(size_t column, const FileIndex& files) const {
  const std::vector<std::string>& header = rows_[0].cells;
  require(std::ranges::count(header, column_key(header[column]), column_key) == 1,
          R"({}: has more than one column "{}")", name_, io::escaped(header[column]));
  std::vector<Cell> all;
  for (const auto& [line, cells] : std::span(rows_).subspan(1)) {
    const std::string origin = text("{}, line {}", name_, line);
    require(cells.size() <= header.size(),
            "{}: has {} cells under {} columns; put a cell that holds a separator in quotes",
            origin, cells.size(), header.size());
    if (std::max(file_column_, column) >= cells.size() || cells[column].empty()) continue;
    io::require_utf8(cells[file_column_], origin);
    io::require_utf8(cells[column], origin);
    if (const auto file = files.find(home_, cells[file_column_], origin)) {
      all.push_back({*file, cells[column], origin});
    }
  }
  return all;
}

}  // namespace tapegrad::train
