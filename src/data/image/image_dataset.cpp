#include "tapegrad/data/image_dataset.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/arithmetic.h"
#include "core/check.h"
#include "core/machine.h"
#include "data/image/pixel_art.h"
#include "io/image/pixels.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::train {
namespace {

ImageSource stored_images(const std::string& path, const ImageDatasetOptions& options) {
  const std::optional<ImageArray> array = find_image_array(path, options);
  return array ? image_rows(*array, options) : image_files(path, options);
}

void check_captions(ImageSource& source, const std::string& path) {
  const int64_t count = std::ssize(source.captions) - std::ranges::count(source.captions, "");
  require(count > 0,
          "{}: has no captions (`captions`): put each image's tags in a NAME.txt beside it, or in "
          "a column \"text\" of metadata.csv or metadata.jsonl",
          io::escaped(path));
  source.description.push_back(
      text("{} have captions{}", count,
           count < source.count ? text(", and {} train without", source.count - count) : ""));
}

ImageSource open_source(const std::string& path, const ImageDatasetOptions& options) {
  const bool sized = options.height != 0 || options.width != 0;
  require(!sized || (std::min(options.height, options.width) >= 1 &&
                     std::max(options.height, options.width) <= io::max_resized_side),
          "ImageDataset: each side takes 1 to {} pixels, but got {}x{}", io::max_resized_side,
          options.width, options.height);
  require(options.channels >= 0 && options.channels <= 4,
          "ImageDataset: images have 1 to 4 channels, but got {}", options.channels);
  require(
      options.upscale >= 1 && options.upscale <= 8 && options.input_channels >= 0 &&
          options.input_channels <= 4,
      "ImageDataset: takes an upscale of 1 to 8 and inputs of 1 to 4 channels, but got {} and {}",
      options.upscale, options.input_channels);
  const ImageSize cell = {options.cell_height, options.cell_width};
  require(cell == ImageSize() || (cell.first > 0 && cell.second > 0),
          "ImageDataset: both sides of a cell must be above 0, but got {}x{}", cell.second,
          cell.first);

  ImageSource source = stored_images(path, options);
  if (options.labels.captions) check_captions(source, path);
  if (!options.input.empty()) {
    const bool held_out = options.held_out && has_held_out_images(options.input);
    source = paired(source, stored_images(options.input, {.held_out = held_out}), options);
  }
  if (cell.first > 0) source = cells_of(source, cell);
  if (!source.labels.values.empty()) settle_classes(source.labels, options.labels.classes, path);
  if (!source.input && options.upscale == 1) return source;
  source = in_pieces(source, options);
  if (source.input) return source;
  const bool pixel_art = options.pixel_art ? *options.pixel_art : looks_like_pixel_art(source);
  return with_coarse_input(source, options.upscale, pixel_art);
}

int64_t input_channels_of(const ImageSource& source, const ImageDatasetOptions& options) {
  if (!source.input) return 0;
  if (options.input_channels > 0) return options.input_channels;
  return options.input.empty() && options.channels > 0 ? options.channels : source.input->channels;
}

float signed_value(uint8_t sample) { return (static_cast<float>(sample) / 127.5F) - 1; }
float signed_value(float sample) { return (2 * sample) - 1; }

template <class T>
void write_item(const Array& pixels, bool mirror, const Shape& padded, float* item) {
  const int64_t height = pixels.size(0);
  const int64_t width = pixels.size(1);
  const int64_t channels = pixels.size(2);
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t y = 0; y < padded[1]; ++y) {
      const T* row = pixels.data<T>() + (std::min(y, height - 1) * pixels.stride(0));
      for (int64_t x = 0; x < padded[2]; ++x) {
        const int64_t column = std::min(x, width - 1);
        const T* pixel = row + ((mirror ? width - 1 - column : column) * pixels.stride(1));
        // Editors leave any colour under clear pixels, and a model should not learn it.
        const bool clear = io::has_alpha(channels) && pixel[channels - 1] == 0;
        *item++ = clear ? -1 : signed_value(pixel[c]);
      }
    }
  }
}

}  // namespace

