#pragma once

#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/models/spectral_codec.h"
#include "tapegrad/nn/models/spectral_vocoder.h"

namespace tapegrad::nn {

// These return their config, or fail with the key whose value is out of range.

CodecConfig checked(const CodecConfig& config, const std::string& source = "Codec");
DiffWaveConfig checked(const DiffWaveConfig& config, const std::string& source = "DiffWave");
SpectralCodecConfig checked(const SpectralCodecConfig& config,
                            const std::string& source = "SpectralCodec");
SpectralVocoderConfig checked(const SpectralVocoderConfig& config,
                              const std::string& source = "SpectralVocoder");

}  // namespace tapegrad::nn
