// The GPU's tuned kernels at the shapes of real models and around their edges, with the plain ones
// taken away, so that none can pass by declining.

#include "cuda/gpu.h"
#include "kernels/slots/attention.h"
#include "kernels/slots/copy.h"
#include "kernels/slots/elementwise.h"
#include "kernels/slots/group_norm.h"
#include "kernels/slots/matmul.h"
#include "kernels/slots/norm.h"
#include "kernels/slots/snake.h"
#include "kernels/slots/sum.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/conv.h"

namespace tapegrad::test {
namespace {

namespace slots = kernels::slots;
using Tensors = std::vector<Tensor>;

template <class Slot>
class WithoutPlain {
 public:
  explicit WithoutPlain(Slot& slot) : slot_(slot), before_(slot) { slot.set_plain(cuda, nullptr); }
  WithoutPlain(const WithoutPlain&) = delete;
  WithoutPlain& operator=(const WithoutPlain&) = delete;
  ~WithoutPlain() { slot_ = before_; }

 private:
  Slot& slot_;
  Slot before_;
};

/// Normal values that every type holds exactly, in this order in memory.
Tensor noise(const Shape& shape, const Shape& order, double mean = 0) {
  const Tensor values = round((randn(shape) + mean) * 16) / 16;
  return Tensor(Array::empty(shape, order, float32, cpu)).copy_(values.to(bfloat16));
}

Tensor noise(const Shape& shape) { return noise(shape, row_major(shape.size())); }
Tensor pixels(const Shape& shape, double mean = 0) {
  return noise(shape, channels_last(shape.size()), mean);
}

class Fused : public GpuTest {
 protected:
  /// Compares the result and each gradient with the CPU's in float64. The first `activations` of
  /// the inputs take each type in turn, and the others are parameters.
  static void expect_as_on_cpu(const Tensors& inputs, size_t activations,
                               const std::function<Tensor(const Tensors&)>& op,
                               const std::vector<Dtype>& dtypes = {float32, bfloat16, float16}) {
    const auto outcome = [&](Dtype dtype, Device device) {
      Tensors leaves;
      for (const Tensor& x : inputs) {
        leaves.push_back(x.to(leaves.size() < activations ? dtype : full_precision(dtype))
                             .to(device)
                             .detach()
                             .requires_grad_());
      }
      Tape tape;
      Tensors all = {op(leaves)};
      manual_seed(1);
      const Tensor dy = noise(all[0].shape(), all[0].array().layout().order());
      tape.backward(all[0], {.gradient = dy.to(all[0].dtype()).to(device)});
      for (const Tensor& leaf : leaves) all.push_back(leaf.grad());
      for (Tensor& x : all) x = x.detach().to(cpu).to(float64);
      return all;
    };
    const Tensors expected = outcome(float64, cpu);
    for (const Dtype dtype : dtypes) {
      const Tensors actual = outcome(dtype, cuda);
      const double tolerance = dtype == float32 ? 1e-5 : dtype == float16 ? 2e-3 : 1.5e-2;
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_LE(norm(actual[i] - expected[i]).item(), tolerance * norm(expected[i]).item())
            << "tensor " << i << " for " << inputs[0].shape() << " in " << to_string(dtype);
      }
    }
  }
};

TEST_F(Fused, GroupNorm) {
  const WithoutPlain forward(slots::group_normalize);
  const WithoutPlain backward(slots::group_normalize_backward);
  // Groups of 1 to 512 channels, and slabs that are no power of two.
  const std::vector<std::pair<Shape, int64_t>> cases = {
      {{2, 32, 28, 28}, 8}, {{2, 96, 14, 14}, 8}, {{3, 192, 5, 7}, 32}, {{1, 160, 9, 9}, 32},
      {{2, 64, 1, 3}, 1},   {{2, 8, 1100}, 8},    {{1, 512, 3}, 1},     {{90, 16, 2}, 2}};
  for (bool silu = true; const auto& [shape, groups] : cases) {
    const GroupNormOptions options = {.groups = groups, .silu = std::exchange(silu, !silu)};
    expect_as_on_cpu({pixels(shape, 3), noise({shape[1]}), noise({shape[1]})}, 1,
                     [&](const Tensors& in) { return group_norm(in[0], in[1], in[2], options); });
  }
}

TEST_F(Fused, GroupNormFarFromZero) {
  const Tensor x = pixels({1, 16, 30, 30}) + 1000;
  const Tensor y = group_norm(x.to(cuda), {}, {}, {.groups = 2}).to(cpu);
  EXPECT_TRUE(
      allclose(y.to(float64), group_norm(x.to(float64), {}, {}, {.groups = 2}), {.atol = 3e-4}));
}

TEST_F(Fused, Resblock) {
  const WithoutPlain forward(slots::group_normalize);
  const WithoutPlain backward(slots::group_normalize_backward);
  for (const int64_t c : {32, 48}) {
    Tensors inputs = {pixels({2, c, 6, 5}),
                      noise({2, 32}),
                      noise({c}),
                      noise({c}),
                      noise({32, c, 3, 3}) / 16,
                      noise({32}),
                      noise({32}),
                      noise({32, 32, 3, 3}) / 16,
                      noise({32}),
                      noise({32})};
    if (c != 32) inputs.push_back(noise({32, c, 1, 1}) / 8);
    expect_as_on_cpu(inputs, 2, [](const Tensors& in) {
      const Tensor skip = in.size() > 10 ? in[10] : Tensor();
      return resblock(in[0], {in[2], in[3], in[4], in[5], in[6], in[7], in[8], in[9], in[1], skip},
                      {.groups = 8});
    });
  }
}

TEST_F(Fused, Attention) {
  const WithoutPlain forward(slots::attention);
  const WithoutPlain backward(slots::attention_backward);
  // Queries, keys, and the widths of a key and of a value.
  for (const auto [queries, keys, width, out] : std::vector<std::array<int64_t, 4>>{
           {49, 49, 32, 32}, {64, 64, 64, 64}, {70, 19, 8, 40}, {1, 130, 48, 16}}) {
    const Shape heads_inside = {0, 2, 1, 3};
    const Tensors inputs = {noise({2, 3, queries, width}, heads_inside),
                            noise({2, 3, keys, width}, heads_inside), noise({2, 3, keys, out})};
    // One query sees nothing at all.
    const Tensor mask = rand({2, 1, queries, keys}) < 0.7;
    mask[0][0][0].zero_();
    for (const int kind : {0, 1, 2}) {
      if (kind == 1 && queries == 1) continue;  // It would see one key, and its gradients cancel.
      const auto attend = [&](const Tensors& in) {
        return scaled_dot_product_attention(
            in[0], in[1], in[2], {kind == 2 ? mask.to(in[0].device()) : Tensor(), kind == 1});
      };
      expect_as_on_cpu(inputs, 3, attend, {bfloat16, float16});
    }
  }
}

TEST_F(Fused, RowNorms) {
  const WithoutPlain forward(slots::normalize);
  const WithoutPlain backward(slots::normalize_backward);
  for (const Shape& shape : {Shape{3, 50, 192}, Shape{1200, 36}, Shape{5, 1001}}) {
    const Tensors inputs = {noise(shape) + 2, noise({shape[shape.size() - 1]}),
                            noise({shape[shape.size() - 1]})};
    expect_as_on_cpu(inputs, 1, [](const Tensors& in) { return layer_norm(in[0], in[1], in[2]); });
    expect_as_on_cpu({inputs[0], inputs[1]}, 1,
                     [](const Tensors& in) { return rms_norm(in[0], in[1]); });
  }
  for (const Shape& shape : {Shape{16, 1, 7}, Shape{33, 64, 7}, Shape{1, 16, 7}}) {
    expect_as_on_cpu({noise(shape, kernels::conv_weight_order(3)), noise({shape[0], 1, 1})}, 0,
                     [](const Tensors& in) { return weight_norm(in[0], in[1]); }, {float32});
  }
}

TEST_F(Fused, Snake) {
  const WithoutPlain forward(slots::snake);
  const WithoutPlain backward(slots::snake_backward);
  for (const Shape& shape : {Shape{2, 16, 1500}, Shape{3, 72, 9}, Shape{1, 5, 700}}) {
    expect_as_on_cpu({pixels(shape), noise({shape[1]}).abs() + 0.5}, 1,
                     [](const Tensors& in) { return snake(in[0], in[1]); });
  }
}

TEST_F(Fused, BroadcastsAndTheirSums) {
  const WithoutPlain map(slots::elementwise);
  const WithoutPlain sums(slots::sum_to);
  for (const Shape& shape : {Shape{3, 40, 1500}, Shape{2, 3, 21}, Shape{2, 8, 9000}}) {
    expect_as_on_cpu({pixels(shape), noise({shape[0], shape[1], 1}), noise({shape[1], 1})}, 3,
                     [](const Tensors& in) { return (silu(in[0]) * in[1]) + sin(in[2]); });
  }
}

// The first three are small enough for our own kernel, and the last goes to cuBLAS in float32 too.
TEST_F(Fused, ProductsInEveryOrder) {
  const WithoutPlain products(slots::matmul);
  for (const Shape& sizes :
       {Shape{64, 576, 64}, Shape{33, 70, 5}, Shape{1, 129, 100}, Shape{40, 1400, 24}}) {
    for (const Shape& order : {Shape{0, 1, 2}, Shape{0, 2, 1}}) {
      const Tensor a = noise({2, sizes[0], sizes[1]}, order);
      expect_as_on_cpu({a, noise({2, sizes[1], sizes[2]}, order)}, 2,
                       [](const Tensors& in) { return matmul(in[0], in[1]); });
      expect_as_on_cpu({a, noise({sizes[2], sizes[1]}), noise({sizes[2]})}, 1,
                       [](const Tensors& in) { return linear(in[0], in[1], in[2]); });
    }
  }
}

TEST_F(Fused, CopiesKeepEveryValueInAnyOrder) {
  const WithoutPlain copies(slots::copy);
  const WithoutPlain fills(slots::fill);
  for (const Shape& shape : {Shape{24, 16, 3, 3}, Shape{5, 3, 2, 9}, Shape{2, 3, 2, 9, 2}}) {
    const Tensor x = noise(shape, kernels::conv_weight_order(shape.size()));
    for (const Dtype dtype : {float32, bfloat16, float16}) {
      const Tensor y(Array::empty(shape, channels_last(shape.size()), dtype, cuda));
      EXPECT_TRUE(equal(y.copy_(x.to(cuda)).to(cpu).to(float32), x)) << shape;
    }
  }
  EXPECT_TRUE(std::signbit(full({1}, -0.0, there).clone().item()));
  EXPECT_FALSE(std::signbit(zeros({1}, there).clone().item()));
}

TEST_F(Fused, ReluAfterAConvolutionLetsNanThrough) {
  for (const Dtype dtype : {float32, bfloat16}) {
    const Tensor x = full({1, 64, 128}, NAN, {.dtype = dtype, .device = cuda});
    const Tensor y = conv1d(x, ones({64, 64, 1}, there), ones({64}, there), {.relu = true});
    EXPECT_EQ(sum(isfinite(y)).item(), 0) << to_string(dtype);
  }
}

}  // namespace
}  // namespace tapegrad::test
