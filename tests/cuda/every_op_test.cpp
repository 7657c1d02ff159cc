// Each op's description, with its gradients, against the CPU in float64.

#include <algorithm>
#include <cmath>

#include "cuda/gpu.h"
#include "support/ops/outcome.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::test {
namespace {

/// Squared norms of the error and of the right value, for each result or each gradient in turn.
struct Norms {
  void add(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    errors.resize(std::max(errors.size(), actual.size()));
    values.resize(errors.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_EQ(actual[i].shape(), expected[i].shape());
      const std::vector<double> got = actual[i].to_vector<double>();
      const std::vector<double> wanted = expected[i].to_vector<double>();
      for (size_t j = 0; j < got.size(); ++j) {
        errors[i] += (got[j] - wanted[j]) * (got[j] - wanted[j]);
        values[i] += wanted[j] * wanted[j];
      }
    }
  }

  void expect_within(Dtype dtype, const char* what) const {
    const double tolerance = dtype == float16 ? 5e-3 : 3e-2;
    for (size_t i = 0; i < errors.size(); ++i) {
      EXPECT_LE(std::sqrt(errors[i]), tolerance * std::sqrt(values[i]))
          << what << " " << i << " in " << to_string(dtype);
    }
  }

  std::vector<double> errors;
  std::vector<double> values;
};

class OpOnGpu : public GpuTest, public testing::WithParamInterface<Description> {
 protected:
  /// The wider types are checked element by element. In 16 bits a tensor of one or two elements can
  /// cancel down to its rounding error, so there the norms are taken over all rounds together.
  static void expect_as_on_cpu(Dtype dtype, bool wide, Penalty penalty = Penalty::none) {
    Norms results;
    Norms gradients;
    for (int round = 0; round < GetParam().rounds && !HasFailure(); ++round) {
      Setting setting{.round = round,
                      .wide = wide,
                      .exact_in = is_half(dtype) ? dtype : float32,
                      .penalty = penalty};
      const Outcome expected = run(GetParam(), setting);
      setting.dtype = dtype;
      setting.device = cuda;
      setting.arrangement = static_cast<Arrangement>((round + static_cast<int>(dtype)) % 4);
      const Outcome actual = run(GetParam(), setting);
      if (is_half(dtype)) {
        results.add(actual.results, expected.results);
        gradients.add(actual.gradients, expected.gradients);
      } else {
        const std::string found = difference(actual, expected, dtype == float32 ? 1e-4 : 1e-11);
        EXPECT_TRUE(found.empty()) << found << "\n" << describe(GetParam(), setting);
      }
    }
    results.expect_within(dtype, "result");
    gradients.expect_within(dtype, "gradient");
  }

  static void expect_as_on_cpu(std::initializer_list<Dtype> dtypes, bool wide) {
    for (const Dtype dtype : dtypes) expect_as_on_cpu(dtype, wide);
  }
};

TEST_P(OpOnGpu, MatchesTheCpuOnThePlainKernels) {
  const kernels::PortableOnly portable;
  expect_as_on_cpu({float32, float64, bfloat16, float16}, false);
}

TEST_P(OpOnGpu, MatchesTheCpuThroughTheLibraries) {
  expect_as_on_cpu({float32, bfloat16, float16}, false);
}

TEST_P(OpOnGpu, MatchesTheCpuOnWideShapes) { expect_as_on_cpu({float32, bfloat16}, true); }

TEST_P(OpOnGpu, MatchesTheCpuToTheSecondOrder) {
  for (const Dtype dtype : {float32, float16}) expect_as_on_cpu(dtype, false, Penalty::each_alone);
}

INSTANTIATE_TEST_SUITE_P(, OpOnGpu, testing::ValuesIn(all_ops()),
                         [](const auto& info) { return identifier(info.param); });

}  // namespace
}  // namespace tapegrad::test
