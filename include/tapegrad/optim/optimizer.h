#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tapegrad/optim/adam.h"
#include "tapegrad/optim/adamw.h"
#include "tapegrad/optim/muon.h"
#include "tapegrad/optim/rule.h"
#include "tapegrad/optim/sgd.h"

namespace tapegrad::optim {

struct OptimizerState;

/// What an optimiser does along with its update, whatever its rules are.
struct StepOptions {
  /// Scales the gradients of a step so that their joint norm is at most this. 0 does not clip.
  double max_grad_norm = 0;
  /// Keeps a moving average of each parameter.
  std::optional<EmaOptions> ema = {};
  /// Keeps float16 gradients in range. Run the backward from `optimizer.scale_loss(loss)`.
  std::optional<LossScalingOptions> loss_scaling = {};
};

/// Steps groups of parameters, each by its Rule, with one joint norm and one decision to skip. A
/// step never waits for the device: all that it decides lives there, and only the functions that
/// return a plain number read it back.
///
/// A frozen parameter gets its state and its average when it is first unfrozen, and then keeps
/// them.
class Optimizer {
 public:
  template <std::derived_from<Rule> R>
  Optimizer(const std::vector<Tensor>& parameters, const R& rule, const StepOptions& step = {})
      : Optimizer(rule.name(), step) {
    add_param_group(parameters, rule);
  }
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// More parameters, with a rule of their own.
  template <std::derived_from<Rule> R>
  void add_param_group(const std::vector<Tensor>& parameters, const R& rule) {
    append_group(parameters, [rule] { return std::make_unique<R>(rule); });
  }
  size_t group_count() const;

  /// Updates each parameter that has a gradient, and leaves the gradients as they are. If one is
  /// not finite, the whole step is skipped: weights, state, averages and step count.
  void step();
  void zero_grad();

  /// Those of all groups, with tied weights once.
  std::vector<Tensor> parameters() const;

  /// The rate that a group's next step takes.
  double lr(size_t group = 0) const;
  /// Sets every group's rate, or one group's.
  void set_lr(double lr);
  void set_lr(size_t group, double lr);
  /// Sets each group's rate to `factor` times the one in its options, as a schedule asks.
  void scale_lr(double factor);

  /// How many steps were taken, without the skipped ones.
  int64_t steps() const;
  /// Whether the last step was skipped.
  bool skipped() const;
  /// The joint norm of the last step's gradients, before clipping and without the loss scale. It is
  /// a float64 scalar on the parameters' device.
  Tensor grad_norm() const;

  /// The loss times the loss scale, which the step divides out. Without loss scaling, the loss.
  Tensor scale_loss(const Tensor& loss);
  double loss_scale() const;

  /// The moving average of one parameter, or its present value if it was never trained.
  Tensor average(const Tensor& parameter) const;
  /// The model's state dict, with the averages in place of the parameters that have one. They share
  /// the optimiser's storage.
  StateDict averaged(const nn::Module& model) const;

  /// All that resuming needs: options, rates, counts, the rules' state, loss scale, and each
  /// average as `ema.<name>`. Parameters go by their names, or by position if those are not unique.
  StateDict state_dict() const;
  /// Takes everything from `given`, except whether loss scaling is on. After an error nothing has
  /// changed.
  void load_state_dict(const StateDict& given);

 private:
  Optimizer(std::string name, const StepOptions& options);
  void append_group(const std::vector<Tensor>& parameters,
                    const std::function<std::shared_ptr<Rule>()>& make_rule);
  OptimizerState& state() const;

  std::unique_ptr<OptimizerState> state_;
};

/// An optimiser that is given the options of its rule, R::Options, rather than the rule.
template <std::derived_from<Rule> R>
class OptimizerOf : public Optimizer {
 public:
  using Options = typename R::Options;

  explicit OptimizerOf(const std::vector<Tensor>& parameters, const Options& options = {},
                       const StepOptions& step = {})
      : Optimizer(parameters, R(options), step) {}

  using Optimizer::add_param_group;
  /// More parameters, with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const Options& options) {
    add_param_group(parameters, R(options));
  }
};

using SGD = OptimizerOf<SGDRule>;
using Adam = OptimizerOf<AdamRule>;
using AdamW = OptimizerOf<AdamWRule>;
using Muon = OptimizerOf<MuonRule>;

/// Muon for a model's hidden weights, and AdamW, as group 0, for the rest.
Optimizer muon_with_adamw(const MuonSplit& split, const MuonOptions& muon = {},
                          const AdamWOptions& adamw = {}, const StepOptions& step = {});

/// A moving average on its own, for weights that no single optimiser steps, frozen or not. It
/// starts from their present values, and is float32 for 16-bit weights. StepOptions::ema is faster.
class Ema : private Optimizer {
 public:
  explicit Ema(const std::vector<Tensor>& parameters, const EmaOptions& options = {})
      : Optimizer(parameters, FusedRule("Ema", 0, {}), {.ema = options}) {}

  void update() { step(); }

  using Optimizer::average;
  using Optimizer::averaged;
  using Optimizer::load_state_dict;
  using Optimizer::state_dict;
};

}  // namespace tapegrad::optim
