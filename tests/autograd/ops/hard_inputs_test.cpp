// Inputs on which the obvious way to write an op goes wrong.

#include <cmath>
#include <cstdlib>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

/// Runs on the portable kernels and on the tuned ones of each instruction set.
class OnAnyKernels : public testing::TestWithParam<std::string> {
 public:
  OnAnyKernels() {
    if (GetParam() == "portable") {
      portable_.emplace();
    } else {
      kernels::use_instruction_set(GetParam());
    }
  }
  ~OnAnyKernels() override { kernels::use_instruction_set(kernels::instruction_sets()[0]); }

 protected:
  Tape tape;

 private:
  std::optional<kernels::PortableOnly> portable_;
};

TEST_P(OnAnyKernels, VarianceDoesNotCancel) {
  const Tensor x = tensor({8192, 8192.25, 8192.5, 8193.25}, {1, 1, 4});
  const Tensor y = tensor({-1.06902, -0.53451, 0, 1.60353}, {1, 1, 4});
  const Tolerance digits{.rtol = 0, .atol = 1e-5};
  EXPECT_TRUE(holds(var(x, {}, {.correction = 0}), {0.21875}));
  EXPECT_TRUE(allclose(layer_norm(x), y, digits));
  // With enough channels for the vector paths too.
  for (const int64_t channels : {1, 32}) {
    const Tensor wide =
        x.transpose(1, 2).expand({1, 4, channels}).clone().contiguous().transpose(1, 2);
    const Tensor expected = y.expand(wide.shape());
    const Tensor grouped = group_norm(wide, {}, {}, {.groups = channels});
    EXPECT_TRUE(allclose(grouped, expected, digits)) << grouped;
    const Tensor batched = batch_norm(wide, {}, {}, {}, {}, {.training = true});
    EXPECT_TRUE(allclose(batched, expected, digits)) << batched;
  }
}

TEST_P(OnAnyKernels, BatchNormNeedsTwoValuesPerChannel) {
  const Tensor mean = zeros({1});
  const Tensor var = ones({1});
  EXPECT_ERROR(batch_norm(ones({1, 1, 1}), {}, {}, mean, var, {.training = true}), "batch_norm");
  EXPECT_TRUE(holds(cat({mean, var}), {0, 1}));
  batch_norm(tensor({1, 4}, {1, 1, 2}), {}, {}, mean, var, {.training = true});
  EXPECT_TRUE(holds(cat({mean, var}), {0.25, 1.35}));
}

TEST_P(OnAnyKernels, ATransposedConvolutionWithOneTapKeepsItsStride) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor w = leaf({2});
  const Tensor y = conv_transpose1d(x.view({1, 1, 3}), w.view({1, 1, 1}), {}, {.stride = 2});
  tape.backward(y, {.gradient = tensor({1, 2, 3, 4, 5}, {1, 1, 5})});
  EXPECT_TRUE(holds(y, {2, 0, 4, 0, 6}));
  EXPECT_TRUE(holds(x.grad(), {2, 6, 10}));
  EXPECT_TRUE(holds(w.grad(), {22}));
}

TEST_P(OnAnyKernels, NearestResamplingSendsGradientsToItsSources) {
  const auto gradient = [&](int64_t from, int64_t to) {
    const Tensor x = zeros({1, 1, from}).requires_grad_();
    const Tensor dy = arange(1.0, to + 1).view({1, 1, to});
    return tape.grad(resample1d(x, to, Interpolation::nearest), {x}, {.gradient = dy})[0];
  };
  EXPECT_TRUE(holds(gradient(7, 3), {0, 1, 0, 2, 0, 3, 0}));
  EXPECT_TRUE(holds(gradient(3, 7), {3, 12, 13}));
}

TEST_P(OnAnyKernels, ActivationsDoNotOverflow) {
  const auto slopes = [&](Tensor (*activation)(const Tensor&)) {
    const Tensor x = leaf({-200, -20, 0, 200});
    const Tensor y = activation(x);
    EXPECT_TRUE(holds(isfinite(y), {1, 1, 1, 1}));
    return tape.grad(sum(y), {x})[0];
  };
  // The true slope of tanh at -20 is 1.7e-17.
  const Tolerance digits{.rtol = 1e-5, .atol = 1e-16};
  EXPECT_TRUE(allclose(slopes(sigmoid), tensor({0, 2.06115e-9, 0.25, 0}), digits))
      << slopes(sigmoid);
  EXPECT_TRUE(allclose(slopes(silu), tensor({0, -3.91619e-8, 0.5, 1}), digits)) << slopes(silu);
  EXPECT_TRUE(allclose(slopes(tanh), tensor({0, 0, 1, 0}), digits)) << slopes(tanh);
}

TEST_P(OnAnyKernels, ElementwiseFunctionsHoldAtTheirEdges) {
  EXPECT_TRUE(holds(expm1(tensor({1e-10, -0.2, 3})), {1e-10, -0.18126925, 19.085537}));
  EXPECT_TRUE(holds(log1p(tensor({1e-10, -0.75, 1e30})), {1e-10, -1.3862944, 69.077553}));
  EXPECT_VALUES(log1p(tensor({-1, INFINITY})), tensor({-INFINITY, INFINITY}));
  EXPECT_TRUE(holds(erf(tensor({0, 1e-10, -0.24, 0.26, -INFINITY})),
                    {0, 1.1283792e-10, -0.26570006, 0.28689972, -1}));
  const Tensor x = tensor({-2.5, -0.5, 0, 0.5, 1.5, 3e9});
  EXPECT_VALUES(round(x), tensor({-2, 0, 0, 0, 2, 3e9}));
  EXPECT_VALUES(floor(x), tensor({-3, -1, 0, 0, 1, 3e9}));
  EXPECT_VALUES(ceil(x), tensor({-2, 0, 0, 1, 2, 3e9}));
  EXPECT_VALUES(sign(x), tensor({-1, -1, 0, 1, 1, 1}));
}

