#pragma once

#include <climits>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tapegrad/data/dataset.h"

namespace tapegrad::train {

enum class Media : uint8_t { images, audio };

struct DataFile {
  /// The path from the folder that was searched.
  std::string name = {};
  int64_t bytes = 0;
  int64_t label = 0;
  std::string caption = {};
};

/// The images or clips in and below a folder, or one such file, sorted by the bytes of their names.
/// Links are followed, but not round a loop. Hidden files and other kinds of file are passed over.
/// A file that is unreadable or has no label is skipped with a warning; to have none is an error.
class DataFiles {
 public:
  DataFiles(const std::string& path, Media media, const LabelOptions& labels = {},
            Split split = Split::training);

  int64_t size() const { return static_cast<int64_t>(files_.size()); }
  const DataFile& operator[](int64_t index) const { return files_.at(index); }
  /// Where to open a file.
  std::string path(int64_t index) const { return folder_ + (*this)[index].name; }
  const std::vector<std::string>& classes() const { return classes_; }
  int64_t skipped() const { return skipped_; }
  int64_t total_bytes() const;

  /// Lines for the user, on the split and on where the labels are from.
  const std::vector<std::string>& describe() const { return description_; }
  /// Covers each file's name, label, caption and bytes.
  std::string fingerprint() const;

  /// Calls `examine(path)` for each file, on several threads, and skips the files for which it
  /// throws an Error. Returns what it gave for the others, and warns with the count of all skipped.
  template <class F>
  auto survey(const F& examine) {
    std::vector<decltype(examine(std::string()))> all(files_.size());
    decltype(all) kept;
    for (const int64_t i : keep_readable([&](int64_t i) { all[i] = examine(path(i)); })) {
      kept.push_back(std::move(all[i]));
    }
    return kept;
  }

 private:
  std::vector<int64_t> keep_readable(const std::function<void(int64_t)>& examine);
  void keep(const std::vector<int64_t>& indices);
  void assign_labels(const std::vector<std::string>& names, const std::string& why_none);

  std::string given_path_;
  std::string folder_;
  Media media_;
  std::vector<std::string> given_classes_;
  std::vector<DataFile> files_;
  std::vector<std::string> classes_;
  std::vector<std::string> description_;
  int64_t skipped_ = 0;
};

/// The files whose own name is `wanted`, in `folder` and up to `max_depth` levels below it, as
/// DataFiles describes them.
std::vector<DataFile> find_files(const std::string& folder,
                                 const std::function<bool(std::string_view)>& wanted,
                                 int max_depth = INT_MAX);

/// The classes that the sub-folders of these files would give to training.
std::vector<std::string> subfolder_classes(const std::vector<DataFile>& files);
/// As in "3 classes: cat, dog, orc", cut short if there are many.
std::string describe_classes(const std::vector<std::string>& classes);

}  // namespace tapegrad::train
