// best_device() decides once in a process, so each case starts one.

#include <cstdlib>

#include "cuda/gpu.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::test {
namespace {

class BestDevice : public GpuTest {
 protected:
  BestDevice() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Exits with 0 if `expected` is chosen, and the caller's tape and draws are left alone.
  [[noreturn]] static void choose(const char* libraries, Device expected) {
    setenv("SIMULATED_GPU_LIBRARIES", libraries, 1);
    set_warning_handler({});
    manual_seed(7);
    const Tape tape;
    const bool is_right = train::choose_device() == expected && best_device() == expected &&
                          train::choose_device(cuda) == cuda;
    const Draw next = default_random().peek();
    std::_Exit(is_right && tape.size() == 0 && next.seed == 7 && next.number == 0 ? 0 : 1);
  }
};

TEST_F(BestDevice, IsAGpuThatAgreesWithTheCpu) {
  EXPECT_EXIT(choose("", cuda), testing::ExitedWithCode(0), "");
}

TEST_F(BestDevice, IsTheCpuWithAWarningIfTheGpuMiscalculatesOrFails) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator can be made faulty";
  EXPECT_EXIT(choose("skew-products", cpu), testing::ExitedWithCode(0),
              "CPU is used: its products");
  EXPECT_EXIT(choose("skew-gradients", cpu), testing::ExitedWithCode(0), "its gradients differ");
  EXPECT_EXIT(choose("fail", cpu), testing::ExitedWithCode(0), "warning: .*CPU is used: .*cuDNN");
}

}  // namespace
}  // namespace tapegrad::test
