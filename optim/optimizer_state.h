#pragma once

#include <unordered_map>

#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {

struct Group {
  kernels::UpdateRule rule = {};
  /// The rate of its options, and the one that is in force.
  double base_lr = 0;
  double lr = 0;
  /// `lr`, where the kernels read it.
  Array device_lr = {};
};

/// A parameter, and what is kept for it in its memory order on its device.
struct Entry {
  Tensor parameter = {};
  size_t group = 0;
  Array first_moment = {};
  Array second_moment = {};
  Array average = {};
  Array steps = {};
  bool warned = false;
};

struct OptimizerState {
  /// Makes whatever the options ask for and is not there yet, and moves the rest to where the
  /// parameters are now. It does nothing if all is in place, as in every steady step.
  void settle();
  void check_options() const;

  /// One number of the control array.
  Array control_value(int place) const { return control.select(0, place); }

  std::string name;
  StepOptions options;
  std::vector<Group> groups = {};
  std::vector<Entry> entries = {};
  std::unordered_map<const Variable*, size_t> positions = {};
  Array control = {};
  bool has_scaled_a_loss = false;
};

}  // namespace tapegrad::optim
