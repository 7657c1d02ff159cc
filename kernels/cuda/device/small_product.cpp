#include "kernels/cuda/device/small_product.h"

#include "kernels/cuda/device/runs.h"

namespace tapegrad::kernels::gpu {
namespace {

/// A block computes a square of the result, and takes in so many terms of its sums at a time.
constexpr int tile_side = 32;
constexpr int tile_depth = 64;

/// A factor as (matrices, rows or columns of the result, terms), read along whichever is dense.
class Panels {
 public:
  explicit Panels(const Array& x)
      : is_along_terms_(x.stride(1) != 1 || x.size(1) == 1),
        values_(is_along_terms_ ? x : x.transpose(1, 2)),
        lines_(static_cast<int>(x.size(1))),
        terms_(static_cast<int>(x.size(2))) {}

  /// The thread's run of the panel that starts at this line and term.
  TAPEGRAD_DEVICE Run fetch(int matrix, int line, int term) const {
    line += own_line();
    term += own_term();
    if (line >= lines_ || term >= terms_) return {};
    return values_
        .fetch(is_along_terms_ ? place_of(term / run_length, terms_, {line, matrix})
                               : place_of(line / run_length, lines_, {term, matrix}))
        .as<float>();
  }

  /// A panel in shared memory has a row for each term.
  TAPEGRAD_DEVICE void share(const Run& run, float* panel) const {
    float* first = panel + (own_term() * tile_side) + own_line();
    if (is_along_terms_) {
      for (int i = 0; i < run_length; ++i) first[i * tile_side] = run[i];
    } else {
      *reinterpret_cast<Fetched*>(first) = same_bits<Fetched>(run);
    }
  }

 private:
  TAPEGRAD_DEVICE int own_line() const {
    return static_cast<int>(is_along_terms_ ? threadIdx.x % tile_side
                                            : threadIdx.x % 4 * run_length);
  }
  TAPEGRAD_DEVICE int own_term() const {
    return static_cast<int>(is_along_terms_ ? threadIdx.x / tile_side * run_length
                                            : threadIdx.x / 4);
  }

  bool is_along_terms_;
  Operand values_;
  int lines_;
  int terms_;
};

/// Four teams of 64 threads each take a quarter of a panel's terms, for 4 x 4 results a thread.
struct SmallProductProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;
  static constexpr int teams = 4;
  static constexpr int area = tile_side * tile_side;
  struct alignas(16) Four : std::array<float, 4> {};

  TAPEGRAD_DEVICE void operator()(int block) const {
    const int first_column = column_tiles.take(block) * tile_side;
    const int first_row = row_tiles.take(block) * tile_side;
    const auto thread = static_cast<int>(threadIdx.x);
    const int team = thread / 64;
    auto* shared = shared_values<float, teams * area>();
    auto* fours = reinterpret_cast<Four*>(shared);
    constexpr int second = tile_side * tile_depth;

    std::array<Four, 4> sums = {};
    std::array next = {left.fetch(block, first_row, 0), right.fetch(block, first_column, 0)};
    for (int term = tile_depth; term < terms + tile_depth; term += tile_depth) {
      left.share(next[0], shared);
      right.share(next[1], shared + second);
      __syncthreads();
      next = {left.fetch(block, first_row, term), right.fetch(block, first_column, term)};
#pragma unroll
      for (int k = 0; k < tile_depth / teams; ++k) {
        const Four* row = fours + (((k * teams) + team) * (tile_side / 4));
        const Four a = row[thread / 8 % 8];
        const Four b = row[(second / 4) + (thread % 8)];
        for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += a[i / 4] * b[i % 4];
      }
      __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
      fours[(((thread / 8 * 4) + i) * (tile_side / 4)) + (thread % 8)] = sums[i];
    __syncthreads();

    const int row = first_row + (thread / 4);
    const Place place = place_of((first_column / run_length) + (thread % 4), columns, {row, block});
    if (thread >= area / run_length || row >= rows || place.count <= 0) return;
    const float* own = shared + (thread * run_length);
    out.put(place, run_of([&](int i) {
              return (own[i] + own[area + i]) + (own[(2 * area) + i] + own[(3 * area) + i]);
            }),
            add);
  }

  Panels left, right;
  Operand out;
  bool add;
  Divider row_tiles, column_tiles;
  int rows, columns, terms;
};

}  // namespace

bool is_small_product(const Array& a, const Array& b) {
  // A block goes through its terms alone, so they must be few too.
  const int64_t panels = ceil_div(a.size(2), tile_depth);
  return a.dtype() == float32 && panels <= 20 &&
         a.size(0) * ceil_div(a.size(1), tile_side) * ceil_div(b.size(2), tile_side) * panels <=
             512;
}

bool small_product(const Array& a, const Array& b, const Gradient& out) {
  const Array& c = out.array;
  const int64_t terms = a.size(2);
  const int64_t row_tiles = ceil_div(c.size(1), tile_side);
  const int64_t column_tiles = ceil_div(c.size(2), tile_side);
  const int64_t tiles = c.size(0) * row_tiles * column_tiles;
  if (!Operand::take(a, b, c)) return false;
  if (c.stride(1) == 1 && c.stride(2) > 1)
    return small_product(b.transpose(1, 2), a.transpose(1, 2), {c.transpose(1, 2), out.add});
  launch(tiles,
         SmallProductProgram{Panels(a), Panels(b.transpose(1, 2)), Operand(c, Use::write), out.add,
                             Divider(row_tiles), Divider(column_tiles), static_cast<int>(c.size(1)),
                             static_cast<int>(c.size(2)), static_cast<int>(terms)});
  return true;
}

}  // namespace tapegrad::kernels::gpu
