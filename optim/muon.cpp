#include "tapegrad/optim/muon.h"

#include <algorithm>

#include "kernels/slots/matmul.h"
#include "optim/ranges.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::optim {
namespace {

/// Polynomials of one Gram matrix commute, so each product of two is symmetric as well.
Tensor symmetric(const Tensor& a, const Tensor& b) {
  return Tensor(kernels::symmetric_product(a.array(), b.array()));
}

/// Brings the singular values near 1. A round multiplies by a polynomial of the shorter side's Gram
/// matrix. For a long matrix, several rounds are cheaper on that Gram matrix alone, but after three
/// its rounding errors would show.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options) {
  const auto [a, b, c] = options.ns_coefficients;
  const bool is_tall = matrix.size(0) > matrix.size(1);
  const auto [side, length] = std::minmax({matrix.size(0), matrix.size(1)});
  const int64_t at_once = length >= 2 * side ? 3 : 1;
  const Tensor identity = eye(side, matrix.options());
  Tensor x = matrix / norm(matrix).clamp(options.eps);
  for (int64_t left = options.ns_steps; left > 0; left -= at_once) {
    Tensor gram = is_tall ? symmetric(x.transpose(0, 1), x) : symmetric(x, x.transpose(0, 1));
    Tensor factor;
    for (int64_t round = std::min(at_once, left); round-- > 0;) {
      const Tensor polynomial =
          weighted_sum(a, identity, 1, weighted_sum(b, gram, c, symmetric(gram, gram)));
      factor = factor.defined() ? symmetric(polynomial, factor) : polynomial;
      if (round > 0) gram = symmetric(symmetric(polynomial, gram), polynomial);
    }
    x = is_tall ? matmul(x, factor) : matmul(factor, x);
  }
  return x;
}

}  // namespace

MuonRule::MuonRule(const Options& options, int output_dim)
    : Rule("Muon", options.lr),
      options_(options),
      matches_adamw_(options.adjust_lr_fn == "match_rms_adamw"),
      output_dim_(output_dim) {}

StateDict MuonRule::initial_state(const Tensor& weight) const {
  require(weight.dim() >= 2 && weight.numel() > 0,
          "Muon: it steps matrices and filters, but a parameter is {}; "
          "optim::muon_with_adamw(model) leaves such ones to AdamW",
          weight.shape());
  return {{"momentum_buffer", zeros_like(weight)}};
}

void MuonRule::update(ParameterStep& step) const {
  const Tensor& momentum = step.state.at("momentum_buffer");
  momentum.lerp_(step.gradient, 1 - options_.momentum);
  const Tensor direction =
      options_.nesterov ? lerp(step.gradient, momentum, options_.momentum) : momentum;

  // Neither the order of the columns nor a transposition changes the result, so the matrix is the
  // memory as it lies. Only outputs in the middle of that order take a copy.
  Shape order = step.weight.array().layout().order();
  const bool outputs_lead = order[0] == output_dim_;
  if (!outputs_lead) {
    order.erase(static_cast<int>(std::ranges::find(order, output_dim_) - order.begin()));
    order.push_back(output_dim_);
  }
  const int64_t outputs = step.weight.size(output_dim_);
  const int64_t inputs = step.weight.numel() / outputs;
  const Shape shape = outputs_lead ? Shape{outputs, inputs} : Shape{inputs, outputs};
  const Tensor change = orthogonalized(direction.permute(order).reshape(shape), options_);

  const auto longer = static_cast<double>(std::max(outputs, inputs));
  const double gain =
      matches_adamw_ ? 0.2 * std::sqrt(longer) : std::sqrt(longer / static_cast<double>(inputs));
  const Tensor weight = step.weight.permute(order);
  weight.sub_(step.lr *
              weighted_sum(options_.weight_decay, weight, gain, change.reshape(weight.shape())));
}

Rule::SavedOptions MuonRule::saved_options() {
  auto& [a, b, c] = options_.ns_coefficients;
  return {{"weight_decay", &options_.weight_decay},
          {"momentum", &options_.momentum},
          {"nesterov", &options_.nesterov},
          {"ns_a", &a},
          {"ns_b", &b},
          {"ns_c", &c},
          {"eps", &options_.eps},
          {"ns_steps", &options_.ns_steps},
          {"match_rms_adamw", &matches_adamw_}};
}

void MuonRule::check_options() const {
  require_at_least(name(), "weight_decay", options_.weight_decay, 0);
  require_at_least(name(), "momentum", options_.momentum, 0);
  require(options_.eps > 0, "Muon: eps must be above 0, but is {}", options_.eps);
  for (const double coefficient : options_.ns_coefficients) {
    require(std::isfinite(coefficient), "Muon: ns_coefficients must be finite, but one is {}",
            coefficient);
  }
  require(options_.ns_steps >= 0 && options_.ns_steps < 100,
          "Muon: ns_steps must be from 0 to 99, but is {}", options_.ns_steps);
  require(options_.adjust_lr_fn == "original" || options_.adjust_lr_fn == "match_rms_adamw",
          R"(Muon: adjust_lr_fn must be "original" or "match_rms_adamw", but is "{}")",
          options_.adjust_lr_fn);
  require(output_dim_ == 0 || output_dim_ == 1, "Muon: output_dim must be 0 or 1, but is {}",
          output_dim_);
}

}  // namespace tapegrad::optim
