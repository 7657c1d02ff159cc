// Trains a small model on stripes, samples and exports it, and reads the formats whose libraries
// are loaded on demand. It leaves its files in the working directory, and takes a TIFF from there.

#include <tapegrad/tapegrad.h>

#include <cstdio>

namespace tg = tapegrad;

int main() {
  const tg::Tensor rows = tg::where(tg::rand({32, 1, 8, 1}) > 0.5, tg::ones({1}), -tg::ones({1}));
  tg::save("stripes.npy", rows.expand({32, 1, 8, 8}));
  std::optional<double> first;
  const auto note_first = [&](const tg::train::Status& status) {
    if (!first) first = status.loss;
    return true;
  };
  const tg::train::Status last = tg::train::fit(
      {.data = "stripes.npy", .out = "stripes", .steps = 60, .sample_every = 0, .overwrite = true},
      {.on_step = note_first});
  std::printf("the loss went from %.3f to %.3f\n", first.value_or(0), last.loss.value_or(0));

  const auto pipeline = tg::Pipeline::load("stripes");
  tg::save_image("stripes.png", pipeline.sample({.count = 4, .steps = 2}), {.low = -1});
  pipeline.saved().save_safetensors("stripes.safetensors");
  pipeline.save_onnx("stripes.onnx", {.steps = 1});
  tg::save_audio("noise.mp3", 0.1 * tg::randn({8000}), 8000);
  const bool reads =
      tg::load_audio("noise.mp3").sample_rate == 8000 && tg::load_image("in.tiff").dim() == 3;
  return reads && last.loss.value_or(1) < 0.6 * first.value_or(0) ? 0 : 1;
}
