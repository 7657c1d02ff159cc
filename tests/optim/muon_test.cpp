#include "support/errors.h"
#include "support/values.h"
#include "support/waves.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {
namespace {

using test::waves;

Tensor after_three_muon_steps(const Shape& shape, const MuonOptions& options) {
  const Tensor weight = waves(shape).requires_grad_();
  Muon optimizer({weight}, options);
  for (const double phase : {1, 2, 3}) {
    weight.set_grad(waves(shape, phase));
    optimizer.step();
  }
  return weight;
}

// From torch.optim.Muon without its cast to bfloat16, which moves them by up to 0.006.
TEST(Muon, GivesPyTorchsValues) {
  EXPECT_TRUE(test::has_values(after_three_muon_steps({2, 3}, {.lr = 0.1}),
                               {-0.172977, 0.206752, 0.972757, -0.015792, -0.507851, 0.342531},
                               1e-5));
  EXPECT_TRUE(test::has_values(
      after_three_muon_steps({3, 2},
                             {.lr = 0.1, .weight_decay = 0.5, .momentum = 0.5, .nesterov = false}),
      {-0.207664, 0.142220, 0.889962, 0.025428, -0.522041, 0.352698}, 1e-5));
  EXPECT_TRUE(test::has_values(after_three_muon_steps({3, 2}, {.lr = 0.1,
                                                               .ns_coefficients = {1.5, -0.5, 0},
                                                               .ns_steps = 2,
                                                               .adjust_lr_fn = "match_rms_adamw"}),
                               {-0.065995, 0.297045, 0.969137, -0.124302, -0.405863, 0.229400},
                               1e-5));
}

TEST(Muon, StepsFiltersAsMatricesWithARowForEachOutput) {
  for (const int64_t outputs : {2, 20}) {
    nn::Sequential model(nn::Linear(2, 2), nn::Conv2d(3, outputs, 2),
                         nn::ConvTranspose2d(3, outputs, 2), nn::Linear(2, 2));
    Optimizer optimizer = muon_with_adamw(model, {.lr = 0.1});
    const Tensor expected = after_three_muon_steps({outputs, 12}, {.lr = 0.1});
    const std::vector<Tensor> all = model.parameters();
    const std::vector<Tensor> by_output = {all[2].detach(), all[4].detach().transpose(0, 1)};
    for (const Tensor& filters : by_output) filters.copy_(waves(filters.shape()));
    for (const double phase : {1, 2, 3}) {
      for (const Tensor& parameter : all) parameter.set_grad(waves(parameter.shape(), phase));
      all[4].set_grad(waves({outputs, 3, 2, 2}, phase).transpose(0, 1));
      optimizer.step();
    }
    for (const Tensor& filters : by_output) EXPECT_VALUES(filters.flatten(1), expected, 1e-5);
    EXPECT_VALUES(after_three_muon_steps({outputs, 3, 4}, {.lr = 0.1}).flatten(1), expected, 1e-5);
  }
}

TEST(Muon, OrthogonalisesALongMatrixAsTheRoundsDoOneByOne) {
  // Its singular values span three orders of magnitude, as a real gradient's do.
  const Tensor gradient =
      matmul(randn({32, 32}) * exp(arange(32).to(float32) * -0.22), randn({32, 288}));
  Tensor x = gradient.to(float64) / norm(gradient.to(float64));
  for (int round = 0; round < 5; ++round) {
    const Tensor gram = matmul(x, x.transpose(0, 1));
    x = (3.4445 * x) + matmul((-4.775 * gram) + (2.0315 * matmul(gram, gram)), x);
  }
  const Tensor weight = zeros({32, 288}).requires_grad_();
  Muon optimizer({weight}, {.lr = 1});
  weight.set_grad(gradient);
  optimizer.step();
  EXPECT_LT((norm(weight.detach().to(float64) + x) / norm(x)).item(), 1e-4);
}

TEST(Muon, OnlyDecaysWhereTheGradientIsZero) {
  const Tensor weight = ones({1, 2}).requires_grad_();
  weight.set_grad(zeros({1, 2}));
  Muon({weight}, {.lr = 0.5}).step();
  EXPECT_TRUE(test::has_values(weight, {0.95, 0.95}));
}

TEST(Muon, ResumesWithItsOptions) {
  const Tensor weight = waves({3, 2}).requires_grad_();
  Muon first({weight}, {0.1, 0.2, 0.5, false, {2, -1.5, 0.5}, 10, 3, "match_rms_adamw"});
  weight.set_grad(waves({3, 2}, 1));
  first.step();
  const Tensor twin = weight.detach().clone().requires_grad_();
  Muon second({twin});
  second.load_state_dict(first.state_dict());
  for (const Tensor& x : {weight, twin}) x.set_grad(waves({3, 2}, 2));
  first.step();
  second.step();
  EXPECT_VALUES(twin, weight);
  EXPECT_ERROR(AdamW({twin}).load_state_dict(first.state_dict()), "another kind");
}

TEST(Muon, RefusesVectorsAndBadOptions) {
  const nn::Linear layer(2, 3);
  EXPECT_ERROR(Muon(layer.parameters()), "Muon", "(3", "muon_with_adamw");
  EXPECT_ERROR(Muon({layer.weight}, {.momentum = -1}), "momentum", "-1");
  EXPECT_ERROR(Muon({layer.weight}, {.ns_steps = 100}), "ns_steps", "100");
  EXPECT_ERROR(Muon({layer.weight}, {.adjust_lr_fn = "rms"}), "adjust_lr_fn", "\"rms\"");
}

struct EveryKindOfWeight : nn::Module {
  EveryKindOfWeight() { tied.weight = table.weight; }

