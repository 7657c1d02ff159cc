#include "tapegrad/data/data_files.h"

#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "data/find_files.h"
#include "data/labels.h"
#include "data/splits.h"
#include "data/tables.h"
#include "io/checksum.h"
#include "io/file.h"
#include "io/folder.h"

namespace tapegrad::train {
namespace {

const char* noun(Media media) { return media == Media::images ? "images" : "clips"; }

void for_each_file(int64_t count, const std::function<void(int64_t)>& visit) {
  constexpr int64_t cost = 100'000;
  for_tasks(count, worthwhile_threads(count, cost),
            [&](int64_t i, int64_t /*thread*/) { visit(i); });
}

struct FileChecksums {
  int64_t middle = 0;
  int64_t whole = 0;
};

FileChecksums checksums_of(const std::string& path) try {
  const io::InputFile file(path);
  const int64_t count = std::min<int64_t>(file.size(), 16384);
  io::Checksum middle;
  middle.add(file.read((file.size() - count) / 2, count));
  return {middle.value(), io::checksum_of(file)};
} catch (const Error&) {
  return {};
}

}  // namespace

DataFiles::DataFiles(const std::string& path, Media media, const LabelOptions& labels, Split split)
    : given_path_(path), media_(media), given_classes_(labels.classes) {
  std::vector<DataFile> tables;
  if (io::is_folder(path)) {
    folder_ = path.ends_with('/') ? path : path + "/";
    for (DataFile& file : find_files(path, [&](std::string_view name) {
           return has_media_extension(name, media) || is_table(name);
         })) {
      (is_table(base_name(file.name)) ? tables : files_).push_back(std::move(file));
    }
  } else {
    files_ = {{.name = std::string(base_name(path)), .bytes = io::InputFile(path).size()}};
    folder_ = path.substr(0, path.size() - files_[0].name.size());
  }
  const std::string name = io::escaped(path);
  require(!files_.empty(), "{}: has no {} in it or below it; looked for {}", name, noun(media),
          media == Media::images
              ? "PNG, JPEG, WebP, TIFF, GIF, BMP and IDX (give a file of arrays by its own path)"
              : "WAV, FLAC, Ogg, MP3, AIFF, M4A, WebM and the like");

  const bool takes_tables = labels.enabled && labels.pattern.empty();
  // Data for a model's known classes may be in sub-folders, where its training data had a table.
  require(!takes_tables || !tables.empty() || labels.column.empty() || !labels.classes.empty(),
          "{}: `labels` names a column, but there is no metadata.csv or metadata.jsonl", name);
  // Tables are read before the split is taken, since a name in one may mean a file of either part.
  const auto listed = takes_tables && !tables.empty()
                          ? classes_in_tables(folder_, tables, files_, labels.column)
                          : std::nullopt;
  if (labels.captions) read_captions(folder_, tables, files_);
  const SplitFolders splits(files_, split);
  if (splits.any()) description_.push_back(splits.describe());
  std::vector<std::string> names;
  for (size_t i = 0; labels.enabled && i < files_.size(); ++i) {
    if (!splits.takes(files_[i].name)) continue;
    names.push_back(listed ? (*listed)[i] : splits.without_split(files_[i].name));
  }
  std::erase_if(files_, [&](const DataFile& file) { return !splits.takes(file.name); });
  if (!labels.enabled) return;

  const std::string part = splits.any() ? text("{} ({})", name, splits.describe()) : name;
  if (!listed) names = class_names(names, labels.pattern);
  const bool has_none = std::ranges::all_of(names, &std::string::empty);
  if (listed) {
    require(!has_none, R"({}: its metadata gives no class to any of its {}, such as "{}")", part,
            noun(media), io::escaped(files_[0].name));
    description_.emplace_back("taking the classes from the metadata");
    assign_labels(names, "the metadata gives it no class");
  } else if (labels.pattern.empty()) {
    require(!has_none,
            "{}: has no labels: put each class in a sub-folder, use `label_pattern`, or give "
            "metadata.csv a column \"label\" or one that `labels` names",
            part);
    assign_labels(names, "it is in no class's sub-folder");
  } else {
    require(!has_none, R"({}: `label_pattern` '{}' matches no file's name, such as "{}")", part,
            io::escaped(labels.pattern), io::escaped(base_name(files_[0].name)));
    assign_labels(names, text("its name does not match `label_pattern`"));
  }
}

void DataFiles::assign_labels(const std::vector<std::string>& names, const std::string& why_none) {
  Labels labels = number_classes(names);
  classes_ = std::move(labels.classes);
  std::vector<int64_t> labelled;
  for (int64_t i = 0; i < size(); ++i) {
    files_[i].label = labels.values[i];
    if (!names[i].empty()) {
      labelled.push_back(i);
    } else {
      warn(text("skipping {}: {}", io::escaped(path(i)), why_none));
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
  std::vector<FileChecksums> each(files_.size());
  for_each_file(size(), [&](int64_t i) { each[i] = checksums_of(path(i)); });
  io::Checksum listing;
  io::Checksum contents;
  for (int64_t i = 0; i < size(); ++i) {
    listing.add(files_[i].name + files_[i].caption);
    listing.add(std::vector{files_[i].bytes, files_[i].label, each[i].middle});
    contents.add(std::vector{each[i].whole});
  }
  // The checkpoints of release 0.1 hold the part before the comma.
  return text("{} files of {} bytes with checksum {:08x}, contents {:08x}", size(), total_bytes(),
              listing.value(), contents.value());
}

std::vector<std::string> subfolder_classes(const std::vector<DataFile>& files) {
  const SplitFolders splits(files, Split::training);
  std::vector<std::string> names;
  for (const DataFile& file : files) {
    if (splits.takes(file.name)) names.push_back(splits.without_split(file.name));
  }
  if (!names.empty()) names = class_names(names, "");
  std::erase(names, "");
  return number_classes(names).classes;
}

}  // namespace tapegrad::train
