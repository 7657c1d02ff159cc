#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/core/error.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/core/memory.h"

namespace tapegrad::test {

inline constexpr TensorOptions there = {.device = cuda};

/// Skips without a `cuda` device. A warning that the test does not take fails it, so that neither a
/// library's refusal nor a graph that is given up goes unseen.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    before_ = set_warning_handler([this](std::string_view text) { warnings_.emplace_back(text); });
    if (!cuda_available()) GTEST_SKIP() << "there is no GPU";
    // Either way a new array holds NaN, rather than the right result of an earlier run.
    set_memory_reuse(is_simulated() ? MemoryReuse::none : MemoryReuse::fill_with_nan);
  }

  void TearDown() override {
    set_warning_handler(before_);
    for (const std::string& warning : warnings_) ADD_FAILURE() << "warning: " << warning;
  }

  static bool is_simulated() { return device_name(cuda).find("not a GPU") != std::string::npos; }

  /// Removes the warnings that hold `phrase`, and counts them.
  size_t take_warnings(std::string_view phrase) {
    return std::erase_if(
        warnings_, [&](const std::string& text) { return text.find(phrase) != std::string::npos; });
  }

 private:
  std::vector<std::string> warnings_;
  WarningHandler before_;
};

}  // namespace tapegrad::test