  Tensor& positions = add_parameter("positions", ones({4, 4}));
  nn::Embedding& table = add("table", nn::Embedding(4, 4));
  nn::Linear& first = add("first", nn::Linear(4, 4));
  nn::Linear& tied = add("tied", nn::Linear(4, 4));
  nn::Layer& norm = add("norm", nn::LayerNorm({4, 4}));
  nn::Module& ada = add("ada", nn::AdaLayerNormZero(4, 4));
  nn::Layer& attention = add("attention", nn::MultiheadAttention(4, 2));
  nn::Layer& normed = add("normed", nn::weight_norm(nn::Conv1d(4, 4, 3)));
  nn::Layer& depthwise = add("depthwise", nn::Conv1d(4, 4, 3, {.groups = 4}));
  nn::Layer& up = add("up", nn::ConvTranspose1d(4, 4, 3));
  nn::Linear& last = add("last", nn::Linear(4, 4));
};

std::string names_in(const std::vector<Tensor>& parameters) {
  std::string names;
  for (const Tensor& parameter : parameters) names += parameter.name() + " ";
  return names;
}

TEST(MuonSplit, TakesOnlyEachComponentsHiddenWeights) {
  nn::Model model = nn::model_of(EveryKindOfWeight());
  model.add("critic", nn::Sequential(nn::Linear(2, 2), nn::Linear(2, 2), nn::Linear(2, 2)));
  const MuonSplit split(model);
  EXPECT_EQ(names_in(split.hidden),
            "attention.in_proj_weight attention.out_proj.weight normed.weight_v critic/1.weight ");
  EXPECT_EQ(names_in(split.transposed), "up.weight ");
  EXPECT_EQ(split.rest.size(), model.parameters().size() - 5);
  EXPECT_EQ(muon_with_adamw(nn::Linear(2, 2)).group_count(), 1);
  EXPECT_EQ(names_in(MuonSplit(nn::GRU(2, 2, {.num_layers = 2})).hidden),
            "weight_hh_l0 weight_ih_l1 weight_hh_l1 ");
}

}  // namespace
}  // namespace tapegrad::optim