int64_t memory_budget(const ImageDatasetOptions& options) {
  return std::clamp<int64_t>(available_memory() / 4, 0, std::max<int64_t>(options.cache_bytes, 0));
}

/// Converts each image when it is first needed, and keeps as many as the budget allows. The
/// channels of its input follow its own.
class ImageDataset::Images {
 public:
  Images(const std::string& path, const ImageDatasetOptions& options)
      : source(open_source(path, options)),
        conversion(choose_conversion(source, options)),
        input_channels(input_channels_of(source, options)) {
    const bool worth_keeping =
        source.files || source.input || !(source.floats || conversion.changes_nothing);
    const Dtype dtype = source.floats ? float32 : uint8;
    const Shape shape = {conversion.height, conversion.width, conversion.channels + input_channels};
    const int64_t fit = memory_budget(options) / (shape.numel() * size_of(dtype));
    const int64_t kept = worth_keeping ? std::min(source.count, fit) : 0;
    cache_ = Array::empty({kept, shape[0], shape[1], shape[2]}, dtype);
    states_ = std::vector<std::atomic<State>>(source.files ? source.count : kept);
  }

  /// A file that turns out to be damaged gives way to the next one of its class.
  Array pixels(int64_t index) const {
    const int64_t wanted = label(index);
    if (!source.files) return fetch(index);
    for (int64_t offset = 0; offset < source.count; ++offset) {
      const int64_t other = (index + offset) % source.count;
      if (label(other) != wanted || states_[other] == State::damaged) continue;
      try {
        return fetch(other);
      } catch (const Error& error) {
        if (states_[other].exchange(State::damaged) == State::damaged) continue;
        ++damaged_;
        warn(text("skipping {}", error.what()));
      }
    }
    require(source.labels.classes.empty(), R"(no image of the class "{}" can be read)",
            source.labels.classes.empty() ? "" : source.labels.classes[wanted]);
    fail("none of the {} images can be read", source.count);
  }

  int64_t label(int64_t index) const {
    require(index >= 0 && index < source.count, "ImageDataset: there is no image {} among {}",
            index, source.count);
    return source.labels.values.empty() ? 0 : source.labels.values[index];
  }

  int64_t skipped() const { return source.skipped + damaged_; }
  int64_t kept() const { return cache_.size(0); }

  const ImageSource source;
  const ImageConversion conversion;
  const int64_t input_channels;

 private:
  enum class State : uint8_t { unread, being_kept, kept, damaged };

  Array fetch(int64_t index) const {
    if (index >= kept()) return convert(index);
    if (states_[index] == State::kept) return cache_.select(0, index);
    Array pixels = convert(index);
    if (State unread = State::unread;
        states_[index].compare_exchange_strong(unread, State::being_kept)) {
      std::memcpy(cache_.select(0, index).bytes(), pixels.bytes(),
                  pixels.numel() * size_of(pixels.dtype()));
      states_[index] = State::kept;
    }
    return pixels;
  }

  Array convert(int64_t index) const {
    const auto typed = source.floats ? io::to_float_pixels : io::to_byte_pixels;
    Array pixels = typed(converted(source, conversion, index));
    if (!source.input) return pixels;
    const Array input = typed(io::with_channels(source.input->read(index, 0), input_channels));
    return cat({Tensor(pixels), Tensor(input)}, 2).contiguous().array();
  }

  Array cache_;
  mutable std::vector<std::atomic<State>> states_;
  mutable std::atomic<int64_t> damaged_ = 0;
};

ImageDataset::ImageDataset(const std::string& path, const ImageDatasetOptions& options)
    : images_(std::make_shared<const Images>(path, options)), flip_(options.flip) {}

