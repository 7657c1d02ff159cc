#include "kernels/cpu/gemm/gemm.h"

#include "tapegrad/kernels/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/gemm.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

// A tile's sums, one row of b and one element of a must all fit in the vector registers.
constexpr int widest = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <int Vectors>
constexpr int tallest = Vectors == widest ? 6 : 8;

// The two forms of a StridedFactor.

struct DenseRows {
  const float* data;
  int64_t stride;
};

struct DenseColumns {
  const float* data;
  int64_t stride;
};

/// The steps of a tile that share the upkeep of its loop.
constexpr int burst = 4;

/// Wider tiles take fewer steps over the same memory, and so must fetch more often.
constexpr int steps_per_fetch = std::clamp<int>(64 / (widest * lanes), 1, burst);

/// Walks through Product::upcoming, a little at a time while tiles compute.
struct Fetcher {
  TAPEGRAD_INLINE Fetcher(const Product& p, int64_t all_steps) {
    // A division of integers takes as long as several steps on some processors.
    const float share = 1 / static_cast<float>(all_steps + 1);
    unroll<2>([&](int i) TAPEGRAD_INLINED {
      const auto floats = static_cast<float>(std::ssize(p.upcoming[i]));
      next[i] = p.upcoming[i].empty() ? p.b : p.upcoming[i].data();
      steps[i] = static_cast<int64_t>(std::min(std::ceil(floats * share), cache_line));
    });
  }

  TAPEGRAD_INLINE void step() {
    unroll<2>([&](int i) TAPEGRAD_INLINED { prefetch(advance(next[i], steps[i]), 0); });
  }

  static constexpr float cache_line = 16;
  std::array<const float*, 2> next{};
  std::array<int64_t, 2> steps{};
};

// The ways to add a b to a sum.

struct Floats {
  /// In unrolled code GCC would write over a factor's register, and then spill sums to make room.
  TAPEGRAD_INLINE static void add(Pack& sum, Pack a, Pack b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#else
    sum = fma(a, b, sum);
#endif
  }
};

/// What AVX512-BF16's instruction is defined to do, for processors that lack it.
struct EmulatedPairs {
  TAPEGRAD_INLINE static void add(Pack& sum, Pack a, Pack b) {
    sum = fma(lower(a), lower(b), fma(upper(a), upper(b), sum));
  }

  using Bits = hn::RebindToUnsigned<Tag>;
  TAPEGRAD_INLINE static Pack upper(Pack x) {
    return hn::And(x.raw, hn::BitCast(Tag(), hn::Set(Bits(), 0xFFFF0000U)));
  }
  TAPEGRAD_INLINE static Pack lower(Pack x) {
    return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::BitCast(Bits(), x.raw)));
  }
};

#if HWY_TARGET == HWY_AVX3
struct Pairs {
  TAPEGRAD_INLINE static void add(Pack& sum, Pack a, Pack b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
  }
};
#endif

template <class Terms, int Rows, int Vectors>
class Tile {
 public:
  TAPEGRAD_INLINE Tile(const Product& p, int64_t row, int64_t column, Fetcher& fetcher)
      : p_(p), row_(row), column_(column), b_(p.b + (column * p.b_column_step)), fetcher_(fetcher) {
    unroll<Rows * Vectors>([&](int i) TAPEGRAD_INLINED { sums_[i] = Pack(0); });
    if (!p.fetches_c) return;
    // These arrive while the tile computes. A store that missed would hold up those behind it.
    fetch(p.c);
    if (p.addend != nullptr && p.addend != p.c) fetch(p.addend);
  }

  TAPEGRAD_INLINE void accumulate(const DenseRows& a) {
    accumulate_rows([&](int i) TAPEGRAD_INLINED { return a.data + ((row_ + i) * a.stride); });
  }

  TAPEGRAD_INLINE void accumulate(const ListedRows& a) {
    for (int64_t piece = 0; piece < a.pieces; ++piece) {
      accumulate_rows([&](int i)
                          TAPEGRAD_INLINED { return a.starts[(piece * a.stride) + row_ + i]; });
    }
  }

  TAPEGRAD_INLINE void accumulate(const DenseColumns& a) {
    const float* next = a.data + row_;
    accumulate_columns([&](int64_t) TAPEGRAD_INLINED { return advance(next, a.stride); });
  }

  TAPEGRAD_INLINE void accumulate(const ListedColumns& a) {
    accumulate_columns([&](int64_t k) TAPEGRAD_INLINED { return a.starts[k] + row_; });
  }

