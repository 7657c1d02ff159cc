#include "nn/audio/settings.h"

#include "core/check.h"
#include "io/audio/audio.h"
#include "tapegrad/io/json.h"

namespace tapegrad {

AudioSettings AudioSettings::read(const SavedModel& saved) {
  const io::Json json = io::Json::parse(saved.setting("audio"), saved.source);
  const auto number = [&](const char* key, int64_t most) {
    const auto value = json.get<int64_t>(key);
    if (value < 1 || value > most) json[key].reject(text("from 1 to {}", most));
    return value;
  };
  AudioSettings settings = {.mel = {.sample_rate = number("sample_rate", io::max_sample_rate),
                                    .n_fft = number("n_fft", nn::LogMelOptions::largest_n_fft),
                                    .hop = number("hop", nn::LogMelOptions::largest_n_fft),
                                    .n_mels = number("n_mels", 16384)},
                            .frames = number("frames", int64_t{1} << 20U)};
  settings.samples = number("samples", settings.frames * settings.mel.hop);
  json.reject_unknown_keys();
  return settings;
}

std::string AudioSettings::to_json() const {
  return io::Json::object({{"sample_rate", mel.sample_rate},
                           {"n_fft", mel.n_fft},
                           {"hop", mel.hop},
                           {"n_mels", mel.n_mels},
                           {"frames", frames},
                           {"samples", samples}})
      .dump();
}

}  // namespace tapegrad
