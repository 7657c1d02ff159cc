#include <sndfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "core/check.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "io/audio/sound_file.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

/// Nothing for a name that cannot be written.
std::optional<int> format_for(const std::string& path, SampleFormat wanted) {
  constexpr std::array encodings = {SF_FORMAT_PCM_16, SF_FORMAT_PCM_24, SF_FORMAT_PCM_32,
                                    SF_FORMAT_FLOAT};
  const auto up_to = [&](SampleFormat deepest) -> int {
    return encodings[static_cast<size_t>(std::min(wanted, deepest))];
  };
  const std::string ending = extension(path);
  if (ending == ".wav") return SF_FORMAT_WAV | up_to(SampleFormat::float32);
  if (ending == ".flac") return SF_FORMAT_FLAC | up_to(SampleFormat::int24);
  if (ending == ".aiff" || ending == ".aif") return SF_FORMAT_AIFF | up_to(SampleFormat::float32);
  if (ending == ".ogg") return SF_FORMAT_OGG | SF_FORMAT_VORBIS;
  if (ending == ".mp3") return SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III;
  return std::nullopt;
}

/// 0 for an encoding that takes floats.
int bits_of(int format) {
  switch (format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_16:
      return 16;
    case SF_FORMAT_PCM_24:
      return 24;
    case SF_FORMAT_PCM_32:
      return 32;
    default:
      return 0;
  }
}

/// Rounded and clipped, in the upper bits of an int. libsndfile's own conversion wraps.
int to_integer(float sample, int bits) {
  const double full_scale = std::ldexp(1.0, bits - 1);
  const double level = std::clamp(std::rint(sample * full_scale), -full_scale, full_scale - 1);
  return static_cast<int>(level * (0x1p31 / full_scale));
}

}  // namespace

struct AudioWriter::File {
  explicit File(const std::string& path) : output(path) {}

  AtomicFile output;
  std::string failure;
  SF_INFO info{};
  int64_t samples = 0;
  SoundFile handle;

  static File& self(void* file) { return *static_cast<File*>(file); }

  /// libsndfile loses some failures to write, above all while it closes, so we do the writing.
  static SF_VIRTUAL_IO functions() {
    SF_VIRTUAL_IO io{};
    io.get_filelen = [](void* file) -> sf_count_t {
      struct stat status{};
      return fstat(self(file).output.descriptor(), &status) == 0 ? status.st_size : -1;
    };
    io.seek = [](sf_count_t offset, int whence, void* file) -> sf_count_t {
      return lseek(self(file).output.descriptor(), offset, whence);
    };
    io.tell = [](void* file) -> sf_count_t {
      return lseek(self(file).output.descriptor(), 0, SEEK_CUR);
    };
    io.write = [](const void* bytes, sf_count_t count, void* file) -> sf_count_t {
      try {
        self(file).output.write({static_cast<const char*>(bytes), static_cast<size_t>(count)});
      } catch (const Error& error) {
        self(file).failure = error.what();
      }
      return count;
    };
    return io;
  }

  void check() const {
    require(failure.empty(), "{}", failure);
    // These formats count their bytes in 32 bits.
    const int container = info.format & SF_FORMAT_TYPEMASK;
    const int64_t bytes = samples * (bits_of(info.format) > 0 ? bits_of(info.format) / 8 : 4);
    require((container != SF_FORMAT_WAV && container != SF_FORMAT_AIFF) || bytes < 4'294'000'000,
            "{}: this format ends at 4 GiB; write a .flac", output.name());
  }
};

bool is_writable_audio(const std::string& path) { return format_for(path, {}).has_value(); }

AudioWriter::AudioWriter(const std::string& path, int sample_rate, int64_t channels,
                         SampleFormat sample_format) {
  constexpr int64_t max_channels = 255;
  const std::optional<int> format = format_for(path, sample_format);
  require(format, "{}: the name of a clip must end in .wav, .flac, .aiff, .ogg or .mp3",
          escaped(path));
  require(sample_rate >= 1 && sample_rate <= max_sample_rate && channels >= 1 &&
              channels <= max_channels,
          "{}: expected 1 to {} Hz and 1 to {} channels, but got {} Hz and {} channels",
          escaped(path), max_sample_rate, max_channels, sample_rate, channels);
  file_ = std::make_unique<File>(path);
  file_->info.samplerate = sample_rate;
  file_->info.channels = static_cast<int>(channels);
  file_->info.format = *format;
  SF_VIRTUAL_IO io = File::functions();
  const std::scoped_lock lock(sound_file_mutex);
  file_->handle.reset(sf_open_virtual(&io, SFM_WRITE, &file_->info, file_.get()));
  require(file_->handle, "{}: cannot hold {} channels at {} Hz: {}", escaped(path), channels,
          sample_rate, sf_strerror(nullptr));
  // That chunk holds the time of writing, so the same sound would give other bytes.
  sf_command(file_->handle.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
}

AudioWriter::~AudioWriter() = default;

bool AudioWriter::has_headroom() const { return bits_of(file_->info.format) == 0; }

void AudioWriter::write(const Array& samples) {
  const std::string& name = file_->output.name();
  const int64_t channels = file_->info.channels;
  check_samples(name, samples, channels);
  require(file_->handle, "{}: has been committed already", name);
  const int bits = bits_of(file_->info.format);
  std::vector<float> block;
  std::vector<int> integers;
  for (int64_t first = 0; first < samples.size(1); first += audio_block_frames) {
    const int64_t count = std::min(audio_block_frames, samples.size(1) - first);
    block.resize(count * channels);
    for (int64_t c = 0; c < channels; ++c) {
      const float* from = samples.select(0, c).data<float>();
      for (int64_t i = 0; i < count; ++i) {
        const float sample = from[(first + i) * samples.strides()[1]];
        require(std::isfinite(sample), "{}: cannot hold a sample that is not finite", name);
        block[(i * channels) + c] = sample;
      }
    }
    integers.resize(bits > 0 ? block.size() : 0);
    for (size_t i = 0; i < integers.size(); ++i) integers[i] = to_integer(block[i], bits);
    SNDFILE* const handle = file_->handle.get();
    const int64_t written = bits > 0 ? sf_writef_int(handle, integers.data(), count)
                                     : sf_writef_float(handle, block.data(), count);
    if (written != count) fail("{}: cannot be written: {}", name, sf_strerror(handle));
    file_->samples += count * channels;
    file_->check();
  }
}

void AudioWriter::commit() {
  file_->handle.reset();
  file_->check();
  file_->output.commit();
}

void write_audio(const std::string& path, const Array& samples, int sample_rate,
                 SampleFormat sample_format) {
  check_samples(escaped(path), samples);
  AudioWriter writer(path, sample_rate, samples.size(0), sample_format);
  writer.write(samples);
  if (const float loudest = peak(samples); loudest > 1 && !writer.has_headroom()) {
    warn(text("{}: the sound peaks at {:.3g} and is clipped; a .wav of floats would hold it",
              escaped(path), loudest));
  }
  writer.commit();
}

}  // namespace tapegrad::io