int64_t ImageDataset::channels() const { return images_->conversion.channels; }
int64_t ImageDataset::height() const { return images_->conversion.height; }
int64_t ImageDataset::width() const { return images_->conversion.width; }
bool ImageDataset::is_pixel_art() const { return images_->conversion.pixel_art; }
int64_t ImageDataset::input_channels() const { return images_->input_channels; }
const std::vector<std::string>& ImageDataset::captions() const { return images_->source.captions; }
int64_t ImageDataset::size() const { return images_->source.count; }
int64_t ImageDataset::label(int64_t index) const { return images_->label(index); }
int64_t ImageDataset::skipped() const { return images_->skipped(); }
std::vector<std::string> ImageDataset::classes() const { return images_->source.labels.classes; }
std::string ImageDataset::fingerprint() const { return images_->source.fingerprint(); }
std::string ImageDataset::origin(int64_t index) const { return images_->source.origin(index); }

void ImageDataset::pad_to_multiple(int64_t multiple) {
  require(multiple >= 1 && multiple <= io::max_resized_side,
          "pad_to_multiple: takes 1 to {}, but got {}", io::max_resized_side, multiple);
  multiple_ = multiple;
}

Shape ImageDataset::item_shape() const {
  return {channels(), round_up(height(), multiple_), round_up(width(), multiple_)};
}

void ImageDataset::read(int64_t index, Random& random, std::span<float> item) const {
  const Shape shape = item_shape();
  require(index >= 0 && index < size() && std::ssize(item) == shape.numel(),
          "ImageDataset: has {} items of shape {}, but got index {} and room for {} values", size(),
          shape, index, item.size());
  write(index, false, random, item.data());
}

NamedTensors ImageDataset::extras(int64_t index, Random& random) const {
  if (input_channels() == 0) return {};
  Shape shape = item_shape();
  shape[0] = input_channels();
  const Array input = Array::empty(shape);
  write(index, true, random, input.data<float>());
  return {{"input", Tensor(input)}};
}

void ImageDataset::write(int64_t index, bool of_input, Random& random, float* item) const {
  const Array both = images_->pixels(index);
  const Array pixels =
      of_input ? both.narrow(2, channels(), input_channels()) : both.narrow(2, 0, channels());
  const bool mirror = flip_ && random.next().below(2, 0) == 1;
  (pixels.dtype() == uint8 ? write_item<uint8_t> : write_item<float>)(pixels, mirror, item_shape(),
                                                                      item);
}

std::optional<uint64_t> ImageDataset::content_hash(int64_t index) const {
  const Shape shape = {channels(), height(), width()};
  std::vector<float> item(shape.numel());
  const Array own = kernels::contiguous(images_->pixels(index).narrow(2, 0, channels()));
  write_item<uint8_t>(io::to_byte_pixels(own), false, shape, item.data());
  const int64_t plane = height() * width();
  bool is_blank = true;
  for (int64_t i = 0; is_blank && i < shape.numel(); ++i)
    is_blank = item[i] == item[i / plane * plane];
  if (is_blank) return std::nullopt;
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(item.data()), item.size() * sizeof(float)});
}

std::vector<std::string> ImageDataset::describe() const {
  std::vector<std::string> lines = images_->source.description;
  if (!classes().empty()) lines.push_back(describe_classes(classes()));
  lines.insert(lines.end(), images_->conversion.description.begin(),
               images_->conversion.description.end());
  if (const Shape padded = item_shape(); padded != Shape{channels(), height(), width()}) {
    lines.push_back(text("padding {}x{} to {}x{}", width(), height(), padded[2], padded[1]));
  }
  if (flip_) lines.emplace_back("mirroring half of the images, at random");
  if (images_->source.files && images_->kept() < size()) {
    lines.push_back(text("keeping {} images in memory and streaming the rest", images_->kept()));
  }
  return lines;
}

}  // namespace tapegrad::train
