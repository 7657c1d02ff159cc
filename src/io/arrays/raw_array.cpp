#include "io/arrays/raw_array.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/check.h"

namespace tapegrad::io {
namespace {

static_assert(std::endian::native == std::endian::little);

using Kind = Element::Kind;

class RawArray final : public StoredArray {
 public:
  RawArray(ByteSource source, const RawLayout& layout)
      : StoredArray(layout.shape, layout.element.dtype()),
        source_(std::move(source)),
        layout_(layout) {}

  Array read() const override { return read_part(shape(), 0); }

  Array read_rows(int64_t first, int64_t count) const override {
    return read_part(rows_shape(first, count), first);
  }

 private:
  Array read_part(const Shape& part, int64_t first_row) const {
    Array array = allocate(source_.name, part, dtype());
    if (array.numel() == 0) return array;
    const int64_t rows = part.empty() ? 1 : part[0];
    if (layout_.column_major && part.size() > 1) {
      read_columns(array, first_row);
    } else {
      read_elements(first_row * (array.numel() / rows), array.numel(), array.bytes());
    }
    decode(array);
    return array;
  }

  void read_elements(int64_t first, int64_t count, std::byte* destination) const {
    const int64_t width = layout_.element.bytes;
    source_.read(layout_.offset + (first * width), count * width, destination);
  }

  /// In Fortran's order, each position within a row has a run of its own, across all rows.
  void read_columns(const Array& array, int64_t first_row) const {
    const int64_t rows = array.size(0);
    const int64_t columns = array.numel() / rows;
    const int64_t width = layout_.element.bytes;
    const Array run = allocate(source_.name, {rows, width}, uint8);
    for (int64_t column = 0; column < columns; ++column) {
      read_elements((column * shape()[0]) + first_row, rows, run.bytes());
      int64_t position = 0;
      for (int64_t dim = 1, rest = column; dim < array.dim(); rest /= shape()[dim++]) {
        position += rest % shape()[dim] * array.strides()[dim];
      }
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(array.bytes() + (((row * columns) + position) * width),
                    run.bytes() + (row * width), width);
      }
    }
  }

  /// Turns the file's elements, which fill the start of the array, into the array's own.
  void decode(const Array& array) const {
    const auto [kind, width, big_endian] = layout_.element;
    for (int64_t i = 0; big_endian && i < array.numel(); ++i) {
      std::reverse(array.bytes() + (i * width), array.bytes() + ((i + 1) * width));
    }
    if (dtype() != int64 || (kind == Kind::signed_integer && width == 8)) return;
    const auto unused_bits = static_cast<uint64_t>(64 - (8 * width));
    for (int64_t i = array.numel() - 1; i >= 0; --i) {
      uint64_t bits = 0;
      std::memcpy(&bits, array.bytes() + (i * width), width);
      require(std::in_range<int64_t>(bits), "{}: holds {}, which does not fit int64", source_.name,
              bits);
      array.data<int64_t>()[i] = kind == Kind::signed_integer
                                     ? static_cast<int64_t>(bits << unused_bits) >> unused_bits
                                     : static_cast<int64_t>(bits);
    }
  }

  ByteSource source_;
  RawLayout layout_;
};

}  // namespace

Element Element::of(Dtype dtype) {
  if (dtype == bfloat16) return {.kind = Kind::brain_floating, .bytes = 2};
  if (is_floating(dtype)) return {.kind = Kind::floating, .bytes = size_of(dtype)};
  return dtype == int64 ? Element{.kind = Kind::signed_integer, .bytes = 8} : Element{};
}

Dtype Element::dtype() const {
  for (const Dtype same : {float32, float64, bfloat16, float16, uint8}) {
    if (of(same).kind == kind && size_of(same) == bytes) return same;
  }
  return int64;
}

ByteSource ByteSource::of(const std::shared_ptr<const InputFile>& file) {
  return {file->name(), file->size(),
          [file](int64_t offset, int64_t count, std::byte* to) { file->read(offset, count, to); }};
}

ByteSource ByteSource::of(const std::string& name, const Array& contents) {
  return {name, contents.numel(), [contents](int64_t offset, int64_t count, std::byte* to) {
            std::memcpy(to, contents.bytes() + offset, count);
          }};
}

std::string ByteSource::part(int64_t offset, int64_t count) const {
  require(count <= size - offset,
          "{}: is truncated: it has {} bytes, but {} are needed from byte {} on", name, size, count,
          offset);
  require_memory(name, count);
  std::string bytes(count, '\0');
  read(offset, count, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

std::shared_ptr<const StoredArray> raw_array(const ByteSource& source, const RawLayout& layout) {
  const int64_t needed = checked_bytes(source.name, layout.shape, layout.element.bytes);
  require(needed <= source.size - layout.offset,
          "{}: is truncated: shape {} takes {} bytes, but {} follow the header", source.name,
          layout.shape, needed, source.size - layout.offset);
  return std::make_shared<RawArray>(source, layout);
}

uint64_t from_bytes(std::string_view bytes, bool big_endian) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value = (value << 8U) | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

std::string to_bytes(uint64_t value, int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i, value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
  return bytes;
}

}  // namespace tapegrad::io
