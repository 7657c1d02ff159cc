#include "tapegrad/nn/diffusion/pipeline.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/finite.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/ops/random.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

std::shared_ptr<const DiffusionModel> frozen(DiffusionModel& model, Device device) {
  model.to(device);
  model.freeze();
  return std::make_shared<const DiffusionModel>(std::move(model));
}

Shape batch_of(int64_t count, Shape item) {
  item.insert(0, count);
  return item;
}

/// The part of a batch that items of this shape fill, from the top left.
Tensor top_left(Tensor x, const Shape& item) {
  for (int dim = 1; dim < item.size(); ++dim) x = x.narrow(dim + 1, 0, item[dim]);
  return x;
}

/// Enough to fill the processor, and on a CPU few enough to keep the memory small.
int64_t suitable_batch(const DiffusionModel& model) {
  const int64_t values = model.device() == cpu ? 1 << 20 : 1 << 24;
  const int64_t pixels = model.padded_shape().numel() / model.padded_shape()[0];
  return std::clamp<int64_t>(values / pixels / model.network().width(), 1, 512);
}

Shape item_of(const Tensor& x) { return x.dim() > 0 ? x.shape().slice(1, x.dim()) : Shape(); }

/// `x` must be a batch of the model's samples, padded or not.
void check_samples(const char* name, const Tensor& x, const DiffusionModel& model) {
  require(is_floating(x.dtype()) &&
              (item_of(x) == model.sample_shape() || item_of(x) == model.padded_shape()),
          "sample: {} must be floats of shape (N, {}, but is {} {}", name,
          to_string(model.sample_shape()).substr(1), x.dtype(), x.shape());
  require(all_finite(x), "sample: {} holds values that are not finite", name);
}

void check_rows(const std::string& name, const Tensor& x, int64_t count) {
  require(x.defined() && x.dim() > 0 && (x.size(0) == 1 || x.size(0) == count),
          "sample: {} must hold 1 sample or {}, but is {}", name, count, x.array());
}

}  // namespace

Pipeline Pipeline::load(const std::string& path, Device device) {
  return Pipeline(SavedModel::load(path), device);
}

Pipeline::Pipeline(const SavedModel& saved, Device device) : settings_(saved.settings) {
  DiffusionModel model(saved);
  model_ = frozen(model, device);
}

Pipeline::Pipeline(DiffusionModel model)
    : settings_(model.settings()), model_(frozen(model, model.device())) {
  settings_["task"] = "image";
}

SavedModel Pipeline::saved() const {
  SavedModel saved = {.settings = settings_};
  for (const auto& [name, weight] : model_->state_dict()) {
    saved.weights[name] = weight.detach().to(cpu).clone();
  }
  return saved;
}

Tensor Pipeline::decode(const Tensor& samples) const {
  const NoGrad no_grad;
  check_samples("what is decoded", samples, *model_);
  const nn::Space* space = model_->space();
  if (space == nullptr || space->is_implicit()) return samples;
  return space->decode(samples.to(model_->device())).to(cpu);
}

std::string Pipeline::label_of(int64_t index) const {
  const auto& classes = config().classes;
  return classes.empty() ? "" : classes[static_cast<size_t>(index) % classes.size()];
}

Tensor Pipeline::sample_batch(const SampleOptions& options, int64_t offset, int64_t count,
                              const Progress& progress) const {
  Random random(options.seed);
  random.seek(0, options.first + offset);
  DenoiseOptions run = {.strength = options.strength, .random = random, .progress = progress};
  const Tensor noise =
      randn(batch_of(count, model_->padded_shape()), random, {.device = model_->device()});
  if (options.noise.defined()) {
    top_left(noise, item_of(options.noise)).copy_(options.noise.narrow(0, offset, count));
  }
  if (options.from.defined()) {
    const Tensor& all = options.from;
    run.from = model_->padded(all.size(0) == 1 ? all : all.narrow(0, offset, count));
  }
  SamplerOptions sampler = config().sampler;
  sampler.sampler = options.sampler.value_or(sampler.sampler);
  sampler.steps =
      options.steps.value_or(std::min(sampler.steps, std::ssize(model_->schedule().levels())));
  const Denoiser model = graphed(model_->denoiser(options, offset, count));
  return top_left(denoise(model, model_->schedule(), noise, sampler, run), sample_shape());
}

Tensor Pipeline::sample(const SampleOptions& options) const {
  const NoGrad no_grad;
  SampleOptions job = options;
  if (job.noise.defined()) {
    check_samples("the noise", job.noise, *model_);
    job.noise = job.noise.detach();
    job.count = job.noise.size(0);
  }
  require(job.count >= 1, "sample: the count must be at least 1, but is {}", job.count);
  require(job.first >= 0 && job.first <= INT32_MAX, "sample: first must be from 0 to {}, but is {}",
          INT32_MAX, job.first);
  require(job.batch_size >= 0, "sample: batch_size must not be negative, but is {}",
          job.batch_size);
  if (job.from.defined()) {
    if (job.from.dim() == sample_shape().size()) job.from = job.from.unsqueeze(0);
    check_samples("from", job.from, *model_);
    check_rows("from", job.from, job.count);
  }

  for (const auto& [name, input] : job.inputs) check_rows(name, input, job.count);

  const nn::Space* space = model_->space();
  const bool converts =
      space != nullptr && space->is_implicit() && !(job.from.defined() && job.strength == 0);
  if (converts && job.from.defined()) job.from = space->encode(job.from.to(model_->device()));

  Tensor samples(io::allocate("sample", batch_of(job.count, sample_shape()), float32));
  const int64_t size =
      std::min(job.count, job.batch_size > 0 ? job.batch_size : suitable_batch(*model_));
  const int64_t batches = ceil_div(job.count, size);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const int64_t count = std::min(size, job.count - (batch * size));
    const Progress progress = [&](int64_t done, int64_t steps) {
      return !job.progress || job.progress((batch * steps) + done, batches * steps);
    };
    const Tensor made = sample_batch(job, batch * size, count, progress);
    require_finite_result("sample", made);
    samples.narrow(0, batch * size, count).copy_(converts && !job.raw ? space->decode(made) : made);
  }
  return samples;
}

}  // namespace tapegrad
