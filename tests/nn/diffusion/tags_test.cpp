#include "tapegrad/nn/diffusion/tags.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad::nn {
namespace {

using testing::ElementsAre;

TEST(Vocabulary, CaseSpacingOrderAndPunctuationDoNotMatter) {
  const Vocabulary known = Vocabulary().with({"long hair, Éclair, box", "long hair, box", "box"});
  EXPECT_THAT(known.tags(), ElementsAre("box", "hair", "long", "long hair", "éclair"));
  for (const char* caption :
       {"long hair, éclair", "\uFEFFE\u0301CLAIR ,  Long   Hair.\r\n", "long_hair;éclair,,",
        "long-hair|éclair", R"(["long hair", "éclair"])", "long\u00A0hair\uFF0Céclair",
        "éclair\u3001long hair", "éclair\nlong hair, unheard"}) {
    EXPECT_TRUE(test::has_values(known.marks(caption), {0, 1, 1, 1, 1})) << caption;
  }
}

TEST(Vocabulary, SentencesGiveTheirWordsAndNewTagsComeLast) {
  const Vocabulary known = Vocabulary({"red"}).with({"A red box.", "a disc"});
  EXPECT_THAT(known.tags(), ElementsAre("red", "a", "box", "disc"));
  EXPECT_NO_THROW(known.check("Red disc"));
  EXPECT_TRUE(test::has_values(known.marks("Red disc"), {1, 0, 0, 1}));
}

TEST(Vocabulary, AnUnknownTagIsAnErrorThatSuggestsTheNearest) {
  const Vocabulary known({"green", "blue", "box"});
  EXPECT_ERROR(known.check("box, Bleu"), R"(no tag "bleu")", R"(did you mean "blue"?)");
  EXPECT_ERROR(known.check("grene box"), R"(as in "grene box")", R"("green")");
  EXPECT_ERROR(known.check("box, -blue"), R"(no tag "-blue")");
  EXPECT_ERROR(known.check("?!"), "no tags");
}

/// Predicts its embedding as the picture, times a gain.
struct Echo : DenoisingNetwork {
  explicit Echo(double gain)
      : DenoisingNetwork(Json::object({{"in_channels", 2}, {"sample_size", 1}})), gain(gain) {}
  Tensor predict(const Tensor& /*noisy*/, const Tensor& /*timesteps*/,
                 const NamedTensors& conditions) const override {
    return (conditions["embedding"].view({-1, 2, 1, 1}) * gain) + (1 - gain);
  }
  double gain;
};

Pipeline echoing(bool has_guide) {
  Model parts = model_of(Echo(1));
  if (has_guide) parts.add("autoguide", Echo(0.5));
  parts.add("tags", Tags(Vocabulary({"a", "b"}), 2)).parameters()[0].slice(1, 1).copy_(eye(2) / 4);
  return Pipeline(DiffusionModel(std::move(parts), {.schedule = {.objective = Objective::sample}}));
}

TEST(Tags, GuidanceSteersAwayFromNoTagsOrFromTheNegativeOnes) {
  const Pipeline plain = echoing(false);
  EXPECT_TRUE(test::has_values(plain.sample({.steps = 1}), {0, 0}));
  EXPECT_TRUE(test::has_values(plain.sample({.steps = 1, .prompt = "a", .guidance = 3}), {3, 0}));
  const SampleOptions both = {.steps = 1, .prompt = "a", .negative = "b", .guidance = 3};
  EXPECT_TRUE(test::has_values(plain.sample(both), {3, -2}));
  // Twice (1, 0) less the guide's (0.5, 0.5), and twice (1, 0) less the negative (0, 1).
  EXPECT_TRUE(test::has_values(echoing(true).sample(both), {4, -3}));
  EXPECT_ERROR(plain.sample({.negative = "b"}), "`guidance` above 1");
  EXPECT_ERROR(plain.sample({.negative = "c", .guidance = 2}), R"(no tag "c")");
  EXPECT_ERROR(Pipeline(Echo(1)).sample({.prompt = "a"}), "knows no tags", "`captions`");
}

}  // namespace
}  // namespace tapegrad::nn
