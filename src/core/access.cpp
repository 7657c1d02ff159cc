#include "core/access.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace tapegrad {
namespace {

thread_local std::vector<Access>* innermost = nullptr;

}  // namespace

Access::Access(uintptr_t first, const Layout& layout, bool writes)
    : begin(first), end(first), writes(writes) {
  if (layout.shape.numel() == 0) return;
  width = size_of(layout.dtype);
  end += width;
  const Shape order = layout.order();
  for (int position = order.size() - 1; position >= 0; --position) {
    const int64_t steps = layout.shape[order[position]] - 1;
    const int64_t stride = layout.strides[order[position]] * size_of(layout.dtype);
    if (steps == 0) continue;
    (stride < 0 ? begin : end) += steps * stride;
    if (pitch == 0 && std::abs(stride) <= width) {
      width += steps * std::abs(stride);
    } else {
      pitch = std::gcd(pitch, stride);
    }
  }
}

bool Access::conflicts(const Access& other) const {
  if (!(writes || other.writes) || std::max(begin, other.begin) >= std::min(end, other.end)) {
    return false;
  }
  if (pitch == 0 || pitch != other.pitch) return true;
  const int64_t column = ((static_cast<int64_t>(other.begin - begin) % pitch) + pitch) % pitch;
  return column < width || column + other.width > pitch;
}

AccessScope::AccessScope() : outer_(std::exchange(innermost, &accesses_)) {}
AccessScope::~AccessScope() { innermost = outer_; }
std::vector<Access>* AccessScope::current() { return innermost; }

}  // namespace tapegrad
