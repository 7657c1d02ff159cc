#include "tapegrad/nn/audio/quantizer.h"

#include <cmath>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad::nn {
namespace {

/// Of offers (N, codes, dim) with priorities (N, codes), each code's best and its priority.
std::pair<Tensor, Tensor> best_offers(const Tensor& offers, const Tensor& priorities) {
  const Tensor winners = argmax(priorities, 0, true);
  return {gather(offers, winners.unsqueeze(2).expand({-1, -1, offers.size(2)}), 0)[0],
          gather(priorities, winners, 0)[0]};
}

}  // namespace

VectorQuantizer::VectorQuantizer(int64_t channels, const QuantizerOptions& options)
    : project_in(add("project_in", weight_norm(Conv1d(channels, options.codebook_dim, 1)))),
      project_out(add("project_out", weight_norm(Conv1d(options.codebook_dim, channels, 1)))),
      codebook(add("codebook", Embedding(options.codebook_size, options.codebook_dim))),
      patience_(options.patience),
      idle_steps_(add_record("idle_steps", {options.codebook_size})),
      in_use_(add_record("in_use", {options.codebook_size})),
      uses_(add_record("uses", {options.codebook_size})),
      candidates_(add_record("candidates", {options.codebook_size, options.codebook_dim})),
      priorities_(add_record("priorities", {options.codebook_size})) {
  require(patience_ > 0, "VectorQuantizer: patience must be positive, but is {}", patience_);
  project_in.bias.zero_();
  project_out.bias.zero_();
  codebook.weight.mul_(0.1);
  remember<VectorQuantizer>(channels, options);
}

Tensor& VectorQuantizer::add_record(const char* name, const Shape& shape) {
  return add_buffer(name, zeros(shape), {.persistent = false});
}

Quantized VectorQuantizer::operator()(const Tensor& x, Random& random) const {
  kernels::Check("VectorQuantizer").floats("x", x.array(), 3);
  const Tensor z = project_in(x).transpose(1, 2).to(full_precision(x.dtype()));
  // The length of z scales all of its scores alike, so only the codes are normalised.
  const Tensor codes = normalize(codebook.effective_weight().detach(), -1);
  const Tensor tokens = argmax(linear(z.detach(), codes), -1);
  if (training() && z.numel() > 0) note(z.detach(), tokens, random);

  const Tensor code = codebook(tokens);
  const Tensor loss = weighted_sum(0.25, mse_loss(z, code.detach()), 1, mse_loss(code, z.detach()));
  // This is exactly the code, so that decode() gives the same bits.
  const Tensor passed = code.detach() + (z - z.detach());
  return {project_out(passed.to(x.dtype()).transpose(1, 2)), tokens, loss};
}

Tensor VectorQuantizer::decode(const Tensor& tokens) const {
  require(tokens.defined() && tokens.dim() == 2,
          "VectorQuantizer::decode: the tokens must be (N, frames), but are {}", tokens.array());
  return project_out(codebook(tokens).transpose(1, 2));
}

void VectorQuantizer::note(const Tensor& z, const Tensor& tokens, Random& random) const {
  // Each sample offers each code a frame. Draws go by the sample's place in the whole batch.
  const int64_t size = candidates_.size(0);
  const int64_t dim = candidates_.size(1);
  const Tensor frames = randint(0, z.size(1), {z.size(0), size, 1}, random, {.device = z.device()});
  const Tensor priorities = rand({z.size(0), size}, random, z.options());
  if (is_rerun()) return;

  const Tensor offers = gather(z, frames.expand({-1, -1, dim}), 1);
  const auto [best, highest] = best_offers(offers, priorities);
  const Tensor priority = where(isfinite(sum(best, 1)), highest, 0);
  candidates_.copy_(where((priority > priorities_).unsqueeze(1), best, candidates_));
  priorities_.copy_(maximum(priority, priorities_));
  // Sending ones back through the look-up counts each code.
  const Tensor each = ones({z.size(0), z.size(1), 1}, uses_.options());
  kernels::embedding_backward(tokens.array(), each.array(), uses_.array().unsqueeze(1));
}

void VectorQuantizer::pool_notes(const std::function<Tensor(const Tensor&)>& stacked) {
  const Tensor offers = stacked(candidates_);
  const auto [best, highest] = best_offers(offers, stacked(priorities_));
  candidates_.copy_(best);
  priorities_.copy_(highest);
  uses_.copy_(sum(stacked(uses_), 0));
}

void VectorQuantizer::revive() {
  const Tensor used = uses_ > 0;
  const Tensor idle = where(used, 0, idle_steps_ + 1);
  // A frozen codebook stays as it is.
  const double patience =
      codebook.weight.requires_grad() ? static_cast<double>(patience_) : INFINITY;
  const Tensor moves = where(priorities_ > 0, idle, 0) >= patience;
  codebook.weight.copy_(where(moves.unsqueeze(1), candidates_, codebook.weight.detach()));
  idle_steps_.copy_(where(moves, 0, idle));
  in_use_.copy_(where(used, 1, where(moves, 0, in_use_)));
  uses_.zero_();
  priorities_.zero_();
}

Tensor VectorQuantizer::codes_in_use() const { return sum(in_use_); }

ResidualQuantizer::ResidualQuantizer(int64_t channels, int64_t codebooks,
                                     const QuantizerOptions& options) {
  require(codebooks > 0, "ResidualQuantizer: codebooks must be positive, but is {}", codebooks);
  for (int64_t i = 0; i < codebooks; ++i) push_back(VectorQuantizer(channels, options));
  remember<ResidualQuantizer>(channels, codebooks, options);
}

Quantized ResidualQuantizer::operator()(const Tensor& x, Random& random) const {
  Quantized total = (*this)[0](x, random);
  std::vector<Tensor> tokens = {total.tokens};
  for (size_t i = 1; i < size(); ++i) {
    const Quantized part = (*this)[i](x - total.output, random);
    total.output += part.output;
    total.loss += part.loss;
    tokens.push_back(part.tokens);
  }
  total.tokens = stack(tokens, 1);
  return total;
}

Tensor ResidualQuantizer::decode(const Tensor& tokens) const {
  require(tokens.defined() && tokens.dim() == 3 && tokens.size(1) >= 1 &&
              tokens.size(1) <= std::ssize(*this),
          "ResidualQuantizer::decode: the tokens must be (N, 1 to {}, frames), but are {}", size(),
          tokens.array());
  Tensor total = (*this)[0].decode(tokens.select(1, 0));
  for (int64_t i = 1; i < tokens.size(1); ++i) total += (*this)[i].decode(tokens.select(1, i));
  return total;
}

void ResidualQuantizer::revive() {
  for (VectorQuantizer& quantizer : *this) quantizer.revive();
}

Tensor ResidualQuantizer::codes_in_use() const {
  std::vector<Tensor> counts;
  for (const VectorQuantizer& quantizer : *this) counts.push_back(quantizer.codes_in_use());
  return sum(stack(counts));
}

}  // namespace tapegrad::nn
