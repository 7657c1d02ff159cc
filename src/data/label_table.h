#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/data/data_files.h"

namespace tapegrad::train {

/// Whether a file's own name is metadata.csv or metadata.jsonl.
bool is_label_table(std::string_view name);

/// The class that the `tables` give each of the `files`, or an empty name. Both are found in
/// `folder`, which ends in a slash, and a table names files from where it lies. An empty `column`
/// takes one with a usual name, and if no table has such a column there is no result.
std::optional<std::vector<std::string>> classes_in_tables(const std::string& folder,
                                                          const std::vector<DataFile>& tables,
                                                          const std::vector<DataFile>& files,
                                                          const std::string& column);

}  // namespace tapegrad::train
