#include "core/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tapegrad {
namespace {

template <class Half>
float value_of(int bits) {
  return same_bits<Half>(static_cast<uint16_t>(bits));
}

/// Each finite number converts back exactly, and between two of them rounding goes to the nearer,
/// or in a tie to the even one.
template <class Half>
void expect_exact_rounding(int infinity) {
  for (int bits = 0; bits < infinity - 1; ++bits) {
    const float low = value_of<Half>(bits);
    const float high = value_of<Half>(bits + 1);
    const float middle = low + ((high - low) / 2);
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(-low).bits, bits | 0x8000);
    ASSERT_EQ(value_of<Half>(bits | 0x8000), -low);
    ASSERT_EQ(Half(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + (bits % 2));
    ASSERT_EQ(Half(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(Half(INFINITY).bits, infinity);
  EXPECT_EQ(value_of<Half>(infinity), INFINITY);
  for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(Half(same_bits<float>(nan)))));
  }
}

TEST(Half, Float16RoundsToNearestEven) {
  expect_exact_rounding<Float16>(0x7C00);
  EXPECT_EQ(value_of<Float16>(0x3C00), 1);
  EXPECT_EQ(value_of<Float16>(0x0001), 0x1p-24F);
  EXPECT_EQ(value_of<Float16>(0x0400), 0x1p-14F);
  EXPECT_EQ(static_cast<float>(Float16(65519)), 65504);
  EXPECT_EQ(static_cast<float>(Float16(65520)), INFINITY);
}

TEST(Half, BFloat16RoundsToNearestEven) {
  expect_exact_rounding<BFloat16>(0x7F80);
  EXPECT_EQ(value_of<BFloat16>(0x3FA0), 1.25F);
  EXPECT_EQ(static_cast<float>(BFloat16(3.4e38F)), INFINITY);
}

}  // namespace
}  // namespace tapegrad
