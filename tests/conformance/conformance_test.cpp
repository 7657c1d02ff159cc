// The conformance program must be able to fail.

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cmath>
#include <cstdlib>

#include "core/check.h"
#include "io/arrays/hdf5.h"
#include "io/file.h"
#include "support/scratch.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad {
namespace {

class Conformance : public testing::Test {
 protected:
  /// A case for the input (3), with the result and the gradient that it is to give.
  void add(const std::string& group, const Tensor& y, double dx, const std::string& args = "{}") {
    file_.write(group + "/in/x", tensor({3}).array());
    file_.write(group + "/grad_out/0", tensor({10}).array());
    file_.set_text_attribute(group, "args", args);
    for (const auto& [name, values] : {std::pair{"/out/0", y}, {"/grad/x", tensor({dx})}}) {
      file_.write(group + name, values.array());
      file_.set_number_attribute(group + name, "atol", 0.01);
    }
  }

  void add_refusal(const std::string& group, const std::string& args) {
    add(group, tensor({1}), 0, args);
    file_.set_text_attribute(group, "error", "a bad argument");
  }

  /// What the program prints, and then its exit status.
  std::string run(const std::string& options = "") {
    if (!std::exchange(written_, true)) file_.commit();
    const int status = std::system(text("'{}' '{}' {} > '{}' 2>&1", TAPEGRAD_CONFORMANCE,
                                        folder_ / "cases.h5", options, folder_ / "out")
                                       .c_str());
    return text("{}status {}", io::read_file(folder_ / "out"), WEXITSTATUS(status));
  }

 private:
  test::Scratch folder_;
  io::Hdf5Writer file_{folder_ / "cases.h5"};
  bool written_ = false;
};

TEST_F(Conformance, PassesRightCasesAndRunsOnlyTheOpsAsked) {
  add("square/000", tensor({9.005}), 60);
  add_refusal("softmax/000", R"({"dim": 4})");
  add("neg/000", tensor({3}), 0);
  EXPECT_EQ(run("--ops square,softmax"), "2 passed, 0 failed\nstatus 0");
  EXPECT_EQ(run("--ops square,exp"),
            "FAILED exp: the file has no cases of this op\n1 passed, 1 failed\nstatus 1");
  EXPECT_TRUE(run("--device tpu").ends_with("status 2"));
}

TEST_F(Conformance, FailsEachKindOfWrongCase) {
  add("square/000", tensor({9.02}), 60);
  add("square/001", tensor({9}), 6);
  add("square/002", tensor({NAN}), 60);
  add("square/003", tensor({9}, {1, 1}), 60);
  add("square/004", tensor({9}), 60, R"({"power": 2})");
  add("cube/000", tensor({27}), 270);
  add_refusal("softmax/000", R"({"dim": 0})");
  add_refusal("softmax/001", "{}");
  EXPECT_EQ(run(), R"(FAILED cube/000: unknown op
FAILED softmax/000: it must throw tapegrad::Error, but did not
FAILED softmax/001: the case has no argument dim
FAILED square/000: element 0 of out/0 (1) is 9 instead of 9.02, and atol is 0.01
FAILED square/001: element 0 of grad/x (1) is 60 instead of 6, and atol is 0.01
FAILED square/002: element 0 of out/0 (1) is 9 instead of nan, and atol is 0.01
FAILED square/003: out/0 is float32 (1) instead of float32 (1, 1)
FAILED square/004: the op takes no power
0 passed, 8 failed
status 1)");
}

}  // namespace
}  // namespace tapegrad
