#include "support/errors.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::nn {
namespace {

using test::has_values;
using Names = std::vector<std::string>;

struct Inner : Module {
  Tensor& weight = add_parameter("weight", tensor({1, 2}));
  Tensor& running_mean = add_buffer("running_mean", zeros({1}));
  Tensor& table = add_buffer("table", ones({3}), {.persistent = false});
};

struct Outer : Module {
  Inner& inner = add("inner", Inner());
  Linear& first = add("first", Linear(2, 2));
  Linear& second = add("second", Linear(2, 2, {.bias = false}));
};

struct Wide : Module {
  explicit Wide(int64_t width = 2) : layer(add("layer", Linear(width, 1))) {}
  Linear& layer;
};

Names keys(const auto& pairs) {
  Names names;
  for (const auto& [name, tensor] : pairs) names.push_back(name);
  return names;
}

static_assert(std::move_constructible<Outer> && !std::copy_constructible<Outer>);

TEST(Module, NamesItsTensorsAsPyTorchDoes) {
  const Outer model;
  EXPECT_EQ(keys(model.named_parameters()),
            (Names{"inner.weight", "first.weight", "first.bias", "second.weight"}));
  EXPECT_EQ(keys(model.state_dict()), (Names{"first.bias", "first.weight", "inner.running_mean",
                                             "inner.weight", "second.weight"}));
  EXPECT_EQ(model.first.bias.name(), "first.bias");
  EXPECT_EQ(model.buffers().size(), 2U);
  EXPECT_EQ(model.parameter_count(), 12);
}

TEST(Module, ListsTiedWeightsOnce) {
  const Outer model;
  model.second.weight = model.first.weight;
  EXPECT_EQ(model.parameters().size(), 3U);
  EXPECT_TRUE(model.state_dict().contains("second.weight"));
}

TEST(Module, KeepsItsReferencesWhenItMoves) {
  auto model = std::make_unique<Outer>();
  const Outer moved = std::move(*model);
  EXPECT_ERROR(model->parameters(), "moved");
  model.reset();
  EXPECT_TRUE(moved.parameters()[0].is_same(moved.inner.weight));
}

TEST(Module, ThatWasMovedFromSaysSoAndNeverDangles) {
  const Tensor x = ones({1, 2});
  Linear linear(2, 1);
  ReLU activation;
  const Tensor weight = linear.weight.clone();
  std::make_unique<Sequential>(std::move(linear), std::move(activation)).reset();
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_ERROR(linear(x), "moved away");
  EXPECT_ERROR(activation.forward(x), "moved away");
  EXPECT_VALUES(linear.weight, weight);
  // NOLINTEND(bugprone-use-after-move)
}

TEST(Module, TakesCompoundAssignmentsToItsTensors) {
  const Inner model;
  for (auto parameter : model.parameters()) parameter -= 1;
  model.running_mean += 2;
  EXPECT_TRUE(has_values(cat({model.weight, model.buffers()[0]}), {0, 1, 2}));
  for (auto buffer : model.buffers()) EXPECT_ERROR(buffer *= 0, "mul_");
}

TEST(Module, KeepsItsModeUntilTheBackwardOfACheckpoint) {
  BatchNorm1d norm(1);
  norm.eval();
  Tape tape;
  const Tensor y = checkpoint(std::cref(norm), tensor({1, 4}, {2, 1}));
  norm.train();
  EXPECT_ERROR(tape.backward(sum(y)), "checkpoint", "mode");
}

TEST(Module, RefusesBadNames) {
  struct Named : Module {
    Named(const char* child, const char* parameter) {
      add(child, ReLU());
      add_parameter(parameter, ones({1}));
    }
  };
  EXPECT_ERROR(Named("a", "a"), "\"a\"", "already");
  EXPECT_ERROR(Named("a.b", "c"), "a.b");
  EXPECT_ERROR(Named("a", ""), "empty");
}

TEST(Module, AChildThatWasNeverAddedIsReportedOnce) {
  struct Forgetful : Module {
    Linear& kept = add("kept", Linear(2, 2));
    Linear member{2, 3};
    std::unique_ptr<Conv1d> on_heap = std::make_unique<Conv1d>(1, 1, 1);
  };
  const Forgetful model;
  const Linear unused(4, 4);
  const Linear other(3, 1);
  optim::SGD optimizer(model.parameters());
  const optim::SGD other_optimizer(other.parameters());
  test::Warnings warnings;
  for (int step = 0; step < 2; ++step) {
    Tape tape;
    tape.backward(sum(other(model.on_heap->forward(model.member(model.kept(ones({1, 1, 2})))))));
    optimizer.step();
  }
  EXPECT_EQ(warnings.count("Linear with weight (3, 2)"), 1);
  EXPECT_EQ(warnings.count("Conv1d"), 1);
  EXPECT_EQ(warnings.count("add()"), 2);
  EXPECT_EQ(warnings.count(), 2);
}

TEST(Module, ModeFreezingAndDtypeReachTheWholeTree) {
  Outer model;
  model.eval();
  EXPECT_FALSE(model.inner.training());
  model.first.requires_grad_(false);
  EXPECT_FALSE(model.first.bias.requires_grad());
  EXPECT_TRUE(model.second.weight.requires_grad());

  const Tensor held = model.inner.weight;
  model.to(float64);
  EXPECT_EQ(held.dtype(), float64);
  EXPECT_EQ(model.inner.table.dtype(), float64);
  EXPECT_TRUE(has_values(held, {1, 2}));
  EXPECT_ERROR(model.to(int64), "float", "int64");

  BatchNorm norm(2);
  norm.to(float64);
  EXPECT_EQ(norm.num_batches_tracked.dtype(), int64);
}

TEST(Module, AppliesAFunctionToTheModulesOfOneTypeOrToAll) {
  Outer model;
  int layers = 0;
  int modules = 0;
  model.apply<Linear>([&](Linear& /*layer*/) { ++layers; });
  model.apply([&](Module& /*module*/) { ++modules; });
  EXPECT_EQ(layers, 2);
  EXPECT_EQ(modules, 4);
}

TEST(Module, SummaryGivesTypesShapesAndCounts) {
  const std::string summary = Sequential(Conv2d(16, 32, 3), SiLU()).summary();
  for (const char* phrase :
       {"Sequential", "  0: Conv2d  weight (32, 16, 3, 3)", "4,640", "1: SiLU"}) {
    EXPECT_NE(summary.find(phrase), std::string::npos) << summary;
  }
}

TEST(LoadStateDict, CopiesIntoTheExistingStorageAndOrder) {
  Conv2d conv(2, 3, 3);
  const Array before = conv.weight.array();
  const uint64_t version = before.version();
  const Tensor values = randn({3, 2, 3, 3}, {.dtype = float64});
  conv.load_state_dict({{"weight", values}, {"bias", zeros({3})}});
  EXPECT_EQ(conv.weight.array().bytes(), before.bytes());
  EXPECT_TRUE(conv.weight.array().layout().has_order(kernels::conv_weight_order(4)));
  EXPECT_GT(before.version(), version);
  EXPECT_TRUE(equal(conv.weight, values.to(float32)));
}

TEST(LoadStateDict, ChangesNothingAfterAnError) {
  Inner model;
  StateDict state = {{"running_mean", ones({1})}, {"wieght", ones({2})}};
  EXPECT_ERROR(model.load_state_dict(state), "missing: weight", "unexpected: wieght");
  state = {{"running_mean", ones({1})}, {"weight", ones({3})}};
  EXPECT_ERROR(model.load_state_dict(state, {.strict = false}), "weight", "(2)", "(3)");
  state["weight"] = {};
  EXPECT_ERROR(model.load_state_dict(state), "weight", "undefined");
  EXPECT_TRUE(has_values(model.running_mean, {0}));
}

TEST(LoadStateDict, LoadsAPartAndSaysWhatItPassedOver) {
  Outer model;
  const LoadResult result = model.load_state_dict(
      {{"inner.weight", tensor({5, 6})}, {"first.bias", ones({7})}, {"extra", ones({1})}},
      {.strict = false, .skip_mismatched = true});
  EXPECT_TRUE(has_values(model.inner.weight, {5, 6}));
  EXPECT_EQ(result.missing, (Names{"first.weight", "inner.running_mean", "second.weight"}));
  EXPECT_EQ(result.unexpected, Names{"extra"});
  EXPECT_EQ(result.mismatched, Names{"first.bias"});
}

TEST(LoadStateDict, CanSwapItsOwnTensors) {
  Outer model;
  const Tensor first = model.first.weight.clone();
  StateDict state = model.state_dict();
  std::swap(state["first.weight"], state["second.weight"]);
  model.load_state_dict(state);
  EXPECT_TRUE(equal(model.second.weight, first));
  EXPECT_FALSE(equal(model.first.weight, first));
}

TEST(Clone, SharesNothingAndKeepsTies) {
  Outer model;
  model.second.weight = model.first.weight;
  model.first.bias.requires_grad_(false);
  model.inner.eval();
  const Outer copy = clone(model);
  copy.inner.weight.add_(1);
  copy.inner.running_mean.add_(1);
  EXPECT_TRUE(has_values(model.inner.weight, {1, 2}));
  EXPECT_TRUE(has_values(model.inner.running_mean, {0}));
  EXPECT_TRUE(has_values(copy.inner.weight, {2, 3}));
  EXPECT_TRUE(copy.second.weight.is_same(copy.first.weight));
  EXPECT_TRUE(equal(copy.first.weight, model.first.weight));
  EXPECT_FALSE(copy.first.bias.requires_grad());
  EXPECT_FALSE(copy.inner.training());

  Tape tape;
  tape.backward(sum(copy.second(copy.inner.weight)));
  EXPECT_TRUE(copy.first.weight.grad().defined());
  EXPECT_FALSE(model.first.weight.grad().defined());
  EXPECT_FALSE(model.inner.weight.grad().defined());
}

TEST(Clone, RepeatsSettingsAndLaterChangesWithoutMovingTheRandomStream) {
  Sequential model(Conv1d(2, 2, 3, {.stride = 2}), LeakyReLU(0.3),
                   [](const Tensor& x) { return x * 3; });
  model.push_back(spectral_norm(Conv1d(2, 2, 1)));
  model.push_back(Sequential(BatchNorm(2), Tanh(), Flatten()));
  dynamic_cast<Conv1d&>(model[0]).parametrize(WeightNorm());
  const Tensor x = randn({2, 2, 9});
  model(x);
  model.eval();

  Random expected = default_random();
  const Sequential copy = clone(model);
  EXPECT_TRUE(equal(rand({2}), rand({2}, expected)));
  EXPECT_TRUE(equal(copy(x), model(x)));
  EXPECT_EQ(keys(copy.state_dict()), keys(model.state_dict()));
  EXPECT_EQ(copy.parameters()[0].name(), "0.weight_g");
}

TEST(Clone, NeedsTheArgumentsOfAConstructorThatTakesAny) {
  const Wide model(5);
  EXPECT_ERROR(clone(model), "remember<Wide>");
  EXPECT_ERROR(clone(model, 4), "another structure", "layer.weight");
  EXPECT_TRUE(equal(clone(model, 5).layer.weight, model.layer.weight));
  EXPECT_ERROR(clone(static_cast<const Module&>(model)), "Wide", "Module");
}

TEST(ModuleList, IteratesAndChecksItsIndex) {
  ModuleList<Linear> list;
  list.push_back(Linear(1, 2));
  list.push_back(Linear(2, 3));
  Tensor h = ones({1});
  for (const Linear& layer : list) h = layer(h);
  EXPECT_EQ(h.shape(), Shape{3});
  EXPECT_EQ(list[1].bias.name(), "1.bias");
  EXPECT_EQ(clone(list).size(), 2U);
  EXPECT_ERROR(list[2], "ModuleList", "no entry 2");
}

TEST(Parameters, AreNeitherReplacedByPlainValuesNorLostByAMove) {
  Linear layer(1, 1);
  EXPECT_ERROR(layer.weight = layer.weight * 2, "weight", "copy_");
  Tensor copy = layer.weight;
  copy = copy * 2;
  layer.weight = copy.requires_grad_();
  const Tensor taken = std::move(layer.weight);
  EXPECT_ERROR(layer.state_dict(), "moved away");
}

}  // namespace
}  // namespace tapegrad::nn
