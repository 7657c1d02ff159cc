// The built-in tasks with the second network and the second optimiser.

#include <cstdlib>
#include <filesystem>

#include "core/check.h"
#include "support/errors.h"
#include "support/lion.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/diffusion_task.h"
#include "tapegrad/train/fit.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {
namespace {

class DiTRun : public testing::Test {
 protected:
  DiTRun() {
    for (const char* name : {"data/b/1.png", "data/c/1.png"})
      save_image(scratch / name, rand({1, 3, 3}));
  }

  TrainOptions run(const std::string& name, const std::string& optimizer = "") const {
    const char* config = R"({"_class_name": "DiTTransformer2DModel", "num_layers": 1,
        "num_attention_heads": 2, "attention_head_dim": 4, "dropout": 0.1})";
    return {.data = scratch / "data",
            .out = scratch / name,
            .model = scratch.write("dit.json", config),
            .resume = true,
            .steps = 6,
            .batch_size = 2,
            .optimizer = optimizer,
            .conditional = true,
            .width = 3,
            .height = 3,
            .channels = 1,
            .device = cpu,
            .threads = 1,
            .log_every = 1,
            .sample_every = 0};
  }

  test::Scratch scratch;
};

TEST_F(DiTRun, LearnsInBfloat16AsInFloat32WhereTheProcessorHasIt) {
  const auto wide = [&](const std::string& name, Dtype precision) {
    TrainOptions options = run(name);
    options.model = scratch.write("wide.json", R"({"_class_name": "DiTTransformer2DModel",
        "num_layers": 1, "num_attention_heads": 2, "attention_head_dim": 16})");
    options.width = options.height = 8;
    options.steps = 30;
    options.precision = precision;
    return options;
  };
  if (!kernels::Bf16Products::native()) {
    EXPECT_ERROR(fit(wide("refused", bfloat16)), "`precision` bf16", "AVX512-BF16", "fp32");
    EXPECT_FALSE(std::filesystem::exists(scratch / "refused"));
  }
  setenv("TAPEGRAD_EMULATE_BF16", "1", 1);
  fit(wide("bf16", bfloat16));
  unsetenv("TAPEGRAD_EMULATE_BF16");
  fit(wide("fp32", float32));
  const std::vector<double> rounded = test::logged(scratch / "bf16", "loss");
  const std::vector<double> exact = test::logged(scratch / "fp32", "loss");
  EXPECT_NE(rounded, exact);
  EXPECT_TRUE(test::holds(tensor(rounded), exact, 0.01));
}

TEST_F(DiTRun, KeepsMuonAndResumesToTheSameBits) {
  fit(run("whole", "muon"));
  fit(run("parts", "muon"), {.on_step = [](const Status& status) { return status.step < 4; }});
  EXPECT_ERROR(fit(run("parts", "adamw")), "`optimizer` was \"muon\"");
  fit({.data = scratch / "data",
       .out = scratch / "parts",
       .resume = true,
       .device = cpu,
       .threads = 1,
       .log_every = 1,
       .sample_every = 0});
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "parts"));
  EXPECT_EQ(run_info(scratch / "parts")->optimizer, "muon");
  const StateDict state = Checkpoint::load(scratch / "parts/checkpoint.h5").optimizer;
  EXPECT_GT(norm(state.at("momentum_buffer.transformer_blocks.0.attn1.to_v.weight")).item(), 0);
  for (const char* layer : {"pos_embed.proj", "proj_out_2"}) {
    EXPECT_TRUE(state.contains(text("second_moment.{}.weight", layer))) << layer;
  }
  EXPECT_EQ(Pipeline::load(scratch / "parts").sample({.count = 1, .steps = 2}).shape(),
            (Shape{1, 1, 3, 3}));
}

TEST_F(DiTRun, RefusesAnOptimiserThatItCannotUse) {
  struct WithLion : DiffusionTask {
    using DiffusionTask::DiffusionTask;
    Recipe recipe() const override {
      return {.optimizer = [](const auto& parameters, double lr, const auto& step) {
        return std::make_unique<test::Lion>(parameters, lr, step);
      }};
    }
  };
  const auto make = [](const TaskSetup& setup) {
    const std::unique_ptr<Task> task = make_task(setup);
    return std::make_unique<WithLion>(
        setup, std::move(dynamic_cast<DiffusionModel&>(task->model())), task->data());
  };
  EXPECT_ERROR(fit(run("own", "muon"), {}, make), "its own optimiser", "`optimizer`");
  EXPECT_ERROR(fit(run("other", "lion")), "muon|adamw", "lion");
}

TEST_F(DiTRun, StartsFromOneWithOtherClassesOrWithNone) {
  fit(run("base"));
  const auto labels_of = [&](const std::string& name) {
    return SavedModel::load(scratch / name)
        .weights.at("transformer_blocks.0.norm1.emb.class_embedder.embedding_table.weight");
  };
  save_image(scratch / "data/a/1.png", rand({1, 3, 3}));
  const test::Warnings warnings;
  for (const bool conditional : {true, false}) {
    const std::string name = conditional ? "more" : "none";
    fit({.data = scratch / "data",
         .out = scratch / name,
         .init = scratch / "base",
         .steps = 1,
         .batch_size = 1,
         .lr = 0,
         .conditional = conditional,
         .device = cpu,
         .sample_every = 0});
    const Tensor rows =
        conditional ? tensor({2, 0, 1, 2}, test::integers) : tensor({2}, test::integers);
    EXPECT_VALUES(labels_of(name), index_select(labels_of("base"), 0, rows), 1e-7);
  }
  EXPECT_EQ(warnings.count("drops them"), 1);
  EXPECT_TRUE(Pipeline::load(scratch / "none").config().classes.empty());
}

}  // namespace
}  // namespace tapegrad::train
