// A tuned kernel that gives way to the portable one is still right, so no other test notices.

#include <gmock/gmock.h>

#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "kernels/slots/attention.h"
#include "kernels/slots/conv.h"
#include "kernels/slots/copy.h"
#include "kernels/slots/elementwise.h"
#include "kernels/slots/group_norm.h"
#include "kernels/slots/index.h"
#include "kernels/slots/matmul.h"
#include "kernels/slots/norm.h"
#include "kernels/slots/optimizer.h"
#include "kernels/slots/recurrent.h"
#include "kernels/slots/reduce.h"
#include "kernels/slots/resample.h"
#include "kernels/slots/resblock.h"
#include "kernels/slots/snake.h"
#include "kernels/slots/stft.h"
#include "kernels/slots/sum.h"
#include "kernels/slots/upsample_conv.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/nn/audio/losses.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/models/dit.h"
#include "tapegrad/nn/models/spectral_codec.h"
#include "tapegrad/nn/models/spectral_vocoder.h"
#include "tapegrad/nn/models/unet2d.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad {
namespace {

using testing::IsEmpty;

/// The calls that a tuned kernel must take. Other types, such as indices, are not its work.
struct Duty {
  bool covers(const Array& first, const auto&... rest) const {
    return first.numel() >= least_elements && has_dtype(first) && (has_dtype(rest) && ...);
  }
  bool has_dtype(const Array& x) const { return !x || x.dtype() == dtype; }
  bool has_dtype(const auto& /*other*/) const { return true; }

  Dtype dtype = float32;
  int64_t least_elements = 0;
  /// It is for some layouts only, and need just run once.
  bool is_optional = false;
};

/// Stands in the slot of each tuned kernel, and notes what that answers. An empty slot gives way.
class TunedKernels : public testing::Test {
 protected:
  void SetUp() override {
    set_num_threads(2);  // The shapes of partial sums depend on it.
    // These leave single values and odd strides to the portable kernel, as in a thin filter.
    const Duty large = {.least_elements = 4096};
    const Duty step = {.dtype = float64};
#define WATCH(name, duty) watch<kernels::slots::name>(#name, duty)
    const Duty optional = {.is_optional = true};
    WATCH(addcmul, {});
    WATCH(attention, {});
    WATCH(attention_backward, {});
    WATCH(batch_norm, {});
    WATCH(batch_norm_backward, {});
    WATCH(cell_step, {});
    WATCH(conv_forward, {});
    WATCH(conv_input_gradient, {});
    WATCH(conv_weight_gradient, {});
    WATCH(conv_with_epilogue, optional);
    WATCH(copy, large);
    WATCH(elementwise, {});
    WATCH(elementwise_gradients, {});
    WATCH(fill, large);
    WATCH(find_max, optional);
    WATCH(flip, {});
    WATCH(gather, optional);
    WATCH(gather_backward, optional);
    WATCH(gradient_norm, step);
    WATCH(group_moments, {});
    WATCH(group_normalize, {});
    WATCH(group_normalize_backward, {});
    WATCH(irfft, {});
    WATCH(linear, {});
    WATCH(magnitude, {});
    WATCH(magnitude_backward, {});
    WATCH(matmul, {});
    WATCH(modulation_gradients, optional);
    WATCH(normalize, {});
    WATCH(normalize_backward, {});
    WATCH(normalized_conv_forward, {});
    WATCH(normalized_conv_weight_gradient, {});
    WATCH(repeat_2x, {});
    WATCH(resample, {});
    WATCH(resample_backward, {});
    WATCH(rfft, {});
    WATCH(snake, {});
    WATCH(snake_backward, {});
    WATCH(softmax, {});
    WATCH(softmax_backward, {});
    WATCH(split_frames, {});
    WATCH(sum_2x, {});
    WATCH(sum_to, large);
    WATCH(symmetric_matmul, {});
    WATCH(update_parameters, step);
    WATCH(upsample_conv_forward, {});
    WATCH(upsample_conv_input_gradient, {});
    WATCH(upsample_conv_weight_gradient, {});
    WATCH(where, optional);
#undef WATCH
  }

