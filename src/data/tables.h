#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/csv.h"
#include "tapegrad/data/data_files.h"

namespace tapegrad::train {

/// Whether a file's own name is metadata.csv or metadata.jsonl.
bool is_table(std::string_view name);

/// Finds files by the names that tables give them.
class FileIndex {
 public:
  explicit FileIndex(const std::vector<DataFile>& files);

  /// The file that a table in the sub-folder `home` means. `origin` is for errors.
  std::optional<size_t> find(const std::string& home, std::string file,
                             const std::string& origin) const;

 private:
  /// With and without the extension.
  std::multimap<std::string, size_t> by_name_;
  std::multimap<std::string, size_t> by_own_name_;
};

/// A metadata.csv or metadata.jsonl, which names files from where it lies.
class Table {
 public:
  /// `name` leads to it from `folder`, which ends in a slash.
  Table(const std::string& folder, const std::string& name);

  /// The first of these columns that it has. Case, spaces and underscores do not matter.
  std::optional<size_t> column(std::span<const std::string_view> names) const;
  /// The column that the option `labels` names.
  size_t named_column(const std::string& name) const;

  struct Cell {
    size_t file = 0;
    std::string value = {};
    /// The table and the line.
    std::string origin = {};
  };
  /// Those of a column that are filled, in rows about one of the `files`.
  std::vector<Cell> cells(size_t column, const FileIndex& files) const;

 private:
  std::string name_;
  std::string home_;
  /// The first names the columns.
  std::vector<io::CsvRow> rows_;
  size_t file_column_ = 0;
};

}  // namespace tapegrad::train
