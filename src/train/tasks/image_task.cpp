#include <algorithm>

#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "train/tasks/network_choice.h"

namespace tapegrad::train {
namespace {

class ImageTask : public DiffusionTask {
 public:
  using DiffusionTask::DiffusionTask;

  Recipe recipe() const override {
    Recipe recipe = DiffusionTask::recipe();
    recipe.graph = true;
    return recipe;
  }

  /// One grid, always from the same noise, with a column for each class.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const Pipeline pipeline(averaged, device);
    const int64_t classes = std::ssize(pipeline.config().classes);
    const int64_t columns = classes >= 2 && classes <= 16 ? classes : 4;
    const int64_t rows = std::max<int64_t>(std::min<int64_t>(recipe().batch_size, 32) / columns, 1);
    save_image(stem + ".png", pipeline.sample({.count = rows * columns}),
               {.columns = columns, .low = -1});
  }
};

std::vector<Option> image_options(TrainOptions& options) {
  return joined({diffusion_options(options),
                 {switch_option("flip", options.flip, "Mirror images at random")},
                 array_options(options.array)});
}

std::unique_ptr<Task> make_image_task(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  const NetworkChoice choice(setup);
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
                          .array = array});
  DiffusionModel model = choice.model({}, images->item_shape(), images->classes(), 1.5);
  images->pad_to_multiple(model.network().size_multiple());
  return std::make_unique<ImageTask>(setup, std::move(model), images);
}

const bool has_image_task = register_task(
    {.name = "image", .options = image_options, .make = make_image_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
