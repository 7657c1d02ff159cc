#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/labels.h"
#include "io/arrays/stored_array.h"
#include "io/image/image.h"
#include "tapegrad/data/image_dataset.h"

namespace tapegrad::train {

/// Images as they are stored, before the conversions of ImageDataset.
struct ImageSource {
  int64_t count = 0;
  /// One for each image, or one for all.
  std::vector<io::ImageHeader> headers = {};
  /// Enough to lose neither colour nor transparency.
  int64_t channels = 0;
  Labels labels = {};

  /// Pixels as io::read_image gives them.
  std::function<Array(int64_t index, int64_t enough_side)> read = {};
  std::function<std::string(int64_t index)> origin = {};
  /// Whether each image is a file: slow to decode, and perhaps found damaged only then.
  bool files = false;
  /// Whether the values are finer than bytes, and are to stay so.
  bool floats = false;

  std::vector<std::string> description = {};
  std::function<std::string()> fingerprint = {};
  int64_t skipped = 0;
};

/// Stored images and where they are from.
struct ImageArray {
  std::string path = {};
  /// For messages.
  std::string name = {};
  std::shared_ptr<const io::StoredArray> array = {};
  Labels labels = {};
};

ImageSource image_files(const std::string& path, const ImageDatasetOptions& options);
ImageSource image_rows(const ImageArray& images, const ImageDatasetOptions& options);

/// The images of an npy, npz, HDF5 or safetensors file, or of an IDX file or folder, if `path` is
/// one.
std::optional<ImageArray> find_image_array(const std::string& path,
                                           const ImageDatasetOptions& options);

/// Height and width.
using ImageSize = std::pair<int64_t, int64_t>;

/// What the images of a source are converted to.
struct ImageConversion {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  /// Whether every image is like that already.
  bool changes_nothing = false;
  bool pixel_art = false;
  /// The factor by which pixel art of each stored size was enlarged.
  std::map<ImageSize, int64_t> enlargements = {};
  std::vector<std::string> description = {};
};

ImageConversion choose_conversion(const ImageSource& source, const ImageDatasetOptions& options);
Array converted(const ImageSource& source, const ImageConversion& conversion, int64_t index);

/// What the options and the machine allow to be kept in memory.
int64_t memory_budget(const ImageDatasetOptions& options);

}  // namespace tapegrad::train
