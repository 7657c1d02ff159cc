#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/check.h"
#include "data/image/small_sets.h"
#include "io/file.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "train/tasks/copies.h"
#include "train/tasks/picture_defaults.h"

namespace tapegrad::train {
namespace {

/// No run of minutes learns more pictures than this by heart.
constexpr int64_t largest_small_set = 10'000;

/// The width of a UNet's time embedding. Another network may take no embedding, and has 0.
int64_t embedding_width(const DiffusionModel& model) {
  const Json config = model.network().json();
  const Json name = config["_class_name"];
  if (name != "UNet2DModel" && name != nn::FoldedUNet::class_name) return 0;
  return config.get<std::optional<int64_t>>("time_embedding_dim", {})
      .value_or(4 * model.network().width());
}

/// What a run does against learning its pictures by heart. It is the setting "small_set".
struct SmallSet {
  SmallSet(const TaskSetup& setup, const ImageDataset& images, const DiffusionModel& model) {
    const TrainOptions& options = setup.options;
    if (!setup.starts_a_run()) {
      if (setup.held_out || !setup.base.contains("small_set")) return;
      const Json saved = Json::parse(setup.base.at("small_set"), "the run");
      saved.read("held_out", held_out);
      saved.read("augmented", augmented);
      // Other data than the run's gets its own error later.
      std::erase_if(held_out, [&](int64_t index) { return index < 0 || index >= images.size(); });
      if (std::ssize(held_out) >= images.size()) held_out.clear();
      return;
    }
    const auto count = static_cast<double>(images.size());
    const bool is_small = images.size() <= largest_small_set;
    const bool holds_out = is_small && count >= 20 && options.validate.empty();
    const double share = options.extra_or(
        "hold_out", holds_out ? std::min({0.1, (10 / count) + 0.03, 128 / count}) : 0);
    held_out = choose_held_out(images, std::llround(share * count));
    if (embedding_width(model) > 0) {
      augmented = options.extra_or("augment", is_small ? std::min(0.5, 150 / count) : 0);
    }
  }

  std::vector<int64_t> held_out;
  /// The share of pictures.
  double augmented = 0;
};

std::shared_ptr<const Selection> all_but(const std::vector<int64_t>& held_out,
                                         const std::shared_ptr<const Dataset>& images) {
  std::vector<int64_t> kept(images->size());
  std::iota(kept.begin(), kept.end(), 0);
  std::erase_if(kept, [&](int64_t index) { return std::ranges::binary_search(held_out, index); });
  return std::make_shared<Selection>(images, kept);
}

/// Each item gets one noise level, so a few pictures are repeated. Of none, it is null.
std::shared_ptr<const Dataset> repeated(const std::vector<int64_t>& held_out,
                                        const std::shared_ptr<const Dataset>& images) {
  if (held_out.empty()) return nullptr;
  std::vector<int64_t> indices;
  while (indices.size() < 128) std::ranges::copy(held_out, std::back_inserter(indices));
  return std::make_shared<Selection>(images, indices);
}

class ImageTask : public DiffusionTask {
 public:
  ImageTask(const TaskSetup& setup, DiffusionModel model,
            const std::shared_ptr<const ImageDataset>& images, SmallSet small)
      : DiffusionTask(setup, std::move(model), images),
        images_(images),
        small_(std::move(small)),
        trained_(all_but(small_.held_out, images)),
        held_out_(repeated(small_.held_out, images)) {}

  std::shared_ptr<const Dataset> data() const override {
    return small_.augmented > 0 ? augmented_ : trained_;
  }

  std::shared_ptr<const Dataset> held_out() const override { return held_out_; }

  ModelSettings settings() const override {
    ModelSettings settings = DiffusionTask::settings();
    if (small_.held_out.empty() && small_.augmented == 0) return settings;
    settings["small_set"] =
        Json::object({{"held_out", small_.held_out}, {"augmented", small_.augmented}}).dump();
    return settings;
  }

  Recipe recipe() const override {
    return picture_recipe(DiffusionTask::recipe(), options(), model(), images_->size());
  }

  std::vector<std::string> describe() const override {
    std::vector<std::string> lines = describe_choices(model());
    if (small_.augmented > 0) {
      lines.insert(lines.begin(),
                   text("data: augmenting {:.0f}%, in ways that do not show in samples (`augment`)",
                        100 * small_.augmented));
    }
    if (!small_.held_out.empty()) {
      lines.insert(lines.begin(), text("data: holding out {} for validation, with their "
                                       "near-duplicates (`hold_out`)",
                                       small_.held_out.size()));
    }
    return lines;
  }

