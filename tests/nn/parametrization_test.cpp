#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::nn {
namespace {

using test::has_values;

TEST(WeightNorm, AFilterOfZerosStaysAlive) {
  Linear layer(2, 2, {.bias = false});
  layer.weight.copy_(tensor({{3, 4}, {0, 0}}));
  layer.parametrize(WeightNorm());
  EXPECT_TRUE(has_values(layer.effective_weight(), {3, 4, 0, 0}));

  optim::SGD optimizer(layer.parameters(), {.lr = 0.1});
  {
    Tape tape;
    tape.backward(sum(layer(tensor({1, 2}))));
  }
  EXPECT_TRUE(has_values(layer.part("weight_g").grad()[0], {2.2}));
  EXPECT_TRUE(has_values(layer.part("weight_v").grad(), {-0.32, 0.24, 0, 0}));
  optimizer.step();
  EXPECT_GT(norm(layer.effective_weight()[1]).item(), 1e-3);
}

TEST(WeightNorm, ALaterInitialisationIsNeverLost) {
  Conv1d conv = weight_norm(Conv1d(1, 1, 4, {.bias = false}));
  EXPECT_ERROR(init::constant_(conv.weight, 0.25), "weight or spectral norm", "set_weight");
  EXPECT_ERROR(conv.weight.fill_(0.25), "fill_");
  conv.set_weight(full({1, 1, 4}, 0.25));
  EXPECT_TRUE(has_values(conv(tensor({1, 2, 3, 4}, {1, 1, 4})), {2.5}));
  EXPECT_TRUE(has_values(conv.part("weight_g"), {0.5}));
  EXPECT_ERROR(conv.set_weight(ones({4})), "set_weight", "(1, 1, 4)", "(4)");
}

TEST(WeightNorm, ComesAndGoesWithoutChangingTheResult) {
  Sequential model(ConvTranspose1d(3, 2, 4, {.stride = 2}));
  auto& layer = dynamic_cast<WeightedLayer&>(model[0]);
  const Tensor x = randn({2, 3, 5});
  const Tensor y = model(x);

  layer.parametrize(WeightNorm());
  EXPECT_TRUE(allclose(model(x), y, {.atol = 1e-6}));
  EXPECT_EQ(model.state_dict().at("0.weight_g").shape(), (Shape{3, 1, 1}));
  EXPECT_EQ(layer.part("weight_v").name(), "0.weight_v");
  EXPECT_TRUE(layer.part("weight_v").array().layout().has_order(kernels::conv_weight_order(3)));
  EXPECT_ERROR(layer.parametrize(SpectralNorm()), "already");

  remove_weight_norm(model);
  EXPECT_TRUE(allclose(model(x), y, {.atol = 1e-6}));
  EXPECT_EQ(model.state_dict().size(), 2U);
  EXPECT_TRUE(layer.weight.requires_grad());
}

TEST(SpectralNorm, DividesByTheLargestSingularValue) {
  Linear layer = spectral_norm(Linear(2, 2));
  layer.set_weight(tensor({{0, 4}, {1, 0}}));
  EXPECT_TRUE(has_values(layer.effective_weight(), {0, 1, 0.25, 0}));
  EXPECT_EQ(layer.buffers().size(), 2U);
  remove_spectral_norm(layer);
  EXPECT_TRUE(has_values(layer.weight, {0, 1, 0.25, 0}));
  EXPECT_TRUE(layer.buffers().empty());
}

TEST(SpectralNorm, RefinesOnlyInTrainingAndAllowsTwoForwards) {
  Linear layer = spectral_norm(Linear(6, 6));
  layer.part("weight_orig").normal_();
  const Tensor vector = layer.state_dict().at("weight_u");
  const Tensor before = vector.clone();
  layer.eval();
  layer(ones({6}));
  EXPECT_TRUE(equal(vector, before));

  layer.train();
  Tape tape;
  tape.backward(sum(layer(layer(ones({6})))));
  EXPECT_FALSE(equal(vector, before));
}

TEST(WeightNorms, KeepPyTorchsNamesWithTheWeightBeforeTheBias) {
  const Sequential model(weight_norm(Linear(2, 2)), spectral_norm(Linear(2, 2)));
  std::vector<std::string> names;
  for (const Tensor& parameter : model.parameters()) names.push_back(parameter.name());
  for (const Tensor& buffer : model.buffers()) names.push_back(buffer.name());
  EXPECT_EQ(names, (std::vector<std::string>{"0.weight_g", "0.weight_v", "0.bias", "1.weight_orig",
                                             "1.bias", "1.weight_u", "1.weight_v"}));
}

TEST(WeightNorm, StaysRemovedInACloneOfAModuleWhoseConstructorAddsIt) {
  struct Normed : Module {
    Linear& layer = add("layer", weight_norm(Linear(2, 2)));
  } model;
  remove_weight_norm(model);
  const Normed copy = clone(model);
  EXPECT_VALUES(copy.layer.weight, model.layer.weight);
  EXPECT_VALUES(copy.layer(ones({2})), model.layer(ones({2})));
}

/// A user's parametrisation: a learned number that is added to the whole weight.
struct Offset : Parametrization {
  std::vector<Part> start(const WeightedLayer& /*layer*/, const Tensor& weight) const override {
    return {{"offset", ones({}, weight.options())}};
  }
  Tensor apply(const WeightedLayer& layer, const Tensor& weight) const override {
    return weight + layer.part("offset");
  }
};

TEST(Parametrization, OfAUserIsTrainedClonedAndFoldedBeneathANorm) {
  Linear layer(2, 1, {.bias = false});
  layer.weight.copy_(tensor({{2, 3}}));
  layer.parametrize(WeightNorm());
  layer.part("weight_g").fill_(10);
  layer.parametrize(Offset());
  layer.to(float64);
  EXPECT_TRUE(has_values(clone(layer).effective_weight(), {6, 8}));
  EXPECT_ERROR(layer.parametrize(Offset()), "offset", "already");
  {
    Tape tape;
    tape.backward(layer.next_weight()[0][0]);
  }
  EXPECT_TRUE(has_values(layer.state_dict().at("offset"), {1}));
  EXPECT_TRUE(has_values(layer.part("offset").grad(), {0.32}));

  Linear plain = clone(layer);
  remove_weight_norm(plain);
  EXPECT_TRUE(has_values(plain.weight, {6, 8}));
  EXPECT_EQ(plain.state_dict().size(), 1U);

  layer.fold(typeid(Offset));
  EXPECT_TRUE(has_values(layer.part("weight_v"), {3, 4}));
  EXPECT_ERROR(layer.part("offset"), "Linear", "offset");
}

TEST(Checkpoint, LayersWithBuffersGiveTheSameGradientsAndBuffers) {
  const Sequential plain(spectral_norm(Conv1d(2, 3, 2)), BatchNorm(3), Tanh());
  plain.parameters()[0].normal_();
  const Sequential saving = clone(plain);
  const Tensor x = randn({2, 2, 5});
  Tape tape;
  tape.backward(sum(plain(x).pow(3)));
  tape.backward(sum(checkpoint(std::cref(saving), x).pow(3)));
  EXPECT_TRUE(equal(saving.parameters()[0].grad(), plain.parameters()[0].grad()));
  for (const auto& [name, values] : plain.state_dict()) {
    EXPECT_TRUE(equal(saving.state_dict().at(name), values)) << name;
  }
}

}  // namespace
}  // namespace tapegrad::nn
