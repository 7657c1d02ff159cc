#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tapegrad/core/held.h"
#include "tapegrad/data/dataset.h"

namespace tapegrad::train {

enum class AxisOrder : uint8_t { automatic, nchw, nhwc };

/// Settles what an npy, npz, HDF5 or safetensors file leaves open.
struct ArrayOptions {
  /// The array that holds the images, in a file with several. Without its split, as in "x" for
  /// "x_train" and "x_test", it serves for each.
  std::string key = {};
  AxisOrder layout = AxisOrder::automatic;
  /// The values of black and white.
  std::optional<std::pair<double, double>> range = {};
  /// The array that holds the labels: its name in the file, or an npy file's path.
  std::string labels = {};
};

struct ImageDatasetOptions {
  /// If set, images are scaled to cover this size and their centres kept. If not, images of one
  /// size up to 128 x 128 pixels stay as they are, and others get a size that suits them.
  int64_t height = 0;
  int64_t width = 0;
  /// 1 is grey, 2 grey and alpha, 3 RGB, and 4 RGBA. 0 takes what the images need.
  int64_t channels = 0;
  /// Mirrors half of the images, at random.
  bool flip = false;
  LabelOptions labels = {};
  /// Takes the validation split, or else the test split, rather than the training one: a
  /// sub-folder such as `val/`, `t10k-*` among IDX files, or an array such as `x_test` in a file.
  bool held_out = false;
  ArrayOptions array = {};
  /// What may be kept in memory; more is streamed. At most a quarter of the free memory is used.
  /// The items do not depend on it.
  int64_t cache_bytes = int64_t{4} << 30;
  /// Pixel art is padded or cropped rather than scaled, and is brought back down if it was enlarged
  /// by a whole factor. Unset, the images decide.
  std::optional<bool> pixel_art = false;
  /// Cuts each image into cells of this size, as a sprite sheet, and leaves out the empty ones.
  int64_t cell_height = 0;
  int64_t cell_width = 0;
  /// Images that pair with the data's by name, and become the extra "input". Pairs are never
  /// scaled: they are cut into pieces of `height` x `width`.
  std::string input = {};
  /// 0 takes what those need.
  int64_t input_channels = 0;
  /// Above 1, inputs are so many times smaller, and are enlarged. Without `input` they are made.
  int64_t upscale = 1;
};

/// Images as (channels, height, width) in [-1, 1], from a folder of image files or of IDX files, or
/// from an npy, npz, HDF5 or safetensors file. Copies share their data.
class ImageDataset final : public Dataset {
 public:
  explicit ImageDataset(const std::string& path, const ImageDatasetOptions& options = {});

  /// The size before any padding.
  int64_t channels() const;
  int64_t height() const;
  int64_t width() const;
  bool is_pixel_art() const;
  /// 0 without pairs.
  int64_t input_channels() const;
  /// One for each image, or none unless LabelOptions ask for them.
  const std::vector<std::string>& captions() const;

  /// Repeats the last row and column until both sides are multiples of `multiple`. The top left
  /// height() x width() pixels of an item are then the image.
  void pad_to_multiple(int64_t multiple);

  int64_t size() const override;
  Shape item_shape() const override;
  void read(int64_t index, Random& random, std::span<float> item) const override;
  NamedTensors extras(int64_t index, Random& random) const override;
  std::vector<std::string> classes() const override;
  int64_t label(int64_t index) const override;
  std::vector<std::string> describe() const override;
  std::string fingerprint() const override;
  int64_t skipped() const override;
  std::optional<uint64_t> content_hash(int64_t index) const override;
  std::string origin(int64_t index) const override;

 private:
  class Images;

  void write(int64_t index, bool of_input, Random& random, float* item) const;

  Held<std::shared_ptr<const Images>> images_;
  bool flip_;
  int64_t multiple_ = 1;
};

/// Whether `path` has a validation or test split for `held_out` to take.
bool has_held_out_images(const std::string& path);

}  // namespace tapegrad::train