  /// The last vector of each row has `last` columns.
  template <class Count>
  TAPEGRAD_INLINE void write(Count last) {
    std::array<int64_t, Rows> rows;
    unroll<Rows>([&](int i) TAPEGRAD_INLINED {
      rows[i] = column_ + (p_.c_offsets ? p_.c_offsets[row_ + i] : (row_ + i) * p_.c_stride);
    });
    const auto each = [&](const auto& visit) TAPEGRAD_INLINED {
      unroll<Rows>([&](int i) TAPEGRAD_INLINED {
        unroll<Vectors - 1>([&](int j) TAPEGRAD_INLINED {
          visit(sums_[(i * Vectors) + j], i, j * lanes, Whole());
        });
        visit(sums_[(i * Vectors) + Vectors - 1], i, (Vectors - 1) * lanes, last);
      });
    };
    if (p_.bias != nullptr) {
      each([&](Pack& sum, int, int64_t j, auto count)
               TAPEGRAD_INLINED { sum += load(p_.bias + column_ + j, count); });
    }
    if (p_.addend != nullptr) {
      each([&](Pack& sum, int i, int64_t j, auto count)
               TAPEGRAD_INLINED { sum += load(p_.addend + rows[i] + j, count); });
    }
    each([&](Pack& sum, int i, int64_t j, auto count)
             TAPEGRAD_INLINED { store(sum, p_.c + rows[i] + j, count); });
  }

 private:
  TAPEGRAD_INLINE void fetch(const float* matrix) const {
    const float* next = matrix + (row_ * p_.c_stride) + column_;
    unroll<Rows>([&](int) TAPEGRAD_INLINED {
      const float* first = advance(next, p_.c_stride);
      for (int j = 0; j < Vectors * lanes; j += 16) __builtin_prefetch(first + j);
      __builtin_prefetch(first + (Vectors * lanes) - 1);
    });
  }

  template <class Start>
  TAPEGRAD_INLINE void accumulate_rows(const Start& start) {
    std::array<const float*, Rows> rows;
    unroll<Rows>([&](int i) TAPEGRAD_INLINED { rows[i] = start(i); });
    repeat([&](int64_t k)
               TAPEGRAD_INLINED { add([&](int i) TAPEGRAD_INLINED { return rows[i][k]; }); });
  }

  template <class Start>
  TAPEGRAD_INLINE void accumulate_columns(const Start& start) {
    repeat([&](int64_t k) TAPEGRAD_INLINED {
      const float* column = start(k);
      add([&](int i) TAPEGRAD_INLINED { return column[i]; });
    });
  }

  /// Calls step(k) for each k below the depth.
  template <class Step>
  TAPEGRAD_INLINE void repeat(const Step& step) {
    int64_t k = 0;
    for (; Rows >= 4 && k + burst <= p_.depth; k += burst) {
      unroll<burst>([&](int i) TAPEGRAD_INLINED {
        if (i % steps_per_fetch == 0) fetcher_.step();
        step(k + i);
      });
    }
#pragma GCC unroll 1
    for (; k < p_.depth; ++k) step(k);
  }

  /// Adds one column of a, given by element(i), times the next row of b.
  template <class Element>
  TAPEGRAD_INLINE void add(const Element& element) {
    const float* b = advance(b_, p_.b_stride);
    std::array<Pack, Vectors> row{};
    unroll<Vectors>([&](int j) TAPEGRAD_INLINED { row[j] = load(b + (j * lanes)); });
    unroll<Rows>([&](int i) TAPEGRAD_INLINED {
      const Pack a = hn::Set(Tag(), element(i));
      unroll<Vectors>([&](int j)
                          TAPEGRAD_INLINED { Terms::add(sums_[(i * Vectors) + j], a, row[j]); });
    });
  }

  const Product& p_;
  int64_t row_;
  int64_t column_;
  const float* b_;
  Fetcher& fetcher_;
  std::array<Pack, size_t{Rows} * Vectors> sums_{};
};

