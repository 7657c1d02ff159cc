#include <algorithm>

#include "core/check.h"
#include "tapegrad/autograd/media.h"
#include "train/tasks/diffusion_task.h"
#include "train/tasks/tasks.h"

namespace tapegrad::train {
namespace {

DiffusionPlan plan_for(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  require(options.sample_rate == 0 && options.seconds == 0,
          "train image: --sample-rate and --seconds are for audio");
  const Blueprint given = blueprint(setup);
  ArrayOptions array = options.array;
  array.labels = given.labels.column;
  const auto images = std::make_shared<ImageDataset>(
      options.data,
      ImageDatasetOptions{.height = given.height,
                          .width = given.width,
                          .channels = given.channels,
                          .flip = options.flip && !setup.held_out,
                          .labels = given.labels,
                          .held_out = setup.held_out && has_held_out_images(options.data),
                          .array = array});
  const nn::UNet2dConfig unet = given.unet(images->height(), images->width());
  images->pad_to_multiple(unet.size_multiple());
  return {.data = images,
          .unet = unet,
          .sample_shape = {images->channels(), images->height(), images->width()},
          .guidance = 1.5};
}

class ImageTask : public DiffusionTask {
 public:
  explicit ImageTask(const TaskSetup& setup) : DiffusionTask(setup, plan_for(setup)) {}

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

}  // namespace

std::unique_ptr<Task> make_image_task(const TaskSetup& setup) {
  return std::make_unique<ImageTask>(setup);
}

}  // namespace tapegrad::train
