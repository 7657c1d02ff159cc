#include <set>

#include "onnx/runtime.h"
#include "support/errors.h"
#include "support/ops/outcome.h"
#include "support/values.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::test {
namespace {

using Tensors = std::vector<Tensor>;
using OnnxOps = WithRuntime;
using OnnxFunctions = WithRuntime;

/// As docs/onnx.md lists them. The first three are refused only as they run in training.
const std::set<std::string> unmapped = {"batch_norm",
                                        "dropout",
                                        "resblock",
                                        "binary_cross_entropy_with_logits",
                                        "huber_loss",
                                        "l1_loss",
                                        "mse_loss",
                                        "ddim_step",
                                        "dpmpp_2m_step",
                                        "euler_step",
                                        "max_pool2d_with_indices",
                                        "scatter_add",
                                        "spatial_merge_2x2",
                                        "window_partition",
                                        "window_reverse"};

TEST_F(OnnxOps, EachGivesWhatItDoesHereOrIsAnErrorThatSaysSo) {
  std::vector<Job> jobs;
  std::vector<Tensors> expected;
  std::set<std::string> refused;
  for (const Description& op : all_ops()) {
    for (int round = 0; round < 6; ++round) {
      Source in({.round = round, .dtype = float32});
      const Results results = op.call(in);
      Job job = {scratch / text("{}-{}-{}.onnx", jobs.size(), identifier(op), round), {}};
      std::vector<OnnxInput> inputs;
      for (const Leaf& leaf : in.leaves()) {
        inputs.push_back({text("x{}", inputs.size()), leaf.tensor, {}});
        job.inputs[inputs.back().name] = leaf.tensor.detach();
      }
      if (inputs.empty()) continue;
      OnnxOptions options = {.outputs = {}};
      for (size_t i = 0; i < results.size(); ++i) options.outputs.push_back(text("y{:02}", i));
      const auto function = [&](const Tensors& leaves) -> Tensors {
        in.rewind(leaves);
        return op.call(in);
      };
      try {
        save_onnx(job.graph, function, inputs, options);
      } catch (const Error& error) {
        EXPECT_TRUE(std::string(error.what()).starts_with("save_onnx: ")) << error.what();
        EXPECT_TRUE(unmapped.contains(op.name)) << op.name << ": " << error.what();
        refused.insert(op.name);
        continue;
      }
      jobs.push_back(job);
      expected.push_back(results);
    }
  }
  EXPECT_EQ(refused, unmapped);
  for (size_t i = 0; const StateDict& outputs : run_all(jobs)) {
    Tensors got;
    for (const auto& [name, y] : outputs) got.push_back(y);
    if (!got.empty()) {
      EXPECT_EQ(difference(got, expected[i], 1e-4), "") << jobs[i].graph;
    }
    ++i;
  }
}

TEST_F(OnnxFunctions, AUsersModuleRunsAtOtherBatchSizes) {
  nn::Sequential net(nn::Conv2d(3, 8, 3, {.padding = 1}), nn::BatchNorm2d(8), nn::GELU(),
                     nn::Dropout(0.5), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(8 * 4 * 4, 5));
  EXPECT_ERROR(save_onnx(graph, std::cref(net), zeros({1, 3, 8, 8})), "batch_norm in 1", "eval()");
  net.eval();
  save_onnx(graph, std::cref(net), zeros({1, 3, 8, 8}));
  const Tensors batches = {randn({1, 3, 8, 8}), randn({11, 3, 8, 8})};
  const auto outputs =
      run_all({{graph, {{"input", batches[0]}}}, {graph, {{"input", batches[1]}}}});
  for (size_t i = 0; i < 2; ++i) EXPECT_VALUES(outputs[i].at("output"), net(batches[i]), 1e-5);
}

TEST_F(OnnxFunctions, SizesPositionsAndMasksFollowTwoFreeDimensions) {
  const nn::MultiheadAttention attention(8, 2, {.rotary = nn::RotaryOptions()});
  const nn::GRU gru(16, 3);
  const auto function = [&](const Tensors& in) {
    const Tensor& x = in[0];
    const Tensor pairs = attention(x, x, x, {.is_causal = true}).reshape({x.size(0), -1, 16});
    return Tensors{gru(pairs).output + ones({x.size(0), 1, 3}), x.flatten(0, 1).slice(0, 1)};
  };
  save_onnx(graph, function, {{"x", randn({1, 6, 8}), {{0, "batch"}, {1, "length", 2, 64}}}},
            {.outputs = {"a", "b"}});
  const Tensor x = randn({5, 42, 8});
  const StateDict outputs = run({{"x", x}});
  EXPECT_VALUES(outputs.at("a"), function({x})[0], 1e-5);
  EXPECT_VALUES(outputs.at("b"), function({x})[1]);
}

TEST_F(OnnxFunctions, SmallArgumentsKeepTheirDigits) {
  save_onnx(graph, [](const Tensor& x) { return cat({expm1(x), log1p(x)}, 1) / x; }, ones({1, 1}));
  EXPECT_VALUES(run({{"input", tensor({1e-8, -1e-6}, {2, 1})}}).at("output"), ones({2, 2}), 1e-5);
}

Tensor cubed(const Tensor& x, const Tangent& tangent = {}) {
  const Array y = kernels::elementwise({.function = kernels::Function::pow, .p = 3}, x.array());
  return record("cubed", y, {x}, nullptr, tangent);
}

TEST_F(OnnxFunctions, AUsersOpExportsAsItsUnfusedForm) {
  const Tangent unfused = tangent_of([](Inputs x) { return Tensors{x[0] * x[0] * x[0]}; });
  save_onnx(graph, [&](const Tensor& x) { return cubed(x, unfused); }, zeros({1, 2}));
  EXPECT_VALUES(run({{"input", tensor({{2, -3}})}}).at("output"), tensor({{8, -27}}));
}

TEST(SaveOnnx, WhatAGraphCannotRepeatIsAnErrorAndKeepsTheOldFile) {
  const Scratch scratch;
  const std::string path = scratch.write("a.onnx", "old");
  const auto of = [&](const std::function<Tensor(const Tensor&)>& function) {
    save_onnx(path, function, zeros({1, 4}));
  };
  EXPECT_ERROR(of([](const Tensor& x) { return cubed(x); }), "cubed has no mapping");
  EXPECT_ERROR(of([](const Tensor& x) { return record("cat", x.array(), {x}, nullptr); }),
               "cat has no mapping");
  EXPECT_ERROR(of([](const Tensor& x) { return dropout(x, 0.5); }), "dropout has no mapping");
  EXPECT_ERROR(of([](const Tensor& x) { return x * x.sum().item(); }), "item");
  EXPECT_ERROR(of([](const Tensor& x) { return (x + 1).mul_(2); }), "mul_", "in place");
  EXPECT_ERROR(of([](const Tensor& x) { return zeros_like(x).copy_(x); }), "copy_");
  EXPECT_ERROR(of([](const Tensor& x) { return x + randn_like(x); }), "add", "random");
  EXPECT_ERROR(of([](const Tensor& x) { return x + Tensor(x.array()); }), "no op computes");
  EXPECT_ERROR(of([](const Tensor& x) { return x / static_cast<double>(x.size(0)); }), "free size");
  EXPECT_ERROR(of([](const Tensor& x) { return x.size(0) > 4 ? sin(x) : cos(x); }), "other ops");
  EXPECT_ERROR(of([](const Tensor& x) { return x.narrow(0, 0, x.size(0) / 2); }), "multiple");
  EXPECT_ERROR(save_onnx(path, std::identity(), {{"x", zeros({1})}, {"x", zeros({1})}},
                         {.outputs = {"y", "z"}}),
               "a name of its own");
  const auto of_length = [&](const std::function<Tensor(const Tensor&)>& function) {
    save_onnx(path, [&](const Tensors& x) { return Tensors{function(x[0])}; },
              {{"x", zeros({16}), {{0, "length"}}}});
  };
  EXPECT_ERROR(of_length([](const Tensor& x) { return pad(x, {0, 63 - ((x.size(0) - 1) % 64)}); }),
               "pad", "evenly");
  EXPECT_ERROR(of_length([](const Tensor& x) { return x.split(512)[0]; }), "split", "evenly");
  EXPECT_EQ(io::read_file(path), "old");
  // What has no mapping does no harm where it is a constant, or where nothing needs it.
  of([](const Tensor& x) { return cubed(x), x + cubed(ones({4})); });
  EXPECT_NE(io::read_file(path), "old");
}

}  // namespace
}  // namespace tapegrad::test
