#include "tapegrad/kernels/pad.h"

#include <algorithm>
#include <vector>

#include "kernels/dims.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/shape.h"
#include "tapegrad/kernels/sum.h"

// Padding is a few strided copies: the middle, and then the two margins of each dimension.

namespace tapegrad::kernels {
namespace {

/// What is added to one dimension, of which `size` entries from `start` on are left after cropping.
struct Margins {
  int dim = 0;
  int64_t start = 0;
  int64_t size = 0;
  int64_t before = 0;
  int64_t after = 0;
};

int64_t widest_margin(PadMode mode, int64_t size) {
  constexpr int64_t any = int64_t{1} << 40;
  if (mode == PadMode::reflect) return std::max<int64_t>(size - 1, 0);
  if (mode == PadMode::circular) return size;
  return mode == PadMode::replicate && size == 0 ? 0 : any;
}

std::vector<Margins> checked_margins(const Array& x, const Shape& amounts, PadMode mode) {
  const Check check("pad");
  check.present("x", x);
  check.that(amounts.size() % 2 == 0 && amounts.size() <= 2 * x.dim(),
             "needs a pair of amounts for each of the last dimensions of x {}, but got {}", x,
             amounts);
  std::vector<Margins> all;
  for (int i = 0; i < amounts.size(); i += 2) {
    const int dim = x.dim() - 1 - (i / 2);
    const int64_t left = std::min<int64_t>(amounts[i], 0);
    const int64_t right = std::min<int64_t>(amounts[i + 1], 0);
    check.that(left >= -x.size(dim) && right >= -x.size(dim) - left,
               "{} crops more than x {} has in dimension {}", amounts, x, dim);
    const Margins margins{.dim = dim,
                          .start = -left,
                          .size = x.size(dim) + left + right,
                          .before = amounts[i] - left,
                          .after = amounts[i + 1] - right};
    const int64_t widest = widest_margin(mode, margins.size);
    check.that(std::max(margins.before, margins.after) <= widest,
               "in this mode, dimension {} of x {} takes at most {} on a side, but got {}", dim, x,
               widest, amounts);
    all.push_back(margins);
  }
  return all;
}

Shape padded_shape(Shape shape, const std::vector<Margins>& all) {
  for (const Margins& m : all) shape[m.dim] = m.before + m.size + m.after;
  return shape;
}

Array cropped(Array x, const std::vector<Margins>& all) {
  for (const Margins& m : all) x = x.narrow(m.dim, m.start, m.size);
  return x;
}

Array middle(Array y, std::span<const Margins> all) {
  for (const Margins& m : all) y = y.narrow(m.dim, m.before, m.size);
  return y;
}

/// Calls visit(margin of `padded`, the part of `inner` that it repeats) for both ends.
template <class Visit>
void for_margins(const Array& padded, const Array& inner, const Margins& m, PadMode mode,
                 const Visit& visit) {
  for (const bool at_start : {true, false}) {
    const int64_t width = at_start ? m.before : m.after;
    if (width == 0) continue;
    const Array margin = padded.narrow(m.dim, at_start ? 0 : m.before + m.size, width);
    if (mode == PadMode::constant) {
      visit(margin, Array());
      continue;
    }
    const int64_t length = mode == PadMode::replicate ? 1 : width;
    const int64_t skipped = mode == PadMode::reflect ? 1 : 0;
    const bool from_start = at_start != (mode == PadMode::circular);
    visit(margin, inner.narrow(m.dim, from_start ? skipped : m.size - skipped - length, length));
  }
}

/// The gradient before one dimension was padded.
void fold(const Array& dy, const Margins& m, PadMode mode, const Gradient& dx) {
  assign(dy.narrow(m.dim, m.before, m.size), dx);
  for_margins(dy, dx.array, m, mode, [&](const Array& margin, const Array& source) {
    sum_to(mode == PadMode::reflect ? flip(margin, m.dim) : margin, {source, true});
  });
}

}  // namespace

Array pad(const Array& x, const Shape& amounts, PadMode mode, double value) {
  const std::vector<Margins> all = checked_margins(x, amounts, mode);
  Array y = empty_as(x, padded_shape(x.shape(), all));
  copy(cropped(x, all), middle(y, all));
  for (size_t i = 0; i < all.size(); ++i) {
    const std::span rest = std::span(all).subspan(i);
    for_margins(middle(y, rest.subspan(1)), middle(y, rest), all[i], mode,
                [&](const Array& margin, const Array& source) {
                  if (!source) {
                    fill(margin, value);
                  } else {
                    copy(mode == PadMode::reflect ? flip(source, all[i].dim) : source, margin);
                  }
                });
  }
  return y;
}

void pad_backward(const Array& dy, const Shape& amounts, PadMode mode, const Gradient& dx) {
  if (!dx) return;
  const std::vector<Margins> all = checked_margins(dx.array, amounts, mode);
  Check("pad").incoming(dy, padded_shape(dx.array.shape(), all), dx.array);
  const Gradient kept(cropped(dx.array, all), dx.add);
  if (!dx.add && kept.array.shape() != dx.array.shape()) fill(dx.array, 0);
  if (mode == PadMode::constant || all.empty()) {
    assign(middle(dy, all), kept);
    return;
  }
  Array rest = dy;
  for (const Margins& m : std::span(all).subspan(1)) {
    const Array folded = empty_as(rest, with_size(rest.shape(), m.dim, m.size));
    fold(rest, m, mode, folded);
    rest = folded;
  }
  fold(rest, all.front(), mode, kept);
}

}  // namespace tapegrad::kernels
