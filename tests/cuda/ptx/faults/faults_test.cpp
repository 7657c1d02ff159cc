// The interpreter is only worth what it catches.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "cuda/ptx/machine.h"
#include "io/file.h"
#include "support/errors.h"

namespace tapegrad::test {
namespace {

/// What one block of 64 threads makes of the numbers 0 to 63.
std::array<float, 64> run(const char* name, int argument, bool backwards = false) {
  static ptx::Module module(io::read_file(FAULTY_KERNELS).data());
  alignas(16) std::array<float, 64> x{};
  std::iota(x.begin(), x.end(), 0.0F);
  const auto address = reinterpret_cast<uintptr_t>(x.data());
  const auto bytes_of = [](const auto& value) {
    const std::span bytes = std::as_bytes(std::span(&value, 1));
    return std::vector(bytes.begin(), bytes.end());
  };
  ptx::run(module.kernel(name),
           {.threads = 64,
            .arguments = {bytes_of(address), bytes_of(argument)},
            .allocation = [&](uint64_t) { return ptx::Region{address, address + sizeof x}; },
            .backwards = backwards});
  return x;
}

TEST(Interpreter, ShowsAMissingBarrierInOneOfTheTwoOrders) {
  for (const bool backwards : {false, true}) EXPECT_EQ(run("pass_on", 1, backwards)[37], 5);
  EXPECT_EQ(run("pass_on", 0, false)[37], 5);
  EXPECT_TRUE(std::isnan(run("pass_on", 0, true)[37]));
}

TEST(Interpreter, CatchesAnIndexThatIsOffByOne) {
  EXPECT_EQ(run("shifted", 0)[63], 0);
  for (const int shift : {-1, 1})
    EXPECT_ERROR(run("shifted", shift), "writes 4 bytes", "outside of any allocation");
  EXPECT_EQ(run("shifted_in_shared", 0)[0], 63);
  EXPECT_ERROR(run("shifted_in_shared", 1), "outside of the shared variables");
}

TEST(Interpreter, CatchesAMisalignedAccess) {
  EXPECT_EQ(run("wide", 4)[7], 0);
  EXPECT_ERROR(run("wide", 2), "16 bytes", "misaligned");
}

TEST(Interpreter, CatchesAShuffleThatSomeThreadsMiss) {
  EXPECT_EQ(run("shuffle", 32)[4], 5);
  EXPECT_ERROR(run("shuffle", 31), "only some of a warp's threads reach shfl");
}

TEST(Interpreter, FailsOnAnInstructionThatItDoesNotKnow) {
  EXPECT_ERROR(run("atomic", 1), "atom.global.add.f32 is unknown");
}

}  // namespace
}  // namespace tapegrad::test
