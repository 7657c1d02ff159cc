#include "io/arrays/idx.h"

#include <unistd.h>
#include <zlib.h>

#include <array>
#include <utility>

#include "core/check.h"
#include "io/arrays/raw_array.h"

namespace tapegrad::io {
namespace {

using Kind = Element::Kind;

/// Reads a file from its start, unpacking it if it is gzipped.
class Stream {
 public:
  explicit Stream(const InputFile& file)
      : name_(file.name()), stream_(gzdopen(dup(file.descriptor()), "rb"), gzclose) {
    require(stream_, "{}: cannot be opened", name_);
  }

  bool gzipped() const { return gzdirect(stream_.get()) == 0; }

  void read(void* destination, int64_t count) const {
    const bool whole = std::cmp_equal(gzfread(destination, 1, count, stream_.get()), count);
    check();
    require(whole, "{}: is truncated, or not an IDX file", name_);
  }

  /// gzip's checksum is only seen at the end.
  void finish() const {
    const bool ended = gzgetc(stream_.get()) < 0;
    check();
    require(ended, "{}: holds more than its header says", name_);
  }

 private:
  void check() const {
    int code = Z_OK;
    gzerror(stream_.get(), &code);
    require(code == Z_OK, "{}: is {}", name_, code == Z_BUF_ERROR ? "truncated" : "damaged");
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_;
};

Element element_for(const std::string& name, uint8_t code) {
  constexpr std::array<std::pair<uint8_t, Element>, 6> elements = {{
      {0x08, {.kind = Kind::unsigned_integer, .bytes = 1}},
      {0x09, {.kind = Kind::signed_integer, .bytes = 1}},
      {0x0B, {.kind = Kind::signed_integer, .bytes = 2, .big_endian = true}},
      {0x0C, {.kind = Kind::signed_integer, .bytes = 4, .big_endian = true}},
      {0x0D, {.kind = Kind::floating, .bytes = 4, .big_endian = true}},
      {0x0E, {.kind = Kind::floating, .bytes = 8, .big_endian = true}},
  }};
  for (const auto& [known, element] : elements) {
    if (code == known) return element;
  }
  fail("{}: has the unknown IDX type {:#04x}", name, code);
}

RawLayout read_header(const std::string& name, const Stream& stream) {
  std::array<char, 4> word{};
  stream.read(word.data(), 4);
  require(word[0] == 0 && word[1] == 0, "{}: is not an IDX file", name);
  RawLayout layout{.element = element_for(name, word[2])};
  const int rank = static_cast<uint8_t>(word[3]);
  require(rank <= max_rank, "{}: has {} dimensions, but the limit is {}", name, rank, max_rank);
  for (int i = 0; i < rank; ++i) {
    stream.read(word.data(), 4);
    layout.shape.push_back(static_cast<int64_t>(from_bytes({word.data(), 4}, true)));
  }
  return layout;
}

}  // namespace

std::shared_ptr<const StoredArray> open_idx(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const Stream stream(*file);
  RawLayout layout = read_header(file->name(), stream);
  if (!stream.gzipped()) {
    layout.offset = 4 + (4 * int64_t{layout.shape.size()});
    return raw_array(file, layout);
  }

  constexpr int64_t best_deflate_ratio = 1032;
  const int64_t bytes = checked_bytes(file->name(), layout.shape, layout.element.bytes);
  require(bytes / best_deflate_ratio <= file->size(),
          "{}: is truncated: {} gzipped bytes cannot hold shape {}", file->name(), file->size(),
          layout.shape);
  const Array contents =
      allocate(file->name() + " (which would stream if unzipped)", {bytes}, uint8);
  stream.read(contents.bytes(), bytes);
  stream.finish();
  return raw_array(ByteSource::of(file->name(), contents), layout);
}

}  // namespace tapegrad::io
