// The tuned transforms and row norms, at sizes that fill several vectors and leave a part of one.

#include <gtest/gtest.h>

#include <functional>

#include "support/memory_reuse.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad {
namespace {

class SpectralKernels : public testing::Test {
 protected:
  using Op = std::function<Tensor(const std::vector<Tensor>&)>;

  /// Compares the result and all gradients with those in float64, which no tuned kernel takes.
  static void expect_right(const Op& op, const std::vector<Tensor>& inputs) {
    const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
    const std::vector<Tensor> expected = results(op, inputs, float64);
    for (const std::string& instruction_set : kernels::instruction_sets()) {
      SCOPED_TRACE(instruction_set);
      kernels::use_instruction_set(instruction_set);
      const std::vector<Tensor> got = results(op, inputs, float32);
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_VALUES(got[i], expected[i], 2e-5 * amax(abs(expected[i])).item());
      }
    }
  }

  Random random{1};

 private:
  static std::vector<Tensor> results(const Op& op, std::vector<Tensor> inputs, Dtype dtype) {
    for (Tensor& x : inputs) x = x.to(dtype).detach().requires_grad_();
    Tape tape;
    const Tensor y = op(inputs);
    Random random(2);
    std::vector<Tensor> all =
        tape.grad(y, inputs, {.gradient = randn(y.shape(), random).to(dtype)});
    all.push_back(y.detach());
    for (Tensor& x : all) x = x.to(float32);
    return all;
  }

  void SetUp() override { set_num_threads(3); }
  void TearDown() override {
    set_num_threads(0);
    kernels::use_instruction_set(kernels::instruction_sets().front());
  }
};

TEST_F(SpectralKernels, TransformEachPowerOfTwo) {
  for (int64_t n = 2; n <= 16384; n *= 2) {
    SCOPED_TRACE(n);
    const int64_t rows = n <= 1024 ? 37 : 3;
    expect_right([](const auto& x) { return rfft(x[0]); }, {randn({rows, n}, random)});
    expect_right([](const auto& x) { return irfft(x[0]); },
                 {randn({rows, (n / 2) + 1, 2}, random)});
  }
}

TEST_F(SpectralKernels, CutFramesAndAddThemUp) {
  for (const PadMode mode : {PadMode::reflect, PadMode::constant}) {
    for (const auto& [n_fft, hop] : {std::pair{64, 16}, {128, 37}, {30, 7}}) {
      SCOPED_TRACE(n_fft);
      const StftOptions options = {.n_fft = n_fft, .hop = hop, .pad_mode = mode};
      const Tensor sound = randn({2, 4500}, random);
      expect_right([&](const auto& x) { return stft(x[0], options); }, {sound});
      expect_right([&](const auto& x) { return istft(x[0], options); }, {stft(sound, options)});
      expect_right([&](const auto& x) { return square(stft_magnitude(x[0], options)); }, {sound});
    }
  }
}

TEST_F(SpectralKernels, MeasureTheLoudestAndTheFaintestSounds) {
  const Tensor sound = randn({300}, random);
  const Tensor usual = stft_magnitude(sound, {.n_fft = 32});
  for (const double scale : {0x1p-100, 0x1p100}) {
    EXPECT_VALUES(stft_magnitude(scale * sound, {.n_fft = 32}) / scale, usual, 1e-5);
  }
}

TEST_F(SpectralKernels, NormaliseRowsOfAnyWidth) {
  for (const int64_t width : {3, 16, 45, 192}) {
    SCOPED_TRACE(width);
    const std::vector inputs = {10 + randn({3, 70, width}, random), randn({width}, random),
                                randn({width}, random)};
    if (width > 3) expect_right([](const auto& x) { return layer_norm(x[0], x[1], x[2]); }, inputs);
    expect_right([](const auto& x) { return rms_norm(x[0], x[1]) + x[2]; }, inputs);
  }
  expect_right([](const auto& x) { return layer_norm(x[0]); }, {1e25 * randn({2, 40}, random)});
}

}  // namespace
}  // namespace tapegrad
