#pragma once

#include <cstdint>
#include <string>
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

}  // namespace tapegrad::train
