#include <gmock/gmock.h>

#include "cli/program.h"
#include "core/check.h"
#include "io/folder.h"
#include "support/sprites.h"
#include "support/values.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad::test {
namespace {

class Directed : public testing::Test {
 protected:
  Directed() {
    for (int i = 0; i < 3; ++i) {
      save_image(scratch / text("sprites/{}.png", i), sprite(i, 8, 8));
      save_image(scratch / text("photos/{}.png", i), rand({3, 8, 8}));
      scratch.write(text("sprites/{}.txt", i), "Blue, box");
    }
  }

  Outcome train(const std::string& data, const std::string& out, const Arguments& more = {}) const {
    const std::string model =
        scratch.write("tiny.json", R"({"block_out_channels": [8], "mid_block_type": null})");
    return run(Arguments{"train", "image", "--data", scratch / data, "--out", scratch / out,
                         "--model", model, "--steps", "2", "--batch-size", "2", "--sample-every",
                         "0"} +
               more);
  }

  Outcome sample(const Arguments& more) const {
    return run(Arguments{"sample", scratch / "run", "--out", scratch / "made.png", "--overwrite",
                         "--count", "1", "--steps", "1"} +
               more);
  }

  Tensor made() const { return load_image(scratch / "made.png", {.channels = 0}); }

  /// Draws the left quarter anew, by white strokes on a clear layer.
  void expect_the_rest_kept(const Tensor& picture) const {
    const int64_t left = picture.size(2) / 4;
    const Tensor layer = ones({4, picture.size(1), picture.size(2)});
    layer[3].slice(1, left).zero_();
    save_image(scratch / "mask.png", layer);
    save_image(scratch / "from.png", picture);
    ASSERT_TRUE(sample({"--from", scratch / "from.png", "--mask", scratch / "mask.png"}).is(0));
    const Tensor given = load_image(scratch / "from.png", {.channels = made().size(0)});
    EXPECT_VALUES(made().slice(2, left), given.slice(2, left));
    EXPECT_FALSE(equal(made(), given));
  }

  Scratch scratch;
};

TEST_F(Directed, TagsAreListedFollowedAndAdapted) {
  EXPECT_TRUE(train("photos", "run", {"--captions"}).is(1, {"has no captions (--captions)"}));
  ASSERT_TRUE(train("sprites", "base", {"--captions"}).is(0, {"2 tags: blue, box"}));
  ASSERT_TRUE(train("sprites", "run", {"--init", scratch / "base", "--lora", "2"})
                  .is(0, {"adapters: rank 2"}));
  EXPECT_THAT(run({"inspect", scratch / "run"}).out, testing::HasSubstr("2 tags: blue, box"));
  EXPECT_TRUE(sample({"--prompt", "bleu"}).is(1, {R"(did you mean "blue")"}));
  ASSERT_TRUE(sample({"--prompt", "box", "--negative", "blue", "--tile", "--size", "21x6"}).is(0));
  EXPECT_EQ(made().shape(), Shape({4, 6, 21}));

  ASSERT_TRUE(run({"export", scratch / "run", "--out", scratch / "one.safetensors"}).is(0));
  const auto merged = SavedModel::load(scratch / "one.safetensors").weights;
  const auto base = SavedModel::load(scratch / "base").weights;
  EXPECT_EQ(merged.size(), base.size());
  EXPECT_FALSE(equal(merged.at("conv_out.weight"), base.at("conv_out.weight")));
}

TEST_F(Directed, AMaskKeepsAFilesPixelsWhateverItsSizeAndChannels) {
  ASSERT_TRUE(train("photos", "run").is(0));
  for (const Shape& shape : {Shape{3, 8, 8}, Shape{4, 21, 34}, Shape{1, 5, 4}})
    expect_the_rest_kept(rand(shape));
  EXPECT_TRUE(sample({"--from", scratch / "photos/0.png", "--mask", scratch / "mask.png"})
                  .is(1, {"mask.png is 4x5", "0.png, 8x8"}));
  EXPECT_TRUE(sample({"--mask", scratch / "mask.png"}).is(2, {"--mask needs --from"}));

  ASSERT_TRUE(train("sprites", "run", {"--overwrite", "--pixel-art", "yes"}).is(0));
  expect_the_rest_kept(enlarged(sprite(5, 8, 8), 3));
  EXPECT_VALUES(made(), enlarged(made().slice(1, 0, 24, 3).slice(2, 0, 24, 3), 3));
}

TEST_F(Directed, ApplyKeepsNamesAndSizesAndWritesOverNothing) {
  ASSERT_TRUE(train("sprites", "run", {"--input", scratch / "photos"}).is(0, {"3 pairs"}));
  save_image(scratch / "in/deep/wide.png", rand({1, 5, 19}));
  scratch.write("in/broken.png", "not a picture");
  const auto apply = [&](const std::string& out, const Arguments& more = {}) {
    return run(Arguments{"apply", scratch / "run", "--in", scratch / "in", "--out", scratch / out,
                         "--steps", "1"} +
               more);
  };
  ASSERT_TRUE(apply("out").is(0, {"skipping", "broken.png"}));
  EXPECT_EQ(load_image(scratch / "out/deep/wide.png", {.channels = 0}).shape(), Shape({4, 5, 19}));
  EXPECT_TRUE(apply("out").is(1, {"exists already"}));
  EXPECT_TRUE(apply("in", {"--overwrite"}).is(1, {"is the input"}));
  EXPECT_TRUE(sample({}).is(1, {"use apply"}));
  EXPECT_TRUE(train("sprites", "photos", {"--input", scratch / "photos", "--overwrite"})
                  .is(1, {"is the input"}));

  save_image(scratch / "photos/1.png", rand({3, 9, 8}));
  EXPECT_TRUE(train("sprites", "other", {"--input", scratch / "photos"}).is(1, {"1.png is 8x9"}));
  EXPECT_FALSE(io::exists(scratch / "other"));
}

}  // namespace
}  // namespace tapegrad::test
