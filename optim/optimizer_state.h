#pragma once

#include <unordered_map>

#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {

struct ParameterGroup {
  /// Replaces the rule by a new copy, so that options can be loaded into it on trial.
  void renew_rule();
  /// Whether it is an Ema's, which follows its parameters whether or not they are trained.
  bool only_averages() const {
    return kernel != nullptr && kernel->kind == kernels::UpdateRule::Kind::none;
  }

  std::function<std::shared_ptr<Rule>()> make_rule = {};
  std::shared_ptr<Rule> rule = {};
  /// Null unless the rule is fused.
  const kernels::UpdateRule* kernel = nullptr;
  /// The rate of its options, and the one that is in force.
  double base_lr = 0;
  double lr = 0;
  /// `lr`, where the kernels read it.
  Array device_lr = {};
};

/// A parameter, and what is kept for it on its device.
struct Entry {
  /// The parameter's values, in at least float32.
  Array weight() const;

  Tensor parameter = {};
  size_t group = 0;
  Array steps = {};
  /// The parameter's when `state` and `average` were made. It has none until it is first trained.
  std::optional<Layout> layout = {};
  StateDict state = {};
  Array average = {};
  bool warned = false;
};

struct OptimizerState {
  /// Makes whatever the trained parameters need and is not there yet, and moves the rest to where
  /// the parameters are now. It does nothing if all is in place, as in every steady step.
  void settle();
  /// Gives an entry what its rule and the options ask for, and keeps the values that it has.
  void equip(Entry& entry) const;
  void check_options() const;

  /// One number of the control array.
  Array control_value(int place) const { return control.select(0, place); }

  std::string name;
  StepOptions options;
  std::vector<ParameterGroup> groups = {};
  std::vector<Entry> entries = {};
  std::unordered_map<const Variable*, size_t> positions = {};
  Array control = {};
  bool has_scaled_a_loss = false;
};

}  // namespace tapegrad::optim
