// Winograd's transforms for four outputs and a filter of 3 or 4 taps. The outputs are
// A^T (G filter * B^T input), and the filter's gradient is G^T (A dy * B^T input).

template <size_t N>
using Packs = std::array<Pack, N>;

template <int Taps>
struct FromInput;
template <int Taps>
struct FromFilter;
template <int Taps>
struct FromOutput;
template <int Taps>
struct ToOutput;
template <int Taps>
struct ToFilter;

// For 3 taps, at the points 0, 1, -1, 2, -2 and infinity, with shared terms taken out by hand.

/// B^T
template <>
struct FromInput<3> {
  static constexpr int in = 6;
  static constexpr int out = 6;

  TAPEGRAD_INLINE static Packs<6> apply(const Packs<6>& d) {
    const Pack even1 = fma(Pack(-4), d[2], d[4]);
    const Pack odd1 = fma(Pack(-4), d[1], d[3]);
    const Pack even2 = d[4] - d[2];
    const Pack odd2 = d[3] - d[1];
    return {fma(Pack(4), d[0] - d[2], even2),
            even1 + odd1,
            even1 - odd1,
            fma(Pack(2), odd2, even2),
            fma(Pack(-2), odd2, even2),
            fma(Pack(-4), odd2, d[5] - d[3])};
  }
};

/// G
template <>
struct FromFilter<3> {
  static constexpr int in = 3;
  static constexpr int out = 6;

  TAPEGRAD_INLINE static Packs<6> apply(const Packs<3>& g) {
    const Pack even1 = (g[0] + g[2]) * Pack(-1. / 6);
    const Pack even2 = fma(g[0], Pack(1. / 24), g[2] * Pack(1. / 6));
    return {g[0] * Pack(0.25),
            fma(g[1], Pack(-1. / 6), even1),
            fma(g[1], Pack(1. / 6), even1),
            fma(g[1], Pack(1. / 12), even2),
            fma(g[1], Pack(-1. / 12), even2),
            g[2]};
  }
};

/// A
template <>
struct FromOutput<3> {
  static constexpr int in = 4;
  static constexpr int out = 6;

  TAPEGRAD_INLINE static Packs<6> apply(const Packs<4>& y) {
    const Pack even1 = y[0] + y[2];
    const Pack odd1 = y[1] + y[3];
    const Pack even2 = fma(Pack(4), y[2], y[0]);
    const Pack odd2 = fma(Pack(4), y[3], y[1]);
    return {y[0], even1 + odd1, even1 - odd1, fma(Pack(2), odd2, even2), fma(Pack(-2), odd2, even2),
            y[3]};
  }
};

/// A^T
template <>
struct ToOutput<3> {
  static constexpr int in = 6;
  static constexpr int out = 4;

  TAPEGRAD_INLINE static Packs<4> apply(const Packs<6>& m) {
    const Pack even1 = m[1] + m[2];
    const Pack odd1 = m[1] - m[2];
    const Pack even2 = m[3] + m[4];
    const Pack odd2 = m[3] - m[4];
    return {m[0] + even1 + even2, fma(Pack(2), odd2, odd1), fma(Pack(4), even2, even1),
            fma(Pack(8), odd2, odd1 + m[5])};
  }
};

/// G^T
template <>
struct ToFilter<3> {
  static constexpr int in = 6;
  static constexpr int out = 3;

  TAPEGRAD_INLINE static Packs<3> apply(const Packs<6>& u) {
    const Pack even1 = (u[1] + u[2]) * Pack(-1. / 6);
    const Pack even2 = u[3] + u[4];
    return {fma(u[0], Pack(0.25), fma(even2, Pack(1. / 24), even1)),
            fma(u[2] - u[1], Pack(1. / 6), (u[3] - u[4]) * Pack(1. / 12)),
            fma(even2, Pack(1. / 6), even1 + u[5])};
  }
};

// An input whose pixels are doubled has a root at -1, and a sum of pairs of outputs does not depend
// on that point. Either way five points are enough.

