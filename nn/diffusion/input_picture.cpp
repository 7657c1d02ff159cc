#include "tapegrad/nn/diffusion/input_picture.h"

#include "core/check.h"
#include "io/image/pixels.h"
#include "nn/diffusion/picture.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad::nn {
namespace {

const bool has_input_picture = register_component<InputPicture>("InputPicture");

}  // namespace

InputPicture::InputPicture(int64_t channels, int64_t upscale)
    : InputPicture(Json::object({{"channels", channels}, {"upscale", upscale}})) {}

InputPicture::InputPicture(const Json& config)
    : Conditioner(config),
      channels_(config.get<int64_t>("channels")),
      upscale_(config.get<int64_t>("upscale")) {
  require(channels_ >= 1 && channels_ <= 4 && upscale_ >= 1 && upscale_ <= 8,
          "InputPicture: takes 1 to 4 channels and an upscale of 1 to 8, but got {} and {}",
          channels_, upscale_);
  remember<InputPicture>(config);
}

NamedTensors InputPicture::encode(const NamedTensors& inputs) const {
  const Tensor& pictures = inputs["input"];
  require(pictures.dim() == 4 && pictures.size(1) == channels_,
          "InputPicture: expected pictures (N, {}, H, W), but got {}", channels_, pictures.array());
  return {{"picture", premultiplied(pictures)}};
}

NamedTensors InputPicture::inputs(const SampleOptions& options, int64_t /*first*/,
                                  int64_t /*count*/) const {
  require(options.inputs.contains("input"),
          "sample: this model works from a picture, so use apply in place of sample");
  return {};
}

Tensor InputPicture::prepared(const Tensor& picture) const {
  require(picture.dim() == 3 && picture.size(0) <= 4 && is_floating(picture.dtype()),
          "apply: expected a picture of floats (1 to 4 channels, height, width), but got {} {}",
          picture.dtype(), picture.array());
  const Tensor unit = (with_channels(picture.unsqueeze(0), channels_, -1)[0] + 1) / 2;
  const Array pixels = io::enlarged(unit.permute({1, 2, 0}).contiguous().array(), upscale_);
  return (2 * Tensor(pixels).permute({2, 0, 1})) - 1;
}

}  // namespace tapegrad::nn
