#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tapegrad/core/array.h"

namespace tapegrad::io {

using Arrays = std::map<std::string, Array>;
using Metadata = std::map<std::string, std::string>;

/// An array that stays in its file until it is asked for. Many threads may read at once.
/// Booleans are read as uint8, and integers of other widths as int64.
class StoredArray {
 public:
  StoredArray(const Shape& shape, Dtype dtype) : shape_(shape), dtype_(dtype) {}
  StoredArray(const StoredArray&) = delete;
  StoredArray& operator=(const StoredArray&) = delete;
  virtual ~StoredArray() = default;

  const Shape& shape() const { return shape_; }
  Dtype dtype() const { return dtype_; }
  int64_t bytes() const { return shape_.numel() * size_of(dtype_); }

  virtual Array read() const = 0;
  /// `count` entries of the first dimension, from `first` on.
  virtual Array read_rows(int64_t first, int64_t count) const = 0;

 protected:
  /// The shape of those rows, which must exist.
  Shape rows_shape(int64_t first, int64_t count) const;

 private:
  Shape shape_;
  Dtype dtype_;
};

using StoredArrays = std::map<std::string, std::shared_ptr<const StoredArray>>;

/// An entry of a file that cannot be read, which matters only to those who want it.
struct Unreadable {
  /// The error, which names it.
  std::string reason = {};
  /// Empty if that is unknown too.
  Shape shape = {};
};

struct ArrayFile {
  StoredArrays arrays = {};
  Metadata metadata = {};
  /// Each reads an array of strings.
  std::map<std::string, std::function<std::vector<std::string>()>> texts = {};
  std::map<std::string, Unreadable> unreadable = {};
};

/// Reads them all, unless together they exceed the memory. Errors call them `what`.
Arrays read_all(const std::string& what, const StoredArrays& stored);

}  // namespace tapegrad::io
