#include "tapegrad/nn/diffusion/pipeline.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/diffusion/config.h"
#include "nn/finite.h"
#include "nn/module/borrowed_random.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/random.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/io/json.h"

namespace tapegrad {
namespace {

std::shared_ptr<const nn::UNet2d> frozen(nn::UNet2d unet) {
  unet.eval();
  unet.zero_grad();
  unet.requires_grad_(false);
  return std::make_shared<const nn::UNet2d>(std::move(unet));
}

Shape batch_of(int64_t count, Shape item) {
  item.insert(0, count);
  return item;
}

Shape padded_shape(const nn::UNet2d& unet) {
  return batch_of(unet.config().in_channels, padded_size(unet.config()));
}

Tensor top_left(const Tensor& x, const Shape& item) {
  return x.narrow(2, 0, item[1]).narrow(3, 0, item[2]);
}

/// Enough to fill the processor, and on a CPU few enough to keep the memory small.
int64_t suitable_batch(const nn::UNet2d& unet, Device device) {
  const int64_t values = device == cpu ? 1 << 20 : 1 << 24;
  const int64_t pixels = padded_size(unet.config()).numel();
  return std::clamp<int64_t>(values / pixels / unet.config().block_out_channels[0], 1, 512);
}

int64_t class_index(const std::vector<std::string>& classes, const std::string& label) {
  auto found = std::ranges::find(classes, label);
  if (found == classes.end())
    found = std::ranges::find(classes, io::normalized(label), io::normalized);
  if (found != classes.end()) return found - classes.begin();
  require(!classes.empty(), "sample: this model has no classes, so it cannot make a \"{}\"",
          io::escaped(label));
  const std::vector listed(classes.begin(),
                           classes.begin() + std::min<int64_t>(std::ssize(classes), 50));
  fail("sample: there is no class \"{}\"; the model's {} are {}{}", io::escaped(label),
       classes.size(), io::escaped(io::Json(listed).dump()),
       listed.size() < classes.size() ? " and more" : "");
}

/// `x` must be a batch of one of the two shapes.
void check_samples(const char* name, const Tensor& x, const Shape& item, const Shape& padded) {
  const Shape given = x.dim() == 4 ? x.shape().slice(1, 4) : Shape();
  require(is_floating(x.dtype()) && (given == item || given == padded),
          "sample: {} must be floats of shape (N, {}, {}, {}), but is {} {}", name, item[0],
          item[1], item[2], x.dtype(), x.shape());
  require(all_finite(x), "sample: {} holds values that are not finite", name);
}

}  // namespace

Pipeline Pipeline::load(const std::string& path, Device device) {
  return Pipeline(SavedModel::load(path), device);
}

Pipeline::Pipeline(const SavedModel& saved, Device device)
    : settings_(saved.settings), device_(device) {
  const DiffusionSettings settings = read_diffusion_settings(saved.settings, saved.source);
  config_ = settings.pipeline;
  schedule_ = NoiseSchedule(config_.schedule);
  const BorrowedRandom random;
  nn::UNet2d unet(settings.unet);
  try {
    unet.load_state_dict(saved.weights);
  } catch (const Error& error) {
    fail("{}: the weights do not fit the config: {}", saved.source, io::escaped(error.what()));
  }
  unet.to(device);
  unet_ = frozen(std::move(unet));
}

Pipeline::Pipeline(nn::UNet2d unet, const PipelineConfig& config)
    : unet_(frozen(std::move(unet))),
      config_(resolved({unet_->config(), config}).pipeline),
      schedule_(config.schedule),
      settings_(to_model_settings({unet_->config(), config_})),
      device_(unet_->parameters().front().device()) {
  settings_["task"] = "image";
}

SavedModel Pipeline::saved() const {
  SavedModel saved = {.settings = settings_};
  for (const auto& [name, weight] : unet_->state_dict()) {
    saved.weights[name] = weight.detach().to(cpu).clone();
  }
  return saved;
}

Shape Pipeline::sample_shape() const {
  return {unet_->config().in_channels, config_.height, config_.width};
}

std::string Pipeline::label_of(int64_t index) const {
  const auto& classes = config_.classes;
  return classes.empty() ? "" : classes[static_cast<size_t>(index) % classes.size()];
}

Denoiser Pipeline::denoiser(const SampleOptions& options, int64_t first, int64_t count) const {
  const auto given = [this](const Tensor& labels) -> Denoiser {
    return [this, labels](const Tensor& x, const Tensor& t) { return (*unet_)(x, t, labels); };
  };
  const int64_t classes = std::ssize(config_.classes);
  std::vector<int64_t> labels(
      count, options.label.empty() ? 0 : class_index(config_.classes, options.label));
  const double guidance = options.guidance.value_or(config_.guidance);
  require(
      guidance == 1 || unet_->config().num_class_embeds.value_or(0) > classes,
      "sample: guidance needs a conditional model with a class for \"none\", so here it must be "
      "1, but is {}",
      guidance);
  if (classes == 0) return given({});

  if (options.label.empty()) {
    for (int64_t i = 0; i < count; ++i) labels[i] = (first + i) % classes;
  }
  const TensorOptions there = {.dtype = int64, .device = device_};
  return guided(given(tensor(labels, there)),
                given(full({count}, static_cast<double>(classes), there)), guidance);
}

Tensor Pipeline::sample_batch(const SampleOptions& options, int64_t offset, int64_t count,
                              const Progress& progress) const {
  Random random(options.seed);
  random.seek(0, options.first + offset);
  DenoiseOptions run = {.strength = options.strength, .random = random, .progress = progress};
  const Tensor noise = randn(batch_of(count, padded_shape(*unet_)), random, {.device = device_});
  if (options.noise.defined()) {
    top_left(noise, options.noise.shape().slice(1, 4))
        .copy_(options.noise.narrow(0, offset, count));
  }
  if (options.from.defined()) {
    const Tensor& all = options.from;
    run.from =
        pad(all.size(0) == 1 ? all : all.narrow(0, offset, count),
            {0, noise.size(3) - all.size(3), 0, noise.size(2) - all.size(2)}, PadMode::replicate);
  }
  SamplerOptions sampler = config_.sampler;
  sampler.sampler = options.sampler.value_or(sampler.sampler);
  sampler.steps = options.steps.value_or(std::min(sampler.steps, std::ssize(schedule_.levels())));
  const Denoiser model = graphed(denoiser(options, options.first + offset, count));
  return top_left(denoise(model, schedule_, noise, sampler, run), sample_shape());
}

Tensor Pipeline::sample(const SampleOptions& options) const {
  const NoGrad no_grad;
  SampleOptions job = options;
  if (job.noise.defined()) {
    check_samples("the noise", job.noise, sample_shape(), padded_shape(*unet_));
    job.noise = job.noise.detach();
    job.count = job.noise.size(0);
  }
  require(job.count >= 1, "sample: the count must be at least 1, but is {}", job.count);
  require(job.first >= 0 && job.first <= INT32_MAX, "sample: first must be from 0 to {}, but is {}",
          INT32_MAX, job.first);
  require(job.batch_size >= 0, "sample: batch_size must not be negative, but is {}",
          job.batch_size);
  if (job.from.defined()) {
    if (job.from.dim() == 3) job.from = job.from.unsqueeze(0);
    check_samples("from", job.from, sample_shape(), padded_shape(*unet_));
    require(job.from.size(0) == 1 || job.from.size(0) == job.count,
            "sample: from must hold 1 sample or {}, but holds {}", job.count, job.from.size(0));
  }

  Tensor samples(io::allocate("sample", batch_of(job.count, sample_shape()), float32));
  const int64_t size =
      std::min(job.count, job.batch_size > 0 ? job.batch_size : suitable_batch(*unet_, device_));
  const int64_t batches = ceil_div(job.count, size);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const int64_t count = std::min(size, job.count - (batch * size));
    const Progress progress = [&](int64_t done, int64_t steps) {
      return !job.progress || job.progress((batch * steps) + done, batches * steps);
    };
    const Tensor made = sample_batch(job, batch * size, count, progress);
    require_finite_result("sample", made);
    samples.narrow(0, batch * size, count).copy_(made);
  }
  return samples;
}

}  // namespace tapegrad
