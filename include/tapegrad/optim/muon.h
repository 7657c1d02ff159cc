#pragma once

#include <array>
#include <vector>

#include "tapegrad/optim/rule.h"

namespace tapegrad::optim {

struct MuonOptions {
  double lr = 1e-3;
  /// Each step multiplies the weights by 1 - lr weight_decay.
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  /// A Newton-Schulz round takes each singular value s to a s + b s^3 + c s^5.
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  /// "original" multiplies the rate by sqrt(max(1, outputs / inputs)). "match_rms_adamw" does so by
  /// 0.2 sqrt(max(outputs, inputs)), so that AdamW's rates carry over.
  std::string adjust_lr_fn = "original";
};

/// Steps along the orthogonalised momentum (Jordan et al. 2024). A weight counts as a matrix with a
/// row for each index of `output_dim`, which is 1 for a transposed convolution's.
class MuonRule : public Rule {
 public:
  using Options = MuonOptions;

  explicit MuonRule(const Options& options = {}, int output_dim = 0);

  StateDict initial_state(const Tensor& weight) const override;
  void update(ParameterStep& step) const override;
  SavedOptions saved_options() override;
  void check_options() const override;

 private:
  Options options_;
  bool matches_adamw_;
  int output_dim_;
};

/// A model's parameters, by what should step them. Layers count in the order in which they were
/// added, and each component of an nn::Model has a first and a last one of its own.
struct MuonSplit {
  MuonSplit(const nn::Module& model);
  /// With `takes_first`, first layers count as hidden.
  explicit MuonSplit(const std::vector<nn::Module*>& models, bool takes_first = false);

  /// The hidden layers' weights and adapters, with those of transposed convolutions apart.
  std::vector<Tensor> hidden;
  std::vector<Tensor> transposed;
  /// Embeddings, norms (the AdaLayerNorms too), biases, the first and last layers, filters of a
  /// single channel, and whatever else has no "weight" in its own name.
  std::vector<Tensor> rest;
};

}  // namespace tapegrad::optim
