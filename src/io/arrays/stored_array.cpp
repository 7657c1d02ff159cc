#include "io/arrays/stored_array.h"

#include <algorithm>

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io {

Shape StoredArray::rows_shape(int64_t first, int64_t count) const {
  require(!shape_.empty() && first >= 0 && count >= 0 && count <= shape_[0] - first,
          "read_rows: an array of shape {} has no {} rows from row {} on", shape_, count, first);
  Shape rows = shape_;
  rows[0] = count;
  return rows;
}

Arrays read_all(const std::string& what, const StoredArrays& stored) {
  constexpr int64_t saturated = int64_t{1} << 61;
  int64_t bytes = 0;
  for (const auto& [name, array] : stored) bytes = std::min(bytes + array->bytes(), saturated);
  require_memory(escaped(what), bytes);
  Arrays arrays;
  for (const auto& [name, array] : stored) arrays[name] = array->read();
  return arrays;
}

}  // namespace tapegrad::io