  /// One grid, always from the same noise, with a column for each class.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const Pipeline pipeline(averaged, device);
    const int64_t classes = std::ssize(pipeline.config().classes);
    const int64_t columns = classes >= 2 && classes <= 16 ? classes : 4;
    const int64_t rows = std::max<int64_t>(std::min<int64_t>(recipe().batch_size, 16) / columns, 1);
    save_preview(stem + ".png", pipeline.sample({.count = rows * columns}), columns);
  }

  std::vector<std::string> conclude(const SavedModel& averaged, int64_t steps,
                                    Device device) const override {
    if (images_->size() > largest_small_set) return {};
    // As many as take a few percent of the run.
    const int64_t count = std::clamp<int64_t>(round_up(steps / 32, 4), 4, 64);
    const Tensor samples = Pipeline(averaged, device).sample({.count = count});
    const std::vector<Nearest> nearest = find_nearest(samples, *trained_);
    const int64_t copies = std::ranges::count_if(nearest, &Nearest::is_copied);
    const double share = static_cast<double>(copies) / static_cast<double>(count);
    const std::string grid = options().out + "/" + copies_grid_name;
    save_preview(grid, beside_nearest(samples, nearest, *trained_), count > 16 ? 16 : 8);
    Json::object({{"samples", count}, {"copies", copies}, {"share", share}})
        .write(options().out + "/" + copies_report_name);
    return {
        text("copies: {} of {} samples ({:.0f}%) are near copies of training pictures. {} shows "
             "each sample, and then its nearest",
             copies, count, 100 * share, io::escaped(grid))};
  }

 private:
  void save_preview(const std::string& path, const Tensor& samples, int64_t columns) const {
    const int64_t side = std::max(samples.size(2), samples.size(3));
    const int64_t zoom = images_->is_pixel_art() ? std::clamp<int64_t>(160 / side, 1, 32) : 1;
    save_image(path, samples, {.columns = columns, .low = -1, .zoom = zoom});
  }

  std::shared_ptr<const ImageDataset> images_;
  SmallSet small_;
  std::shared_ptr<const Selection> trained_;
  std::shared_ptr<const Dataset> held_out_;
  std::shared_ptr<const Selection> augmented_ =
      std::make_shared<Augmented>(*trained_, small_.augmented, embedding_width(model()));
};

std::vector<Option> image_options(TrainOptions& options) {
  auto& extra = options.extra;
  return joined(
      {diffusion_options(options),
       {switch_option("flip", options.flip, "Mirror images at random"),
        choice_option("pixel_art", extra["pixel_art"], {{"yes", true}, {"no", false}},
                      "Never smooth, and keep to the palette (default: as the images look)"),
        number_option<Json, int64_t>(
            "patch", extra["patch"],
            "Fold NxN pixels into one (default: 1 up to 32x32, else 2 to 4)", 1, 16),
        number_option<Json, double>("hold_out", extra["hold_out"],
                                    "The share to validate on (default: up to 0.1 of a small set)",
                                    0, 0.3),
        number_option<Json, double>("augment", extra["augment"],
                                    "The share to augment (default: up to 0.5 of a small set)", 0,
                                    0.9)},
       array_options(options.array)});
}

std::unique_ptr<Task> make_image_task(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  const NetworkChoice choice(setup);
  std::optional<nn::PixelsConfig> pixels;
  if (setup.base.contains("pixels")) {
    pixels = nn::PixelsConfig::from_json(setup.base.at("pixels"), "the model");
  }
  ArrayOptions array = options.array;
  array.labels = choice.labels.column;
  const auto images = std::make_shared<ImageDataset>(
      options.data,
      ImageDatasetOptions{.height = choice.height,
                          .width = choice.width,
                          .channels = choice.channels,
                          .flip = options.flip && !setup.held_out,
                          .labels = choice.labels,
                          .held_out = setup.held_out && has_held_out_images(options.data),
                          .array = array,
                          .pixel_art = setup.starts_a_run()
                                           ? options.extra_or<std::optional<bool>>("pixel_art", {})
                                           : pixels && !pixels->palette.empty()});
  if (setup.starts_a_run()) pixels = choose_pixels(*images);
  nn::Model parts;
  if (pixels) parts.add("pixels", nn::Pixels(*pixels));
  DiffusionModel model = choice.model(std::move(parts), images->item_shape(), images->classes(),
                                      picture_defaults(setup, *images, pixels));
  if (setup.base.empty() && embedding_width(model) > 0) start_quietly(model.network());
  images->pad_to_multiple(model.network().size_multiple());
  SmallSet small(setup, *images, model);
  return std::make_unique<ImageTask>(setup, std::move(model), images, std::move(small));
}

const bool has_image_task = register_task(
    {.name = "image", .options = image_options, .make = make_image_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
