#include "nn/models/audio_configs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/audio/audio.h"
#include "nn/models/model_memory.h"
#include "tapegrad/io/json.h"

namespace tapegrad::nn {
namespace {

constexpr int64_t longest_segment = int64_t{1} << 24U;
constexpr int64_t longest_frame = LogMelOptions::largest_n_fft;
constexpr int64_t widest = 8192;

/// Each config lists its keys once, as visit(name, field, least, most).
template <class Config, class Visit>
void each_key(Config& c, const Visit& visit) {
  visit("sample_rate", c.sample_rate, 1, io::max_sample_rate);
  visit("segment_samples", c.segment_samples, 1, longest_segment);
  if constexpr (requires { c.hop_length; }) {
    visit("hop_length", c.hop_length, 2, 4096);
    visit("width", c.width, 1, widest);
    visit("blocks", c.blocks, 0, 64);
  }
  if constexpr (requires { c.n_mels; }) {
    visit("n_fft", c.n_fft, 2, longest_frame);
    visit("n_mels", c.n_mels, 1, 512);
  }
  if constexpr (requires { c.encoder_blocks; }) {
    visit("encoder_blocks", c.encoder_blocks, 0, 64);
    visit("codebooks", c.codebooks, 1, 256);
    visit("codebook_size", c.codebook_size, 2, 65536);
  }
  if constexpr (requires { c.strides; }) {
    visit("channels", c.channels, 1, widest);
    visit("strides", c.strides, 2, 64);
    visit("latent_channels", c.latent_channels, 1, widest);
    visit("codebooks", c.codebooks, 1, 256);
    visit("codebook_size", c.codebook_size, 1, int64_t{1} << 20U);
    visit("codebook_dim", c.codebook_dim, 1, widest);
    visit("stft_sizes", c.stft_sizes, 4, longest_frame);
  }
  if constexpr (requires { c.upsample_strides; }) {
    visit("upsample_strides", c.upsample_strides, 1, 1024);
    visit("residual_channels", c.residual_channels, 1, widest);
    visit("residual_layers", c.residual_layers, 1, 1024);
    visit("dilation_cycle", c.dilation_cycle, 1, 16);
  }
}

struct InRange {
  std::string_view source;

  void operator()(const char* key, int64_t value, int64_t least, int64_t most) const {
    require(value >= least && value <= most, "{}: \"{}\" must be from {} to {}, but is {}", source,
            key, least, most, value);
  }

