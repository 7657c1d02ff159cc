#include "tapegrad/nn/linear.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/ops/matmul.h"

namespace tapegrad::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  remember<Linear>(in_features, out_features, options);
  initialize({positive("Linear", "out_features", out_features),
              positive("Linear", "in_features", in_features)},
             row_major(2), options.bias ? out_features : 0);
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, next_weight(), bias); }

Embedding::Embedding(int64_t count, int64_t width) {
  remember<Embedding>(count, width);
  initialize({positive("Embedding", "count", count), positive("Embedding", "width", width)},
             row_major(2), 0);
  weight.normal_();
}

Tensor Embedding::forward(const Tensor& index) const { return embedding(index, next_weight()); }

}  // namespace tapegrad::nn
