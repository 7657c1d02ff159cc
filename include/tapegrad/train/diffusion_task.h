#pragma once

#include "tapegrad/nn/diffusion/diffusion_model.h"
#include "tapegrad/train/task.h"

namespace tapegrad::train {

/// Teaches a diffusion model, whatever its parts. A Pipeline samples the run.
class DiffusionTask : public Task {
 public:
  DiffusionTask(const TaskSetup& setup, DiffusionModel model, std::shared_ptr<const Dataset> data)
      : options_(setup.options), model_(std::move(model)), data_(std::move(data)) {}

  DiffusionModel& model() override { return model_; }
  const DiffusionModel& model() const { return model_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }
  ModelSettings settings() const override;
  Recipe recipe() const override;
  Loss loss(const Batch& batch, Random& random) override {
    return {.total = model_.loss(batch, random, options_.precision)};
  }
  void to(Device device) override { model_.to(device); }
  /// The classes may differ from the source's, and tags and an input may be added.
  void start_from(const SavedModel& saved) override;

 protected:
  const TrainOptions& options() const { return options_; }

 private:
  TrainOptions options_;
  DiffusionModel model_;
  std::shared_ptr<const Dataset> data_;
};

}  // namespace tapegrad::train
