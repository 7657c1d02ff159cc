#include "tapegrad/train/data_files.h"

#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "io/file.h"
#include "io/folder.h"
#include "train/checksum.h"
#include "train/find_files.h"
#include "train/labels.h"

namespace tapegrad::train {
namespace {

const char* noun(Media media) { return media == Media::images ? "images" : "clips"; }

void for_each_file(int64_t count, const std::function<void(int64_t)>& visit) {
  constexpr int64_t cost = 100'000;
  for_tasks(count, worthwhile_threads(count, cost),
            [&](int64_t i, int64_t /*thread*/) { visit(i); });
}

/// Headers are often alike, so this takes the middle of the file.
int64_t checksum_of_middle(const std::string& path) try {
  const io::InputFile file(path);
  const int64_t count = std::min<int64_t>(file.size(), 16384);
  Checksum checksum;
  checksum.add(file.read((file.size() - count) / 2, count));
  return checksum.value();
} catch (const Error&) {
  return 0;
}

}  // namespace

DataFiles::DataFiles(const std::string& path, Media media, const LabelOptions& labels)
    : given_path_(path), media_(media), given_classes_(labels.classes) {
  if (io::is_folder(path)) {
    folder_ = path.ends_with('/') ? path : path + "/";
    files_ =
        find_files(path, [&](std::string_view name) { return has_media_extension(name, media); });
  } else {
    files_ = {{.name = std::string(base_name(path)), .bytes = io::InputFile(path).size()}};
    folder_ = path.substr(0, path.size() - files_[0].name.size());
  }
  require(!files_.empty(), "{}: has no {} in it or below it; looked for {}", io::escaped(path),
          noun(media),
          media == Media::images
              ? "PNG, JPEG, WebP, BMP and IDX (give an npy or HDF5 file by its own path)"
              : "WAV, FLAC, Ogg, MP3 and AIFF");
  if (labels.enabled) assign_labels(labels.pattern);
}

void DataFiles::assign_labels(const std::string& pattern) {
  const std::vector<std::string> names = class_names(files_, pattern);
  if (std::ranges::all_of(names, &std::string::empty)) {
    require(pattern.empty(), R"({}: --label-pattern '{}' matches no file's name, such as "{}")",
            io::escaped(given_path_), io::escaped(pattern), io::escaped(base_name(files_[0].name)));
    fail("{}: has no labels: put each class in a sub-folder, or use --label-pattern",
         io::escaped(given_path_));
  }
  Labels labels = number_classes(names);
  classes_ = std::move(labels.classes);
  std::vector<int64_t> labelled;
  for (int64_t i = 0; i < size(); ++i) {
    files_[i].label = labels.values[i];
    if (!names[i].empty()) {
      labelled.push_back(i);
    } else {
      warn(text("skipping {}: {}", io::escaped(path(i)),
                pattern.empty() ? "it is in no class's sub-folder"
                                : "its name does not match --label-pattern"));
    }
  }
  keep(labelled);
}

void DataFiles::keep(const std::vector<int64_t>& indices) {
  skipped_ += size() - std::ssize(indices);
  Labels labels{.classes = std::move(classes_)};
  for (size_t i = 0; i < indices.size(); ++i) {
    std::swap(files_[i], files_[indices[i]]);
    labels.values.push_back(files_[i].label);
  }
  files_.resize(indices.size());
  if (labels.classes.empty()) return;
  settle_classes(labels, given_classes_, given_path_);
  for (int64_t i = 0; i < size(); ++i) files_[i].label = labels.values[i];
  classes_ = std::move(labels.classes);
}

std::vector<int64_t> DataFiles::keep_readable(const std::function<void(int64_t)>& examine) {
  std::vector<std::string> complaints(files_.size());
  for_each_file(size(), [&](int64_t i) {
    try {
      examine(i);
    } catch (const Error& error) {
      const std::string name = io::escaped(path(i));
      const bool named = std::string_view(error.what()).starts_with(name);
      complaints[i] = named ? error.what() : name + ": " + error.what();
    }
  });
  std::vector<int64_t> readable;
  for (int64_t i = 0; i < size(); ++i) {
    if (complaints[i].empty()) {
      readable.push_back(i);
    } else {
      warn("skipping " + complaints[i]);
    }
  }
  require(!readable.empty(), "{}: has no usable {}: {} could not be read", io::escaped(given_path_),
          noun(media_), size() == 1 ? "the only file" : text("all {} files", size()));
  keep(readable);
  if (skipped_ > 0) {
    warn(text("skipped {} of {} files in {}", skipped_, skipped_ + size(),
              io::escaped(given_path_)));
  }
  return readable;
}

int64_t DataFiles::total_bytes() const {
  int64_t bytes = 0;
  for (const DataFile& file : files_) bytes += file.bytes;
  return bytes;
}

std::string DataFiles::fingerprint() const {
  std::vector<int64_t> middles(files_.size());
  for_each_file(size(), [&](int64_t i) { middles[i] = checksum_of_middle(path(i)); });
  Checksum checksum;
  for (int64_t i = 0; i < size(); ++i) {
    checksum.add(files_[i].name);
    checksum.add(std::vector{files_[i].bytes, files_[i].label, middles[i]});
  }
  return text("{} files of {} bytes with checksum {:08x}", size(), total_bytes(), checksum.value());
}

}  // namespace tapegrad::train
