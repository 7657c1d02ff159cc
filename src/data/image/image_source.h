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
  /// One for each image, if they were asked for.
  std::vector<std::string> captions = {};
  /// Of files, from their folder.
  std::vector<std::string> names = {};
  /// The other side of each image's pair, of the same size.
  std::shared_ptr<const ImageSource> input = {};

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

  const io::ImageHeader& header(int64_t index) const {
    return headers[headers.size() == 1 ? 0 : index];
  }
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

/// The size of most images, if that is small. Otherwise their typical shape, at a small size.
ImageSize suitable_size(const ImageSource& source);
ImageConversion choose_conversion(const ImageSource& source, const ImageDatasetOptions& options);
Array converted(const ImageSource& source, const ImageConversion& conversion, int64_t index);

/// These images, which may repeat, with their labels, captions and inputs.
ImageSource selected(const ImageSource& source, const std::vector<int64_t>& indices);

/// Decodes each image, and keeps the parts of `size` whose top left corners `cut` gives for it, and
/// the same of its input. An image that is too small lies in the centre of its part.
using Cut = std::function<std::vector<ImageSize>(int64_t index, const Array& pixels)>;
ImageSource cut_up(const ImageSource& source, const ImageSize& size, const Cut& cut);

/// The cells of sprite sheets, without the empty ones.
ImageSource cells_of(const ImageSource& sheets, const ImageSize& cell);

/// Gives each image the input of its name, enlarged `upscale` times, and leaves out those without.
ImageSource paired(const ImageSource& data, const ImageSource& input,
                   const ImageDatasetOptions& options);
/// Brings pairs to one size by cutting them, since a model is applied at the scale that it learnt.
ImageSource in_pieces(const ImageSource& source, const ImageDatasetOptions& options);
/// Gives each image a copy of itself as its input, made `factor` times smaller and enlarged again.
ImageSource with_coarse_input(ImageSource source, int64_t factor, bool pixel_art);

/// What the options and the machine allow to be kept in memory.
int64_t memory_budget(const ImageDatasetOptions& options);

}  // namespace tapegrad::train
