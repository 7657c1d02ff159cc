#include "tapegrad/nn/audio/audio_codec.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "io/file.h"
#include "kernels/checks.h"
#include "nn/audio/encoded_clip.h"
#include "nn/audio/streaming.h"
#include "nn/audio/trained.h"
#include "nn/finite.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/lora.h"

namespace tapegrad {

AudioCodec AudioCodec::load(const std::string& path, Device device) {
  return AudioCodec(SavedModel::load(path), device);
}

AudioCodec::AudioCodec(const SavedModel& saved, Device device)
    : network_(trained<nn::SpectralCodec, nn::Codec>(saved, "codec", device)),
      format_(with_network<nn::SpectralCodec, nn::Codec>(
          *network_, [](const auto& network) { return network.config().tokens(); })),
      device_(device),
      id_(checksum_of(to_arrays(nn::merged_lora(saved.weights)))) {}

Tensor AudioCodec::tokens_of(int64_t channels, int64_t samples, const Source& source,
                             const EncodeOptions& options) const {
  const NoGrad no_grad;
  const int64_t hop = format_.hop;
  const int64_t codebooks =
      options.bit_rate ? format_.codebooks_within(*options.bit_rate) : format_.codebooks;
  require(codebooks <= format_.codebooks,
          "`bit_rate` is {}, but this codec was trained for at most {:.0f}",
          options.bit_rate.value_or(0), format_.bit_rate());
  const Tensor tokens = empty({channels, codebooks, ceil_div(samples, hop)}, {.dtype = int64});
  with_network<nn::SpectralCodec, nn::Codec>(*network_, [&](const auto& network) {
    for (const FrameBlock& block : blocks(tokens.size(2), hop, network.config().context_frames())) {
      const Tensor wave = source(block.first * hop, block.count * hop).to(device_).unsqueeze(1);
      tokens.narrow(2, block.first + block.lead, block.kept)
          .copy_(network.encode(wave).narrow(1, 0, codebooks).narrow(2, block.lead, block.kept));
    }
  });
  return tokens;
}

void AudioCodec::speak(const Tensor& tokens, const SoundSink& sink, double ceiling) const {
  const NoGrad no_grad;
  const int64_t hop = format_.hop;
  std::vector<FrameBlock> all;
  Speaker speaker;
  if (const auto* wave = dynamic_cast<const nn::Codec*>(&*network_)) {
    all = blocks(tokens.size(2), hop, wave->config().context_frames());
    speaker = [wave](const Tensor& x, const FrameBlock&) { return wave->decode(x).select(1, 0); };
  } else {
    const auto& network = dynamic_cast<const nn::SpectralCodec&>(*network_);
    all = spectra_blocks(tokens.size(2), hop, network.config().context_frames() + 1);
    speaker = [&, plain = spectra_speaker(std::bind_front(&nn::SpectralCodec::decode, &network))](
                  const Tensor& x, const FrameBlock& block) {
      return limited(plain(x, block), ceiling, hop / 2);
    };
  }
  for (const FrameBlock& block : all) {
    const Tensor sound = speaker(tokens.narrow(2, block.first, block.count).to(device_), block);
    require_finite_result("decode", sound);
    sink(sound.narrow(1, block.lead * hop, block.kept * hop).to(cpu));
  }
}

EncodedClip AudioCodec::encode(const std::string& path, const EncodeOptions& options) const {
  const ClipInfo clip = ClipInfo::measure(path);
  ClipReader reader(path, clip, rate());
  const auto source = [&](int64_t first, int64_t count) {
    return Tensor(reader.read(first, count));
  };
  return {tokens_of(clip.channels, clip.samples_at(rate()), source, options), clip, id_};
}

void AudioCodec::decode(const EncodedClip& encoded, const std::string& path) const {
  check_encoded("decode", encoded);
  const auto& [tokens, clip, codec] = encoded;
  require(codec.empty() || codec == id_,
          "decode: these tokens are from the codec {}, and this one is {}. Only the weights that "
          "made them can decode them, and further training changes those",
          io::escaped(codec), id_);
  const int64_t frames = ceil_div(clip.samples_at(rate()), format_.hop);
  require(tokens.size(1) >= 1 && tokens.size(1) <= format_.codebooks && tokens.size(2) == frames,
          "decode: this codec codes the clip in {} codebooks of {} frames, but the tokens have {} "
          "of {}; they may come from another codec",
          format_.codebooks, frames, tokens.size(1), tokens.size(2));
  const Tensor dense = tokens.to(cpu).contiguous();
  for (const int64_t token : dense.span<int64_t>()) {
    require(token >= 0 && token < format_.codebook_size,
            "decode: this codec's tokens are from 0 to {}, but one is {}",
            format_.codebook_size - 1, token);
  }
  ClipWriter writer(path, clip, rate());
  speak(dense, [&](const Tensor& sound) { writer.write(sound); }, writer.ceiling());
  writer.commit();
}

Tensor AudioCodec::reconstruct(const Tensor& sound, const EncodeOptions& options) const {
  const kernels::Check check("AudioCodec::reconstruct");
  check.floats("the sound", sound.array(), 2);
  check.that(sound.numel() > 0, "the sound {} is empty", sound.shape());
  const Tensor padded = pad(sound.to(float32), {0, format_.hop});
  const auto source = [&](int64_t first, int64_t count) { return padded.narrow(1, first, count); };
  std::vector<Tensor> pieces;
  speak(
      tokens_of(sound.size(0), sound.size(1), source, options),
      [&](const Tensor& piece) { pieces.push_back(piece); }, INFINITY);
  return cat(pieces, 1).narrow(1, 0, sound.size(1));
}

}  // namespace tapegrad
