#include <gtest/gtest.h>

#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/audio_codec.h"

namespace tapegrad {
namespace {

using namespace std::string_literals;

class PackedTokens : public testing::Test {
 protected:
  PackedTokens() { encoded.save(path); }

  test::Scratch scratch;
  std::string path = scratch / "a.tokens";
  EncodedClip encoded = {tensor({1, 2, 3, 4, 5, 6}, {1, 2, 3}, test::integers),
                         {44100, 1, 1500, 0.5, SampleFormat::int24},
                         "0badcafe"};
};

TEST_F(PackedTokens, AreLaidOutAsTheManualSays) {
  // The tokens are 1 4 2 5 3 6, in three bits each.
  EXPECT_EQ(io::read_file(path),
            "TGTK\1\1\3\2\0\1\0\x44\xac\0\0\xdc\5\0\0\0\3\0\0\0\0\0\0\0\0\0\0\xe0\x3f"
            "\xfe\xca\xad\x0b\xa1\x3a\x03\xd8\x77\x18\x41"s);
}

TEST_F(PackedTokens, ComeBackWholeUnderAnyName) {
  manual_seed(1);
  for (const int64_t size : {2, 256, 1000, 65536}) {
    encoded.clip.channels = 2;
    encoded.tokens = randint(0, size, {2, 3, 101});
    encoded.save(path);
    const std::string bytes = io::read_file(path);
    EXPECT_EQ(bytes.size(), 41 + (((606 * std::bit_width<uint64_t>(size - 1)) + 7) / 8));
    const EncodedClip loaded = EncodedClip::load(scratch.write("renamed.h5", bytes));
    EXPECT_VALUES(loaded.tokens, encoded.tokens);
    EXPECT_EQ(loaded.codec, "0badcafe");
    const auto facts = [](const ClipInfo& clip) {
      return std::tuple(clip.sample_rate, clip.channels, clip.samples, clip.peak, clip.format);
    };
    EXPECT_EQ(facts(loaded.clip), facts(encoded.clip));
  }
}

TEST_F(PackedTokens, AreToldFromHdf5ByTheirContent) {
  encoded.save(scratch / "a.h5");
  const std::string renamed = scratch.write("b.tokens", io::read_file(scratch / "a.h5"));
  EXPECT_VALUES(EncodedClip::load(renamed).tokens, encoded.tokens);
}

TEST_F(PackedTokens, NoticeEveryCutAndEveryFlippedBit) {
  const std::string whole = io::read_file(path);
  const auto load = [&](const std::string& bytes) {
    EncodedClip::load(scratch.write("bad.tokens", bytes));
  };
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(load(whole.substr(0, size)), "bad.tokens", "cut short") << size;
  }
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string bytes = whole;
    bytes[bit / 8] = static_cast<char>(static_cast<uint8_t>(bytes[bit / 8]) ^ (1U << (bit % 8)));
    EXPECT_ERROR(load(bytes), "bad.tokens", "damaged") << bit;
  }
  EXPECT_ERROR(load(whole + "\n"), "damaged", "45 bytes");
  EXPECT_ERROR(load("TGTK\2" + whole.substr(5)), "version 2 is newer");
}

TEST_F(PackedTokens, RefuseWhatTheyCannotHoldAndKeepTheOldFile) {
  const std::string before = io::read_file(path);
  encoded.tokens[0][0][0].fill_(-1);
  EXPECT_ERROR(encoded.save(path), "cannot hold the token -1");
  EXPECT_EQ(io::read_file(path), before);
}

TEST(TokenFormat, TakesTheCodebooksThatFitARate) {
  const TokenFormat format = {44100, 512, 16, 256};
  EXPECT_DOUBLE_EQ(format.bit_rate(), 11025);
  EXPECT_EQ(format.codebooks_within(11025), 16);
  EXPECT_EQ(format.codebooks_within(11024), 15);
  // One takes 689.06, which is shown as 689.
  EXPECT_EQ(format.codebooks_within(689), 1);
  EXPECT_ERROR(format.codebooks_within(688), "at least 689");
}

}  // namespace
}  // namespace tapegrad
