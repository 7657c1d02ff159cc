#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "io/arrays/stored_array.h"
#include "io/file.h"

// Arrays that lie in a file as plain elements, as they do in npy, IDX and safetensors.

namespace tapegrad::io {

struct Element {
  enum class Kind : uint8_t { floating, brain_floating, signed_integer, unsigned_integer };

  Kind kind = Kind::unsigned_integer;
  int64_t bytes = 1;
  bool big_endian = false;

  static Element of(Dtype dtype);
  /// What it is read as.
  Dtype dtype() const;
  bool operator==(const Element&) const = default;
};

struct RawLayout {
  Shape shape = {};
  Element element = {};
  int64_t offset = 0;
  bool column_major = false;
};

/// A file, or what stands for one. Many threads may read at once.
struct ByteSource {
  /// For errors.
  std::string name = {};
  int64_t size = 0;
  /// The range must exist.
  std::function<void(int64_t offset, int64_t count, std::byte* destination)> read = {};

  static ByteSource of(const std::shared_ptr<const InputFile>& file);
  static ByteSource of(const std::string& name, const Array& contents);
  /// Fails if the bytes end too soon.
  std::string part(int64_t offset, int64_t count) const;
};

/// Fails if the source is too short for the array.
std::shared_ptr<const StoredArray> raw_array(const ByteSource& source, const RawLayout& layout);
/// The same for a whole file.
inline std::shared_ptr<const StoredArray> raw_array(const std::shared_ptr<const InputFile>& file,
                                                    const RawLayout& layout) {
  return raw_array(ByteSource::of(file), layout);
}

/// The unsigned integer that up to eight bytes spell.
uint64_t from_bytes(std::string_view bytes, bool big_endian = false);
/// The `count` lowest bytes of `value`, lowest first.
std::string to_bytes(uint64_t value, int count);

}  // namespace tapegrad::io