template <class Transform>
struct ToFivePoints {
  static constexpr int in = Transform::in;
  static constexpr int out = 5;

  TAPEGRAD_INLINE static Packs<5> apply(const Packs<in>& values) {
    const Packs<6> points = Transform::apply(values);
    return {points[0], points[1], points[3], points[4], points[5]};
  }
};

template <class Transform>
struct FromFivePoints {
  static constexpr int in = 5;
  static constexpr int out = Transform::out;

  TAPEGRAD_INLINE static Packs<out> apply(const Packs<5>& m) {
    return Transform::apply({m[0], m[1], Pack(0), m[2], m[3], m[4]});
  }
};

struct FromDoubledInput {
  static constexpr int in = 4;
  static constexpr int out = 5;

  TAPEGRAD_INLINE static Packs<5> apply(const Packs<4>& d) {
    return ToFivePoints<FromInput<3>>::apply({d[0], d[1], d[1], d[2], d[2], d[3]});
  }
};

struct ToSummedOutput {
  static constexpr int in = 5;
  static constexpr int out = 2;

  TAPEGRAD_INLINE static Packs<2> apply(const Packs<5>& m) {
    const Packs<4> y = FromFivePoints<ToOutput<3>>::apply(m);
    return {y[0] + y[1], y[2] + y[3]};
  }
};

// For 4 taps, as plain matrices that follow from their points, of which the last is infinity.

inline constexpr std::array<double, 6> finite_points = {0, 1, -1, 2, -2, 0.5};

/// The coefficients of the polynomial whose roots are all finite points but this one.
constexpr std::array<double, 7> input_row(int point) {
  std::array<double, 7> row = {1};
  for (int root = 0; root < 6; ++root) {
    if (root == point) continue;
    for (int j = 6; j >= 0; --j) row[j] = (j > 0 ? row[j - 1] : 0) - (finite_points[root] * row[j]);
  }
  return row;
}

/// The powers of the point.
constexpr std::array<double, 7> output_row(int point) {
  if (point == 6) return {0, 0, 0, 1};
  const double x = finite_points[point];
  return {1, x, x * x, x * x * x};
}

constexpr std::array<double, 7> filter_row(int point) {
  std::array<double, 7> row = output_row(point);
  for (int root = 0; root < 6 && point < 6; ++root) {
    if (root == point) continue;
    for (double& entry : row) entry /= finite_points[point] - finite_points[root];
  }
  return row;
}

/// The matrix with one `Row` for each point, or its transpose if it maps from the points.
template <auto Row, int In, int Out>
struct PointMatrix {
  static constexpr int in = In;
  static constexpr int out = Out;
  static constexpr std::array rows = {Row(0), Row(1), Row(2), Row(3), Row(4), Row(5), Row(6)};

  TAPEGRAD_INLINE static Packs<Out> apply(const Packs<In>& values) {
    Packs<Out> sums{};
    unroll<Out>([&](auto output) TAPEGRAD_INLINED {
      constexpr int i = output;
      bool started = false;
      unroll<In>([&](auto j) TAPEGRAD_INLINED {
        // Without constexpr, GCC can leave the whole matrix to be tested for each vector.
        constexpr double entry = Out == 7 ? rows[i][j] : rows[j][i];
        if (entry == 0) return;
        sums[i] = started ? fma(Pack(entry), values[j], sums[i]) : Pack(entry) * values[j];
        started = true;
      });
    });
    return sums;
  }
};

template <>
struct FromInput<4> : PointMatrix<input_row, 7, 7> {};
template <>
struct FromFilter<4> : PointMatrix<filter_row, 4, 7> {};
template <>
struct FromOutput<4> : PointMatrix<output_row, 4, 7> {};
template <>
struct ToOutput<4> : PointMatrix<output_row, 7, 4> {};
template <>
struct ToFilter<4> : PointMatrix<filter_row, 7, 4> {};
