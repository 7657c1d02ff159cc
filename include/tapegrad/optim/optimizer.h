#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "tapegrad/kernels/optimizer.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::optim {

struct OptimizerState;

/// What an optimiser does along with its update, in the same pass over the parameters.
struct StepOptions {
  /// Scales the gradients of a step so that their joint norm is at most this. 0 does not clip.
  double max_grad_norm = 0;
  /// Keeps a moving average of each parameter.
  std::optional<EmaOptions> ema = {};
  /// Keeps float16 gradients in range. Run the backward from `optimizer.scale_loss(loss)`.
  std::optional<LossScalingOptions> loss_scaling = {};
};

/// What SGD, Adam and AdamW share. A step never waits for the device: all that it decides lives
/// there, and only the functions that return a plain number read it back.
class Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates each parameter that has a gradient, and leaves the gradients as they are. If one is
  /// not finite, the whole step is skipped: weights, moments, averages and step count.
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

  /// The moving average of one parameter.
  Tensor average(const Tensor& parameter) const;
  /// The model's state dict, with the averages in place of the parameters that have one. They share
  /// the optimiser's storage.
  StateDict averaged(const nn::Module& model) const;

  /// All that resuming needs: options, rates, counts, moments, loss scale, and each average as
  /// `ema.<name>`. Parameters go by their names, or by position if those are not unique.
  StateDict state_dict() const;
  /// Takes everything from `given`, except whether loss scaling is on. After an error nothing has
  /// changed.
  void load_state_dict(const StateDict& given);

 protected:
  Optimizer(const char* name, const StepOptions& options);
  void add_group(const std::vector<Tensor>& parameters, const kernels::UpdateRule& rule, double lr);

 private:
  OptimizerState& state() const;

  std::unique_ptr<OptimizerState> state_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {},
               const StepOptions& step = {});
  /// More parameters, with options of their own.
  void add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options);
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Added to the gradient, as an L2 penalty.
  double weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {},
                const StepOptions& step = {});
  void add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options);
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Each step multiplies the weights by 1 - lr weight_decay.
  double weight_decay = 1e-2;
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {},
                 const StepOptions& step = {});
  void add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options);
};

/// A moving average on its own, for weights that no single optimiser steps. It starts from their
/// present values, and is float32 for 16-bit weights. StepOptions::ema is faster.
class Ema : private Optimizer {
 public:
  explicit Ema(const std::vector<Tensor>& parameters, const EmaOptions& options = {});

  void update() { step(); }

  using Optimizer::average;
  using Optimizer::averaged;
  using Optimizer::load_state_dict;
  using Optimizer::state_dict;
};

}  // namespace tapegrad::optim
