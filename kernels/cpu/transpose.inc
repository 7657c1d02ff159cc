/// Writes the transpose of up to `lanes` rows and columns.
template <class Count>
TAPEGRAD_INLINE void transpose_square(const float* from, int64_t from_stride, Count rows,
                                      Count columns, float* to, int64_t to_stride) {
  std::array<Pack, lanes> square{};
  unroll<lanes>([&](int i) TAPEGRAD_INLINED {
    square[i] = i < rows ? load(advance(from, from_stride), columns) : Pack(0);
  });
#if HWY_TARGET == HWY_AVX2
  // Shuffles across its two halves are slow, so those come last and only once.
  unroll<2>([&](int) TAPEGRAD_INLINED {
    const std::array<Pack, lanes> before = square;
    unroll<4>([&](int i) TAPEGRAD_INLINED {
      const int row = (i / 2 * 4) + (i % 2);
      square[2 * i] = hn::InterleaveLower(Tag(), before[row].raw, before[row + 2].raw);
      square[(2 * i) + 1] = hn::InterleaveUpper(Tag(), before[row].raw, before[row + 2].raw);
    });
  });
  unroll<4>([&](int i) TAPEGRAD_INLINED {
    const Pack top = square[i];
    square[i] = hn::ConcatLowerLower(Tag(), square[i + 4].raw, top.raw);
    square[i + 4] = hn::ConcatUpperUpper(Tag(), square[i + 4].raw, top.raw);
  });
#elif HWY_TARGET != HWY_SCALAR
  // Separating the even elements from the odd ones, once for each bit of a lane's number, turns
  // rows into columns.
  unroll<__builtin_ctz(lanes)>([&](int) TAPEGRAD_INLINED {
    const std::array<Pack, lanes> before = square;
    unroll<lanes / 2>([&](int64_t i) TAPEGRAD_INLINED {
      square[i] = hn::ConcatEven(Tag(), before[(2 * i) + 1].raw, before[2 * i].raw);
      square[i + (lanes / 2)] = hn::ConcatOdd(Tag(), before[(2 * i) + 1].raw, before[2 * i].raw);
    });
  });
#endif
  unroll<lanes>([&](int i) TAPEGRAD_INLINED {
    if (i < columns) store(square[i], advance(to, to_stride), rows);
  });
}

/// Writes the transpose of a matrix whose rows are contiguous.
inline void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                      float* to, int64_t to_stride) {
  const int64_t ahead = lanes * ceil_div(256, std::max(columns, lanes));
  for (int64_t i = 0; i < rows; i += lanes) {
    for (int64_t j = 0; j < columns; j += lanes) {
      const float* square = from + (i * from_stride) + j;
      float* target = to + (j * to_stride) + i;
      // The processor does not foresee reads that take turns between rows.
      unroll<lanes>([&](int k) TAPEGRAD_INLINED { prefetch(square, (ahead + k) * from_stride); });
      if (i + lanes <= rows && j + lanes <= columns) {
        transpose_square(square, from_stride, Whole(), Whole(), target, to_stride);
      } else {
        transpose_square(square, from_stride, std::min(lanes, rows - i),
                         std::min(lanes, columns - j), target, to_stride);
      }
    }
  }
}
