#include "tapegrad/nn/audio/quantizer.h"

#include "kernels/checks.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {

VectorQuantizer::VectorQuantizer(int64_t channels, const QuantizerOptions& options)
    : Codebook(options),
      project_in(add("project_in", weight_norm(Conv1d(channels, options.codebook_dim, 1)))),
      project_out(add("project_out", weight_norm(Conv1d(options.codebook_dim, channels, 1)))) {
  project_in.bias.zero_();
  project_out.bias.zero_();
  remember<VectorQuantizer>(channels, options);
}

Quantized VectorQuantizer::operator()(const Tensor& x, Random& random) const {
  kernels::Check("VectorQuantizer").floats("x", x.array(), 3);
  const Tensor z = project_in(x).transpose(1, 2).to(full_precision(x.dtype()));
  // The length of z scales all of its scores alike, so only the codes are normalised.
  const Tensor codes = normalize(codebook.effective_weight().detach(), -1);
  const Tensor tokens = choose(linear(z.detach(), codes), z.detach(), random);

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
