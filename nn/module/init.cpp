#include "tapegrad/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/random.h"

namespace tapegrad::nn::init {
namespace {

Tensor defined(const char* op, const Tensor& x) {
  require(x.defined(),
          "{}: the tensor is undefined; a layer has no bias if it was built without one, and no "
          "plain weight under weight or spectral norm, where set_weight() sets it",
          op);
  return x;
}

struct Fans {
  Fans(const char* op, const Tensor& weight) {
    require(defined(op, weight).dim() >= 2 && weight.numel() > 0,
            "{}: the weight must be (outputs, inputs, ...) and not empty, but is {}", op,
            weight.shape());
    in = static_cast<double>(weight.numel()) / static_cast<double>(weight.size(0));
    out = static_cast<double>(weight.numel()) / static_cast<double>(weight.size(1));
  }

  double kaiming_deviation(const KaimingOptions& options) const {
    const double slope = options.negative_slope;
    return std::sqrt(2 / (1 + slope * slope) / (options.mode == Fan::in ? in : out));
  }

  double xavier_deviation(double gain) const { return gain * std::sqrt(2 / (in + out)); }

  double in;
  double out;
};

Tensor uniform_with_deviation(const Tensor& x, double deviation, Random& random) {
  const double bound = std::sqrt(3) * deviation;
  return x.uniform_(-bound, bound, random);
}

/// Gram-Schmidt, on rows that are no more than their length.
void orthonormalize(std::span<double> rows, size_t length) {
  for (size_t start = 0; start < rows.size(); start += length) {
    const std::span row = rows.subspan(start, length);
    for (size_t other = 0; other <= start; other += length) {
      const double overlap = std::inner_product(row.begin(), row.end(), &rows[other], 0.0);
      for (size_t i = 0; i < length; ++i) {
        row[i] = other < start ? row[i] - (overlap * rows[other + i]) : row[i] / std::sqrt(overlap);
      }
    }
  }
}

}  // namespace

Tensor constant_(const Tensor& x, double value) { return defined("constant_", x).fill_(value); }
Tensor zeros_(const Tensor& x) { return defined("zeros_", x).fill_(0); }
Tensor ones_(const Tensor& x) { return defined("ones_", x).fill_(1); }

Tensor uniform_(const Tensor& x, double low, double high, Random& random) {
  return defined("uniform_", x).uniform_(low, high, random);
}

Tensor normal_(const Tensor& x, double mean, double deviation, Random& random) {
  return defined("normal_", x).normal_(mean, deviation, random);
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options, Random& random) {
  const double deviation = Fans("kaiming_uniform_", weight).kaiming_deviation(options);
  return uniform_with_deviation(weight, deviation, random);
}

Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options, Random& random) {
  return weight.normal_(0, Fans("kaiming_normal_", weight).kaiming_deviation(options), random);
}

Tensor xavier_uniform_(const Tensor& weight, double gain, Random& random) {
  const double deviation = Fans("xavier_uniform_", weight).xavier_deviation(gain);
  return uniform_with_deviation(weight, deviation, random);
}

Tensor xavier_normal_(const Tensor& weight, double gain, Random& random) {
  return weight.normal_(0, Fans("xavier_normal_", weight).xavier_deviation(gain), random);
}

Tensor orthogonal_(const Tensor& weight, double gain, Random& random) {
  const auto columns = static_cast<int64_t>(Fans("orthogonal_", weight).in);
  const int64_t rows = weight.size(0);
  const Tensor wide =
      randn({std::min(rows, columns), std::max(rows, columns)}, random, {.dtype = float64});
  orthonormalize(wide.span<double>(), wide.size(1));
  wide.mul_(gain);
  return weight.copy_((rows <= columns ? wide : wide.transpose(0, 1)).reshape(weight.shape()));
}

}  // namespace tapegrad::nn::init
