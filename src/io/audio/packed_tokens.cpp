#include "io/audio/packed_tokens.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/checksum.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

constexpr std::string_view token_magic = "TGTK";
constexpr uint64_t packed_version = 1;
constexpr int64_t token_header_bytes = 37;
constexpr int64_t token_checksum_bytes = 4;

struct TokenHeader {
  uint64_t version = packed_version;
  uint64_t format = 0;
  uint64_t bits = 0;
  uint64_t codebooks = 0;
  uint64_t channels = 0;
  uint64_t sample_rate = 0;
  uint64_t samples = 0;
  uint64_t frames = 0;
  uint64_t peak = 0;
  uint64_t codec = 0;

  /// Calls visit(name, field, bits) in the file's order.
  template <class Visit>
  void each_field(const Visit& visit) {
    visit("version", version, 8);
    visit("sample format", format, 8);
    visit("bits of a token", bits, 8);
    visit("codebooks", codebooks, 16);
    visit("channels", channels, 16);
    visit("sample rate", sample_rate, 32);
    visit("samples", samples, 40);
    visit("frames", frames, 40);
    visit("peak", peak, 64);
    visit("codec", codec, 32);
  }
};

/// Numbers in a string of bytes, each with its lowest bit first.
class Bits {
 public:
  explicit Bits(std::string start, size_t skipped) : bytes(std::move(start)), at_(8 * skipped) {}

  void put(uint64_t value, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i, ++at_) {
      if (at_ % 8 == 0) bytes.push_back(0);
      bytes.back() = static_cast<char>(static_cast<uint8_t>(bytes.back()) |
                                       (((value >> i) & 1U) << (at_ % 8)));
    }
  }

  uint64_t take(uint64_t count) {
    uint64_t value = 0;
    for (uint64_t i = 0; i < count; ++i, ++at_) {
      value |= ((uint64_t{static_cast<uint8_t>(bytes[at_ / 8])} >> (at_ % 8)) & 1U) << i;
    }
    return value;
  }

  std::string bytes;

 private:
  uint64_t at_;
};

uint64_t crc_of(std::string_view bytes) {
  Checksum checksum;
  checksum.add(bytes);
  return checksum.value();
}

/// Frame by frame, so that the start of a file is the start of the clip.
template <class Visit>
void each_token(const Array& tokens, const Visit& visit) {
  auto* values = tokens.data<int64_t>();
  const int64_t frames = tokens.size(2);
  for (int64_t frame = 0; frame < frames; ++frame) {
    for (int64_t at = frame; at < tokens.numel(); at += frames) visit(values[at]);
  }
}

}  // namespace

bool holds_packed_tokens(const std::string& path) {
  return InputFile(path).head(std::ssize(token_magic)) == token_magic;
}

void write_packed_tokens(const std::string& path, const PackedTokens& packed) {
  const std::string name = escaped(path);
  const auto& [tokens, sample_rate, samples, peak, format, codec] = packed;
  require(codec.empty() || (codec.size() == 8 &&
                            codec.find_first_not_of("0123456789abcdef") == std::string::npos),
          "{}: a codec's id is eight hexadecimal digits, but this is \"{}\"", name, escaped(codec));
  uint64_t any_bits = 1;
  each_token(tokens, [&](int64_t token) {
    require(token >= 0 && token <= UINT32_MAX, "{}: it cannot hold the token {}", name, token);
    any_bits |= static_cast<uint64_t>(token);
  });
  TokenHeader header = {.format = static_cast<uint64_t>(format),
                        .bits = std::bit_width(any_bits),
                        .codebooks = static_cast<uint64_t>(tokens.size(1)),
                        .channels = static_cast<uint64_t>(tokens.size(0)),
                        .sample_rate = static_cast<uint64_t>(sample_rate),
                        .samples = static_cast<uint64_t>(samples),
                        .frames = static_cast<uint64_t>(tokens.size(2)),
                        .peak = std::bit_cast<uint64_t>(peak),
                        .codec = codec.empty() ? 0 : std::stoull(codec, nullptr, 16)};
  Bits file(std::string(token_magic), token_magic.size());
  header.each_field([&](const char* field, uint64_t value, uint64_t bits) {
    require(std::bit_width(value) <= bits, "{}: it cannot hold {} {}", name, value, field);
    file.put(value, bits);
  });
  each_token(tokens, [&](int64_t token) { file.put(token, header.bits); });
  Bits whole(file.bytes, file.bytes.size());
  whole.put(crc_of(file.bytes), 8 * token_checksum_bytes);
  write_file(path, whole.bytes);
}

PackedTokens read_packed_tokens(const std::string& path) {
  const std::string name = escaped(path);
  Bits file(read_file(path), token_magic.size());
  const int64_t size = std::ssize(file.bytes);
  require(token_magic.starts_with(file.bytes.substr(0, token_magic.size())),
          "{}: is damaged, or not a file of tokens as `encode` writes them", name);
  require(size >= token_header_bytes, "{}: is cut short: it has {} bytes, and its header takes {}",
          name, size, token_header_bytes);
  TokenHeader header;
  header.each_field([&](const char*, uint64_t& value, uint64_t bits) { value = file.take(bits); });
  require(header.version <= packed_version,
          "{}: is damaged, or its version {} is newer than this release's {}", name, header.version,
          packed_version);
  // These bounds also keep the size below from overflowing.
  require(header.version > 0 && header.format <= static_cast<uint64_t>(SampleFormat::float32) &&
              header.bits >= 1 && header.bits <= 32 && header.codebooks >= 1 &&
              header.channels >= 1 && header.codebooks * header.channels <= 1U << 18U &&
              header.frames < uint64_t{1} << 39U && header.sample_rate <= INT32_MAX,
          "{}: is damaged: its header describes no clip", name);
  const Shape shape = {static_cast<int64_t>(header.channels),
                       static_cast<int64_t>(header.codebooks), static_cast<int64_t>(header.frames)};
  const int64_t checked =
      token_header_bytes + ceil_div(shape.numel() * static_cast<int64_t>(header.bits), 8);
  require(size == checked + token_checksum_bytes,
          "{}: is {}: it has {} bytes, and its header says {}", name,
          size < checked + token_checksum_bytes ? "cut short or damaged" : "damaged", size,
          checked + token_checksum_bytes);
  require(Bits(file.bytes.substr(checked), 0).take(8 * token_checksum_bytes) ==
              crc_of(std::string_view(file.bytes).substr(0, checked)),
          "{}: is damaged: its checksum does not match", name);

  const Array tokens = allocate(path, shape, int64);
  each_token(tokens, [&](int64_t& token) { token = static_cast<int64_t>(file.take(header.bits)); });
  return {.tokens = tokens,
          .sample_rate = static_cast<int>(header.sample_rate),
          .samples = static_cast<int64_t>(header.samples),
          .peak = std::bit_cast<double>(header.peak),
          .format = static_cast<SampleFormat>(header.format),
          .codec = header.codec == 0 ? "" : text("{:08x}", header.codec)};
}

}  // namespace tapegrad::io
