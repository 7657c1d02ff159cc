#include "train/tasks/picture_data.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "data/image/small_sets.h"
#include "io/image/pixels.h"
#include "nn/diffusion/picture.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"

namespace tapegrad::train {
namespace {

/// Prompts say less than captions do, so most items keep only some of their tags, and often one.
void drop_some(const Tensor& marks, const Draw& draw) {
  std::vector<float*> set;
  for (float& mark : std::span(marks.array().data<float>(), marks.numel())) {
    if (mark > 0) set.push_back(&mark);
  }
  const double kept = std::pow(static_cast<double>(set.size() + 1), 1.4 * draw.uniform(0));
  while (static_cast<double>(set.size()) > kept) {
    std::swap(set[draw.below(std::ssize(set), set.size())], set.back());
    *set.back() = 0;
    set.pop_back();
  }
}

class Tagged final : public Selection {
 public:
  Tagged(const std::shared_ptr<const ImageDataset>& images, nn::Vocabulary vocabulary, bool drops)
      : Selection(images), images_(images), vocabulary_(std::move(vocabulary)), drops_(drops) {}

  NamedTensors extras(int64_t index, Random& random) const override {
    NamedTensors extras = Selection::extras(index, random);
    const std::vector<std::string>& captions = images_->captions();
    const Tensor marks = extras["tags"] =
        vocabulary_.marks(captions.empty() ? "" : captions[index]);
    if (drops_) drop_some(marks, random.next());
    return extras;
  }

