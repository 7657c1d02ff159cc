#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/check.h"
#include "data/image/small_sets.h"
#include "io/file.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "train/tasks/copies.h"
#include "train/tasks/picture_defaults.h"
#include "train/tasks/rehearsal.h"

namespace tapegrad::train {
namespace {

/// No run of minutes learns more pictures than this by heart.
constexpr int64_t largest_small_set = 10'000;

/// What a run does against learning its pictures by heart. It is the setting "small_set".
struct SmallSet {
  SmallSet(const TaskSetup& setup, const ImageDataset& images, const DiffusionModel& model) {
    const TrainOptions& options = setup.options;
    if (!setup.starts_a_run()) {
      if (setup.held_out) return;
      const Json saved = base_setting(setup, "small_set");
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
    if (model.network().embedding_width() > 0) {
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
  ImageTask(const TaskSetup& setup, DiffusionModel model, const PictureData& data, SmallSet small)
      : DiffusionTask(setup, std::move(model), data.images),
        images_(data.images),
        reading_(data.reading),
        small_(std::move(small)),
        rehearsal_(setup, data, this->model()),
        trained_(all_but(small_.held_out, data.tagged(!setup.held_out))),
        held_out_(repeated(small_.held_out, data.tagged(false))) {}

  std::shared_ptr<const Dataset> data() const override { return mixed_; }
  std::shared_ptr<const Dataset> held_out() const override { return held_out_; }

  ModelSettings settings() const override {
    ModelSettings settings = DiffusionTask::settings();
    if (reading_ != Json::object()) settings["reading"] = reading_.dump();
    if (rehearsal_.share() > 0) settings["rehearsal"] = rehearsal_.json().dump();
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
    if (rehearsal_.share() > 0) {
      lines.push_back(
          text("rehearsing what the data lacks in {:.0f}% of each batch, so that it is not "
               "forgotten (`rehearse`)",
               100 * rehearsal_.share()));
    }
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

  void prepare(const SavedModel& averaged, Device device) override {
    mixed_ = rehearsal_.mixed_into(mixed_, averaged, device);
  }

  /// One grid, always from the same noise, with a column for each class. Of pairs it has rows of
  /// inputs, results and the data.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const Pipeline pipeline(averaged, device);
    const std::shared_ptr<const Dataset> shown = held_out_ ? held_out_ : trained_;
    if (images_->input_channels() > 0) {
      const Batch batch = examples(shown, 8);
      std::vector<Tensor> rows = {batch["input"], made_for(batch, pipeline), batch.images};
      for (Tensor& row : rows) row = with_channels(unpadded(row), 4, -1);
      return save_preview(stem + ".png", cat(rows), 8);
    }
    const int64_t classes = std::ssize(pipeline.config().classes);
    const int64_t columns = classes >= 2 && classes <= 16 ? classes : 4;
    const int64_t rows = std::max<int64_t>(std::min<int64_t>(recipe().batch_size, 16) / columns, 1);
    save_preview(stem + ".png", made_for(examples(shown, rows * columns), pipeline), columns);
  }

  std::vector<std::string> conclude(const SavedModel& averaged, int64_t steps,
                                    Device device) const override {
    if (images_->size() > largest_small_set || images_->input_channels() > 0) return {};
    // As many as take a few percent of the run.
    const int64_t count = std::clamp<int64_t>(round_up(steps / 32, 4), 4, 64);
    // The captions that were trained on are the ones that would bring out copies.
    const Tensor samples = made_for(examples(trained_, count), Pipeline(averaged, device));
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
  /// Always the same items.
  static Batch examples(const std::shared_ptr<const Dataset>& items, int64_t count) {
    return Loader(items, {.batch_size = count, .workers = 0}).batch(0);
  }

  /// Samples for the items' tags and inputs.
  Tensor made_for(const Batch& items, const Pipeline& pipeline) const {
    SampleOptions options = {.count = items.images.size(0)};
    if (items.contains("tags")) options.inputs["tags"] = items["tags"];
    if (items.contains("input")) {
      options.inputs["input"] = items["input"];
      if (items.labels.defined()) options.inputs["labels"] = items.labels;
    }
    return pipeline.sample(options);
  }

  Tensor unpadded(const Tensor& items) const {
    return items.narrow(2, 0, images_->height()).narrow(3, 0, images_->width());
  }

  void save_preview(const std::string& path, const Tensor& samples, int64_t columns) const {
    const int64_t side = std::max(samples.size(2), samples.size(3));
    const int64_t zoom = images_->is_pixel_art() ? std::clamp<int64_t>(160 / side, 1, 32) : 1;
    save_image(path, samples, {.columns = columns, .low = -1, .zoom = zoom});
  }

  std::shared_ptr<const ImageDataset> images_;
  Json reading_;
  SmallSet small_;
  Rehearsal rehearsal_;
  std::shared_ptr<const Selection> trained_;
  std::shared_ptr<const Dataset> held_out_;
  std::shared_ptr<const Dataset> mixed_ =
      small_.augmented > 0 ? std::make_shared<Augmented>(*trained_, small_.augmented,
                                                         model().network().embedding_width())
                           : trained_;
};

std::vector<Option> image_options(TrainOptions& options) {
  auto& extra = options.extra;
  return joined(
      {diffusion_options(options),
       input_options(options),
       {number_option("upscale", options.upscale, "Learn to enlarge N times, from the data alone",
                      2, 8),
        choice_option(
            "restore", extra["restore"], {{"yes", true}, {"no", false}},
            "Correct an input in one pass, rather than draw anew (default: if it is alike)"),
        switch_option("captions", options.captions,
                      "Learn tags, from NAME.txt beside each image or from a metadata table"),
        size_option("cell", options.cell_width, options.cell_height,
                    "Cut sprite sheets into cells, and leave out the empty ones"),
        number_option<Json, double>("rehearse", extra["rehearse"],
                                    "The share with which adapters keep old classes and tags "
                                    "(default: 0.3 if there are new ones)",
                                    0, 0.9),
        switch_option("flip", options.flip, "Mirror images at random"),
        choice_option("pixel_art", extra["pixel_art"], {{"yes", true}, {"no", false}},
                      "Never smooth, and keep to the palette (default: as the images look)"),
        number_option<Json, int64_t>(
            "patch", extra["patch"],
            "Fold NxN pixels into one (default: 1 up to 32x32, else 2 to 4)", 1, 16),
        hold_out_option(options),
        number_option<Json, double>("augment", extra["augment"],
                                    "The share to augment (default: up to 0.5 of a small set)", 0,
                                    0.9)},
       array_options(options.array)});
}

std::unique_ptr<Task> make_image_task(const TaskSetup& setup) {
  const NetworkChoice choice(setup);
  const PictureData data(setup, choice);
  ImageDataset& images = *data.images;
  DiffusionModel model = choice.model(data.parts(), images.item_shape(), images.classes(),
                                      picture_defaults(setup, data));
  if (setup.base.empty()) start_quietly(model.network());
  images.pad_to_multiple(model.network().size_multiple());
  SmallSet small(setup, images, model);
  return std::make_unique<ImageTask>(setup, std::move(model), data, std::move(small));
}

const bool has_image_task = register_task(
    {.name = "image", .options = image_options, .make = make_image_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
