#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "flags.h"
#include "io/file.h"
#include "io/folder.h"
#include "progress.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::cli {
namespace {

struct SampleRequest {
  std::string model = {};
  std::string out = {};
  std::string from = {};
  std::string noise = {};
  std::string vocoder = {};
  std::optional<double> strength = {};
  std::optional<Device> device = {};
  SampleOptions sample = {.count = 16};
  VocodeOptions vocode = {};
  bool overwrite = false;
};

enum class Output : uint8_t { grid, array, folder };

train::Outputs outputs_of(const SampleRequest& options) {
  return train::Outputs(options.overwrite)
      .reads_model(options.model)
      .spares_data_of(options.model)
      .reads_model(options.vocoder)
      .reads(options.from)
      .reads(options.noise);
}

/// Makes its folder now, so that a path that cannot be had fails before the work.
Output prepare(const SampleRequest& options) {
  const std::string& out = options.out;
  const std::string extension = io::is_folder(out) || out.ends_with('/') ? "" : io::extension(out);
  constexpr std::array others = {".jpg",  ".jpeg", ".webp", ".bmp", ".gif", ".wav",
                                 ".flac", ".ogg",  ".mp3",  ".npz", ".h5"};
  require_usage(std::ranges::find(others, extension) == others.end(),
                "--out must be a .png, an .npy or a folder, but is a {}", extension);
  if (extension != ".png" && extension != ".npy") {
    outputs_of(options).claim_folder(out);
    io::make_folders(out);
    return Output::folder;
  }
  outputs_of(options).claim(out);
  io::make_parent_folders(out);
  return extension == ".png" ? Output::grid : Output::array;
}

/// A class's name comes from a file, and must not lead out of the folder.
std::string file_prefix(const std::string& label) {
  std::string name = io::escaped(label.substr(0, 60));
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\\'; }, '-');
  if (name.starts_with('.')) name[0] = '-';
  return name.empty() ? "" : name + "_";
}

/// INDEX or CLASS_INDEX for each sample.
std::vector<std::string> new_files(const Pipeline& pipeline, const SampleRequest& options,
                                   int64_t count, const std::string& extension) {
  std::set<std::string> known = {""};
  for (const std::string& label : pipeline.config().classes) known.insert(file_prefix(label));
  std::vector<std::string> prefixes(count, file_prefix(options.sample.label));
  for (int64_t i = 0; i < count && options.sample.label.empty(); ++i) {
    prefixes[i] = file_prefix(pipeline.label_of(i));
  }
  return outputs_of(options).numbered(options.out, prefixes, extension, known);
}

void write_grid(const Pipeline& pipeline, const SampleRequest& options, const Tensor& samples) {
  const int64_t count = samples.size(0);
  const int64_t classes = options.sample.label.empty() ? std::ssize(pipeline.config().classes) : 0;
  // Each class gets a column, unless that makes the grid far taller than it is wide.
  const int64_t columns =
      classes > 0 && count % classes == 0 && count <= 4 * classes * classes ? classes : 0;
  save_image(options.out, count == 1 ? samples[0] : samples, {.columns = columns, .low = -1});
}

Tensor make_samples(const Pipeline& pipeline, const SampleRequest& options, const Tensor& from) {
  SampleOptions sample = options.sample;
  if (!options.noise.empty()) sample.noise = load_tensor(options.noise);
  sample.from = from;
  sample.strength = options.strength.value_or(sample.strength);
  ProgressBar bar("step");
  sample.progress = [&](int64_t done, int64_t total) {
    bar.show(done, total);
    return true;
  };
  return pipeline.sample(sample);
}

void sample_images(const Pipeline& pipeline, const SampleRequest& options) {
  require(options.vocoder.empty(), "--vocoder is for a model of audio, and this one makes images");
  const Output output = prepare(options);
  const Shape shape = pipeline.sample_shape();
  const LoadImageOptions fitted = {
      .channels = shape[0], .height = shape[1], .width = shape[2], .low = -1};
  const Tensor samples = make_samples(
      pipeline, options, options.from.empty() ? Tensor() : load_image(options.from, fitted));
  if (output == Output::array) save(options.out, samples);
  if (output == Output::grid) write_grid(pipeline, options, samples);
  if (output != Output::folder) return;
  for (int64_t i = 0;
       const std::string& file : new_files(pipeline, options, samples.size(0), ".png")) {
    save_image(file, samples[i++], {.low = -1});
  }
}

void sample_clips(AudioPipeline model, const SampleRequest& options, Device device) {
  if (!options.vocoder.empty()) {
    VocodeOptions vocode = options.vocode;
    vocode.seed = options.sample.seed;
    model = model.with_vocoder(Vocoder::load(options.vocoder, device), vocode);
  }
  const Output output = prepare(options);
  const Tensor pictures =
      make_samples(model.pipeline(), options,
                   options.from.empty() ? Tensor() : model.spectrogram_of(options.from));
  if (output == Output::array) save(options.out, pictures);
  if (output == Output::grid) nn::save_spectrograms(options.out, pictures);
  if (output != Output::folder) return;
  ProgressBar bar("clip");
  std::vector<Tensor> clips;
  for (int64_t i = 0; i < pictures.size(0); ++i) {
    clips.push_back(model.speak(pictures.narrow(0, i, 1))[0]);
    bar.show(i + 1, pictures.size(0));
  }
  for (int64_t i = 0;
       const std::string& file : new_files(model.pipeline(), options, std::ssize(clips), ".wav")) {
    save_audio(file, clips[i++], model.sample_rate());
  }
}

int run(const SampleRequest& options) {
  require_usage(!options.strength || !options.from.empty(), "--strength needs --from");
  const SavedModel saved = SavedModel::load(options.model);
  const Device device = train::choose_device(options.device);
  if (saved.task() == "audio") {
    sample_clips(AudioPipeline(saved, device), options, device);
  } else {
    sample_images(Pipeline(saved, device), options);
  }
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

std::vector<Flag> flags(SampleRequest& o) {
  return {
      model_flag(o.model),
      required(text_flag("--out", "PATH", o.out,
                         "A .png (a grid), an .npy, or a folder to add numbered files to")),
      overwrite_flag(o.overwrite),
      number_flag("--count", o.sample.count, text("How many samples (default: {})", o.sample.count),
                  1),
      number_flag("--steps", o.sample.steps, "Denoising steps (default: 20)", 1),
      choice_flag("--sampler", o.sample.sampler,
                  {{"ddpm", Sampler::ddpm},
                   {"ddim", Sampler::ddim},
                   {"euler", Sampler::euler},
                   {"heun", Sampler::heun},
                   {"dpmpp-2m", Sampler::dpmpp_2m}},
                  "How to denoise (default: the model's, usually dpmpp-2m)"),
      text_flag("--class", "NAME", o.sample.label, "The class to make (default: each in turn)"),
      number_flag("--guidance", o.sample.guidance,
                  "How strongly to follow the class; 1 is no guidance (default: the model's)"),
      number_flag("--seed", o.sample.seed, "Seeds the noise (default: 0)"),
      text_flag("--from", "FILE", o.from, "Make variations of this image or clip"),
      number_flag("--strength", o.strength,
                  text("How far they stray, from 0 to 1 (default: {})", o.sample.strength), 0, 1),
      text_flag("--vocoder", "MODEL", o.vocoder,
                "Turns spectrograms into sound (default: Griffin-Lim)"),
      matching_flag(o.vocode),
      text_flag("--noise", "FILE.npy", o.noise,
                "Unit normal noise to start from; it sets the count"),
      number_flag("--batch-size", o.sample.batch_size, "Samples at once (default: by their size)",
                  1),
      device_flag(o.device),
      threads_flag(),
  };
}

}  // namespace

Command sample_command() {
  const auto options = std::make_shared<SampleRequest>();
  return {.name = "sample",
          .summary = "Make images or clips with a trained model",
          .example = "tapegrad sample runs/sprites --out orcs.png --class orc --count 64",
          .flags = flags(*options),
          .run = [options] { return run(*options); }};
}

}  // namespace tapegrad::cli
