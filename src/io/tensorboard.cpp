#include "io/tensorboard.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "core/check.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/image/image.h"
#include "io/write_all.h"

namespace tapegrad::io {
namespace {

// Protocol buffers: each function encodes one field of a message.

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string integer_field(unsigned number, int64_t value) {
  return varint(number << 3U) + varint(value);
}
std::string double_field(unsigned number, double value) {
  return varint((number << 3U) | 1U) + raw(value);
}
std::string bytes_field(unsigned number, std::string_view bytes) {
  return (varint((number << 3U) | 2U) + varint(bytes.size())).append(bytes);
}
std::string float_field(unsigned number, double value) {
  return varint((number << 3U) | 5U) + raw(static_cast<float>(value));
}

/// An event's summary of one value.
std::string summary(std::string_view tag, const std::string& value) {
  return bytes_field(5, bytes_field(1, bytes_field(1, tag) + value));
}

// Records: a length and an event, each followed by its checksum.

std::string checksum(std::string_view bytes) {
  static constexpr auto crc32c_table = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
      table[byte] = crc;
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = crc32c_table[(crc ^ byte) & 0xFFU] ^ (crc >> 8U);
  return raw<uint32_t>(((~crc >> 15U) | (~crc << 17U)) + 0xA282EAD8U);
}

std::string record(const std::string& event) {
  const std::string length = raw<uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

/// Of an event that starts as append() starts one: a wall time of 9 bytes, and the step's key.
int64_t step_of(std::string_view event) {
  uint64_t step = 0;
  for (size_t i = 10, shift = 0; i < event.size() && shift < 64; ++i, shift += 7) {
    step |= uint64_t{event[i] & 0x7FU} << shift;
    if ((event[i] & 0x80U) == 0) break;
  }
  return static_cast<int64_t>(step);
}

/// A crash may have left later records, and a part of one.
int64_t length_up_to(const InputFile& file, int64_t step) {
  constexpr int64_t head = 12;
  constexpr int64_t frame = 16;
  int64_t at = 0;
  while (file.size() - at >= frame) {
    int64_t length = 0;
    file.read(at, sizeof length, &length);
    if (length < 0 || length > file.size() - at - frame) break;
    const std::string whole = file.read(at, length + frame);
    const std::string event = whole.substr(head, length);
    if (whole != record(event) || step_of(event) > step) break;
    at += length + frame;
  }
  return at;
}

}  // namespace

EventFile::EventFile(const std::string& path, int64_t step) : name_(escaped(path)) {
  int64_t length = 0;
  if (exists(path)) {
    const InputFile file(path);
    length = length_up_to(file, step);
    was_cut_ = length < file.size();
    check(truncate(path.c_str(), length) == 0);
  }
  descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
  if (length > 0) return;
  try {
    append(0, bytes_field(3, "brain.Event:2"));
    // The start of a session, at which a dashboard forgets what it has read of an earlier file.
    append(0, bytes_field(7, integer_field(1, 1)));
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
}

EventFile::~EventFile() { close(descriptor_); }

void EventFile::check(bool succeeded) const {
  require(succeeded, "{}: cannot be written: {}", name_, std::strerror(errno));
}

void EventFile::append(int64_t step, const std::string& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string whole = record(double_field(1, now.count()) + integer_field(2, step) + content);
  check(write_all(descriptor_, whole));
}

void EventFile::add_scalar(int64_t step, std::string_view tag, double value) {
  append(step, summary(tag, float_field(2, value)));
}

void EventFile::add_image(int64_t step, std::string_view tag, const std::string& png_path) {
  const ImageHeader header = read_image_header(png_path);
  const std::string image = integer_field(1, header.height) + integer_field(2, header.width) +
                            integer_field(3, header.channels) + bytes_field(4, read_file(png_path));
  append(step, summary(tag, bytes_field(4, image)));
}

void EventFile::add_audio(int64_t step, std::string_view tag, const std::string& wav_path) {
  const Audio clip = read_audio(wav_path);
  const std::string audio = float_field(1, clip.sample_rate) +
                            integer_field(2, clip.samples.size(0)) +
                            integer_field(3, clip.samples.size(1)) +
                            bytes_field(4, read_file(wav_path)) + bytes_field(5, "audio/wav");
  append(step, summary(tag, bytes_field(6, audio)));
}

void EventFile::sync() { check(fsync(descriptor_) == 0); }

}  // namespace tapegrad::io
