#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/data/dataset.h"

namespace tapegrad::train {

/// The live channel of a file.
struct Recording {
  /// Samples [first, first + count), with silence where it has none.
  Tensor excerpt(int64_t first, int64_t count) const;
  int64_t size() const { return samples.numel(); }

  /// For messages.
  std::string name;
  Tensor samples;
  double peak;
  /// From this level on, a sample says nothing of the device.
  float ceiling;
};

/// What went into a device, and what came out.
struct Take {
  Recording dry;
  Recording wet;
  /// Sample t of the dry sound goes with t + delay of the wet.
  int64_t delay = 0;
};

struct Takes {
  /// Reads two files, or two folders whose files pair by name.
  Takes(const std::string& dry, const std::string& wet, Split split);

  /// Takes what is wrong with each pair, or nothing. It warns that those pairs are skipped, or
  /// fails if they are not the fewer.
  void admit(const std::vector<std::string>& faults);

  std::vector<Take> all;
  int sample_rate = 0;
  int64_t skipped = 0;
  /// Lines for the user.
  std::vector<std::string> description;
};

}  // namespace tapegrad::train
