// Walks over a matrix whose rows are pixels and whose columns are channels. `column(c, count)`
// loads what one vector of channels needs and returns the function that handles one of its pixels.
// A few rows are taken at a time, which keeps those values in registers and the rows in the cache.

inline constexpr int64_t rows_at_a_time = 16;

/// Loads from a matrix of this width, and fetches the same place in the next few rows, because the
/// processor does not foresee a walk down columns.
template <class Count>
TAPEGRAD_INLINE Pack load_ahead(const float* from, Count count, int64_t width) {
  prefetch(from, rows_at_a_time * width);
  return load(from, count);
}

template <class Column>
TAPEGRAD_INLINE void for_columns(Range rows, int64_t channels, const Column& column) {
  for (int64_t first = rows.begin; first < rows.end; first += rows_at_a_time) {
    const int64_t last = std::min(first + rows_at_a_time, rows.end);
    for_packs(channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
      const auto visit = column(c, count);
      for (int64_t row = first; row < last; ++row) visit(row);
    });
  }
}

/// Each pixel's function returns N terms, and term k of channel c is added to
/// sums[k * channels + c]. Short stretches are summed as floats, and those as doubles.
template <size_t N, class Column>
TAPEGRAD_INLINE void sum_columns(Range rows, int64_t channels, double* sums, const Column& column) {
  constexpr int64_t stretch = 64 * rows_at_a_time;
  const int64_t padded = round_up(channels, lanes);
  std::vector<float> partial(N * padded);
  for (int64_t start = rows.begin; start < rows.end; start += stretch) {
    for (int64_t first = start; first < std::min(start + stretch, rows.end);
         first += rows_at_a_time) {
      const int64_t last = std::min(first + rows_at_a_time, rows.end);
      for_packs(channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
        const auto terms = column(c, count);
        std::array<Pack, N> totals = terms(first);
        for (int64_t row = first + 1; row < last; ++row) {
          const std::array<Pack, N> next = terms(row);
          unroll<N>([&](int k) TAPEGRAD_INLINED { totals[k] += next[k]; });
        }
        unroll<N>([&](int k) TAPEGRAD_INLINED {
          put(totals[k], &partial[(k * padded) + c], Whole(), first > start);
        });
      });
    }
    for (size_t k = 0; k < N; ++k) {
      for (int64_t c = 0; c < channels; ++c) sums[(k * channels) + c] += partial[(k * padded) + c];
    }
  }
}
