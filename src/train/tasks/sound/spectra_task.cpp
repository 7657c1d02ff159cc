#include "train/tasks/sound/spectra_task.h"

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/conv.h"

namespace tapegrad::train {

/// Scores each patch of a spectrogram: 1 for real, and 0 for made.
class SpectraCritic : public nn::ModuleList<nn::Conv2d> {
 public:
  SpectraCritic() {
    push_back(nn::Conv2d(1, 16, {3, 7}, {.stride = {1, 2}, .padding = {1, 3}}));
    push_back(nn::Conv2d(16, 32, {3, 5}, {.stride = 2, .padding = {1, 2}}));
    push_back(nn::Conv2d(32, 32, {3, 5}, {.stride = {1, 2}, .padding = {1, 2}}));
    push_back(nn::Conv2d(32, 1, 3, {.padding = 1}));
    remember<SpectraCritic>();
  }

  Tensor operator()(const nn::Spectra& spectra, Dtype precision) const {
    Tensor x = (16 * spectra.loudness()).unsqueeze(1).to(precision);
    for (size_t i = 0; i + 1 < size(); ++i) x = leaky_relu((*this)[i](x), 0.2);
    return (*this)[size() - 1](x).to(float32);
  }
};

void SpectraTask::set_up(const TrainOptions& options) {
  is_fine_tuning_ = !options.init.empty() && !options.lora;
  if (options.extra_or("adversarial", false)) critic_ = &model().add("critic", SpectraCritic());
}

Recipe SpectraTask::recipe() const {
  return {.steps = 8000,
          .batch_size = 32,
          .lr = is_fine_tuning_ ? 1e-3 : 5e-3,
          .weight_decay = 0.003,
          .graph = true,
          .prefers_muon = true,
          .muon_takes_first = true};
}

std::vector<std::string> SpectraTask::describe() const {
  std::vector<std::string> lines = WaveTask::describe();
  if (critic_ != nullptr) lines.push_back(text("training against a critic (`adversarial`)"));
  return lines;
}

Loss SpectraTask::loss(const Batch& batch, Random& random) {
  const Tensor waves = waves_of(batch, random);
  const nn::Spectra real = nn::Spectra::of(waves, hop_);
  Loss loss = {.total = zeros({}, waves.options())};
  const nn::Spectra made = predict(waves, real, random, loss);
  const Tensor loudness = loss.figures["loudness_loss"] = 1000 * nn::loudness_loss(made, real);
  const Tensor phase = loss.figures["phase_loss"] = nn::phase_loss(made, real);
  loss.total = loss.total + weighted_sum(1, loudness, 0.8, phase);
  if (critic_ == nullptr) return loss;
  const Tensor caught = loss.figures["adversarial_loss"] =
      mean(square(1 - (*critic_)(made, precision())));
  loss.total = weighted_sum(1, loss.total, 0.05, caught);
  return loss;
}

Loss SpectraTask::critic_loss(const Batch& batch, Random& random) {
  const Tensor waves = waves_of(batch, random);
  const nn::Spectra real = nn::Spectra::of(waves, hop_);
  const nn::Spectra made = [&] {
    const NoGrad no_grad;
    Loss unused = {.total = zeros({}, waves.options())};
    return predict(waves, real, random, unused);
  }();
  return {.total = mean(square(1 - (*critic_)(real, precision()))) +
                   mean(square((*critic_)(made, precision())))};
}

std::vector<Phase> SpectraTask::phases() {
  if (critic_ == nullptr) return Task::phases();
  return {{"critic", {critic_}, std::bind_front(&SpectraTask::critic_loss, this)},
          {"model", {&model().get()}, std::bind_front(&SpectraTask::loss, this)}};
}

}  // namespace tapegrad::train
