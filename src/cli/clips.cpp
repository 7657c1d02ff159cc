// The commands that pass clips through a vocoder or a codec.

#include <memory>

#include "options.h"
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
  EncodeOptions encode = {};
  std::optional<Device> device = {};
  bool overwrite = false;
};

std::vector<Option> path_options(ClipRequest& o, const std::string& in, const std::string& out) {
  return {required(text_option("MODEL", "PATH", o.model, "A run, its checkpoint or its export")),
          required(text_option("in", "PATH", o.in, in)),
          required(text_option("out", "PATH", o.out, out)),
          overwrite_option(o.overwrite),
          device_option(o.device),
          threads_option()};
}

Option bit_rate_option(ClipRequest& o) {
  return number_option("bit_rate", o.encode.bit_rate,
                       "A codec's bits a second for each channel (default: as trained)", 1);
}

int finish(const ClipRequest& request) {
  fmt::print("{}\n", io::escaped(request.out));
  return 0;
}

train::Outputs outputs_of(const ClipRequest& request) {
  return train::Outputs(request.overwrite).reads_model(request.model).reads(request.in);
}

/// For the commands that write clips.
train::Outputs clips_of(const ClipRequest& request) {
  return outputs_of(request).spares_data_of(request.model);
}

AudioCodec open_codec(const ClipRequest& request, train::Outputs outputs) {
  AudioCodec codec = AudioCodec::load(request.model, train::choose_device(request.device));
  outputs.claim(request.out);
  io::make_parent_folders(request.out);
  return codec;
}

int reconstruct(ClipRequest request) {
  {
    ProgressBar bar(is_folder(request.in) ? "clip" : "block");
    request.vocode.progress = bar.follower();
    train::reconstruct(SavedModel::load(request.model),
                       {request.in, request.out, request.vocode,
                        train::choose_device(request.device), clips_of(request), request.encode});
  }
  return finish(request);
}

int encode(const ClipRequest& request) {
  open_codec(request, outputs_of(request)).encode(request.in, request.encode).save(request.out);
  return finish(request);
}

int decode(const ClipRequest& request) {
  open_codec(request, clips_of(request)).decode(EncodedClip::load(request.in), request.out);
  return finish(request);
}

}  // namespace

Command reconstruct_command() {
  const auto request = std::make_shared<ClipRequest>();
  VocodeOptions& vocode = request->vocode;
  std::vector<Option> options = path_options(*request, "A clip, or a folder of clips",
                                             "A clip, or a folder in which they keep their names");
  options.push_back(
      number_option("steps", vocode.steps,
                    fmt::format("A DiffWave's denoising steps (default: {})", vocode.steps), 1));
  options.push_back(bit_rate_option(*request));
  options.push_back(matching_option(vocode));
  options.push_back(number_option("seed", vocode.seed, "Seeds a DiffWave's noise (default: 0)"));
  return {.name = "reconstruct",
          .summary = "Pass clips through a vocoder or a codec",
          .example = "tapegrad reconstruct runs/codec --in speech --out coded-speech",
          .options = options,
          .run = [request] { return reconstruct(*request); }};
}

Command encode_command() {
  const auto request = std::make_shared<ClipRequest>();
  return {.name = "encode",
          .summary = "Turn a clip into a codec's tokens",
          .example = "tapegrad encode runs/codec --in talk.wav --out talk.tokens",
          .options =
              joined({path_options(*request, "A clip",
                                   "A .tokens file of packed bits, or an .h5 for other programs"),
                      {bit_rate_option(*request)}}),
          .run = [request] { return encode(*request); }};
}

Command decode_command() {
  const auto request = std::make_shared<ClipRequest>();
  return {.name = "decode",
          .summary = "Turn a codec's tokens back into a clip",
          .example = "tapegrad decode runs/codec --in talk.tokens --out talk.wav",
          .options = path_options(*request, "A file that `encode` wrote",
                                  "A .wav, .flac, .aiff, .ogg or .mp3"),
          .run = [request] { return decode(*request); }};
}

}  // namespace tapegrad::cli
