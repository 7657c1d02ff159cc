#include "tapegrad/nn/diffusion/pipeline.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/diffusion/canvas.h"
#include "nn/diffusion/classes.h"
#include "nn/finite.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/diffusion/input_picture.h"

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

/// Enough to fill the processor, and on a CPU few enough to keep the memory small.
int64_t suitable_batch(const DiffusionModel& model, const Canvas& canvas) {
  const int64_t values = model.device() == cpu ? 1 << 20 : 1 << 24;
  const int64_t pixels = canvas.padded_shape().numel() / canvas.padded_shape()[0];
  return std::clamp<int64_t>(values / pixels / model.network().width(), 1, 512);
}

Shape item_of(const Tensor& x) { return x.dim() > 0 ? x.shape().slice(1, x.dim()) : Shape(); }

/// `x` must be a batch of samples, padded or not.
void check_samples(const char* name, const Tensor& x, const Canvas& canvas) {
  require(is_floating(x.dtype()) &&
              (item_of(x) == canvas.shape() || item_of(x) == canvas.padded_shape()),
          "sample: {} must be floats of shape (N, {}, but is {} {}", name,
          to_string(canvas.shape()).substr(1), x.dtype(), x.shape());
  require(all_finite(x), "sample: {} holds values that are not finite", name);
}

void check_rows(const std::string& name, const Tensor& x, int64_t count) {
  require(x.defined() && x.dim() > 0 && (x.size(0) == 1 || x.size(0) == count),
          "sample: {} must hold 1 sample or {}, but is {}", name, count, x.array());
}

/// Makes `from` a batch, and the mask one of truth values, which gives the size.
void settle_start(SampleOptions& job, const DiffusionModel& model) {
  if (job.from.defined() && job.from.dim() == model.sample_shape().size()) {
    job.from = job.from.unsqueeze(0);
  }
  job.strength = job.strength.value_or(job.mask.defined() ? 1 : DenoiseOptions().strength);
  if (!job.mask.defined()) return;
  require(job.from.defined() && job.from.dim() == 4, "sample: `mask` needs a picture in `from`");
  const Shape size = job.from.shape().slice(2, 4);
  Shape shape = job.mask.shape();
  while (shape.size() < 4) shape.insert(0, 1);
  require(item_of(job.mask.reshape(shape)) == batch_of(1, size),
          "sample: the mask must be {}, as the picture is, but is {}", batch_of(1, size),
          job.mask.shape());
  job.mask = job.mask.detach().to(cpu).to(float32).reshape(shape) > 0.5;
  if (job.height == 0 && job.width == 0)
    std::tie(job.height, job.width) = std::pair(size[0], size[1]);
}

/// `count` rows from `offset` on, unless there is one for all.
Tensor rows_of(const Tensor& all, int64_t offset, int64_t count) {
  return all.size(0) == 1 ? all : all.narrow(0, offset, count);
}

/// Values picked at random from each sample's own noise, with either sign. So a sample whose noise
/// is given follows from that and the seed alone, wherever it is in a batch, and also in a graph.
Tensor redrawn(const Tensor& noise, const Shape& item, Random& random) {
  const Tensor pool = cat({noise, -noise}, 1).flatten(1);
  const Tensor picks = randint(0, pool.size(1), {item.numel()}, random, {.device = pool.device()});
  return index_select(pool, 1, picks).reshape(batch_of(noise.size(0), item));
}

}  // namespace

Tensor sample_batch(const DiffusionModel& model, const Canvas& canvas, const SampleOptions& job,
                    int64_t offset, int64_t count, const Progress& progress) {
  Random random(job.seed);
  random.seek(0, job.first + offset);
  DenoiseOptions run = {
      .strength = job.strength.value_or(1), .random = random, .progress = progress};
  const TensorOptions there = {float32, model.device()};
  Tensor noise = randn(batch_of(count, canvas.padded_shape()), random, there);
  if (job.noise.defined()) {
    noise = job.noise.narrow(0, offset, count).to(there);
    run.fresh_noise = [given = noise, &canvas, picking = Random(job.seed)]() mutable {
      return redrawn(given, canvas.padded_shape(), picking);
    };
    if (item_of(noise) != canvas.padded_shape()) {
      const Tensor inside = zeros(batch_of(1, canvas.padded_shape()), {uint8, there.device});
      canvas.cropped(inside).fill_(1);
      noise = where(inside, canvas.padded(noise), run.fresh_noise());
    }
  }
  if (job.from.defined()) run.from = canvas.padded(rows_of(job.from, offset, count));
  if (job.mask.defined()) run.mask = canvas.padded(rows_of(job.mask, offset, count).to(float32));
  SamplerOptions sampler = model.config().sampler;
  sampler.sampler = job.sampler.value_or(sampler.sampler);
  sampler.steps =
      job.steps.value_or(std::min(sampler.steps, std::ssize(model.schedule().levels())));
  if (model.config().restores) sampler.steps = 1;
  const Denoiser denoiser = graphed(model.denoiser(job, offset, count));
  return canvas.cropped(denoise(denoiser, model.schedule(), noise, sampler, run));
}

