#include "tapegrad/nn/recurrent.h"

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {
namespace {

using test::has_values;

/// Gives each parameter in turn values that PyTorch can be given too.
void fill_with_waves(const Module& module) {
  for (double shift = 0; const Tensor& parameter : module.parameters()) {
    parameter.copy_(
        sin(arange(parameter.numel(), parameter.options()) + shift++).view(parameter.shape()));
  }
}

TEST(Recurrent, GivesPyTorchsValuesInTwoLayersAndBothDirections) {
  const Tensor x = tensor({1, -2, 0.5}, {1, 3, 1});
  const Tensor first = tensor({0.1, 0.2, 0.3, 0.4}, {4, 1, 1});
  const LSTM lstm(1, 1, {.num_layers = 2, .bidirectional = true});
  fill_with_waves(lstm);
  const auto [output, state] = lstm(x, {first, -first});
  EXPECT_TRUE(
      has_values(output, {-0.0487948, -0.1677985, 0.0012498, -0.1495019, 0.0057286, -0.1183462}));
  EXPECT_TRUE(has_values(state.h, {-0.1873980, 0.5099528, 0.0057286, -0.1677985}));
  EXPECT_TRUE(has_values(state.c, {-0.9410456, 1.0087766, 0.0072602, -1.6034597}));

  const GRU gru(1, 1, {.num_layers = 2, .bidirectional = true});
  fill_with_waves(gru);
  EXPECT_TRUE(has_values(gru(x, first).output,
                         {-0.1603894, -0.7682912, 0.0953776, -0.5770899, 0.0681656, -0.1263488}));
  EXPECT_TRUE(has_values(gru(x, first).state, {-0.7790861, 0.4958633, 0.0681656, -0.7682912}));
}

TEST(Recurrent, HasPyTorchsNamesShapesAndFirstValues) {
  const GRU gru(3, 16, {.num_layers = 2, .bias = false, .bidirectional = true});
  const StateDict state = gru.state_dict();
  EXPECT_EQ(state.size(), 8);
  EXPECT_EQ(state.at("weight_ih_l0").shape(), (Shape{48, 3}));
  EXPECT_EQ(state.at("weight_ih_l1_reverse").shape(), (Shape{48, 32}));
  EXPECT_TRUE(gru.weights(1, true).weight_hh.is_same(gru.parameters().back()));
  EXPECT_NEAR(amax(abs(state.at("weight_hh_l1"))).item(), 0.245, 0.005);
  EXPECT_EQ(LSTM(3, 5).state_dict().at("bias_hh_l0").shape(), Shape{20});
}

TEST(Recurrent, GoesOnFromItsStateAsIfUnbroken) {
  const LSTM lstm(3, 5, {.num_layers = 2});
  const Tensor x = randn({2, 7, 3});
  const Tensor weight = lstm.weights().weight_hh;
  Tape tape;
  const Tensor whole = lstm(x).output.slice(1, 4);
  const Tensor rest = lstm(x.slice(1, 4), lstm(x.slice(1, 0, 4)).state).output;
  const Tensor rerun = checkpoint([&] { return lstm(x).output.slice(1, 4); });
  EXPECT_VALUES(rest, whole, 1e-6);
  const Tensor expected = tape.grad(sum(whole), {weight})[0];
  EXPECT_VALUES(tape.grad(sum(rest), {weight})[0], expected, 1e-5);
  EXPECT_VALUES(tape.grad(sum(rerun), {weight})[0], expected);
}

TEST(Recurrent, RecordsAsMuchForALongSequenceAsForAShortOne) {
  const GRU gru(2, 3);
  const auto records = [&](int64_t steps) {
    const Tape tape;
    gru(ones({2, steps, 2}));
    return tape.size();
  };
  EXPECT_EQ(records(200), records(2));
}

TEST(Recurrent, DropsOnlyBetweenLayersAndInTraining) {
  GRU gru(2, 3, {.num_layers = 2, .dropout = 1});
  const Tensor x = randn({2, 4, 2});
  const Tensor without_input = tapegrad::gru(zeros({2, 4, 3}), gru.weights(1)).output;
  EXPECT_VALUES(gru(x).output, without_input);
  gru.eval();
  EXPECT_VALUES(clone(gru)(x).output,
                tapegrad::gru(tapegrad::gru(x, gru.weights(0)).output, gru.weights(1)).output);
}

TEST(Recurrent, RefusesWrongSizesAndStates) {
  const LSTM layer(3, 5, {.bidirectional = true});
  const Tensor x = ones({2, 4, 3});
  EXPECT_ERROR(LSTM(3, 0), "LSTM", "hidden_size");
  EXPECT_ERROR(GRU(3, 5, {.num_layers = 0}), "GRU", "num_layers");
  EXPECT_ERROR(GRU(3, 5, {.dropout = 2}), "GRU", "dropout");
  EXPECT_ERROR(layer(x[0]), "LSTM", "(N, T, 3)", "(4, 3)");
  EXPECT_ERROR(layer(x.slice(1, 4)), "LSTM", "at least one step");
  EXPECT_ERROR(layer(x, {.c = ones({2, 5})}), "LSTM", "(2, 2, 5)", "(2, 5)");
  EXPECT_ERROR(layer(x, {.h = ones({2, 2, 5}, {.dtype = float64})}), "lstm", "h", "float64");
  EXPECT_ERROR(layer.weights(1), "LSTM", "no layer 1");
  EXPECT_ERROR(GRU(3, 5).weights(0, true), "GRU", "reverse");
  EXPECT_ERROR(gru(x, layer.weights()), "gru", "weight_hh", "(15, 5)", "(20, 5)");
  EXPECT_ERROR(lstm(x.slice(2, 1), layer.weights()), "lstm", "(N, T, 3)", "(2, 4, 2)");
  EXPECT_ERROR(lstm(x, layer.weights(), {.h = ones({5})}), "lstm", "h must be (2, 5)");
}

}  // namespace
}  // namespace tapegrad::nn
