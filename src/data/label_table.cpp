#include <array>
#include <map>
#include <set>

#include "core/check.h"
#include "data/labels.h"
#include "data/tables.h"
#include "io/file.h"

namespace tapegrad::train {
namespace {

constexpr std::array<std::string_view, 7> label_columns = {
    "label", "class", "class_name", "label_name", "category", "labels", "target"};

/// A column of numbers with a gap in it is saved as 1.0, 2.0 and so on.
std::string class_of(const std::string& given) {
  std::string cell = io::normalized(given);
  cell.erase(cell.find_last_not_of(' ') + 1).erase(0, cell.find_first_not_of(' '));
  if (cell.ends_with(".0") && cell.find_first_not_of("-0123456789") == cell.size() - 2) {
    cell.resize(cell.size() - 2);
  }
  return cell;
}

/// Gives the files their classes, cell by cell.
class Labeller {
 public:
  explicit Labeller(const std::vector<DataFile>& files)
      : files_(files), names_(files.size()), origins_(files.size()) {}

  void assign(const Table::Cell& cell) {
    const auto& [i, value, origin] = cell;
    const std::string label = class_of(value);
    require(io::escaped(label) == label, R"({}: the class "{}" is not plain text)", origin,
            io::escaped(label));
    require(!label.starts_with('[') || !label.ends_with(']'),
            "{}: has the list {}, but a file can have only one class", origin, label);
    require(names_[i].empty() || names_[i] == label,
            R"({}: gives "{}" the class "{}", but {} gives it "{}")", origin,
            io::escaped(files_[i].name), label, origins_[i], names_[i]);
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

  std::vector<std::string> names() && { return std::move(names_); }

 private:
  const std::vector<DataFile>& files_;
  std::vector<std::string> names_;
  std::vector<std::string> origins_;
  /// How each class was first spelled, and where. Case can matter, as between letters of a font.
  std::map<std::string, std::pair<std::string, std::string>> spellings_;
  std::set<std::string> warned_;
};

}  // namespace

std::optional<std::vector<std::string>> classes_in_tables(const std::string& folder,
                                                          const std::vector<DataFile>& tables,
                                                          const std::vector<DataFile>& files,
                                                          const std::string& column) {
  const FileIndex index(files);
  Labeller labeller(files);
  bool has_labels = false;
  for (const DataFile& file : tables) {
    const Table table(folder, file.name);
    const auto found = column.empty() ? table.column(label_columns) : table.named_column(column);
    if (!found) continue;
    has_labels = true;
    for (const Table::Cell& cell : table.cells(*found, index)) labeller.assign(cell);
  }
  if (!has_labels) return std::nullopt;
  return std::move(labeller).names();
}

}  // namespace tapegrad::train
