#include "nn/audio/encoded_clip.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "io/arrays/hdf5.h"
#include "io/audio/audio.h"
#include "io/audio/packed_tokens.h"
#include "io/file.h"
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

}  // namespace

void check_encoded(std::string_view op, const EncodedClip& encoded) {
  const auto& [tokens, clip, codec] = encoded;
  check_clip(op, clip.sample_rate, clip.channels, clip.samples, clip.peak);
  require(tokens.defined() && tokens.dtype() == int64 && tokens.dim() == 3 &&
              tokens.size(0) == clip.channels,
          "{}: the tokens must be int64 ({}, codebooks, frames), but are {} {}", op, clip.channels,
          tokens.dtype(), tokens.array());
}

void EncodedClip::save(const std::string& path) const {
  check_encoded("EncodedClip::save", *this);
  if (io::extension(path) == ".tokens") {
    return io::write_packed_tokens(path, {tokens.to(cpu).contiguous().array(), clip.sample_rate,
                                          clip.samples, clip.peak, clip.format, codec});
  }
  require(!io::is_writable_audio(path), "{}: tokens are no clip; end the name in .tokens or .h5",
          io::escaped(path));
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
  const std::string name = io::escaped(path);
  if (io::holds_packed_tokens(path) || (io::extension(path) == ".tokens" && !io::is_hdf5(path))) {
    const auto [tokens, rate, samples, peak, format, codec] = io::read_packed_tokens(path);
    const EncodedClip encoded = {
        Tensor(tokens), {rate, tokens.size(0), samples, peak, format}, codec};
    check_encoded(name, encoded);
    return encoded;
  }
  const io::Hdf5Reader file(path);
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

}  // namespace tapegrad
