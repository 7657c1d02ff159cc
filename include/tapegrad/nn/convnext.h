#pragma once

#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/nn/norm.h"

namespace tapegrad::nn {

struct ConvNeXtOptions {
  /// The width between the two linear layers. 0 is four times the channels.
  int64_t intermediate_channels = 0;
  int64_t kernel = 7;
  /// What gamma starts as. With 0 there is no gamma.
  double layer_scale = 1e-6;
  /// The probability with which a sample skips the block in training.
  double drop_path = 0;
};

/// x + gamma pwconv2(gelu(pwconv1(norm(dwconv(x))))) for x (N, C, ...), where all but the depthwise
/// convolution act on the channels of each position (Liu et al. 2022). The names are those of
/// ConvNeXt's and Vocos's state dicts.
class ConvNeXtBlock : public Layer {
 public:
  Tensor forward(const Tensor& x) const override;

  Conv& dwconv;
  LayerNorm& norm;
  Linear& pwconv1;
  Linear& pwconv2;
  Tensor& gamma;

 protected:
  ConvNeXtBlock(int rank, int64_t channels, const ConvNeXtOptions& options);

 private:
  Conv& add_depthwise(int rank, int64_t channels, int64_t kernel);

  int rank_;
  double drop_path_;
};

class ConvNeXtBlock1d : public ConvNeXtBlock {
 public:
  explicit ConvNeXtBlock1d(int64_t channels, const ConvNeXtOptions& options = {});
};

class ConvNeXtBlock2d : public ConvNeXtBlock {
 public:
  explicit ConvNeXtBlock2d(int64_t channels, const ConvNeXtOptions& options = {});
};

}  // namespace tapegrad::nn
