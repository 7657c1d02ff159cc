#include "tapegrad/nn/models/frame_network.h"

#include "kernels/checks.h"
#include "tapegrad/nn/convnext.h"

namespace tapegrad::nn {

FrameNetwork::FrameNetwork(int64_t in, int64_t out, const FrameNetworkOptions& options) {
  const auto [width, blocks, kernel] = options;
  push_back(Conv1d(in, width, kernel, {.padding = "same"}));
  for (int64_t i = 0; i < blocks; ++i) {
    push_back(ConvNeXtBlock1d(width, {.intermediate_channels = 2 * width, .layer_scale = 0}))
        .pwconv2.weight.mul_(0.3);
  }
  push_back([](const Tensor& x) { return x.transpose(1, 2); });
  push_back(LayerNorm(width));
  push_back(Linear(width, out));
  remember<FrameNetwork>(in, out, options);
}

Tensor FrameNetwork::forward(const Tensor& x) const {
  kernels::Check("FrameNetwork").floats("x", x.array(), 3);
  return Sequential::forward(x.transpose(1, 2));
}

SpectraNetwork::SpectraNetwork(int64_t in, int64_t hop, const FrameNetworkOptions& options)
    : layers_(add("layers", FrameNetwork(in, 8 * (hop + 1), options))) {
  for (const Tensor& parameter : layers_[layers_.size() - 1].parameters()) parameter.zero_();
  remember<SpectraNetwork>(in, hop, options);
}

Spectra SpectraNetwork::operator()(const Tensor& x) const {
  const Tensor said = layers_(x).to(full_precision(x.dtype()));
  const Pieces parts = said.reshape({x.size(0), 2 * x.size(1), said.size(2) / 2}).chunk(4, 2);
  return {parts[0], parts[1], parts[2], (0.25 * parts[3]) + 0.3};
}

}  // namespace tapegrad::nn
