// Shapes that reach each tuned convolution algorithm and each way of sharing it between threads.

#include <gtest/gtest.h>

#include <string>

#include "support/memory_reuse.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad {
namespace {

struct Case {
  std::string name;
  Shape x;
  Shape weight;
  ConvOptions options = {};
  bool upsamples = false;
};

std::ostream& operator<<(std::ostream& stream, const Case& shapes) { return stream << shapes.name; }

std::vector<Case> cases() {
  return {
      {"Winograd2dPartialTiles", {2, 24, 13, 10}, {40, 24, 3, 3}, {.padding = 1}},
      {"Winograd2dSeveralBlocks", {1, 16, 45, 44}, {16, 16, 3, 3}},
      {"Winograd2dDilated", {1, 32, 17, 22}, {32, 32, 3, 3}, {.padding = 2, .dilation = {2, 3}}},
      {"Winograd2dSharedChannels", {1, 64, 8, 8}, {72, 64, 3, 3}, {.padding = 1}},
      {"Winograd2dFewTiles", {3, 70, 4, 7}, {75, 70, 3, 3}, {.padding = 1}},
      {"Winograd2dManyTasks", {5, 16, 62, 60}, {24, 16, 3, 3}, {.padding = 1}},
      {"Winograd1dFewTiles", {1, 80, 100}, {72, 80, 7}, {.padding = 3}},
      {"PointwiseManyTasks", {3, 20, 50, 41}, {28, 20, 1, 1}},
      {"Winograd1dDilated", {2, 64, 75}, {80, 64, 3}, {.padding = 8, .dilation = 8}},
      {"Winograd1dOnePiece", {1, 64, 150}, {64, 64, 4}, {.padding = 1}},
      {"Winograd1dPartialPiece", {1, 48, 170}, {48, 48, 7}, {.padding = 9, .dilation = 3}},
      {"Winograd1dPhases", {1, 32, 300}, {48, 32, 16}, {.stride = 2, .padding = 7}},
      {"UpsampledPartialTiles", {3, 20, 7, 5}, {28, 20, 3, 3}, {}, true},
      {"UpsampledFewTiles", {2, 64, 3, 6}, {72, 64, 3, 3}, {}, true},
      {"UpsampledSeveralBlocks", {2, 16, 24, 23}, {16, 16, 3, 3}, {}, true},
      {"ThreeInputs", {2, 3, 11, 12}, {20, 3, 3, 3}, {.stride = 2, .padding = 1}},
      {"ThreeOutputs", {2, 20, 11, 12}, {3, 20, 3, 3}, {.padding = 1}},
      {"Depthwise", {2, 19, 11, 12}, {19, 1, 3, 3}, {.padding = 1, .groups = 19}},
      {"PhasesWithoutTaps", {2, 10, 13, 9}, {12, 5, 2, 1}, {.stride = 3, .groups = 2}},
  };
}

/// The result and all gradients.
std::vector<Tensor> outcome(const Case& shapes) {
  Random random(1);
  const Tensor x = randn(shapes.x, random).requires_grad_();
  const Tensor weight = randn(shapes.weight, random).requires_grad_();
  const Tensor bias = randn({shapes.weight[0]}, random).requires_grad_();
  Tape tape;
  const Tensor y = shapes.upsamples
                       ? upsample_conv2d(x, weight, bias)
                       : (x.dim() == 3 ? conv1d : conv2d)(x, weight, bias, shapes.options);
  std::vector<Tensor> all = tape.grad(y, {x, weight, bias}, {.gradient = randn(y.shape(), random)});
  all.push_back(y.detach());
  return all;
}

class ConvAlgorithm : public testing::TestWithParam<Case> {
  void TearDown() override {
    set_num_threads(0);
    kernels::use_instruction_set(kernels::instruction_sets().front());
  }
};

TEST_P(ConvAlgorithm, MatchesPortable) {
  const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
  const std::vector<Tensor> expected = [] {
    const kernels::PortableOnly portable;
    return outcome(GetParam());
  }();
  for (const std::string& instruction_set : kernels::instruction_sets()) {
    kernels::use_instruction_set(instruction_set);
    for (const int threads : {1, 4, 16}) {
      SCOPED_TRACE(instruction_set + ", threads: " + std::to_string(threads));
      set_num_threads(threads);
      const std::vector<Tensor> got = outcome(GetParam());
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_VALUES(got[i], expected[i], 3e-5 * amax(expected[i].abs()).item());
      }
    }
  }
}

TEST_P(ConvAlgorithm, GivesTheSameBitsWhicheverThreadTakesATask) {
  set_num_threads(4);
  const std::vector<Tensor> first = outcome(GetParam());
  for (int run = 0; run < 3; ++run) {
    const std::vector<Tensor> again = outcome(GetParam());
    for (size_t i = 0; i < first.size(); ++i) EXPECT_VALUES(again[i], first[i], 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, ConvAlgorithm, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tapegrad
