#pragma once

#include <cmath>

#include "tapegrad/autograd/ops.h"
#include "tapegrad/train/task.h"

// A task of two phases and three components, small enough to follow by hand.
namespace tapegrad::test {

struct Zeros : train::Dataset {
  int64_t size() const override { return 4; }
  Shape item_shape() const override { return {1}; }
  void read(int64_t /*index*/, Random& /*random*/, std::span<float> item) const override {
    item[0] = 0;
  }
};

struct Number : nn::Module {
  Tensor& value = add_parameter("value", zeros({1}));
};

/// The leader is drawn to 1, and the follower to the leader, by plain steps of half the distance.
struct Chase : train::Task {
  Chase() { guide.freeze(); }

  nn::Module& model() override { return parts; }
  std::shared_ptr<const train::Dataset> data() const override { return std::make_shared<Zeros>(); }
  ModelSettings settings() const override { return {{"task", "chase"}}; }
  train::Recipe recipe() const override {
    return {.lr = 0.25, .warmup_steps = 0, .max_grad_norm = 0, .optimizer = optimizer};
  }

  std::vector<train::Phase> phases() override {
    const auto lead = [this](const train::Batch& /*batch*/, Random& random) {
      return train::Loss{square(leader.value - 1).sum(), {{"noise", randn({1}, random)}}};
    };
    const auto follow = [this](const train::Batch& batch, Random& random) {
      const double scale = batch.step == bad_step ? NAN : 1;
      return train::Loss{square(follower.value - leader.value).sum() * scale,
                         {{"noise", randn({1}, random)}}};
    };
    return {{"leader", {&leader, &guide}, lead}, {second_name, {second}, follow}};
  }

  train::OptimizerFactory optimizer = [](const auto& parameters, double lr, const auto& step) {
    return std::make_unique<optim::SGD>(parameters, optim::SGDOptions{.lr = lr}, step);
  };
  std::string second_name = "follower";
  int64_t bad_step = -1;
  nn::Model parts;
  Number& leader = parts.add("model", Number());
  Number& follower = parts.add("follower", Number());
  Number& guide = parts.add("guide", Number());
  Number outsider;
  nn::Module* second = &follower;
};

}  // namespace tapegrad::test
