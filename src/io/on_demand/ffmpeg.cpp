// The sound that libsndfile cannot read. FFmpeg never learns the file's path, and gets bytes only
// through the callbacks here.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string_view>
#include <utility>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>
}

#include "io/audio/sound_decoder.h"

namespace tapegrad::io {
namespace {

/// Only those that hold their own sound: no playlist, and nothing that names another file.
constexpr const char* demuxers =
    "aac,ac3,aiff,amr,ape,asf,au,caf,eac3,flac,matroska,mov,mp3,ogg,w64,wav,wv";

template <class T, void (*Free)(T**)>
struct FreeWith {
  void operator()(T* object) const { Free(&object); }
};
template <class T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, FreeWith<T, Free>>;

void free_source(AVIOContext** source) {
  av_free((*source)->buffer);
  avio_context_free(source);
}

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

void check(int status, const std::string& complaint) {
  if (status >= 0) return;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(status, reason.data(), reason.size());
  throw std::runtime_error(complaint + " (" + reason.data() + ")");
}

/// Keeps FFmpeg's log off standard error while this thread decodes, and only then.
class QuietLog {
 public:
  QuietLog() {
    static std::once_flag once;
    std::call_once(once, av_log_set_callback, hear);
    current = this;
  }
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;
  ~QuietLog() { current = nullptr; }

  /// The last part of FFmpeg to report an error.
  const void* complainer = nullptr;

 private:
  static void hear(void* speaker, int level, const char* pattern, va_list values) {
    if (current == nullptr) return av_log_default_callback(speaker, level, pattern, values);
    if (level <= AV_LOG_ERROR) current->complainer = speaker;
  }

