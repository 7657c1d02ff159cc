#pragma once

#include "tapegrad/nn/audio/spectra.h"
#include "tapegrad/nn/containers.h"

namespace tapegrad::nn {

struct FrameNetworkOptions {
  int64_t width = 192;
  int64_t blocks = 4;
  /// Of the first layer, in frames.
  int64_t kernel = 3;
};

/// ConvNeXt blocks on a sequence: (N, frames, in) to (N, frames, out).
class FrameNetwork : public Sequential {
 public:
  FrameNetwork(int64_t in, int64_t out, const FrameNetworkOptions& options = {});

  Tensor forward(const Tensor& x) const override;
};

/// A FrameNetwork that gives the Spectra of `hop` samples for each frame, in two frames of theirs.
/// Those are short enough to follow a voice. It starts with levels and turns of 0.
class SpectraNetwork : public Module {
 public:
  SpectraNetwork(int64_t in, int64_t hop, const FrameNetworkOptions& options = {});

  /// x is (N, frames, in), and its dtype is that of all activations.
  Spectra operator()(const Tensor& x) const;

 private:
  FrameNetwork& layers_;
};

}  // namespace tapegrad::nn
