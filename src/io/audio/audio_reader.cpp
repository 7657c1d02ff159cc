#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/check.h"
#include "core/own_libraries.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "io/audio/sound_decoder.h"
#include "io/audio/sound_file.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

std::unique_ptr<SoundDecoder> open_decoder(const std::string& path, const InputFile& file) {
  const bool ignore_length = understates_length(file);
  if (auto decoder = ignore_length ? nullptr : open_with_sndfile(path, file)) return decoder;
  static auto* const open_with_ffmpeg = reinterpret_cast<decltype(&tapegrad_open_with_ffmpeg)>(
      dlsym(load_back_end("ffmpeg", "FFmpeg"), "tapegrad_open_with_ffmpeg"));
  return std::unique_ptr<SoundDecoder>(
      open_with_ffmpeg(file.descriptor(), file.size(), ignore_length));
}

}  // namespace

struct AudioReader::File {
  explicit File(const std::string& path) : path(path), input(path) {}

  std::string path;
  InputFile input;
  std::unique_ptr<SoundDecoder> decoder;
  int64_t position = 0;
  std::vector<float> interleaved;

  template <class F>
  auto naming_the_file(const F& decode) const try {
    return decode();
  } catch (const std::runtime_error& error) {
    fail("{}: is not readable audio: {}", input.name(), error.what());
  }

  void open() {
    decoder = naming_the_file([&] { return open_decoder(path, input); });
    position = 0;
  }

  /// Adds up to `frames` frames to `interleaved`, and returns how many.
  int64_t decode(int64_t frames) {
    const size_t had = interleaved.size();
    frames = std::min(frames, audio_block_frames);
    const size_t room = had + (frames * decoder->channels);
    if (room > interleaved.capacity()) {
      require_memory(input.name(), static_cast<int64_t>(2 * room * sizeof(float)));
    }
    interleaved.resize(room);
    const int64_t got = naming_the_file([&] { return decoder->read(&interleaved[had], frames); });
    interleaved.resize(had + (got * decoder->channels));
    position += got;
    return got;
  }
};

AudioReader::AudioReader(const std::string& path) : file_(std::make_unique<File>(path)) {
  const std::string& name = file_->input.name();
  require(file_->input.size() > 0, "{}: is empty", name);
  file_->open();
  require(sample_rate() >= 1 && sample_rate() <= max_sample_rate,
          "{}: has a rate of {} Hz, but the limit is 1 to {}", name, sample_rate(),
          max_sample_rate);
}

AudioReader::AudioReader(AudioReader&&) noexcept = default;
AudioReader& AudioReader::operator=(AudioReader&&) noexcept = default;
AudioReader::~AudioReader() = default;

int AudioReader::sample_rate() const { return file_->decoder->sample_rate; }
int64_t AudioReader::channels() const { return file_->decoder->channels; }
SampleFormat AudioReader::sample_format() const { return file_->decoder->sample_format; }
std::string AudioReader::format() const { return file_->decoder->format; }
bool AudioReader::can_seek() const { return file_->decoder->can_seek; }
bool AudioReader::truncated() const { return file_->decoder->truncated; }

void AudioReader::seek(int64_t frame) {
  require(frame >= 0, "{}: cannot seek to frame {}", file_->input.name(), frame);
  if (frame == file_->position) return;
  if (can_seek()) {
    require(file_->decoder->seek(frame), "{}: is damaged or truncated: it cannot seek to frame {}",
            file_->input.name(), frame);
    file_->position = frame;
    return;
  }
  if (frame < file_->position) file_->open();
  while (file_->position < frame && file_->decode(frame - file_->position) > 0) {
    file_->interleaved.clear();
  }
}

Array AudioReader::read(int64_t count) {
  const std::string& name = file_->input.name();
  require(count >= 0, "{}: cannot read {} frames", name, count);
  file_->interleaved.clear();
  const int64_t first = file_->position;
  int64_t frames = 0;
  while (frames < count && file_->decode(count - frames) > 0) frames = file_->position - first;

  const int64_t channels = this->channels();
  Array samples = allocate(name, {channels, frames}, float32);
  auto* const to = samples.data<float>();
  const float* from = file_->interleaved.data();
  for (int64_t i = 0; i < frames; ++i) {
    for (int64_t c = 0; c < channels; ++c, ++from) {
      require(std::isfinite(*from), "{}: is damaged: frame {} is not a finite number", name,
              first + i);
      to[(c * frames) + i] = *from;
    }
  }
  return samples;
}

Audio read_audio(const std::string& path) {
  AudioReader reader(path);
  Audio audio{.samples = reader.read(INT64_MAX), .sample_rate = reader.sample_rate()};
  require(audio.samples.numel() > 0, "{}: has no samples", escaped(path));
  if (reader.truncated()) {
    warn(text("{}: is truncated or damaged; reading the {} frames that are there", escaped(path),
              audio.samples.size(1)));
  }
  if (const float loudest = peak(audio.samples); loudest > 1) {
    warn(text("{}: peaks at {:.3g}, above full scale; it is not clipped", escaped(path), loudest));
  }
  return audio;
}

}  // namespace tapegrad::io