  void TearDown() override {
    for (const auto& restore : restores_) restore();
    set_num_threads(0);
  }

  static void train(const std::vector<Tensor>& parameters, const std::function<Tensor()>& loss) {
    optim::AdamW optimizer(parameters, {}, {.max_grad_norm = 1});
    Tape tape;
    tape.backward(loss());
    optimizer.step();
  }

  std::set<std::string> never_ran;
  /// Each kernel's name, with the first argument of a call that it declined.
  std::set<std::string> gave_way;

 private:
  template <auto& slot>
  void watch(const std::string& name, const Duty& calls) {
    // A slot holds a plain function, which can capture nothing.
    static const auto original = slot;
    static const Duty duty = calls;
    static std::function<void(bool, const Array&)> note;
    note = [this, name](bool ran, const Array& first) {
      const std::scoped_lock lock(mutex_);
      if (ran) {
        never_ran.erase(name);
      } else {
        gave_way.insert(text("{} on {}", name, first));
      }
    };
    slot.set_tuned(cpu, [](const Array& first, const auto&... rest) {
      const bool ran = original.try_tuned(first, rest...);
      if (duty.is_optional ? ran : duty.covers(first, rest...)) note(ran, first);
      return ran;
    });
    never_ran.insert(name);
    restores_.emplace_back([] { slot = original; });
  }