 private:
  std::shared_ptr<const ImageDataset> images_;
  nn::Vocabulary vocabulary_;
  bool drops_;
};

/// The space for pictures that have alpha, a palette or flat colours. Others need none.
std::optional<nn::PixelsConfig> measure_pixels(const ImageDataset& images, bool restores) {
  // A palette needs nearly all pictures, and the other measures only a few.
  const bool has_palette = images.is_pixel_art() && !restores;
  const int64_t stride =
      ceil_div(images.size() * images.item_shape().numel(), has_palette ? 1 << 24 : 1 << 20);
  auto config = nn::PixelsConfig::measure(
      read_items(images, 0, ceil_div(images.size(), stride), stride), has_palette);
  // What is restored has no noise left in it, and may be in any colours.
  if (restores) config.grain.reset();
  // An input may ask for any number of colours, and thinning them out would blur its lines.
  if (images.input_channels() > 0) config.colours = 0;
  const bool is_drawn = io::has_alpha(config.channels) || has_palette || config.grain;
  return is_drawn ? std::optional(config) : std::nullopt;
}

/// For a model that is to draw both kinds of picture.
nn::PixelsConfig for_both(nn::PixelsConfig own, const nn::PixelsConfig& other) {
  own.haze = std::max(own.haze, other.haze);
  own.grain = own.grain && other.grain ? std::max(own.grain, other.grain) : std::nullopt;
  if (own.colours > 0) own.colours = other.colours > 0 ? std::max(own.colours, other.colours) : 0;
  own.palette = own.palette.empty() || other.palette.empty()
                    ? ""
                    : nn::Palette(own.palette).with(nn::Palette(other.palette)).digits();
  return own;
}

/// Whether inputs of their pictures' channels, seen from afar, have their brightness and colours.
bool inputs_are_alike(const ImageDataset& images) {
  const Batch batch = Loader(images, {.batch_size = 64, .workers = 0}).batch(0);
  const auto from_afar = [](const Tensor& x) { return adaptive_avg_pool2d(over_grey(x), 4); };
  const auto luma_and_chroma = [](const Tensor& x) {
    const Tensor luma = mean(x, {1}, true);
    return std::pair(mean(square(luma)).item(), mean(square(x - luma)).item());
  };
  const Tensor pictures = from_afar(batch.images);
  const auto [luma, chroma] = luma_and_chroma(pictures - mean(pictures));
  const auto [luma_error, chroma_error] = luma_and_chroma(pictures - from_afar(batch["input"]));
  return luma_error < 0.2 * (luma + chroma) && chroma_error < (0.2 * chroma) + (0.02 * luma);
}

}  // namespace

PictureData::PictureData(const TaskSetup& setup, const NetworkChoice& choice) {
  const TrainOptions& options = setup.options;
  const bool is_new = setup.starts_a_run();
  if (!is_new) reading = base_setting(setup, "reading");
  if (options.captions) reading.set("captions", true);
  if (options.cell_width != 0 || options.cell_height != 0) {
    reading.set("cell_width", options.cell_width).set("cell_height", options.cell_height);
  }
  if (setup.base.contains("pixels")) {
    pixels = nn::PixelsConfig::from_json(setup.base.at("pixels"), "the model");
  }
  const Json input = base_setting(setup, "input");
  if (!is_new || options.input.empty()) input.read("upscale", upscale);
  if (options.upscale != 0) upscale = options.upscale;
  // Files of the same names would pair with the wrong inputs.
  require(
      options.input.empty() || options.validate.empty() || !options.validate_input.empty() ||
          has_held_out_images(options.input),
      "train: `validate` needs its inputs in `validate_input`, as `input` has no held-out part");
  require(!setup.base.contains("input") || upscale > 1 || !options.input.empty(),
          "this model works from a picture, so its data needs `input`");
  require(is_new || setup.base.contains("input") || options.input.empty(),
          "this model was trained without `input`");

  ImageDatasetOptions wanted = {
      .height = choice.height,
      .width = choice.width,
      .channels = choice.channels,
      .flip = options.flip && !setup.held_out,
      .labels = choice.labels,
      .held_out = setup.held_out && has_held_out_images(options.data),
      .array = options.array,
      .pixel_art = is_new ? options.extra_or<std::optional<bool>>("pixel_art", {})
                          : reading.get("pixel_art", pixels && !pixels->palette.empty()),
      .cell_height = reading.get<int64_t>("cell_height", 0),
      .cell_width = reading.get<int64_t>("cell_width", 0),
      .input = options.input,
      .input_channels = input.get<int64_t>("channels", 0),
      .upscale = upscale};
  wanted.array.labels = choice.labels.column;
  wanted.labels.captions = reading.get("captions", false);
  images = std::make_shared<ImageDataset>(options.data, wanted);

  vocabulary =
      nn::Vocabulary(base_setting(setup, "tags").get<std::vector<std::string>>("tags", {}));
  restores = base_setting(setup, "pipeline").get("restores", false);
  if (!is_new) return;
  vocabulary = vocabulary.with(images->captions());
  require(!options.captions || !vocabulary.tags().empty(), "{}: its captions have no tags in them",
          io::escaped(options.data));

  const bool may_restore = images->input_channels() == images->channels() &&
                           options.objective.value_or(Objective::sample) == Objective::sample;
  if (setup.base.empty()) restores = may_restore && (upscale > 1 || inputs_are_alike(*images));
  restores = options.extra_or("restore", restores);
  require(may_restore || !restores,
          "train: `restore` needs inputs with the data's channels, and the `objective` sample");

  const auto own = measure_pixels(*images, restores);
  pixels = options.lora && own && pixels ? for_both(*own, *pixels) : own;
  if (images->is_pixel_art() && (!pixels || pixels->palette.empty()))
    reading.set("pixel_art", true);
}

nn::Model PictureData::parts() const {
  nn::Model parts;
  if (pixels) parts.add("pixels", nn::Pixels(*pixels));
  if (images->input_channels() > 0)
    parts.add("input", nn::InputPicture(images->input_channels(), upscale));
  return parts;
}

std::shared_ptr<const Dataset> PictureData::tagged(bool drops) const {
  if (vocabulary.tags().empty()) return images;
  return std::make_shared<Tagged>(images, vocabulary, drops);
}

}  // namespace tapegrad::train
