#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/data/data_files.h"

namespace tapegrad::train {

struct Labels {
  std::vector<std::string> classes = {};
  /// For each item, an index into the classes.
  std::vector<int64_t> values = {};
};

/// The class of each path, or an empty name where there is none. It is the first group of `pattern`
/// in the file's own name, or else the first folder on its path that not all of them share.
std::vector<std::string> class_names(const std::vector<std::string>& paths,
                                     const std::string& pattern);

/// Numbers the classes in sorted order, where "9" comes before "10". Their names become safe text.
Labels number_classes(const std::vector<std::string>& names);

/// Takes on a model's `classes`. If there are none, it drops the classes that do not occur.
void settle_classes(Labels& labels, const std::vector<std::string>& classes,
                    const std::string& path);

/// The class that the `tables` give each of the `files`, or an empty name. Both are found in
/// `folder`, which ends in a slash, and a table names files from where it lies. An empty `column`
/// takes one with a usual name, and if no table has such a column there is no result.
std::optional<std::vector<std::string>> classes_in_tables(const std::string& folder,
                                                          const std::vector<DataFile>& tables,
                                                          const std::vector<DataFile>& files,
                                                          const std::string& column);

/// Gives each of the `files` the caption that lies beside it, or else those in the `tables`.
void read_captions(const std::string& folder, const std::vector<DataFile>& tables,
                   std::vector<DataFile>& files);

}  // namespace tapegrad::train
