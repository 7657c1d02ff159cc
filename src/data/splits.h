#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tapegrad/data/data_files.h"

namespace tapegrad::train {

/// Where sub-folders such as train/ and test/ divide a data set. They do if one is for training and
/// one is held out, and such names are at least half of those beside each other; so a class called
/// "train" among vehicles stays a class.
class SplitFolders {
 public:
  SplitFolders(const std::vector<DataFile>& files, Split split);

  bool any() const { return !taken_.empty(); }
  /// Whether the file of this name is in the wanted split.
  bool takes(const std::string& name) const;
  /// The name without the folder of its split, which is not a class.
  std::string without_split(const std::string& name) const;
  /// As in "taking train/ and leaving out test/".
  std::string describe() const;

 private:
  /// The part of a name that leads to its split's folder, with its last slash.
  const std::string* divided_folder(const std::string& name) const;

  Split split_;
  /// For each divided folder, the wanted sub-folders.
  std::map<std::string, std::set<std::string>> taken_;
  std::set<std::string> left_out_;
};

}  // namespace tapegrad::train
