// Shapes that reach each way of packing and sharing a matrix product, in float32 and in bfloat16.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <functional>
#include <string>

#include "kernels/slots/matmul.h"
#include "support/memory_reuse.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/nn/audio/quantizer.h"
#include "tapegrad/nn/audio/spectrogram.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad {
namespace {

using Tensors = std::vector<Tensor>;

struct ProductCase {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> op;
  /// Whether it and both of its gradients are wide and even enough for bfloat16.
  bool takes_pairs = false;
};

std::ostream& operator<<(std::ostream& stream, const ProductCase& c) { return stream << c.name; }

std::vector<ProductCase> product_cases() {
  const auto layer = [](const Tensors& x) { return linear(x[0], x[1]); };
  const auto product = [](const Tensors& x) { return matmul(x[0], x[1]); };
  const auto convolution = [](const ConvOptions& options) {
    return [=](const Tensors& x) { return conv2d(x[0], x[1], {}, options); };
  };
  return {
      {"ManyRows", {{1100, 34}, {70, 34}}, layer, true},
      {"SeveralBlocksOfDepthAndColumns", {{36, 530}, {410, 530}}, layer, true},
      {"SeveralBlocksOfSharedDepth", {{2200, 32}, {1300, 32}}, layer, true},
      {"OddSizes", {{3, 101, 257}, {41, 257}}, layer},
      {"OneRow", {{1, 300}, {130, 300}}, layer},
      {"UnpackedFactor", {{5, 300}, {300, 128}}, product},
      {"Batches", {{3, 100, 40}, {3, 40, 50}}, product, true},
      {"OneFactorForAllBatches", {{3, 60, 40}, {1, 40, 50}}, product, true},
      {"Pointwise", {{2, 40, 9, 21}, {48, 40, 1, 1}}, convolution({}), true},
      {"Strided", {{2, 34, 13, 12}, {40, 34, 3, 3}}, convolution({2, 1}), true},
  };
}

/// The result and both gradients, from operands that `prepare` has seen.
Tensors product_outcome(const ProductCase& c, const std::function<Tensor(const Tensor&)>& prepare) {
  Random random(1);
  Tensors inputs;
  inputs.reserve(c.shapes.size());
  for (const Shape& shape : c.shapes)
    inputs.push_back(prepare(randn(shape, random)).requires_grad_());
  Tape tape;
  const Tensor y = c.op(inputs);
  Tensors all = tape.grad(y, inputs, {.gradient = prepare(randn(y.shape(), random))});
  all.push_back(y.detach());
  return all;
}

class Products : public testing::TestWithParam<ProductCase> {
 protected:
  void TearDown() override {
    set_num_threads(0);
    kernels::use_instruction_set(kernels::instruction_sets().front());
  }

  static void expect_everywhere(const Tensors& exact) {
    const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
    for (const std::string& instruction_set : kernels::instruction_sets()) {
      kernels::use_instruction_set(instruction_set);
      for (const int threads : {1, 2, 16}) {
        SCOPED_TRACE(instruction_set + ", threads: " + std::to_string(threads));
        set_num_threads(threads);
        const Tensors got = product_outcome(GetParam(), std::identity());
        const Tensors again = product_outcome(GetParam(), std::identity());
        for (size_t i = 0; i < got.size(); ++i) {
          EXPECT_VALUES(got[i], exact[i].to(float32), 3e-6 * amax(exact[i].abs()).item());
          EXPECT_VALUES(again[i], got[i], 0);
        }
      }
    }
  }
};

TEST_P(Products, MatchFloat64) {
  expect_everywhere(product_outcome(GetParam(), [](const Tensor& x) { return x.to(float64); }));
}

TEST_P(Products, RoundOnlyTheirFactorsToBfloat16) {
  const Tensors exact = product_outcome(GetParam(), [](const Tensor& x) {
    return (GetParam().takes_pairs ? x.to(bfloat16) : x).to(float64);
  });
  const kernels::Bf16Products rounding;
  expect_everywhere(exact);
}

INSTANTIATE_TEST_SUITE_P(, Products, testing::ValuesIn(product_cases()),
                         testing::PrintToStringParamName());

TEST(Bf16Products, RoundTiesToEvenAndKeepWhatIsNotFinite) {
  const kernels::Bf16Products rounding;
  const Tensor x = zeros({32, 32});
  const uint32_t bits = 0x7FFFFFFF;
  const Tensor given =
      tensor(std::vector<float>{1 + 0x1p-8F, 1 + 0x3p-8F, INFINITY, std::bit_cast<float>(bits)});
  x.select(1, 5).narrow(0, 0, 4).copy_(given);
  const Tensor y = matmul(x, ones({32, 32})).select(1, 0);
  EXPECT_EQ(y[0].item(), 1);
  EXPECT_EQ(y[1].item(), 1 + 0x1p-6);
  EXPECT_EQ(y[2].item(), INFINITY);
  EXPECT_TRUE(std::isnan(y[3].item()));
}

TEST(Bf16Products, LeaveMuonsRoundsInFloat32) {
  const auto stepped = [](bool rounds) {
    Random random(1);
    const Tensor weight = randn({48, 64}, random).requires_grad_();
    weight.set_grad(randn({48, 64}, random));
    const kernels::Bf16Products rounding(rounds);
    optim::Muon({weight}).step();
    return weight.detach();
  };
  EXPECT_VALUES(stepped(true), stepped(false), 0);
}

TEST(Bf16Products, LeaveSpectraAndCodesInFloat32) {
  const Tensor z = randn({2, 512, 40});
  const nn::Codebook codebook({.codebook_size = 256, .codebook_dim = 40});
  const nn::MelSpectrogram mel({.stft = {.n_fft = 254}, .n_mels = 32});
  const Tensor tokens = codebook.nearest(z);
  const Tensor bands = mel(z.flatten());
  const kernels::Bf16Products rounding;
  EXPECT_VALUES(codebook.nearest(z), tokens);
  EXPECT_VALUES(mel(z.flatten()), bands);
}

TEST(Modulation, OfNoChannelsHasEmptyGradients) {
  const Tensor x = randn({64, 5, 0}).requires_grad_();
  const Tensor gate = randn({64, 1, 0}).requires_grad_();
  Tape tape;
  tape.backward(sum(square(x * gate)));
  EXPECT_EQ(gate.grad().shape(), gate.shape());
}

TEST(SymmetricProduct, IsTheWholeProduct) {
  for (const Shape& shape : {Shape{1, 9}, {37, 20}, {150, 700}}) {
    const Tensor x = randn(shape);
    for (const Tensor& a : {x, x.transpose(0, 1).contiguous().transpose(0, 1)}) {
      const Tensor b = a.transpose(0, 1);
      EXPECT_VALUES(Tensor(kernels::symmetric_product(a.array(), b.array())), matmul(a, b), 1e-3);
    }
  }
}

}  // namespace
}  // namespace tapegrad