  void operator()(const char* key, const std::vector<int64_t>& values, int64_t least,
                  int64_t most) const {
    require(!values.empty() && values.size() <= max_rank,
            "{}: \"{}\" must have 1 to {} entries, but has {}", source, key, max_rank,
            values.size());
    for (const int64_t value : values) (*this)(key, value, least, most);
  }
};

template <class Config>
void check_keys(const Config& config, const std::string& source) {
  each_key(config, InRange{source});
  require(config.segment_samples % config.hop() == 0,
          "{}: \"segment_samples\" must be a multiple of the hop, {}, but is {}", source,
          config.hop(), config.segment_samples);
}

/// Without a base, the keys that are absent have their defaults.
template <class Config>
Config parse(std::string_view text, const std::string& source, const Config* base = nullptr) {
  constexpr const char* class_name = Config::class_name;
  const io::Json json = io::Json::parse(text, source);
  if (json.get<std::string>("_class_name", class_name) != class_name) {
    json["_class_name"].reject(class_name);
  }
  Config config = base != nullptr ? *base : Config();
  each_key(config, [&](const char* key, auto& field, int64_t, int64_t) { json.read(key, field); });
  json.reject_unknown_keys();
  if (base != nullptr && !json.has("segment_samples")) {
    each_key(config, InRange{source});
    config.segment_samples = round_up(config.segment_samples, config.hop());
  }
  return checked(config, source);
}

template <class Config>
std::string dump(const Config& config) {
  io::Json json = io::Json::object({{"_class_name", Config::class_name}});
  each_key(config,
           [&](const char* key, const auto& field, int64_t, int64_t) { json.set(key, field); });
  return json.dump();
}

template <class Config>
void check_spectral(const Config& config, int64_t blocks, const std::string& source) {
  check_keys(config, source);
  require(config.hop() % 2 == 0, "{}: \"hop_length\" must be even, but is {}", source,
          config.hop());
  const int64_t weights = config.width * ((4 * blocks * config.width) + (8 * config.hop()));
  require_room_for_weights(source, static_cast<double>(weights), "reduce width or blocks");
}

}  // namespace

SpectralCodecConfig checked(const SpectralCodecConfig& config, const std::string& source) {
  check_spectral(config, config.encoder_blocks + config.blocks, source);
  const int64_t codes = config.codebooks * config.codebook_size * config.latent_channels();
  require_room_for_weights(source, static_cast<double>(codes), "reduce codebook_size");
  return config;
}

SpectralVocoderConfig checked(const SpectralVocoderConfig& config, const std::string& source) {
  check_spectral(config, config.blocks, source);
  require(config.hop() < config.n_fft, "{}: \"n_fft\" must be above the hop {}, but is {}", source,
          config.hop(), config.n_fft);
  return config;
}

CodecConfig checked(const CodecConfig& config, const std::string& source) {
  check_keys(config, source);
  for (const int64_t size : config.stft_sizes) {
    require(config.segment_samples > size / 2,
            "{}: \"segment_samples\" must be above half of the STFT size {}, but is {}", source,
            size, config.segment_samples);
  }
  int64_t c = config.channels;
  int64_t weights = 0;
  for (const int64_t stride : config.strides) {
    weights += (48 + 8 * stride) * c * c;
    c *= 2;
  }
  weights += 10 * c * config.latent_channels;
  weights +=
      config.codebooks * config.codebook_dim * 2 * (config.codebook_size + config.latent_channels);
  require_room_for_weights(source, static_cast<double>(weights), "reduce channels or strides");
  return config;
}

DiffWaveConfig checked(const DiffWaveConfig& config, const std::string& source) {
  check_keys(config, source);
  require(config.hop() < config.n_fft,
          "{}: \"n_fft\" must be above the strides' product {}, but is {}", source, config.hop(),
          config.n_fft);
  const int64_t c = config.residual_channels;
  const int64_t weights = config.residual_layers * c * (512 + 8 * c + 2 * config.n_mels);
  require_room_for_weights(source, static_cast<double>(weights),
                           "reduce residual_channels or residual_layers");
  return config;
}

CodecConfig CodecConfig::for_rate(int64_t sample_rate) {
  if (sample_rate < 16000) return {.sample_rate = sample_rate};
  const int64_t scale = sample_rate < 32000 ? 2 : 4;
  return {.sample_rate = sample_rate,
          .segment_samples = 4096 * scale,
          .strides = {2, 4, 4, 2 * scale},
          .codebooks = 4 * scale,
          .stft_sizes = {512 * scale, 256 * scale, 64 * scale}};
}

CodecConfig CodecConfig::from_json(std::string_view json, const std::string& source) {
  return parse<CodecConfig>(json, source);
}

CodecConfig CodecConfig::with_json(std::string_view json, const std::string& source) const {
  return parse(json, source, this);
}

std::string CodecConfig::to_json() const { return dump(*this); }

int64_t CodecConfig::hop() const { return Shape(strides).numel(); }

int64_t CodecConfig::context_frames() const {
  // Kernels of 7 reach 3 positions, times the dilations 1, 3 and 9 within a level.
  int64_t reach = 3;
  int64_t spacing = 1;
  for (const int64_t stride : strides) {
    reach += spacing * (39 + 2 * stride);
    spacing *= stride;
  }
  return ceil_div(reach, spacing) + 3;
}

DiffWaveConfig DiffWaveConfig::for_rate(int64_t sample_rate) {
  const LogMelOptions mel = LogMelOptions::for_rate(sample_rate);
  const int bits = std::countr_zero(static_cast<uint64_t>(mel.hop));
  const int64_t first = int64_t{1} << (bits / 2);
  // Two cycles of dilations, which together reach two hops to either side.
  return {.sample_rate = sample_rate,
          .segment_samples = std::max<int64_t>(4096, 16 * mel.hop),
          .n_fft = mel.n_fft,
          .n_mels = mel.n_mels,
          .upsample_strides = {first, mel.hop / first},
          .residual_layers = 2 * int64_t{bits},
          .dilation_cycle = bits};
}

DiffWaveConfig DiffWaveConfig::from_json(std::string_view json, const std::string& source) {
  return parse<DiffWaveConfig>(json, source);
}

DiffWaveConfig DiffWaveConfig::with_json(std::string_view json, const std::string& source) const {
  return parse(json, source, this);
}

std::string DiffWaveConfig::to_json() const { return dump(*this); }

int64_t DiffWaveConfig::hop() const { return Shape(upsample_strides).numel(); }

int64_t DiffWaveConfig::context_frames() const {
  int64_t reach = 0;
  for (int64_t i = 0; i < residual_layers; ++i) reach += int64_t{1} << (i % dilation_cycle);
  return ceil_div(reach, hop()) + std::ssize(upsample_strides);
}

SpectralCodecConfig SpectralCodecConfig::for_rate(int64_t sample_rate) {
  const int64_t hop = LogMelOptions::for_rate(sample_rate).hop;
  return {.sample_rate = sample_rate,
          .segment_samples = 32 * hop,
          .hop_length = hop,
          .codebooks = sample_rate < 32000 ? 8 : 16};
}

SpectralCodecConfig SpectralCodecConfig::from_json(std::string_view json,
                                                   const std::string& source) {
  return parse<SpectralCodecConfig>(json, source);
}

SpectralCodecConfig SpectralCodecConfig::with_json(std::string_view json,
                                                   const std::string& source) const {
  return parse(json, source, this);
}

std::string SpectralCodecConfig::to_json() const { return dump(*this); }

int64_t SpectralCodecConfig::latent_channels() const {
  return std::clamp<int64_t>(codebooks * std::bit_width<uint64_t>(codebook_size - 1) * 5 / 8, 16,
                             256);
}

int64_t SpectralCodecConfig::context_frames() const {
  return 2 + (3 * std::max(encoder_blocks, blocks));
}

SpectralVocoderConfig SpectralVocoderConfig::for_rate(int64_t sample_rate) {
  const auto [rate, n_fft, hop, n_mels] = LogMelOptions::for_rate(sample_rate);
  return {rate, 32 * hop, n_fft, hop, n_mels};
}

SpectralVocoderConfig SpectralVocoderConfig::from_json(std::string_view json,
                                                       const std::string& source) {
  return parse<SpectralVocoderConfig>(json, source);
}

SpectralVocoderConfig SpectralVocoderConfig::with_json(std::string_view json,
                                                       const std::string& source) const {
  return parse(json, source, this);
}

std::string SpectralVocoderConfig::to_json() const { return dump(*this); }

}  // namespace tapegrad::nn
