#include "core/check.h"
#include "io/image/pixels.h"
#include "nn/diffusion/canvas.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/onnx.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "tapegrad/nn/diffusion/pixels.h"
#include "tapegrad/nn/diffusion/tags.h"

namespace tapegrad {
namespace {

/// What io::enlarged does along a side, as a matrix (side, factor * side).
Tensor enlarging_matrix(int64_t side, int64_t factor, Device device) {
  std::vector<Tensor> rows;
  // On grey, so that no overshoot is clipped.
  for (const Tensor& line : unbind((eye(side) / 4) + 0.5)) {
    rows.push_back(Tensor(io::enlarged(line.view({1, side, 1}).array(), factor))[0].flatten());
  }
  return ((stack(rows) - 0.5) * 4).to(device);
}

/// InputPicture::prepared in ops, for pictures of one size.
std::function<Tensor(const Tensor&)> enlarger(const Tensor& example, int64_t factor) {
  if (factor == 1) return std::identity();
  return [down = enlarging_matrix(example.size(2), factor, example.device()),
          across = enlarging_matrix(example.size(3), factor, example.device())](const Tensor& x) {
    const auto enlarged = [&](const Tensor& y) {
      return matmul(down.transpose(0, 1), matmul(y, across));
    };
    Tensor unit = (x + 1) / 2;
    if (io::has_alpha(x.size(1))) {
      const Pieces parts = unit.split({x.size(1) - 1, 1}, 1);
      const Tensor alpha = enlarged(parts[1]);
      unit = cat({enlarged(parts[0] * parts[1]) / alpha.clamp(1e-12), alpha}, 1);
    } else {
      unit = enlarged(unit);
    }
    return (2 * unit.clamp(0, 1)) - 1;
  };
}

}  // namespace

void Pipeline::save_onnx(const std::string& path, const SampleOptions& options) const {
  require(
      !options.from.defined() && !options.mask.defined() && !options.noise.defined(),
      "save_onnx: a graph starts from the noise that it is given, and so takes no `from`, `mask` "
      "or `noise`");
  spare_checkpoint(path);
  const Canvas canvas(*model_, options);
  const TensorOptions there = {.device = model_->device()};
  Shape shape = canvas.shape();
  shape.insert(0, 1);
  std::vector<OnnxInput> inputs;
  OnnxOptions file = {.outputs = {"sample"}};
  if (!config().restores) inputs.push_back({"noise", zeros(shape, there)});
  if (!config().classes.empty() && options.label.empty()) {
    inputs.push_back({"class", arange(std::ssize(config().classes), there).slice(0, 0, 2)});
    file.metadata["classes"] = Json(config().classes).dump();
  }
  for (const nn::Tags* tags : model_->all<nn::Tags>()) {
    if (!options.prompt.empty()) continue;
    inputs.push_back({"tags", zeros({1, std::ssize(tags->vocabulary().tags())}, there)});
    file.metadata["tags"] = Json(tags->vocabulary().tags()).dump();
  }
  std::function<Tensor(const Tensor&)> prepared = std::identity();
  for (const nn::InputPicture* picture : model_->all<nn::InputPicture>()) {
    const int64_t factor = picture->upscale();
    require(shape[2] % factor == 0 && shape[3] % factor == 0,
            "save_onnx: this model enlarges {} times, so no input gives {}x{}", factor, shape[3],
            shape[2]);
    inputs.push_back(
        {"input", zeros({1, picture->channels(), shape[2] / factor, shape[3] / factor}, there)});
    prepared = enlarger(inputs.back().example, factor);
  }
  for (const auto& [name, example] : options.inputs) {
    inputs.push_back({name, example.to(model_->device())});
  }
  if (const auto* pixels = dynamic_cast<const nn::Pixels*>(model_->space())) {
    file.metadata["pixels"] = pixels->config().to_json().dump();
  }

  const auto sampler = [&](const std::vector<Tensor>& given) {
    SampleOptions job = options;
    shape[0] = given.front().size(0);
    job.noise = zeros(shape, there);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = inputs[i].name;
      Tensor& place = name == "noise" ? job.noise : job.inputs[name == "class" ? "labels" : name];
      place = name == "input" ? prepared(given[i]) : given[i];
    }
    return std::vector{sample_batch(*model_, canvas, job, 0, shape[0], {})};
  };
  tapegrad::save_onnx(path, sampler, inputs, file);
}

}  // namespace tapegrad
