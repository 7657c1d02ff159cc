// Defines a denoising network, an MLP-Mixer (Tolstikhin et al. 2021), and an optimiser, Lion (Chen
// et al. 2023). It trains them on Fashion-MNIST into the run runs/own_denoiser, exports that, and
// samples the export into own_denoiser.png. Run again, it goes on from its checkpoint.

#include <tapegrad/tapegrad.h>

#include "example.h"

namespace tg = tapegrad;
namespace nn = tapegrad::nn;
namespace train = tapegrad::train;
using tg::Tensor;

namespace {

constexpr int64_t patch = 4;

nn::Sequential mlp(int64_t width) {
  return nn::Sequential(nn::Linear(width, 2 * width), nn::GELU(), nn::Linear(2 * width, width));
}

/// Mixes the patches, and then the channels.
struct MixerBlock : nn::Module {
  MixerBlock(int64_t patches, int64_t width)
      : ada(add("ada", nn::AdaLayerNormZero(width, width))),
        across(add("across", mlp(patches))),
        within(add("within", mlp(width))) {}

  Tensor operator()(Tensor x, const Tensor& condition) const {
    const auto m = ada(condition);
    x = x + (m[0].gate * across(m[0](x).transpose(1, 2)).transpose(1, 2));
    return x + (m[1].gate * within(m[1](x)));
  }

  nn::AdaLayerNormZero& ada;
  nn::Sequential& across;
  nn::Sequential& within;
};

/// All of it follows from its config, so that a file can build it again.
struct Mixer : nn::DenoisingNetwork {
  explicit Mixer(const tg::Json& config)
      : DenoisingNetwork(config), channels(config.get<int64_t>("channels")) {
    const int64_t patches = sizes().sample_size.numel() / (patch * patch);
    for (int i = 0; i < config.get<int>("layers"); ++i)
      blocks.push_back(MixerBlock(patches, channels));
  }

  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const tg::NamedTensors& conditions) const override {
    const Tensor condition =
        time(tg::timestep_embedding(timesteps, channels)) + classes(conditions["labels"]);
    const Tensor folded = tg::pixel_unshuffle(noisy, patch);
    Tensor x = first(folded.flatten(2).transpose(1, 2));
    for (const MixerBlock& block : blocks) x = block(x, condition);
    return tg::pixel_shuffle(last(x).transpose(1, 2).reshape(folded.shape()), patch);
  }

  int64_t channels;
  nn::Linear& first = add("first", nn::Linear(sizes().in_channels* patch* patch, channels));
  nn::Sequential& time = add("time", mlp(channels));
  nn::Embedding& classes = add("classes", nn::Embedding(sizes().num_class_embeds, channels));
  nn::ModuleList<MixerBlock>& blocks = add("blocks", nn::ModuleList<MixerBlock>());
  nn::Linear& last = add("last", nn::Linear(channels, sizes().out_channels* patch* patch));
};

/// A rule is its state and its update. Clipping, averaging and saving come with the Optimizer.
struct Lion : tg::optim::Rule {
  explicit Lion(double lr) : Rule("Lion", lr) {}

  tg::StateDict initial_state(const Tensor& weight) const override {
    return {{"momentum", tg::zeros_like(weight)}};
  }

  void update(tg::optim::ParameterStep& step) const override {
    const Tensor& momentum = step.state.at("momentum");
    const Tensor blend = tg::lerp(momentum, step.gradient, 0.1);
    step.weight.sub_(step.lr * blend / (blend.abs() + 1e-20));
    momentum.lerp_(step.gradient, 0.01);
  }
};

struct MixerTask : train::DiffusionTask {
  using DiffusionTask::DiffusionTask;

  train::Recipe recipe() const override {
    return {.lr = 1e-3, .optimizer = [](const auto& parameters, double lr, const auto& step) {
              return std::make_unique<tg::optim::Optimizer>(parameters, Lion(lr), step);
            }};
  }
};

std::unique_ptr<train::Task> make_task(const train::TaskSetup& setup) {
  const auto images = std::make_shared<train::ImageDataset>(
      setup.options.data,
      train::ImageDatasetOptions{
          .height = 28, .width = 28, .channels = 1, .labels = {.enabled = true}});
  // One label more than there are classes stands for "none", which allows guidance.
  const tg::Json config = tg::Json::object({{"sample_size", 28},
                                            {"num_class_embeds", std::ssize(images->classes()) + 1},
                                            {"channels", 64},
                                            {"layers", 3}});
  tg::DiffusionModel model(nn::model_of(Mixer(config)),
                           {.guidance = 2, .classes = images->classes()});
  return std::make_unique<MixerTask>(setup, std::move(model), images);
}

bool report(const train::Status& status) {
  if (status.step % 100 == 0 && status.loss) {
    std::cout << "step " << status.step << "  loss " << *status.loss << std::endl;
  }
  return true;
}

void train_and_sample(const example::Arguments& arguments) {
  nn::register_component<Mixer>("Mixer");
  const std::string run = "runs/own_denoiser";
  train::fit({.data = *arguments.data, .out = run, .resume = true, .steps = arguments.steps},
             {.on_step = report}, make_task);
  tg::SavedModel::load(run).save_safetensors(run + ".safetensors");

  const auto pipeline = tg::Pipeline::load(run + ".safetensors");
  tg::save_image("own_denoiser.png", pipeline.sample({.count = 30}), {.columns = 10, .low = -1});
  std::cout << "wrote own_denoiser.png\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, {.data = example::fashion_mnist, .steps = 1500},
                      train_and_sample);
}
