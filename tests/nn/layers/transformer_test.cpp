#include <cmath>

#include "support/errors.h"
#include "support/values.h"
#include "support/waves.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/nn/layers.h"

// tests/ports/dit.py compares these layers' gradients with PyTorch's.

namespace tapegrad::nn {
namespace {

using test::has_values;
using test::waves;

constexpr TensorOptions as_mask = {.dtype = uint8};

TEST(MultiheadAttention, GivesPyTorchsValuesForAPaddedContextOfOtherWidths) {
  const MultiheadAttention attention(4, 2, {.kdim = 3, .vdim = 2});
  test::fill_with_waves(attention);
  std::string names;
  for (const auto& [name, x] : attention.state_dict()) names += name + " ";
  EXPECT_EQ(
      names,
      "in_proj_bias k_proj_weight out_proj.bias out_proj.weight q_proj_weight v_proj_weight ");
  EXPECT_TRUE(has_values(
      attention(waves({2, 2, 4}), waves({2, 3, 3}, 1), waves({2, 3, 2}, 2),
                {.mask = tensor({{0, 1, 1}, {1, 1, 1}}, as_mask),
                 .key_padding_mask = tensor({{0, 0, 1}, {0, 1, 0}}, as_mask)}),
      {0.413851, 0.426225, -0.425473, -0.468963, 0.368285, 0.278072, -0.390944, -0.318082, 0.365039,
       0.186503, -0.420868, -0.216874, 0.308942, 0.142968, -0.352589, -0.191936},
      1e-5));
}

TEST(MultiheadAttention, JoinsItsMasksAndGivesTheBiasWhereAllIsMasked) {
  MultiheadAttention attention(4, 1, {.qk_norm = true, .rotary = RotaryOptions{}});
  test::fill_with_waves(attention);
  attention.to(float64);
  const Tensor x = waves({1, 3, 4}).to(float64).requires_grad_();
  const auto attend = [&] {
    return attention(x, x, x,
                     {.is_causal = true, .key_padding_mask = tensor({{1, 0, 0}}, as_mask)});
  };
  const AttendOptions joined = {.mask = tensor({{0, 0, 0}, {0, 1, 0}, {0, 1, 1}}, as_mask)};
  EXPECT_VALUES(attend(), attention(x, x, x, joined));
  EXPECT_VALUES(attend()[0][0], attention.out_proj.bias);
  const GradcheckResult check = gradcheck(attend, {x, attention.k_norm->weight});
  EXPECT_TRUE(check.ok) << check.message;
}

TEST(MultiheadAttention, NormalisesAndTurnsQueriesAndKeys) {
  const MultiheadAttention attention(8, 2,
                                     {.bias = false, .qk_norm = true, .rotary = RotaryOptions{}});
  test::fill_with_waves(attention);
  const Tensor x = waves({2, 3, 8});
  const Tensor y = clone(attention)(x);
  EXPECT_VALUES(attention(5 * x, 3 * x, x), y, 1e-4);
  EXPECT_VALUES(attention(x, x, x, {.positions = arange(4, 7)}), y, 1e-5);
  EXPECT_VALUES(
      attention(x.narrow(1, 2, 1), x, x, {.positions = tensor({2}), .key_positions = arange(3)}),
      y.narrow(1, 2, 1), 1e-5);
  EXPECT_FALSE(allclose(attention(x, x, x, {.positions = zeros({3})}), y, {.atol = 1e-4}));
}

TEST(MultiheadAttention, TakesAdaptersOnItsOwnWeights) {
  MultiheadAttention attention(4, 2);
  add_lora(attention,
           {.rank = 1, .filter = [](const std::string& name) { return name == "in_proj"; }});
  const Tensor x = waves({1, 3, 4});
  const Tensor before = attention(x);
  attention.state_dict().at("in_proj_lora_B").fill_(1);
  const Tensor adapted = attention(x);
  EXPECT_FALSE(allclose(adapted, before));

  MultiheadAttention loaded(4, 2);
  add_lora_from(loaded, attention.state_dict());
  loaded.load_state_dict(attention.state_dict());
  merge_lora(loaded);
  EXPECT_EQ(loaded.state_dict().size(), 4);
  EXPECT_VALUES(loaded(x), adapted, 1e-6);
}

TEST(Rotary, TurnsEachPairByItsAngle) {
  const auto [cos_a, sin_a, cos_b, sin_b] =
      std::array{std::cos(1), std::sin(1), std::cos(0.1), std::sin(0.1)};
  const Tensor x = tensor({{1, 0, 0, 2}, {1, 0, 0, 2}});
  EXPECT_TRUE(
      has_values(rotary(x, {}, {.base = 100}), {1, 0, 0, 2, cos_a, sin_a, -2 * sin_b, 2 * cos_b}));
  EXPECT_TRUE(has_values(rotary(x, {}, {.base = 100, .interleaved = false})[1],
                         {cos_a, -2 * sin_b, sin_a, 2 * cos_b}));
  EXPECT_TRUE(has_values(rotary(x, tensor({{1, 0}, {0, 0.1}}).unsqueeze(0)),
                         {cos_a, sin_a, 0, 2, 1, 0, -2 * sin_b, 2 * cos_b}));
  EXPECT_TRUE(has_values(grid_positions(2, 3), {0, 0, 0, 1, 0, 2, 1, 0, 1, 1, 1, 2}));
}

TEST(Rotary, GivesEachSampleItsOwnPositions) {
  const Tensor x = randn({2, 3, 2, 4});
  const Tensor positions = tensor({{0, 1}, {5, 6}});
  for (const int64_t i : {0, 1})
    EXPECT_VALUES(rotary(x, positions)[i], rotary(x[i], positions[i]), 1e-6);
  EXPECT_ERROR(rotary(x, ones({3, 2})), "N is 1 or 2", "(3, 2)");
}

TEST(AdaLayerNorm, StartsAsAPlainNormAndTakesShiftScaleAndGateInTurn) {
  const Tensor x = tensor({1, 3}, {1, 1, 2});
  const AdaLayerNorm norm(2, 3);
  EXPECT_TRUE(has_values(norm(x, ones({1, 3})), {-1, 1}, 1e-5));
  norm.linear.bias.copy_(arange(4));
  EXPECT_TRUE(has_values(norm(x, ones({1, 1, 3})), {-3, 5}, 1e-5));

  const AdaLayerNormZero ada(2, 3);
  EXPECT_TRUE(has_values(ada(ones({1, 3}))[0].gate, {0, 0}));
  ada.linear.bias.copy_(arange(12));
  const Modulation second = ada(ones({1, 3})).at(1);
  EXPECT_TRUE(has_values(second(x), {-3, 17}, 1e-5));
  EXPECT_TRUE(has_values(second.gate, {10, 11}));
}

TEST(TransformerLayers, NameWhatDoesNotFit) {
  const Tensor x = ones({2, 3, 4});
  const MultiheadAttention attention(4, 2);
  EXPECT_ERROR(attention(x, x, x, {.key_padding_mask = zeros({2, 3})}), "uint8 (2, 3)", "float32");
  EXPECT_ERROR(attention(x, x, x, {.positions = arange(3)}), "without `rotary`");
  EXPECT_ERROR(MultiheadAttention(4, 2, {.kdim = 5})(x), "key", "(N, L, 5)");
  EXPECT_ERROR(rotary(x, arange(2)), "rotary", "(N, 3, axes)");
  EXPECT_ERROR(rotary(x, zeros({1, 3, 3})), "rotary", "multiple of 6");
  EXPECT_ERROR(AdaLayerNorm(4, 2)(ones({2, 4}), ones({2, 2})), "(N, L, 4)", "(2, 4)");
  EXPECT_ERROR(AdaLayerNormZero(4, 2)(ones({2})), "AdaLayerNormZero", "condition");
}

}  // namespace
}  // namespace tapegrad::nn
