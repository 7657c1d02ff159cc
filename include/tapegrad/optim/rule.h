#pragma once

#include <map>
#include <string>
#include <utility>
#include <variant>

#include "tapegrad/kernels/optimizer.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::optim {

/// One parameter in one step. Its gradient and scalars have the weight's device and dtype.
struct ParameterStep {
  /// Copies, which a rule writes or replaces. They are kept unless the step is skipped.
  Tensor weight;
  StateDict state;
  /// Clipped, and without the loss scale.
  Tensor gradient;
  /// Scalars: the learning rate, and the number of this parameter's own step, from 1.
  Tensor lr;
  Tensor count;
};

/// What sets one optimiser apart: the state that it keeps for a parameter, and how it updates that
/// parameter. The rule itself holds only options, and is copied.
class Rule {
 public:
  using SavedOptions = std::map<std::string, std::variant<double*, int64_t*, bool*>>;

  virtual ~Rule() = default;

  /// A saved state loads only into a rule of the same name.
  const std::string& name() const { return name_; }
  double lr() const { return lr_; }

  /// Each of these tensors is saved as `<its name>.<the parameter's name>`.
  virtual StateDict initial_state(const Tensor& /*weight*/) const { return {}; }
  /// To run in a Graph, it must not read a tensor on the host.
  virtual void update(ParameterStep& step) const = 0;

  /// The members that a state dict holds and restores.
  virtual SavedOptions saved_options() { return {}; }
  /// Throws an Error if an option, given or loaded, is out of range.
  virtual void check_options() const {}

 protected:
  Rule(std::string name, double lr) : name_(std::move(name)), lr_(lr) {}

 private:
  std::string name_;
  double lr_;
};

/// A rule that kernels::update_parameters knows, so that an optimiser clips, updates and averages
/// all such parameters in one pass.
class FusedRule : public Rule {
 public:
  FusedRule(std::string name, double lr, const kernels::UpdateRule& kernel)
      : Rule(std::move(name), lr), kernel_(kernel) {}

  const kernels::UpdateRule& kernel() const { return kernel_; }

  /// For a rule that builds on this one.
  void update(ParameterStep& step) const final;
  SavedOptions saved_options() final;
  void check_options() const override;

 private:
  kernels::UpdateRule kernel_;
};

}  // namespace tapegrad::optim
