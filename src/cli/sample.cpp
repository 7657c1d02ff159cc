#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "options.h"
#include "pictures.h"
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
  std::string mask = {};
  std::string noise = {};
  std::string vocoder = {};
  std::optional<Device> device = {};
  SampleOptions sample = {.count = 16};
  VocodeOptions vocode = {};
  int64_t zoom = 1;
  bool overwrite = false;
};

enum class Output : uint8_t { grid, array, folder };

train::Outputs outputs_of(const SampleRequest& request) {
  return train::Outputs(request.overwrite)
      .reads_model(request.model)
      .spares_data_of(request.model)
      .reads_model(request.vocoder)
      .reads(request.from)
      .reads(request.mask)
      .reads(request.noise);
}

/// Makes its folder now, so that a path that cannot be had fails before the work.
Output prepare(const SampleRequest& request) {
  const std::string& out = request.out;
  const std::string extension = is_folder(out) || out.ends_with('/') ? "" : io::extension(out);
  constexpr std::array others = {".jpg",  ".jpeg", ".webp", ".bmp", ".gif", ".wav",
                                 ".flac", ".ogg",  ".mp3",  ".npz", ".h5"};
  require_usage(std::ranges::find(others, extension) == others.end(),
                "--out must be a .png, an .npy or a folder, but is a " + extension);
  if (extension != ".png" && extension != ".npy") {
    outputs_of(request).claim_folder(out);
    io::make_folders(out);
    return Output::folder;
  }
  outputs_of(request).claim(out);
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
std::vector<std::string> new_files(const Pipeline& pipeline, const SampleRequest& request,
                                   int64_t count, const std::string& extension,
                                   bool takes_turns = true) {
  std::set<std::string> known = {""};
  for (const std::string& label : pipeline.config().classes) known.insert(file_prefix(label));
  std::vector<std::string> prefixes(count, file_prefix(request.sample.label));
  for (int64_t i = 0; i < count && takes_turns && request.sample.label.empty(); ++i) {
    prefixes[i] = file_prefix(pipeline.label_of(i));
  }
  return outputs_of(request).numbered(request.out, prefixes, extension, known);
}

void write_grid(const Pipeline& pipeline, const SampleRequest& request, const Tensor& samples) {
  const int64_t count = samples.size(0);
  const int64_t classes = request.sample.label.empty() ? std::ssize(pipeline.config().classes) : 0;
  // Each class gets a column, unless that makes the grid far taller than it is wide.
  const int64_t columns =
      classes > 0 && count % classes == 0 && count <= 4 * classes * classes ? classes : 0;
  save_image(request.out, count == 1 ? samples[0] : samples,
             {.columns = columns, .low = -1, .zoom = request.zoom});
}

Tensor make_samples(const std::function<Tensor(const SampleOptions&)>& draw,
                    const SampleRequest& request, SampleOptions sample, Output output) {
  sample.raw = output == Output::array;
  if (!request.noise.empty()) sample.noise = load_tensor(request.noise);
  ProgressBar bar("step");
  sample.progress = bar.follower();
  return draw(sample);
}

void sample_images(const Pipeline& pipeline, const SampleRequest& request) {
  if (!request.vocoder.empty())
    throw Error("--vocoder is for a model of audio, and this one makes images");
  SampleOptions options = request.sample;
  std::optional<MaskedPicture> masked;
  if (!request.mask.empty()) {
    masked.emplace(request.from, request.mask).set_up(pipeline, options);
  } else if (!request.from.empty()) {
    options.from = load_picture(pipeline, request.from, options);
  }
  const Output output = prepare(request);
  Tensor samples =
      make_samples(std::bind_front(&Pipeline::sample, &pipeline), request, options, output);
  if (masked && output != Output::array) samples = masked->pasted(samples);
  if (output == Output::array) save(request.out, samples);
  if (output == Output::grid) write_grid(pipeline, request, samples);
  if (output != Output::folder) return;
  for (int64_t i = 0;
       const std::string& file : new_files(pipeline, request, samples.size(0), ".png")) {
    save_image(file, samples[i++], {.low = -1, .zoom = request.zoom});
  }
}

void sample_clips(AudioPipeline model, const SampleRequest& request, Device device) {
  if (!request.vocoder.empty()) {
    VocodeOptions vocode = request.vocode;
    vocode.seed = request.sample.seed;
    model = model.with_vocoder(Vocoder::load(request.vocoder, device), vocode);
  }
  SampleOptions options = request.sample;
  if (!request.mask.empty() || options.tile || options.width != 0) {
    throw Error("--mask, --size and --tile are for a model of images, and this one makes audio");
  }
  const Output output = prepare(request);
  if (!request.from.empty()) options.from = model.spectrogram_of(request.from);
  const Tensor pictures =
      make_samples(std::bind_front(&AudioPipeline::draw, &model), request, options, output);
  if (output == Output::array) save(request.out, pictures);
  if (output == Output::grid) nn::save_spectrograms(request.out, pictures);
  if (output != Output::folder) return;
  ProgressBar bar("clip");
  std::vector<Tensor> clips;
  for (int64_t i = 0; i < pictures.size(0); ++i) {
    clips.push_back(model.trimmed(model.speak(pictures.narrow(0, i, 1))[0]));
    bar.show(i + 1, pictures.size(0));
  }
  const bool takes_turns = !model.makes_one_shots() || request.from.empty();
  for (int64_t i = 0; const std::string& file : new_files(model.pipeline(), request,
                                                          std::ssize(clips), ".wav", takes_turns)) {
    save_audio(file, clips[i++], model.sample_rate());
  }
}

int run(const SampleRequest& request) {
  require_usage(!request.sample.strength || !request.from.empty(), "--strength needs --from");
  require_usage(request.mask.empty() || !request.from.empty(), "--mask needs --from");
  const SavedModel saved = SavedModel::load(request.model);
  const Device device = train::choose_device(request.device);
  if (saved.task() == "audio") {
    sample_clips(AudioPipeline(saved, device), request, device);
  } else {
    sample_images(Pipeline(saved, device), request);
  }
  fmt::print("{}\n", io::escaped(request.out));
  return 0;
}

std::vector<Option> options_of(SampleRequest& o) {
  return joined(
      {{
           model_option(o.model),
           required(text_option("out", "PATH", o.out,
                                "A .png (a grid), an .npy, or a folder to add numbered files to")),
           overwrite_option(o.overwrite),
           number_option("count", o.sample.count,
                         fmt::format("How many samples (default: {})", o.sample.count), 1),
       },
       steering_options(o.sample),
       {
           number_option("zoom", o.zoom, "Enlarge pictures N times, without blur (default: 1)", 1,
                         64),
           size_option("size", o.sample.width, o.sample.height,
                       "Of the pictures (default: as in training)"),
           text_option("from", "FILE", o.from, "Make variations of this image or clip"),
           text_option("mask", "FILE", o.mask, "Draw that image anew only where this one is white"),
           number_option("strength", o.sample.strength,
                         "How far they stray, from 0 to 1 (default: 0.6, or 1 with a mask)", 0, 1),
           text_option("vocoder", "MODEL", o.vocoder,
                       "Turns spectrograms into sound (default: Griffin-Lim)"),
           matching_option(o.vocode),
           text_option("noise", "FILE.npy", o.noise,
                       "Unit normal noise to start from; it sets the count"),
           number_option("batch_size", o.sample.batch_size,
                         "Samples at once (default: by their size)", 1),
           device_option(o.device),
           threads_option(),
       }});
}

}  // namespace

Command sample_command() {
  const auto request = std::make_shared<SampleRequest>();
  return {.name = "sample",
          .summary = "Make images or clips with a trained model",
          .example = "tapegrad sample runs/sprites --out orcs.png --class orc --count 64",
          .options = options_of(*request),
          .run = [request] { return run(*request); }};
}

}  // namespace tapegrad::cli