  static inline thread_local QuietLog* current = nullptr;
};

SampleFormat sample_format_of(const AVCodecContext& codec) {
  if ((codec.codec_descriptor->props & AV_CODEC_PROP_LOSSLESS) == 0) return SampleFormat::int16;
  const AVSampleFormat type = av_get_packed_sample_fmt(codec.sample_fmt);
  if (type == AV_SAMPLE_FMT_FLT || type == AV_SAMPLE_FMT_DBL) return SampleFormat::float32;
  if (av_get_bytes_per_sample(type) <= 2) return SampleFormat::int16;
  const int bits = codec.bits_per_raw_sample;
  return bits > 0 && bits <= 24 ? SampleFormat::int24 : SampleFormat::int32;
}

/// Where MP3 files were joined, FFmpeg passes on the tags between them as if they were sound.
bool is_tag(std::string_view packet) {
  return packet.starts_with("ID3") || packet.starts_with("TAG") || packet.starts_with("APETAGEX");
}

/// What its header says, or 0. Only this shows a cut in an MP3 that gives no length.
size_t mp3_frame_bytes(std::string_view frame) {
  constexpr std::array<std::array<int, 16>, 2> kilobits = {
      {{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
       {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}}};
  constexpr std::array rates = {44100, 48000, 32000, INT_MAX};
  if (frame.size() < 4 || frame[0] != '\xFF' || (frame[1] & 6) != 2) return 0;
  const int version = (frame[1] >> 3) & 3;
  const int bits = 1000 * kilobits[version == 3 ? 1 : 0][(frame[2] >> 4) & 15];
  return (version == 0 ? 288 : 144) * bits / rates[(frame[2] >> 2) & 3];
}

class FfmpegDecoder : public SoundDecoder {
 public:
  FfmpegDecoder(int descriptor, int64_t bytes, bool ignore_length)
      : descriptor_(descriptor), bytes_(bytes), ignores_length_(ignore_length) {
    open_container();
    open_codec();
    // A header may be wrong about the rate and the channels, as with HE-AAC. A frame is not.
    if (!next_frame()) throw std::runtime_error("it holds no sound, or is cut short");
    sample_rate = frame_->sample_rate;
    channels = frame_->ch_layout.nb_channels;
    sample_format = sample_format_of(*codec_);
    format = std::string(container_->iformat->long_name) + ", " + codec_->codec_descriptor->name;
    convert_frame();
  }

  int64_t read(float* to, int64_t frames) override {
    while (taken_ == converted_->nb_samples) {
      if (!next_frame()) return 0;
      convert_frame();
    }
    const int64_t count = std::min(frames, converted_->nb_samples - taken_);
    std::copy_n(reinterpret_cast<const float*>(converted_->data[0]) + (taken_ * channels),
                count * channels, to);
    taken_ += count;
    return count;
  }

 private:
  static int read_bytes(void* decoder, uint8_t* to, int count) {
    auto& self = *static_cast<FfmpegDecoder*>(decoder);
    const ssize_t got = pread(self.descriptor_, to, count, self.offset_);
    if (got <= 0) return got == 0 ? AVERROR_EOF : AVERROR(errno);
    self.offset_ += got;
    return static_cast<int>(got);
  }

  /// FFmpeg has made the offset one from the start, unless it asks for the size.
  static int64_t seek_bytes(void* decoder, int64_t offset, int whence) {
    auto& self = *static_cast<FfmpegDecoder*>(decoder);
    if (whence == AVSEEK_SIZE) return self.bytes_;
    return (whence & ~AVSEEK_FORCE) == SEEK_SET ? self.offset_ = offset : AVERROR(EINVAL);
  }

  void open_container() {
    constexpr int buffer_bytes = 1 << 15;
    const QuietLog log;
    auto* buffer = static_cast<uint8_t*>(allocated(av_malloc(buffer_bytes)));
    source_.reset(allocated(
        avio_alloc_context(buffer, buffer_bytes, 0, this, read_bytes, nullptr, seek_bytes)));
    AVFormatContext* container = allocated(avformat_alloc_context());
    container->pb = source_.get();
    container->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
      return AVERROR(EPERM);
    };
    AVDictionary* options = nullptr;
    av_dict_set(&options, "format_whitelist", demuxers, 0);
    av_dict_set(&options, "protocol_whitelist", "none", 0);
    if (ignores_length_) av_dict_set(&options, "ignore_length", "1", 0);
    const int status = avformat_open_input(&container, "", nullptr, &options);
    av_dict_free(&options);
    check(status, "it is cut short, damaged or of an unknown format");
    container_.reset(container);
  }

  /// Takes the first track of sound, and leaves any pictures unread.
  void open_codec() {
    const QuietLog log;
    for (unsigned i = 0; i < container_->nb_streams; ++i) {
      AVStream* stream = container_->streams[i];
      if (stream_ == nullptr && stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO) {
        stream_ = stream;
      } else {
        stream->discard = AVDISCARD_ALL;
      }
    }
    if (stream_ == nullptr) throw std::runtime_error("it has no sound track");
    const AVCodec* codec = avcodec_find_decoder(stream_->codecpar->codec_id);
    if (codec == nullptr) throw std::runtime_error("FFmpeg has no decoder for its sound");
    codec_.reset(allocated(avcodec_alloc_context3(codec)));
    check(avcodec_parameters_to_context(codec_.get(), stream_->codecpar), "it is damaged");
    codec_->pkt_timebase = stream_->time_base;
    check(avcodec_open2(codec_.get(), codec, nullptr), "it is damaged");
  }

  /// Passes over what cannot be decoded.
  bool next_frame() {
    while (true) {
      const QuietLog log;
      const int status = avcodec_receive_frame(codec_.get(), frame_.get());
      if (status >= 0) {
        seconds_ += static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
        return true;
      }
      if (is_drained_) break;
      if (const int read = av_read_frame(container_.get(), packet_.get()); read < 0) {
        is_drained_ = true;
        truncated |= read != AVERROR_EOF || log.complainer == container_.get();
        avcodec_send_packet(codec_.get(), nullptr);
      } else if (packet_->stream_index == stream_->index) {
        truncated |= !send_packet();
      }
      av_packet_unref(packet_.get());
    }
    constexpr double padding_seconds = 0.25;
    truncated |= ends_short_ || promised_seconds() > seconds_ + padding_seconds;
    return false;
  }

  /// Returns whether the packet was whole.
  bool send_packet() {
    const std::string_view bytes(reinterpret_cast<const char*>(packet_->data), packet_->size);
    const AVCodecID id = codec_->codec_id;
    if (id == AV_CODEC_ID_MP3 && is_tag(bytes)) return true;
    // Where time starts again, another Ogg stream begins, which owes nothing to the last.
    if (std::exchange(last_time_, packet_->pts) > packet_->pts && id == AV_CODEC_ID_OPUS) {
      avcodec_flush_buffers(codec_.get());
    }
    const bool is_short = id == AV_CODEC_ID_MP3 ? bytes.size() < mp3_frame_bytes(bytes)
                                                : (packet_->flags & AV_PKT_FLAG_CORRUPT) != 0;
    // The frames of AC-3 and MP2 have one size, but for padding. MP2 comes as if it were MP3.
    const bool is_mp2 = id == AV_CODEC_ID_MP3 && bytes.size() > 1 && (bytes[1] & 6) == 4;
    ends_short_ = bytes.size() + 2 < frame_bytes_;
    frame_bytes_ = id == AV_CODEC_ID_AC3 || is_mp2 ? bytes.size() : 0;
    const bool is_sent = avcodec_send_packet(codec_.get(), packet_.get()) >= 0;
    // Plain samples of unknown length end wherever the file does.
    const bool has_length = promised_seconds() > 0 || stream_->nb_frames > 0;
    if (av_get_exact_bits_per_sample(id) > 0 && !has_length) return true;
    // The byte that pads a WAV's blocks to an even size comes with the last of them.
    return !is_short && (is_sent || id == AV_CODEC_ID_GSM_MS);
  }

  /// What the header says, or 0. The length of a film may be that of its pictures.
  double promised_seconds() const {
    if (ignores_length_) return 0;
    if (stream_->duration > 0) {
      return static_cast<double>(stream_->duration) * av_q2d(stream_->time_base);
    }
    return container_->nb_streams == 1 && container_->duration > 0
               ? static_cast<double>(container_->duration) / AV_TIME_BASE
               : 0;
  }

  /// To interleaved floats. Files that were joined may change their rate or channels on the way.
  void convert_frame() {
    const QuietLog log;
    if (frame_->ch_layout.order == AV_CHANNEL_ORDER_UNSPEC) {
      av_channel_layout_default(&frame_->ch_layout, frame_->ch_layout.nb_channels);
    }
    const auto convert = [&] {
      av_frame_unref(converted_.get());
      converted_->format = AV_SAMPLE_FMT_FLT;
      converted_->sample_rate = sample_rate;
      if (frame_->ch_layout.nb_channels == channels) {
        av_channel_layout_copy(&converted_->ch_layout, &frame_->ch_layout);
      } else {
        av_channel_layout_default(&converted_->ch_layout, static_cast<int>(channels));
      }
      return swr_convert_frame(converter_.get(), converted_.get(), frame_.get());
    };
    if (convert() < 0) {
      swr_close(converter_.get());
      check(convert(), "its samples cannot be converted");
    }
    taken_ = 0;
  }

  int descriptor_;
  int64_t bytes_;
  bool ignores_length_;
  int64_t offset_ = 0;
  Owned<AVIOContext, free_source> source_;
  Owned<AVFormatContext, avformat_close_input> container_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext, avcodec_free_context> codec_;
  Owned<SwrContext, swr_free> converter_{allocated(swr_alloc())};
  Owned<AVPacket, av_packet_free> packet_{allocated(av_packet_alloc())};
  Owned<AVFrame, av_frame_free> frame_{allocated(av_frame_alloc())};
  Owned<AVFrame, av_frame_free> converted_{allocated(av_frame_alloc())};
  int64_t taken_ = 0;
  int64_t last_time_ = INT64_MIN;
  double seconds_ = 0;
  size_t frame_bytes_ = 0;
  bool ends_short_ = false;
  bool is_drained_ = false;
};

}  // namespace

SoundDecoder* tapegrad_open_with_ffmpeg(int descriptor, int64_t bytes, bool ignore_length) {
  return new FfmpegDecoder(descriptor, bytes, ignore_length);
}

}  // namespace tapegrad::io
