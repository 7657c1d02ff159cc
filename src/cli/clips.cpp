// The commands that pass clips through a vocoder or a codec.

#include <memory>

#include "flags.h"
#include "io/file.h"
#include "io/folder.h"
#include "progress.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/reconstruct.h"

namespace tapegrad::cli {
namespace {

struct ClipRequest {
  std::string model = {};
  std::string in = {};
  std::string out = {};
  VocodeOptions vocode = {};
  std::optional<Device> device = {};
  bool overwrite = false;
};

std::vector<Flag> path_flags(ClipRequest& o, const std::string& in, const std::string& out) {
  return {required(text_flag("MODEL", "PATH", o.model, "A run, its checkpoint or its export")),
          required(text_flag("--in", "PATH", o.in, in)),
          required(text_flag("--out", "PATH", o.out, out)),
          overwrite_flag(o.overwrite),
          device_flag(o.device),
          threads_flag()};
}

int finish(const ClipRequest& options) {
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

train::Outputs outputs_of(const ClipRequest& options) {
  return train::Outputs(options.overwrite).reads_model(options.model).reads(options.in);
}

/// For the commands that write clips.
train::Outputs clips_of(const ClipRequest& options) {
  return outputs_of(options).spares_data_of(options.model);
}

AudioCodec open_codec(const ClipRequest& options, train::Outputs outputs) {
  AudioCodec codec = AudioCodec::load(options.model, train::choose_device(options.device));
  outputs.claim(options.out);
  io::make_parent_folders(options.out);
  return codec;
}

int reconstruct(ClipRequest options) {
  {
    ProgressBar bar(io::is_folder(options.in) ? "clip" : "block");
    options.vocode.progress = [&](int64_t done, int64_t total) {
      bar.show(done, total);
      return true;
    };
    train::reconstruct(SavedModel::load(options.model),
                       {options.in, options.out, options.vocode,
                        train::choose_device(options.device), clips_of(options)});
  }
  return finish(options);
}

int encode(const ClipRequest& options) {
  open_codec(options, outputs_of(options)).encode(options.in).save(options.out);
  return finish(options);
}

int decode(const ClipRequest& options) {
  open_codec(options, clips_of(options)).decode(EncodedClip::load(options.in), options.out);
  return finish(options);
}

}  // namespace

Command reconstruct_command() {
  const auto options = std::make_shared<ClipRequest>();
  VocodeOptions& vocode = options->vocode;
  std::vector<Flag> flags = path_flags(*options, "A clip, or a folder of clips",
                                       "A clip, or a folder in which they keep their names");
  flags.push_back(number_flag("--steps", vocode.steps,
                              text("A vocoder's denoising steps (default: {})", vocode.steps), 1));
  flags.push_back(matching_flag(vocode));
  flags.push_back(number_flag("--seed", vocode.seed, "Seeds a vocoder's noise (default: 0)"));
  return {.name = "reconstruct",
          .summary = "Pass clips through a vocoder or a codec",
          .example = "tapegrad reconstruct runs/codec --in speech --out coded-speech",
          .flags = flags,
          .run = [options] { return reconstruct(*options); }};
}

Command encode_command() {
  const auto options = std::make_shared<ClipRequest>();
  return {.name = "encode",
          .summary = "Turn a clip into a codec's tokens",
          .example = "tapegrad encode runs/codec --in talk.wav --out talk.h5",
          .flags = path_flags(*options, "A clip", "An HDF5 file for the tokens"),
          .run = [options] { return encode(*options); }};
}

Command decode_command() {
  const auto options = std::make_shared<ClipRequest>();
  return {.name = "decode",
          .summary = "Turn a codec's tokens back into a clip",
          .example = "tapegrad decode runs/codec --in talk.h5 --out talk.wav",
          .flags = path_flags(*options, "A file that `encode` wrote",
                              "A .wav, .flac, .aiff, .ogg or .mp3"),
          .run = [options] { return decode(*options); }};
}

}  // namespace tapegrad::cli
