#include "tapegrad/nn/audio/audio_codec.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.h"
#include "io/arrays/hdf5.h"
#include "io/file.h"
#include "nn/audio/streaming.h"
#include "nn/audio/trained.h"
#include "nn/finite.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

constexpr int64_t token_version = 1;
constexpr int64_t most_channels = 1024;
constexpr std::array<std::string_view, 4> format_names = {"int16", "int24", "int32", "float32"};

std::string data_set_of(int64_t channel) {
  return channel == 0 ? "tokens" : text("tokens_{}", channel + 1);
}

void check_clip(std::string_view source, int64_t rate, int64_t channels, int64_t samples,
                double peak) {
  require(rate >= 1 && rate <= io::max_sample_rate && channels >= 1 && channels <= most_channels &&
              samples >= 0 && samples < (int64_t{1} << 40U) && peak >= 0 && std::isfinite(peak),
          "{}: no clip has sample_rate {}, channels {}, samples {} and peak {}", source, rate,
          channels, samples, peak);
}

void check_encoded(std::string_view op, const EncodedClip& encoded) {
  const auto& [tokens, clip, codec] = encoded;
  check_clip(op, clip.sample_rate, clip.channels, clip.samples, clip.peak);
  require(tokens.defined() && tokens.dtype() == int64 && tokens.dim() == 3 &&
              tokens.size(0) == clip.channels,
          "{}: the tokens must be int64 ({}, codebooks, frames), but are {} {}", op, clip.channels,
          tokens.dtype(), tokens.array());
}

}  // namespace

void EncodedClip::save(const std::string& path) const {
  check_encoded("EncodedClip::save", *this);
  io::Hdf5Writer file(path);
  for (int64_t channel = 0; channel < clip.channels; ++channel) {
    file.write(data_set_of(channel), tokens[channel].to(cpu).contiguous().array());
  }
  file.set_integer_attribute("/", "format_version", token_version);
  file.set_integer_attribute("/", "sample_rate", clip.sample_rate);
  file.set_integer_attribute("/", "channels", clip.channels);
  file.set_integer_attribute("/", "samples", clip.samples);
  file.set_number_attribute("/", "peak", clip.peak);
  file.set_text_attribute("/", "sample_format",
                          std::string(format_names[static_cast<size_t>(clip.format)]));
  if (!codec.empty()) file.set_text_attribute("/", "codec", codec);
  file.commit();
}

EncodedClip EncodedClip::load(const std::string& path) {
  const io::Hdf5Reader file(path);
  const std::string name = io::escaped(path);
  require(file.has("tokens"), "{}: there are no \"tokens\" here, as `encode` writes them", name);
  const int64_t version = file.integer_attribute("/", "format_version");
  require(version <= token_version, "{}: format_version {} is newer than this release's {}", name,
          version, token_version);
  const int64_t rate = file.integer_attribute("/", "sample_rate");
  io::Metadata texts = file.text_attributes();
  texts.emplace("sample_format", format_names[0]);
  const auto* format = std::ranges::find(format_names, texts["sample_format"]);
  require(format != format_names.end(), "{}: there is no sample_format \"{}\"", name,
          io::escaped(texts["sample_format"]));
  const ClipInfo clip{.sample_rate = static_cast<int>(rate),
                      .channels = file.integer_attribute("/", "channels"),
                      .samples = file.integer_attribute("/", "samples"),
                      .peak = file.number_attribute("/", "peak"),
                      .format = static_cast<SampleFormat>(format - format_names.begin())};
  check_clip(name, rate, clip.channels, clip.samples, clip.peak);

  std::vector<Tensor> channels;
  for (int64_t channel = 0; channel < clip.channels; ++channel) {
    const Tensor tokens(file.read(data_set_of(channel)));
    require(!is_floating(tokens.dtype()) && tokens.dim() == 2,
            "{}: \"{}\" must hold integers (codebooks, frames), but is {} {}", name,
            data_set_of(channel), tokens.dtype(), tokens.shape());
    channels.push_back(tokens.to(int64));
  }
  return {stack(channels), clip, texts["codec"]};
}

AudioCodec AudioCodec::load(const std::string& path, Device device) {
  return AudioCodec(SavedModel::load(path), device);
}

AudioCodec::AudioCodec(const SavedModel& saved, Device device)
    : network_(trained<nn::Codec>(saved, "codec", device)),
      device_(device),
      id_(checksum_of(to_arrays(saved.weights))) {}

int64_t AudioCodec::frames_of(const ClipInfo& clip) const {
  return ceil_div(clip.samples_at(rate()), network_->config().hop());
}

EncodedClip AudioCodec::encode(const std::string& path) const {
  const nn::CodecConfig& config = network_->config();
  const int64_t hop = config.hop();
  const ClipInfo clip = ClipInfo::measure(path);
  const Tensor tokens = empty({clip.channels, config.codebooks, frames_of(clip)}, {.dtype = int64});
  ClipReader reader(path, clip, rate());
  for (const FrameBlock& block : blocks(tokens.size(2), hop, config.context_frames())) {
    const Tensor wave(reader.read(block.first * hop, block.count * hop));
    const Tensor found = network_->encode(wave.to(device_).unsqueeze(1));
    tokens.narrow(2, block.first + block.lead, block.kept)
        .copy_(found.narrow(2, block.lead, block.kept));
  }
  return {tokens, clip, id_};
}

void AudioCodec::decode(const EncodedClip& encoded, const std::string& path) const {
  check_encoded("decode", encoded);
  const auto& [tokens, clip, codec] = encoded;
  require(codec.empty() || codec == id_,
          "decode: these tokens are from the codec {}, and this one is {}. Only the weights that "
          "made them can decode them, and further training changes those",
          io::escaped(codec), id_);
  const nn::CodecConfig& config = network_->config();
  const int64_t hop = config.hop();
  require(tokens.size(1) >= 1 && tokens.size(1) <= config.codebooks &&
              tokens.size(2) == frames_of(clip),
          "decode: this codec codes the clip in {} codebooks of {} frames, but the tokens have {} "
          "of {}; they may come from another codec",
          config.codebooks, frames_of(clip), tokens.size(1), tokens.size(2));
  for (const int64_t token : tokens.to_vector<int64_t>()) {
    require(token >= 0 && token < config.codebook_size,
            "decode: this codec's tokens are from 0 to {}, but one is {}", config.codebook_size - 1,
            token);
  }

  ClipWriter writer(path, clip, rate());
  for (const FrameBlock& block : blocks(tokens.size(2), hop, config.context_frames())) {
    const Tensor wave = network_->decode(tokens.narrow(2, block.first, block.count).to(device_));
    require_finite_result("decode", wave);
    writer.write(wave.select(1, 0).narrow(1, block.lead * hop, block.kept * hop));
  }
  writer.commit();
}

}  // namespace tapegrad
