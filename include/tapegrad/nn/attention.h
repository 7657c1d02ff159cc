#pragma once

#include "tapegrad/autograd/ops/attention.h"
#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/nn/norm.h"
#include "tapegrad/nn/rotary.h"

namespace tapegrad::nn {

struct MultiheadAttentionOptions {
  bool bias = true;
  /// The widths of the key and the value, if they differ from the query's.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  /// Takes each head's queries and keys through the RMS norms `q_norm` and `k_norm`.
  bool qk_norm = false;
  /// Turns them by their positions, after those norms.
  std::optional<RotaryOptions> rotary = {};
};

/// A query looks only where all three of these masks allow. If that is nowhere, its result is the
/// bias of `out_proj`.
struct AttendOptions {
  /// uint8 that broadcasts to (N, heads, L, S), and is 0 where a query may not look. That is the
  /// opposite of the attn_mask of PyTorch's layer.
  Tensor mask = {};
  /// Query i looks only at keys 0 to i.
  bool is_causal = false;
  /// uint8 (N, S), which is 1 where a key is padding, as in PyTorch.
  Tensor key_padding_mask = {};
  /// As nn::rotary takes them. The keys' are by default the same as the queries'.
  Tensor positions = {};
  Tensor key_positions = {};
};

/// PyTorch's, with batch_first and without the attention weights among the results.
class MultiheadAttention : public Layer {
 public:
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});

  /// The query is (N, L, width), the key (N, S, kdim) and the value (N, S, vdim).
  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttendOptions& options = {}) const;
  /// Self-attention.
  Tensor forward(const Tensor& x) const override { return forward(x, x, x); }

  using Layer::operator();
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttendOptions& options = {}) const {
    // Self-attention stays that when a hook replaces the query.
    return call(query, [&](const Tensor& x) {
      return forward(x, key.is_same(query) ? x : key, value.is_same(query) ? x : value, options);
    });
  }

 private:
  std::vector<WeightedLayer*> add_projections();

  MultiheadAttentionOptions options_;
  int64_t heads_;
  /// Of the query, the key and the value.
  Shape widths_;
  /// "in_proj", or if those widths differ "q_proj", "k_proj" and "v_proj".
  std::vector<WeightedLayer*> projections_;

 public:
  /// Undefined if the widths differ.
  Tensor& in_proj_weight;
  Tensor& in_proj_bias;
  Linear& out_proj;
  /// Null without qk_norm.
  RMSNorm* q_norm = nullptr;
  RMSNorm* k_norm = nullptr;
};

struct AttentionBlockOptions {
  /// The width of each of the channels / head_dim heads. 0 makes one head.
  int64_t head_dim = 0;
  /// 0 leaves the norm out.
  int64_t groups = 32;
  double eps = 1e-5;
};

/// x + self-attention among the positions of group_norm(x), for x (N, C, ...), with diffusers'
/// names.
class AttentionBlock : public Layer {
 public:
  explicit AttentionBlock(int64_t channels, const AttentionBlockOptions& options = {});
  Tensor forward(const Tensor& x) const override;

 private:
  int64_t heads_;
  int64_t width_;

 public:
  /// Null without groups.
  GroupNorm* group_norm;
  Linear& to_q;
  Linear& to_k;
  Linear& to_v;
  Sequential& to_out;
};

}  // namespace tapegrad::nn
