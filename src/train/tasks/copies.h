#pragma once

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/data/dataset.h"

namespace tapegrad::train {

/// The training picture that is most like a sample, or whose mirror image is.
struct Nearest {
  int64_t index = 0;
  bool is_mirrored = false;
  /// Its distance over the mean of the next fifty, so that a blur is near to nothing.
  double ratio = 1;

  /// As in Carlini et al. 2023.
  bool is_copied() const { return ratio < 0.5; }
};

/// For each of the samples (N, channels, height, width), which are the top left of an item.
std::vector<Nearest> find_nearest(const Tensor& samples, const Dataset& pictures);

/// Each sample followed by its nearest picture, the closest pairs first.
Tensor beside_nearest(const Tensor& samples, const std::vector<Nearest>& nearest,
                      const Dataset& pictures);

}  // namespace tapegrad::train