/// One panel of columns from `row` down, in the tallest tiles that fit.
template <class Terms, int Rows, int Vectors, class Factor>
[[gnu::noinline]] void panel(const Factor a, const Product& product, int64_t row, int64_t column,
                             Fetcher& shared) {
  // Copies, which stores to c cannot alias.
  const Product p = product;
  Fetcher fetcher = shared;
  const int64_t last = p.columns - column - ((Vectors - 1) * lanes);
  // Two rows hold too few sums to keep the processor busy, so 8 are taken as 4 and 4.
  const int64_t end = Rows == 6 && p.rows % 6 == 2 ? p.rows - 8 : p.rows;
  for (; row + Rows <= end; row += Rows) {
    Tile<Terms, Rows, Vectors> tile(p, row, column, fetcher);
    tile.accumulate(a);
    if (last >= lanes) [[likely]] {
      tile.write(Whole());
    } else {
      tile.write(last);
    }
  }
  shared = fetcher;
  if constexpr (Rows > 1) {
    constexpr int fewer = Rows > 4 ? 4 : Rows / 2;
    if (row < p.rows) panel<Terms, fewer, Vectors>(a, product, row, column, shared);
  }
}

template <int Vectors, class Factor>
void panel_of_width(int64_t vectors, const Factor& a, const Product& p, int64_t column,
                    Fetcher& fetcher) {
  if (vectors == Vectors) {
    if (!p.in_pairs) return panel<Floats, tallest<Vectors>, Vectors>(a, p, 0, column, fetcher);
#if HWY_TARGET == HWY_AVX3
    if (Bf16Products::native()) {
      return panel<Pairs, tallest<Vectors>, Vectors>(a, p, 0, column, fetcher);
    }
#endif
    panel<EmulatedPairs, 2, Vectors>(a, p, 0, column, fetcher);
  } else if constexpr (Vectors > 1) {
    panel_of_width<Vectors - 1>(vectors, a, p, column, fetcher);
  }
}

template <class Factor>
void multiply(const Factor& a, const Product& p, int64_t pieces = 1) {
  const int64_t vectors = ceil_div(p.columns, lanes);
  const int64_t panels = ceil_div(vectors, widest);
  const int64_t tiles = vectors % widest == 0 ? ceil_div(p.rows, 6) : ceil_div(p.rows, 8);
  Fetcher fetcher(p, panels * tiles * (p.depth / steps_per_fetch) * pieces);
  for (int64_t i = 1, first = 0; i <= panels; ++i) {
    const int64_t next =
        i == panels ? vectors : (p.b_column_step == 1 ? share(vectors, panels, i) : i * widest);
    panel_of_width<widest>(next - first, a, p, first * lanes, fetcher);
    first = next;
  }
}

void multiply_strided(const StridedFactor& a, const Product& p) {
  if (a.depth_stride == 1 || p.depth == 1) {
    multiply(DenseRows{a.data, a.row_stride}, p);
  } else {
    multiply(DenseColumns{a.data, a.depth_stride}, p);
  }
}

void multiply_rows(const ListedRows& a, const Product& p) { multiply(a, p, a.pieces); }
void multiply_columns(const ListedColumns& a, const Product& p) { multiply(a, p); }
int64_t lane_count() { return lanes; }
int64_t widest_tile() { return widest * lanes; }

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(multiply_strided);
HWY_EXPORT(multiply_rows);
HWY_EXPORT(multiply_columns);
HWY_EXPORT(lane_count);
HWY_EXPORT(widest_tile);

void gemm(const StridedFactor& a, const Product& p) {
  HWY_DYNAMIC_DISPATCH(multiply_strided)(a, p);
}
void gemm(const ListedRows& a, const Product& p) { HWY_DYNAMIC_DISPATCH(multiply_rows)(a, p); }
void gemm(const ListedColumns& a, const Product& p) {
  HWY_DYNAMIC_DISPATCH(multiply_columns)(a, p);
}
int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(lane_count)(); }
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(widest_tile)(); }

int64_t spacious_stride(int64_t columns) {
  const int64_t stride = round_up(columns, vector_lanes());
  return stride % 128 == 0 ? stride + 16 : stride;
}

Array as_factor(const Array& x) {
  return x.stride(-1) == 1 || x.stride(-2) == 1 ? x : contiguous(x);
}

Array padded_rows(const Array& x) {
  const bool fits = x.size(-1) % vector_lanes() == 0 && x.stride(-1) == 1;
  return fits ? x : packed_rows(x);
}

Array packed_rows(const Array& x) {
  Shape shape = x.shape();
  shape[x.dim() - 1] = round_up(x.size(-1), vector_lanes());
  if (shape == x.shape()) return contiguous(x);
  Array rows = zeros(shape).narrow(-1, 0, x.size(-1));
  copy(x, rows);
  return rows;
}

}  // namespace tapegrad::kernels
#endif
