#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "io/arrays/raw_array.h"
#include "io/audio/sound_decoder.h"
#include "io/audio/sound_file.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

/// A program that writes to a pipe gives 0, or about 2 or 4 GiB, for a size that it cannot know.
bool is_placeholder(uint64_t size) {
  return size == 0 || (size >= 0x7F000000 && size <= 0x80000100) || size >= 0xFFFF0000;
}

/// libsndfile shortens a truncated file to what is there, and says so only in its log.
bool log_shows_truncation(SNDFILE* file) {
  std::array<char, 16384> buffer{};
  sf_command(file, SFC_GET_LOG_INFO, buffer.data(), buffer.size());
  const std::string_view log = buffer.data();
  const auto mentions = [&](const char* words) {
    return log.find(words) != std::string_view::npos;
  };
  const auto corrects = [&](std::string_view field) {
    const size_t at = log.find(field);
    return at != std::string_view::npos && log.find("(should be", at) < log.find('\n', at + 1) &&
           !is_placeholder(std::strtoull(&buffer[at + field.size()], nullptr, 10));
  };
  // Whole RF64 files come with a wrong count of frames, or with a size in their data chunk.
  if (mentions("\nds64 : ")) return corrects("Riff size : ") && mentions("does not match value");
  return corrects("\ndata : ") || corrects(" SSND : ") || corrects("Data Size   : ") ||
         corrects("riff : ");
}

std::string format_name(int format) {
  SF_FORMAT_INFO info{.format = format, .name = "unknown", .extension = ""};
  sf_command(nullptr, SFC_GET_FORMAT_INFO, &info, sizeof info);
  return info.name;
}

SampleFormat sample_format_of(int encoding) {
  switch (encoding) {
    case SF_FORMAT_PCM_24:
    case SF_FORMAT_ALAC_20:
    case SF_FORMAT_ALAC_24:
      return SampleFormat::int24;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_ALAC_32:
      return SampleFormat::int32;
    case SF_FORMAT_FLOAT:
    case SF_FORMAT_DOUBLE:
      return SampleFormat::float32;
    default:
      return SampleFormat::int16;
  }
}

/// libsndfile stops at the length that it guesses for an MP3, or that the first of several gives.
bool starts_as_mp3(std::string_view head) {
  return head.starts_with("ID3") || (head.size() > 1 && head[0] == '\xFF' && head[1] >= '\xE0');
}

struct OggEnd {
  /// Of streams that follow each other, as web radio sends them, libsndfile reads only the first.
  bool is_chained = false;
  bool is_cut = false;
};

OggEnd end_of_ogg(const InputFile& file) {
  constexpr int64_t largest_page = 65307;
  constexpr size_t flags = 5;
  constexpr size_t serial = 14;
  constexpr size_t segments = 26;
  const int64_t count = std::min(file.size(), largest_page);
  const std::string tail = file.read(file.size() - count, count);
  const std::string page =
      tail.substr(std::min(tail.rfind(std::string_view("OggS\0", 5)), tail.size()));
  if (page.size() <= segments) return {.is_cut = true};
  size_t bytes = segments + 1 + static_cast<uint8_t>(page[segments]);
  for (const char size : page.substr(segments + 1, bytes - segments - 1)) {
    bytes += static_cast<uint8_t>(size);
  }
  const bool ends_stream = (page[flags] & 4) != 0;
  return {.is_chained = page.substr(serial, 4) != file.read(serial, 4),
          .is_cut = !ends_stream || bytes > page.size()};
}

class SoundFileDecoder : public SoundDecoder {
 public:
  SoundFileDecoder(SoundFile handle, const SF_INFO& info)
      : handle_(std::move(handle)), frames_(info.frames) {
    const std::string container = format_name(info.format & SF_FORMAT_TYPEMASK);
    const int encoding = info.format & SF_FORMAT_SUBMASK;
    sample_rate = info.samplerate;
    channels = info.channels;
    sample_format = sample_format_of(encoding);
    format = container.substr(0, container.find(" (")) + ", " + format_name(encoding);
    can_seek = info.seekable != 0 && frames_ != SF_COUNT_MAX;
    truncated = log_shows_truncation(handle_.get());
  }

  int64_t read(float* to, int64_t frames) override {
    if (position_ >= frames_) return 0;
    const int64_t got = std::max<int64_t>(sf_readf_float(handle_.get(), to, frames), 0);
    position_ += got;
    truncated |= sf_error(handle_.get()) != 0 || (got == 0 && frames_ != SF_COUNT_MAX);
    return got;
  }

  bool seek(int64_t frame) override {
    position_ = frame;
    return frame >= frames_ || sf_seek(handle_.get(), frame, SEEK_SET) == frame;
  }

 private:
  SoundFile handle_;
  int64_t frames_;
  int64_t position_ = 0;
};

}  // namespace

bool understates_length(const InputFile& file) {
  constexpr int64_t chunk_header = 8;
  // Less than this after the sound may be padding.
  constexpr int64_t least_rest = 4096;
  const auto size_at = [&](int64_t at) {
    return static_cast<int64_t>(from_bytes(file.read(at + 4, 4)));
  };
  const auto is_chunk_or_tag = [&](int64_t at) {
    if (at + chunk_header > file.size()) return true;
    const std::string id = file.read(at, 4);
    if (id.starts_with("ID3") || id.starts_with("TAG") || id == "APET") return true;
    return std::ranges::all_of(id, [](char c) { return c >= ' ' && c <= '~'; }) &&
           size_at(at) <= file.size();
  };
  const bool is_rf64 = file.head(4) == "RF64";
  if (file.head(4) != "RIFF" && !is_rf64) return false;
  for (int64_t at = 12; at + chunk_header <= file.size();) {
    const bool is_data = file.read(at, 4) == "data";
    if (!is_data && !is_chunk_or_tag(at)) break;
    constexpr int64_t long_size_at = 28;
    const uint64_t given =
        is_rf64 && is_data ? from_bytes(file.read(long_size_at, 8)) : size_at(at);
    const auto size = static_cast<int64_t>(std::min<uint64_t>(given, file.size()));
    const int64_t end = at + chunk_header + size;
    // An odd size should be followed by a byte of padding, and often is not.
    if (is_data) {
      return (size == 0 || file.size() - end > least_rest) && !is_chunk_or_tag(end) &&
             !is_chunk_or_tag(end + (size % 2));
    }
    at = end + (size % 2);
  }
  return false;
}

std::unique_ptr<SoundDecoder> open_with_sndfile(const std::string& path, const InputFile& file) {
  const std::string head = file.head(4);
  const OggEnd ogg = head == "OggS" ? end_of_ogg(file) : OggEnd();
  if (starts_as_mp3(head) || extension(path) == ".mp3" || ogg.is_chained) return nullptr;
  SF_INFO info{};
  // To libsndfile, "-" is standard input.
  SoundFile handle = [&] {
    const std::scoped_lock lock(sound_file_mutex);
    return SoundFile(sf_open(path == "-" ? "./-" : path.c_str(), SFM_READ, &info));
  }();
  const int encoding = info.format & SF_FORMAT_SUBMASK;
  // It also decodes the padding after an odd number of a WAV's GSM blocks, as a loud noise.
  if (!handle || encoding == SF_FORMAT_MPEG_LAYER_III ||
      (encoding == SF_FORMAT_GSM610 && head == "RIFF")) {
    return nullptr;
  }
  auto decoder = std::make_unique<SoundFileDecoder>(std::move(handle), info);
  decoder->truncated |= ogg.is_cut;
  return decoder;
}

}  // namespace tapegrad::io