Pipeline Pipeline::load(const std::string& path, Device device) {
  return Pipeline(SavedModel::load(path), device);
}

Pipeline::Pipeline(const SavedModel& saved, Device device) : settings_(saved.settings) {
  DiffusionModel model(saved);
  model_ = frozen(model, device);
}

Pipeline::Pipeline(DiffusionModel model)
    : settings_(model.settings()), model_(frozen(model, model.device())) {
  settings_["task"] = settings_.contains("audio") ? "audio" : "image";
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
  check_samples("what is decoded", samples, Canvas(*model_, {}));
  const nn::Space* space = model_->space();
  if (space == nullptr || space->is_implicit()) return samples;
  return space->decode(samples.to(model_->device())).to(cpu);
}

std::string Pipeline::label_of(int64_t index) const {
  const auto& classes = config().classes;
  return classes.empty() ? "" : classes[static_cast<size_t>(index) % classes.size()];
}

Tensor Pipeline::sample(const SampleOptions& options) const {
  const NoGrad no_grad;
  SampleOptions job = options;
  settle_start(job, *model_);
  const Canvas canvas(*model_, job);
  if (job.noise.defined()) {
    check_samples("the noise", job.noise, canvas);
    job.noise = job.noise.detach();
    job.count = job.noise.size(0);
  }
  require(job.count >= 1, "sample: the count must be at least 1, but is {}", job.count);
  require(job.first >= 0 && job.first <= INT32_MAX, "sample: first must be from 0 to {}, but is {}",
          INT32_MAX, job.first);
  require(job.batch_size >= 0, "sample: batch_size must not be negative, but is {}",
          job.batch_size);
  if (job.from.defined()) {
    check_samples("from", job.from, canvas);
    check_rows("from", job.from, job.count);
  }
  if (job.mask.defined()) check_rows("the mask", job.mask, job.count);
  for (const auto& [name, input] : job.inputs) check_rows(name, input, job.count);

  const nn::Space* space = model_->space();
  const bool converts =
      space != nullptr && space->is_implicit() && !(job.from.defined() && job.strength == 0);
  const Tensor given = job.from;
  if (converts && job.from.defined()) job.from = space->encode(job.from.to(model_->device()));

  Tensor samples(io::allocate("sample", batch_of(job.count, canvas.shape()), float32));
  const int64_t size =
      std::min(job.count, job.batch_size > 0 ? job.batch_size : suitable_batch(*model_, canvas));
  const int64_t batches = ceil_div(job.count, size);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const int64_t count = std::min(size, job.count - (batch * size));
    const Progress progress = [&](int64_t done, int64_t steps) {
      return !job.progress || job.progress((batch * steps) + done, batches * steps);
    };
    const Tensor made = sample_batch(*model_, canvas, job, batch * size, count, progress);
    require_finite_result("sample", made);
    samples.narrow(0, batch * size, count).copy_(converts && !job.raw ? space->decode(made) : made);
  }
  if (!job.mask.defined()) return samples;
  return where(job.mask, samples, (job.raw ? job.from : given).to(cpu).to(float32));
}

Tensor Pipeline::apply(const Tensor& picture, SampleOptions options) const {
  const auto takers = model_->all<nn::InputPicture>();
  require(!takers.empty(),
          "apply: this model takes no picture; sample it, or train one with `input` or `upscale`");
  const Tensor input = takers.front()->prepared(picture);
  options.inputs["input"] = input.unsqueeze(0);
  if (options.label.empty()) options.inputs.merge(classless(*model_));
  options.height = input.size(1);
  options.width = input.size(2);
  return sample(options);
}

}  // namespace tapegrad
