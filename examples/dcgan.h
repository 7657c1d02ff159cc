#pragma once

// A convolutional GAN (Radford, Metz and Chintala 2015) as a task of two phases, with the R1
// penalty (Mescheder, Geiger and Nowozin 2018).

#include <tapegrad/tapegrad.h>

#include <queue>

namespace dcgan {

namespace tg = tapegrad;
namespace nn = tapegrad::nn;
namespace train = tapegrad::train;
using tg::Tensor;

constexpr int64_t latent = 64;
constexpr double r1_gamma = 0.1;

inline nn::Sequential make_generator() {
  const nn::ConvTransposeLayerOptions doubling{.stride = 2, .padding = 1};
  return nn::Sequential(nn::Linear(latent, 64 * 7 * 7), nn::Unflatten(1, {64, 7, 7}),
                        nn::BatchNorm2d(64), nn::ReLU(), nn::ConvTranspose2d(64, 32, 4, doubling),
                        nn::BatchNorm2d(32), nn::ReLU(), nn::ConvTranspose2d(32, 1, 4, doubling),
                        nn::Tanh());
}

/// It has no batch norm, which would mix the images whose slopes the penalty takes one by one.
inline nn::Sequential make_critic() {
  const nn::ConvLayerOptions halving{.stride = 2, .padding = 1};
  return nn::Sequential(nn::Conv2d(1, 32, 4, halving), nn::LeakyReLU(0.2),
                        nn::Conv2d(32, 64, 4, halving), nn::LeakyReLU(0.2), nn::Flatten(),
                        nn::Linear(64 * 7 * 7, 1));
}

/// How far the logits are from calling their images real (1) or fake (0).
inline Tensor verdict_loss(const Tensor& logits, double truth) {
  return tg::binary_cross_entropy_with_logits(logits, tg::full_like(logits, truth));
}

/// Draws a grid, always from the same noise, with the generator among these weights.
inline void draw(const tg::StateDict& weights, const std::string& path) {
  nn::Sequential generator = make_generator();
  generator.load_state_dict(weights, {.strict = false});
  generator.eval();
  tg::Random random;
  tg::save_image(path, generator(tg::randn({64, latent}, random)), {.low = -1});
}

class Gan : public train::Task {
 public:
  explicit Gan(const train::TaskSetup& setup)
      : data_(std::make_shared<train::ImageDataset>(
            setup.options.data,
            train::ImageDatasetOptions{.height = 28, .width = 28, .channels = 1})) {
    critic_.apply<nn::WeightedLayer>([](auto& layer) { nn::init::kaiming_normal_(layer.weight); });
    generator_.apply<nn::WeightedLayer>(
        [](auto& layer) { nn::init::normal_(layer.weight, 0, 0.02); });
  }

  nn::Module& model() override { return model_; }
  std::shared_ptr<const train::Dataset> data() const override { return data_; }
  tg::ModelSettings settings() const override { return {{"task", "dcgan"}}; }

  train::Recipe recipe() const override {
    return {.lr = 3e-3, .betas = {0, 0.99}, .weight_decay = 0, .max_grad_norm = 0};
  }

  std::vector<train::Phase> phases() override {
    const auto generator_loss = [this](const train::Batch& batch, tg::Random& random) {
      const Tensor fakes =
          generator_(tg::randn({batch.images.size(0), latent}, random, batch.images.options()));
      fakes_.push(fakes.detach());
      return train::Loss{verdict_loss(critic_(fakes), 1)};
    };
    const auto critic_loss = [this](const train::Batch& batch, tg::Random& /*random*/) {
      const Tensor fakes = fakes_.front();
      fakes_.pop();
      const auto [logits, slope] = tg::value_and_grad(std::cref(critic_), batch.images);
      const Tensor r1 = slope.square().sum({1, 2, 3}).mean();
      const Tensor verdicts = verdict_loss(logits, 1) + verdict_loss(critic_(fakes), 0);
      return train::Loss{verdicts + (r1_gamma / 2 * r1), {{"r1", r1}}};
    };
    return {{"generator", {&generator_}, generator_loss}, {"critic", {&critic_}, critic_loss}};
  }

  void write_samples(const tg::SavedModel& averaged, const std::string& stem,
                     tg::Device /*device*/) const override {
    draw(averaged.weights, stem + ".png");
  }

 private:
  /// What the generator made of each part of the batch, so that the critic need not make it again.
  std::queue<Tensor> fakes_;
  std::shared_ptr<const train::Dataset> data_;
  nn::Model model_;
  nn::Sequential& generator_ = model_.add("model", make_generator());
  nn::Sequential& critic_ = model_.add("critic", make_critic());
};

inline std::unique_ptr<train::Task> make(const train::TaskSetup& setup) {
  return std::make_unique<Gan>(setup);
}

}  // namespace dcgan