  std::mutex mutex_;
  std::vector<std::function<void()>> restores_;
};

TEST_F(TunedKernels, TakeAllTheirWorkInAStepOfAUNet) {
  const nn::UNet2d model({.block_out_channels = {32, 64}, .layers_per_block = 1});
  const Tensor x = randn({4, 3, 16, 16});
  train(model.parameters(), [&] { return mse_loss(model(x, arange(4)), x); });
  EXPECT_THAT(gave_way, IsEmpty());
  // These have no portable version: without them, the same work is done in several passes.
  for (const char* fused :
       {"normalized_conv_forward", "normalized_conv_weight_gradient", "upsample_conv_forward",
        "upsample_conv_input_gradient", "upsample_conv_weight_gradient"}) {
    EXPECT_FALSE(never_ran.contains(fused)) << fused;
  }
}

TEST_F(TunedKernels, TakeAllTheirWorkInAStepOfADiT) {
  const nn::DiT model({.sample_size = 16, .num_layers = 1, .num_attention_heads = 2});
  const Tensor x = randn({4, model.config().in_channels, 16, 16});
  train(model.parameters(), [&] { return mean(square(model(x, arange(4), arange(4) * 0))); });
  EXPECT_THAT(gave_way, IsEmpty());
  EXPECT_FALSE(never_ran.contains("modulation_gradients"));
}

TEST_F(TunedKernels, TakeAllTheirWorkInAStepOfDiffWave) {
  const nn::DiffWave model({.residual_layers = 3});
  const Tensor wave = randn({2, 1, 8 * model.config().hop()});
  const Tensor mel = randn({2, model.config().n_mels, 8});
  train(model.parameters(), [&] { return mse_loss(model(wave, arange(2), mel), wave); });
  EXPECT_THAT(gave_way, IsEmpty());
}

TEST_F(TunedKernels, TakeAllTheirWorkInAStepOfACodec) {
  const nn::Codec model;
  const Tensor wave = 0.1 * randn({2, 1, 1024});
  train(model.parameters(), [&] {
    const nn::Quantized result = model(wave);
    return result.loss + l1_loss(result.output, wave) +
           nn::stft_loss(result.output, wave, model.config().stft_sizes);
  });
  EXPECT_THAT(gave_way, IsEmpty());
}

TEST_F(TunedKernels, TakeAllTheirWorkInAStepOfTheSpectralModels) {
  const nn::SpectralVocoder vocoder({.blocks = 1});
  const nn::SpectralCodec codec({.encoder_blocks = 1, .blocks = 1});
  const Tensor waves = 0.1 * randn({2, 4096});
  const nn::Spectra real = nn::Spectra::of(waves, 128);
  gave_way.clear();  // It has copied the real and the imaginary parts, whose strides are odd.
  const auto loss = [&](const nn::Spectra& made) {
    return nn::loudness_loss(made, real) + nn::phase_loss(made, real);
  };
  train(vocoder.parameters(), [&] { return loss(vocoder(nn::LogMel({16000, 1024, 256})(waves))); });
  train(codec.parameters(), [&] { return loss(codec(real).spectra); });
  EXPECT_THAT(gave_way, IsEmpty());
}

TEST_F(TunedKernels, EachRunsForItsOp) {
  const nn::Sequential layers(nn::Conv2d(32, 32, 3, {.padding = 1}), nn::BatchNorm2d(32),
                              nn::ResBlock(32, 32), nn::AttentionBlock(32), nn::Upsample2d(32),
                              nn::Upsample(2), nn::AvgPool2d(6), nn::Flatten(2), nn::Snake(32),
                              nn::weight_norm(nn::Conv1d(32, 32, 1)), nn::Linear(100, 16));
  nn::LSTM lstm(16, 5);
  lstm.freeze();
  const Tensor table = randn({64, 96}).requires_grad_();
  optim::Muon muon({table});
  train({table}, [&] {
    const Tensor rows = embedding(argmax(table, 1).view({4, 16}) * 0, flip(table, 0));
    const Tensor modulated = addcmul(rows, rows, mean(rows, 1, true));
    return mean(where(rows > 0, softmax(modulated, 2), 0));
  });
  muon.step();
  const Tensor x = randn({2, 32, 16, 16});
  train(layers.parameters(), [&] {
    const Tensor y = lstm(layers(x)).output;
    return mean(y * tanh(y)) + mean(square(stft_magnitude(y.flatten(1), {.n_fft = 16})));
  });
  EXPECT_THAT(gave_way, IsEmpty());
  EXPECT_THAT(never_ran, IsEmpty());
}

/// Which of a convolution's three kernels use Winograd's algorithm. On small whole numbers the
/// direct one is exact, while Winograd's transforms divide, and so round.
std::vector<std::string> done_by_winograd(const Shape& input, const Shape& filters,
                                          const ConvOptions& options) {
  Random random(1);
  const auto whole = [&](const Shape& shape) { return randint(-8, 9, shape, random).to(float32); };
  const Tensor x = whole(input).requires_grad_();
  const Tensor weight = whole(filters).requires_grad_();
  Tape tape;
  const Tensor y = (x.dim() == 3 ? conv1d : conv2d)(x, weight, {}, options);
  tape.backward(y, {.gradient = whole(y.shape())});
  std::vector<std::string> rounded;
  for (const auto& [name, result] :
       {std::pair{"y", y.detach()}, {"dx", x.grad()}, {"dweight", weight.grad()}}) {
    if (!equal(result, result.to(int64).to(float32))) rounded.emplace_back(name);
  }
  return rounded;
}

TEST(Winograd, TakesTheWideConvolutionsOfTheModels) {
  const auto all = testing::ElementsAre("y", "dx", "dweight");
  EXPECT_THAT(done_by_winograd({4, 32, 28, 28}, {32, 32, 3, 3}, {.padding = 1}), all);
  EXPECT_THAT(done_by_winograd({4, 128, 8, 8}, {128, 128, 3, 3}, {.padding = 1}), all);
  EXPECT_THAT(done_by_winograd({2, 64, 512}, {128, 64, 3}, {.padding = 8, .dilation = 8}), all);
  EXPECT_THAT(done_by_winograd({2, 64, 512}, {64, 64, 7}, {.padding = 9, .dilation = 3}), all);
}

TEST(Winograd, LeavesThinAndPointwiseConvolutionsToTheDirectAlgorithm) {
  EXPECT_THAT(done_by_winograd({4, 3, 28, 28}, {32, 3, 3, 3}, {.padding = 1}), IsEmpty());
  EXPECT_THAT(done_by_winograd({4, 64, 8, 8}, {64, 64, 1, 1}, {}), IsEmpty());
}

}  // namespace
}  // namespace tapegrad
