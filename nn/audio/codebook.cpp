#include <cmath>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/kernels/index.h"
#include "tapegrad/nn/audio/quantizer.h"

namespace tapegrad::nn {

Codebook::Codebook(const QuantizerOptions& options)
    : codebook(add("codebook", Embedding(options.codebook_size, options.codebook_dim))),
      patience_(options.patience),
      idle_steps_(add_record("idle_steps", {options.codebook_size})),
      in_use_(add_record("in_use", {options.codebook_size})),
      uses_(add_record("uses", {options.codebook_size})),
      candidates_(add_record("candidates", {options.codebook_size, options.codebook_dim})),
      priorities_(add_record("priorities", {options.codebook_size})) {
  require(patience_ > 0, "Codebook: patience must be positive, but is {}", patience_);
  codebook.weight.mul_(0.1);
  remember<Codebook>(options);
}

Tensor& Codebook::add_record(const char* name, const Shape& shape) {
  return add_buffer(name, zeros(shape), {.persistent = false});
}

Tensor Codebook::nearest(const Tensor& z, Random& random) const {
  kernels::Check("Codebook").floats("z", z.array(), 3);
  const Tensor codes = codebook.effective_weight().detach();
  const kernels::Bf16Products in_float32(false);
  return choose(linear(z.detach(), codes, -0.5 * sum(square(codes), 1)), z.detach(), random);
}

Tensor Codebook::choose(const Tensor& scores, const Tensor& z, Random& random) const {
  const Tensor tokens = argmax(scores, -1);
  if (training() && z.numel() > 0) note(z, tokens, random);
  return tokens;
}

void Codebook::note(const Tensor& z, const Tensor& tokens, Random& random) const {
  // Each sample offers each code a frame. Draws go by the sample's place in the whole batch.
  const int64_t size = candidates_.size(0);
  const Tensor frames = randint(0, z.size(1), {z.size(0), size}, random, {.device = z.device()});
  const Tensor priorities = rand({z.size(0), size}, random, z.options());
  if (is_rerun()) return;

  const Tensor winners = argmax(priorities, 0, true);
  const auto as_number = [&](const Tensor& x) { return x[0].to(z.dtype()); };
  const Tensor places =
      (as_number(winners) * static_cast<double>(z.size(1))) + as_number(gather(frames, winners, 0));
  const Tensor best = embedding(places.to(int64), z.flatten(0, 1));
  const Tensor priority = where(isfinite(sum(best, 1)), gather(priorities, winners, 0)[0], 0);
  candidates_.copy_(where((priority > priorities_).unsqueeze(1), best, candidates_));
  priorities_.copy_(maximum(priority, priorities_));
  // Sending ones back through the look-up counts each code.
  const Tensor each = ones({z.size(0), z.size(1), 1}, uses_.options());
  kernels::embedding_backward(tokens.array(), each.array(), uses_.array().unsqueeze(1));
}

void Codebook::pool_notes(const std::function<Tensor(const Tensor&)>& stacked) {
  const Tensor offers = stacked(candidates_);
  const Tensor priorities = stacked(priorities_);
  const Tensor winners = argmax(priorities, 0, true);
  candidates_.copy_(gather(offers, winners.unsqueeze(2).expand({-1, -1, offers.size(2)}), 0)[0]);
  priorities_.copy_(gather(priorities, winners, 0)[0]);
  uses_.copy_(sum(stacked(uses_), 0));
}

void Codebook::revive() {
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

Tensor Codebook::codes_in_use() const { return sum(in_use_); }

}  // namespace tapegrad::nn