TEST_P(OnAnyKernels, Atan2IsTheStandardLibrarysInEveryDirection) {
  const std::vector<float> values = {0, 1e-20, 0.4, 0.42, 1, 2.5, 1e15, INFINITY};
  const Tensor both_signs = cat({tensor(values), tensor(values) / -1});
  const std::vector<float> all = both_signs.to_vector();
  const std::vector<float> angles = atan2(both_signs.unsqueeze(1), both_signs).to_vector();
  for (size_t i = 0; i < angles.size(); ++i) {
    const float y = all[i / all.size()];
    const float x = all[i % all.size()];
    EXPECT_FLOAT_EQ(angles[i], std::atan2(y, x)) << y << ", " << x;
  }
  EXPECT_TRUE(holds(isfinite(atan2(tensor({NAN, 1}), tensor({1, NAN}))), {0, 0}));
}

TEST_P(OnAnyKernels, ThePhaseOfSilenceHasNoGradient) {
  const Tensor y = leaf({0, 3});
  const Tensor x = leaf({0, 4});
  tape.backward(sum(atan2(y, x)));
  EXPECT_TRUE(holds(y.grad(), {0, 0.16}));
  EXPECT_TRUE(holds(x.grad(), {0, -0.12}));
}

TEST_P(OnAnyKernels, LogsumexpTakesLargeValuesAndMaskedRows) {
  const Tensor x = leaf({1000, 1000, -INFINITY, -1000, -INFINITY, -INFINITY});
  const Tensor y = logsumexp(x.view({3, 2}), 1);
  EXPECT_VALUES(y, tensor({1000.693147, -1000, -INFINITY}), 1e-4);
  tape.backward(y, {.gradient = ones({3})});
  EXPECT_TRUE(holds(x.grad(), {0.5, 0.5, 0, 1, 0, 0}));
  EXPECT_VALUES(logsumexp(tensor({INFINITY, 1}), 0), tensor(INFINITY));
  EXPECT_VALUES(logsumexp(ones({1, 0}), 1), tensor({-INFINITY}));
  EXPECT_TRUE(std::isnan(logsumexp(tensor({1, NAN})).item()));
}

TEST_P(OnAnyKernels, AttentionGivesZerosForAFullyMaskedRow) {
  const Tensor q = leaf({1, 2});
  const Tensor k = leaf({0, 1});
  const Tensor v = leaf({10, 20});
  const Tensor mask = tensor({{1, 1}, {0, 0}}, {.dtype = uint8});
  const Tensor y =
      scaled_dot_product_attention(q.view({2, 1}), k.view({2, 1}), v.view({2, 1}), {.mask = mask});
  tape.backward(sum(y));
  EXPECT_TRUE(holds(y, {17.31059, 0}));
  EXPECT_TRUE(holds(q.grad(), {1.96612, 0}));
  EXPECT_TRUE(holds(k.grad(), {-1.96612, 1.96612}));
  EXPECT_TRUE(holds(v.grad(), {0.26894, 0.73106}));
}

TEST_P(OnAnyKernels, RmsNormHasAGradientInAnyMemoryOrder) {
  for (const Tensor& x : {tensor({1, 2, 2}), tensor({1, 9, 2, 9, 2}).slice(0, 0, 5, 2)}) {
    const Tensor gain = leaf({1, 1, 1});
    tape.backward(rms_norm(x.requires_grad_(), gain), {.gradient = tensor({1, 0, 0})});
    EXPECT_TRUE(holds(x.grad(), {0.5132, -0.1283, -0.1283}));
    EXPECT_TRUE(holds(gain.grad(), {0.57735, 0, 0}));
  }
}

std::vector<std::string> kernel_choices() {
  std::vector<std::string> choices = kernels::instruction_sets();
  choices.emplace_back("portable");
  return choices;
}

INSTANTIATE_TEST_SUITE_P(, OnAnyKernels, testing::ValuesIn(kernel_choices()),
                         [](const auto& info) { return info.param; });

TEST(Large, AResultMayHaveMoreThanTwoToThe31Elements) {
  if (std::getenv("TAPEGRAD_HUGE_TESTS") == nullptr) {
    GTEST_SKIP() << "It takes 12 GiB of memory. Set TAPEGRAD_HUGE_TESTS=1 to run it.";
  }
  constexpr int64_t length = (int64_t{1} << 30) + 4;
  const Tensor x = empty({1, 1, length});
  int64_t position = 0;
  for (float& value : x.span<float>()) value = static_cast<float>(position++ % 251);
  const Tensor y = resample1d(x, 2 * length, Interpolation::nearest);
  EXPECT_EQ(y.numel(), (int64_t{1} << 31) + 8);
  EXPECT_TRUE(holds(y.slice(2, -10), {218, 218, 219, 219, 220, 220, 221, 221, 222, 222}));
}

}  // namespace
}  // namespace tapegrad
