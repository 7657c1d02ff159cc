#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <regex>
#include <set>
#include <span>
#include <sstream>

#include "core/check.h"
#include "data/find_files.h"
#include "data/labels.h"
#include "io/csv.h"
#include "io/file.h"
#include "tapegrad/io/json.h"

namespace tapegrad::train {
namespace {

// By preference, and as column_key spells them.
constexpr std::array<std::string_view, 11> file_columns = {
    "filename", "file",  "filepath", "path",      "imagepath", "audiopath",
    "image",    "audio", "imageid",  "imagename", "id"};
constexpr std::array<std::string_view, 7> label_columns = {
    "label", "class", "classname", "labelname", "category", "labels", "target"};

/// "File Name" and "file_name" are one column.
std::string column_key(std::string_view name) {
  std::string key = io::lower_case(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

/// The first row names the columns.
using Table = std::vector<io::CsvRow>;

std::optional<size_t> find_column(const io::CsvRow& header,
                                  std::span<const std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto found = std::ranges::find(header.cells, key, column_key);
    if (found != header.cells.end()) return found - header.cells.begin();
  }
  return std::nullopt;
}

/// Spreadsheets separate cells as their language does, and people put titles above the header.
Table read_csv(const std::string& bytes, const std::string& name) {
  for (const char separator : {',', ';', '\t'}) {
    Table rows = io::parse_csv(bytes, separator, name);
    const auto header = std::ranges::find_if(rows, [](const io::CsvRow& row) {
      return row.cells.size() > 1 && find_column(row, file_columns);
    });
    if (header != rows.end()) return {header, rows.end()};
  }
  return {io::CsvRow()};
}

Table read_jsonl(const std::string& bytes, const std::string& name) {
  Table rows(1);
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

/// A column of numbers with a gap in it is saved as 1.0, 2.0 and so on.
std::string class_of(const std::string& given) {
  std::string cell = io::normalized(given);
  cell.erase(cell.find_last_not_of(' ') + 1).erase(0, cell.find_first_not_of(' '));
  if (cell.ends_with(".0") && cell.find_first_not_of("-0123456789") == cell.size() - 2) {
    cell.resize(cell.size() - 2);
  }
  return cell;
}

/// Gives the files their classes, table by table.
class Labeller {
 public:
  Labeller(const std::string& folder, const std::vector<DataFile>& files)
      : folder_(folder), names_(files.size()), origins_(files.size()) {
    for (size_t i = 0; i < files.size(); ++i) {
      const std::string name = io::normalized(files[i].name);
      by_name_.emplace(name, i);
      by_name_.emplace(name.substr(0, name.rfind('.')), i);
      by_own_name_.emplace(base_name(name), i);
    }
  }

  /// Returns whether the table has labels.
  bool read(const std::string& table, const std::string& column) {
    const std::string name = io::escaped(folder_ + table);
    const std::string bytes = io::read_file(folder_ + table);
    require(bytes.find('\0') == std::string::npos, "{}: is not text in UTF-8; save it as that",
            name);
    const Table rows = (io::extension(table) == ".csv" ? read_csv : read_jsonl)(bytes, name);
    const io::CsvRow& header = rows[0];
    const auto file = find_column(header, file_columns);
    require(file, "{}: has no column file_name beside one of labels", name);
    const std::string asked = column_key(column);
    const auto label = asked.empty() ? find_column(header, label_columns)
                                     : find_column(header, std::array{std::string_view(asked)});
    require(label || asked.empty(), R"({}: has no column "{}" (`labels`) among {})", name,
            io::escaped(column), io::escaped(io::Json(header.cells).dump()));
    if (!label) return false;
    require(std::ranges::count(header.cells, column_key(header.cells[*label]), column_key) == 1,
            R"({}: has more than one column "{}")", name, io::escaped(header.cells[*label]));

    const std::string home = table.substr(0, table.size() - base_name(table).size());
    for (const io::CsvRow& row : std::span(rows).subspan(1)) {
      const std::string origin = text("{}, line {}", name, row.line);
      require(row.cells.size() <= header.cells.size(),
              "{}: has {} cells under {} columns; put a cell that holds a separator in quotes",
              origin, row.cells.size(), header.cells.size());
      if (std::max(*file, *label) >= row.cells.size() || row.cells[*label].empty()) continue;
      assign(home, row.cells[*file], class_of(row.cells[*label]), origin);
    }
    return true;
  }

  std::vector<std::string> names() && { return std::move(names_); }

 private:
  void assign(const std::string& home, std::string file, const std::string& label,
              const std::string& origin) {
    require(io::escaped(file + label) == file + label,
            R"({}: "{}" or "{}" is not plain text in UTF-8; save the table as that)", origin,
            io::escaped(file), io::escaped(label));
    require(!label.starts_with('[') || !label.ends_with(']'),
            "{}: has the list {}, but a file can have only one class", origin, label);
    std::ranges::replace(file, '\\', '/');
    auto found =
        by_name_.equal_range(std::filesystem::path(io::normalized(home + file)).lexically_normal());
    // A table may give a bare name for a file in a sub-folder, or a path from another machine.
    const bool is_loose = file.find('/') == std::string::npos || file[0] == '/' || file[1] == ':';
    if (found.first == found.second && is_loose) {
      found = by_own_name_.equal_range(io::normalized(std::string(base_name(file))));
    }
    if (found.first == found.second) return;
    require(std::next(found.first) == found.second, R"({}: "{}" could be more than one file)",
            origin, file);
    const size_t i = found.first->second;
    require(names_[i].empty() || names_[i] == label,
            R"({}: gives "{}" the class "{}", but {} gives it "{}")", origin, file, label,
            origins_[i], names_[i]);
    const auto& [spelling, place] =
        spellings_.try_emplace(io::lower_case(label), label, origin).first->second;
    if (spelling != label && warned_.insert(label).second) {
      warn(text(
          R"({}: the class "{}" is another than "{}" of {}; spell them alike to make them one)",
          origin, label, spelling, place));
    }
    names_[i] = label;
    origins_[i] = origin;
  }

  const std::string& folder_;
  /// With and without the extension.
  std::multimap<std::string, size_t> by_name_;
  std::multimap<std::string, size_t> by_own_name_;
  std::vector<std::string> names_;
  std::vector<std::string> origins_;
  /// How each class was first spelled, and where. Case can matter, as between letters of a font.
  std::map<std::string, std::pair<std::string, std::string>> spellings_;
  std::set<std::string> warned_;
};

}  // namespace

bool is_label_table(std::string_view name) {
  const std::string plain = io::lower_case(name);
  return plain == "metadata.csv" || plain == "metadata.jsonl";
}

std::optional<std::vector<std::string>> classes_in_tables(const std::string& folder,
                                                          const std::vector<DataFile>& tables,
                                                          const std::vector<DataFile>& files,
                                                          const std::string& column) {
  Labeller labeller(folder, files);
  bool has_labels = false;
  for (const DataFile& table : tables) has_labels |= labeller.read(table.name, column);
  if (!has_labels) return std::nullopt;
  return std::move(labeller).names();
}

}  // namespace tapegrad::train
