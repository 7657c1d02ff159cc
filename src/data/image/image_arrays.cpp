#include <cmath>

#include "core/check.h"
#include "data/find_files.h"
#include "data/image/array_names.h"
#include "data/image/image_source.h"
#include "data/splits.h"
#include "io/arrays/array_file.h"
#include "io/arrays/idx.h"
#include "io/arrays/npy.h"
#include "io/file.h"
#include "io/folder.h"
#include "tapegrad/kernels/copy.h"

// The images and the labels in IDX files and in files of arrays.

namespace tapegrad::train {
namespace {

using Names = std::vector<std::string>;

/// Classes are named by their numbers, unless there are `names` for those.
Labels numeric_labels(const std::string& name, const io::StoredArray& stored,
                      const Names& names = {}) {
  const Shape& shape = stored.shape();
  require(shape.size() == 1 || (shape.size() == 2 && shape[1] == 1),
          "{}: expected one label for each image, but the shape is {}", name, shape);
  io::require_memory(name, io::checked_bytes(name, {shape[0], 64}, 1));
  const Array numbers = kernels::to(stored.read(), float64);
  Labels named;
  for (const std::string& one : names) named.classes.push_back(io::escaped(one));
  Names digits;
  for (const double number : std::span(numbers.data<double>(), numbers.numel())) {
    require(std::abs(number) < 0x1p53 && number == std::floor(number),
            "{}: labels must be whole numbers, but one is {}", name, number);
    const auto value = static_cast<int64_t>(number);
    require(names.empty() || (value >= 0 && value < std::ssize(names)),
            "{}: has the label {}, but only {} class names", name, value, names.size());
    if (names.empty()) digits.push_back(std::to_string(value));
    named.values.push_back(value);
  }
  return names.empty() ? number_classes(digits) : named;
}

bool is_idx_images(std::string_view name) {
  return io::kind_by_name(name) == io::FileKind::idx && name.find("images") != name.npos &&
         name.find("idx") != name.npos;
}

/// Of a file and its gzipped twin, the plain one sorts first. torchvision puts both in "raw".
std::optional<std::string> find_idx(const std::string& folder, std::string_view prefix) {
  const auto wanted = [&](std::string_view name) {
    return name.starts_with(prefix) && is_idx_images(name);
  };
  const std::vector<DataFile> files = find_files(folder, wanted, 1);
  if (files.empty()) return std::nullopt;
  return folder + (folder.ends_with('/') ? "" : "/") + files[0].name;
}

std::optional<std::string> idx_part(const std::string& folder, bool held_out) {
  const auto train = find_idx(folder, "train-");
  const auto test = find_idx(folder, "t10k-");
  if (held_out && train && !test) {
    warn(text("{}: has no t10k-* files, so this takes the training images", io::escaped(folder)));
  }
  return test && (held_out || !train) ? test : train;
}

ImageArray idx_images(const std::string& path, const ImageDatasetOptions& options) {
  require(options.held_out || !base_name(path).starts_with("t10k-"),
          "{}: t10k-* files only ever validate; training needs train-*", io::escaped(path));
  ImageArray images{.path = path, .name = io::escaped(path), .array = io::open_idx(path)};
  if (!options.labels.enabled) return images;
  std::string labels = renamed(renamed(path, "images", "labels"), "idx3", "idx1");
  const std::string twin = labels.ends_with(".gz") ? renamed(labels, ".gz", "") : labels + ".gz";
  if (!io::exists(labels) && io::exists(twin)) labels = twin;
  images.labels = numeric_labels(io::escaped(labels), *io::open_idx(labels));
  return images;
}

const std::shared_ptr<const io::StoredArray>& array_at(const io::ArrayFile& file,
                                                       const std::string& key) {
  if (file.unreadable.contains(key)) fail("{}", file.unreadable.at(key).reason);
  return file.arrays.at(key);
}

/// They lie beside the labels, or at the top of the file.
Names stored_class_names(const io::ArrayFile& file, const std::string& labels) {
  for (const std::string& group : {labels.substr(0, labels.rfind('/') + 1), std::string()}) {
    for (const std::string& key : {group + "class_names", group + "classes"}) {
      if (file.texts.contains(key)) return file.texts.at(key)();
      if (file.unreadable.contains(key)) {
        warn(text("the classes go by their numbers, because {}", file.unreadable.at(key).reason));
      }
    }
  }
  return {};
}

Labels labels_beside(const std::string& path, const std::string& asked) {
  for (const std::string& place :
       asked.empty() ? usual_labels(path, io::extension(path)) : Names{asked}) {
    if (io::exists(place)) return numeric_labels(io::escaped(place), *io::open_npy(place));
  }
  require(asked.empty(), R"({}: `labels` "{}" is neither an array in it nor an npy file)",
          io::escaped(path), io::escaped(asked));
  fail("{}: has no labels: there is no labels.npy beside it; name them with `labels`",
       io::escaped(path));
}

Labels find_labels(const std::string& path, const io::ArrayFile& file, const std::string& images,
                   const std::string& asked) {
  if (io::extension(asked.empty() ? path : asked) == ".npy") return labels_beside(path, asked);
  const std::string key = labels_key(file, images, asked);
  if (key.empty() && !asked.empty()) return labels_beside(path, asked);
  require(!key.empty(),
          R"({}: has no labels: there is no array "labels" for "{}"; name them with `labels`)",
          io::escaped(path), io::escaped(images));
  if (file.texts.contains(key)) return number_classes(file.texts.at(key)());
  return numeric_labels(text(R"({}: "{}")", io::escaped(path), io::escaped(key)),
                        *array_at(file, key), stored_class_names(file, key));
}

ImageArray named_images(const std::string& path, const ImageDatasetOptions& options) {
  const io::ArrayFile file = io::open_array_file(path);
  ImageArray images{.path = path, .name = io::escaped(path)};
  const std::string key = images_key(images.name, file, options.array.key, options.held_out);
  images.array = array_at(file, key);
  if (file.arrays.size() > 1) images.name += text(R"( ("{}"))", io::escaped(key));
  if (options.labels.enabled) images.labels = find_labels(path, file, key, options.array.labels);
  return images;
}

}  // namespace

std::optional<ImageArray> find_image_array(const std::string& path,
                                           const ImageDatasetOptions& options) {
  require(io::exists(path), "{}: there is no such file or folder", io::escaped(path));
  const bool folder = io::is_folder(path);
  std::optional<std::string> idx = folder ? idx_part(path, options.held_out) : std::nullopt;
  if (!folder && is_idx_images(base_name(path))) idx = path;
  if (!idx && (folder || !io::is_array_file(path))) return std::nullopt;

  require(!options.labels.enabled || options.labels.pattern.empty(),
          "{}: `label_pattern` needs a folder of image files, but these are in an array",
          io::escaped(path));
  ImageArray images = idx ? idx_images(*idx, options) : named_images(path, options);
  if (!options.labels.enabled) return images;
  const Shape& shape = images.array->shape();
  require(!shape.empty() && std::ssize(images.labels.values) == shape[0],
          "{}: has images of shape {}, but {} labels", images.name, shape,
          images.labels.values.size());
  settle_classes(images.labels, options.labels.classes, path);
  return images;
}

bool has_held_out_images(const std::string& path) {
  if (io::is_folder(path)) {
    const auto is_image = [](std::string_view name) {
      return has_media_extension(name, Media::images);
    };
    return find_idx(path, "t10k-") ||
           SplitFolders(find_files(path, is_image), Split::held_out).any();
  }
  if (io::is_array_file(path))
    return io::exists(path) && has_held_out_array(io::open_array_file(path));
  return is_idx_images(base_name(path)) && base_name(path).starts_with("t10k-");
}

}  // namespace tapegrad::train
