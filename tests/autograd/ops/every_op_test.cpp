// The checks that each op's description drives. accumulation_test.cpp has one more.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "support/memory_reuse.h"
#include "support/ops/outcome.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::test {
namespace {

// As the conformance cases allow float32.
constexpr double float32_tolerance = 1e-4;

using DifferentiableOp = testing::TestWithParam<Description>;

Tensor joined_floats(const Results& results) {
  std::vector<Tensor> parts;
  for (const Tensor& y : results) {
    if (is_floating(y.dtype())) parts.push_back(y.reshape({y.numel()}));
  }
  return parts.size() == 1 ? results[0] : cat(parts);
}

TEST_P(DifferentiableOp, MatchesFiniteDifferencesToTheSecondOrder) {
  const ReuseMode poisoned(MemoryReuse::fill_with_nan);
  for (int round = 0; round < GetParam().rounds; ++round) {
    const Setting setting{.round = round};
    Source in(setting);
    const auto function = [&] {
      in.rewind();
      return joined_floats(GetParam().call(in));
    };
    function();
    std::vector<Tensor> inputs;
    for (const Leaf& leaf : in.leaves()) inputs.push_back(leaf.tensor);
    const GradcheckResult check =
        gradcheck(function, inputs, {.atol = 1e-7, .rtol = 1e-6, .order = 2});
    ASSERT_TRUE(check.ok) << check.message << "\n" << describe(GetParam(), setting);
  }
}

TEST_P(DifferentiableOp, GivesTheSameSecondOrderForEachInputAloneInFloat32) {
  const ReuseMode poisoned(MemoryReuse::fill_with_nan);
  for (int round = 0; round < GetParam().rounds; ++round) {
    Setting setting{.round = round, .penalty = Penalty::together};
    const Outcome expected = run(GetParam(), setting);
    setting.dtype = float32;
    setting.arrangement = static_cast<Arrangement>(round % 4);
    setting.penalty = Penalty::each_alone;
    ASSERT_EQ(difference(run(GetParam(), setting), expected, float32_tolerance), "")
        << describe(GetParam(), setting);
  }
}

class EveryOp : public testing::TestWithParam<Description> {
 public:
  ~EveryOp() override {
    kernels::use_instruction_set(kernels::instruction_sets()[0]);
    set_num_threads(0);
  }

 protected:
  static Outcome on_portable(const Setting& setting) {
    const kernels::PortableOnly portable;
    return run(GetParam(), setting);
  }

  static void expect(const Outcome& actual, const Outcome& expected, const Setting& setting) {
    const double tolerance = setting.dtype == float64 ? 1e-11 : float32_tolerance;
    const std::string found = difference(actual, expected, tolerance);
    EXPECT_TRUE(found.empty()) << found << "\n"
                               << describe(GetParam(), setting) << "\n"
                               << kernels::instruction_set() << ", " << num_threads() << " threads";
  }

 private:
  ReuseMode poisoned_{MemoryReuse::fill_with_nan};
};

TEST_P(EveryOp, IgnoresMemoryOrder) {
  using enum Arrangement;
  for (int round = 0; round < GetParam().rounds && !HasFailure(); ++round) {
    const Outcome expected = on_portable({.round = round});
    for (const Arrangement arrangement : {row_major, channels_last, reversed, strided}) {
      for (const Dtype dtype : {float64, float32}) {
        const Setting setting{.round = round, .dtype = dtype, .arrangement = arrangement};
        expect(on_portable(setting), expected, setting);
        expect(run(GetParam(), setting), expected, setting);
      }
    }
  }
}

TEST_P(EveryOp, TunedMatchesPortable) {
  using enum Arrangement;
  for (int round = 0; round < GetParam().rounds && !HasFailure(); ++round) {
    const Outcome expected = on_portable({.round = round, .wide = true});
    const auto check = [&](const std::string& instructions, int threads, Arrangement arrangement) {
      kernels::use_instruction_set(instructions);
      set_num_threads(threads);
      const Setting setting{
          .round = round, .wide = true, .dtype = float32, .arrangement = arrangement};
      expect(run(GetParam(), setting), expected, setting);
    };
    const std::vector<std::string> sets = kernels::instruction_sets();
    check(sets[0], 16, channels_last);
    check(sets[0], 3, round % 2 == 0 ? row_major : strided);
    for (const std::string& instructions : sets) check(instructions, 1, channels_last);
  }
}

std::string test_name(const testing::TestParamInfo<Description>& info) {
  return identifier(info.param);
}

INSTANTIATE_TEST_SUITE_P(, DifferentiableOp, testing::ValuesIn(differentiable_ops()), test_name);
INSTANTIATE_TEST_SUITE_P(, EveryOp, testing::ValuesIn(all_ops()), test_name);

/// Adds the functions of a header that return tensors by value.
void add_declared(const std::filesystem::path& header, std::set<std::string>& names) {
  std::ifstream file(header);
  for (std::string line; std::getline(file, line);) {
    const std::string start = line.substr(0, line.find('('));
    const size_t gap = start.rfind(' ');
    if (start == line || gap == std::string::npos || start.find("//") != std::string::npos)
      continue;
    const std::string type = start.substr(0, gap);
    if (type.ends_with("Tensor>") || type.ends_with("Pieces") || type == "Sorted" ||
        type.starts_with("Recurrence<") ||
        (type.ends_with("Tensor") && !type.ends_with("const Tensor"))) {
      names.insert(start.substr(gap + 1));
    }
  }
}

TEST(Descriptions, CoverEveryPublicOp) {
  const std::filesystem::path folder = TAPEGRAD_SOURCE_DIR "/include/tapegrad/autograd";
  std::set<std::string> declared;
  add_declared(folder / "tensor.h", declared);
  for (const auto& header : std::filesystem::directory_iterator(folder / "ops")) {
    add_declared(header, declared);
  }
  for (const Description& op : all_ops()) {
    EXPECT_EQ(declared.erase(op.name), 1) << op.name << " is described twice, or is no public op";
  }
  EXPECT_EQ(declared, (std::set<std::string>{"grad", "requires_grad_"}))
      << "All but these two need a description in tests/support/ops/.";
}

}  // namespace
}  // namespace tapegrad::test
