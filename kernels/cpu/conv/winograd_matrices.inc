// Winograd's transforms. The outputs are A^T (G filter * B^T input), and the filter's gradient is
// G^T (A dy * B^T input).

template <size_t N>
using Packs = std::array<Pack, N>;

template <int Points, int Taps>
struct FromInput;
template <int Points, int Taps>
struct FromFilter;
template <int Points, int Taps>
struct FromOutput;
template <int Points, int Taps>
struct ToOutput;
template <int Points, int Taps>
struct ToFilter;

// F(4, 3), at the points 0, 1, -1, 2, -2 and infinity, with shared terms taken out by hand.

/// B^T
template <>
struct FromInput<6, 3> {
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
struct FromFilter<6, 3> {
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
struct FromOutput<6, 3> {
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
struct ToOutput<6, 3> {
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
struct ToFilter<6, 3> {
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
    return ToFivePoints<FromInput<6, 3>>::apply({d[0], d[1], d[1], d[2], d[2], d[3]});
  }
};

struct ToSummedOutput {
  static constexpr int in = 5;
  static constexpr int out = 2;

  TAPEGRAD_INLINE static Packs<2> apply(const Packs<5>& m) {
    const Packs<4> y = FromFivePoints<ToOutput<6, 3>>::apply(m);
    return {y[0] + y[1], y[2] + y[3]};
  }
};

// The others, as matrices that follow from their points, of which the last is infinity.

inline constexpr std::array<double, 7> finite_points = {0, 1, -1, 2, -2, 0.5, -0.5};
using PointRow = std::array<double, 8>;

/// The coefficients of the polynomial whose roots are all finite points but this one.
constexpr PointRow input_row(int point, int points, int /*length*/) {
  PointRow row = {1};
  for (int root = 0; root + 1 < points; ++root) {
    if (root == point) continue;
    for (int j = 7; j >= 0; --j) row[j] = (j > 0 ? row[j - 1] : 0) - (finite_points[root] * row[j]);
  }
  return row;
}

/// The powers of the point.
constexpr PointRow output_row(int point, int points, int length) {
  PointRow row = {};
  row[point + 1 < points ? 0 : length - 1] = 1;
  for (int j = 1; j < length && point + 1 < points; ++j) row[j] = row[j - 1] * finite_points[point];
  return row;
}

constexpr PointRow filter_row(int point, int points, int length) {
  PointRow row = output_row(point, points, length);
  for (int root = 0; root + 1 < points && point + 1 < points; ++root) {
    if (root == point) continue;
    for (double& entry : row) entry /= finite_points[point] - finite_points[root];
  }
  return row;
}

/// The matrix with one `Row` of this length for each point, or its transpose. Where two rows differ
/// only in their odd signs, one takes the even entries and the other the odd, and a sum and a
/// difference make up for that.
template <auto Row, int Points, int Length, bool ToPoints>
struct PointMatrix {
  static constexpr int in = ToPoints ? Length : Points;
  static constexpr int out = ToPoints ? Points : Length;

  static constexpr bool mirrors_previous(int point) {
    if (point == 0 || point >= Points) return false;
    const PointRow own = Row(point, Points, Length);
    const PointRow previous = Row(point - 1, Points, Length);
    for (int j = 0; j < Length; ++j) {
      const double gap = own[j] - (j % 2 == 0 ? previous[j] : -previous[j]);
      if (gap * gap > 1e-24) return false;
    }
    return true;
  }

  static constexpr double entry(int point, int j) {
    if (mirrors_previous(point)) return j % 2 == 1 ? Row(point - 1, Points, Length)[j] : 0;
    return mirrors_previous(point + 1) && j % 2 == 1 ? 0 : Row(point, Points, Length)[j];
  }

  TAPEGRAD_INLINE static void fold(Packs<Points>& values) {
    unroll<Points>([&](auto point) TAPEGRAD_INLINED {
      if constexpr (mirrors_previous(point)) {
        const Pack first = values[point - 1];
        values[point - 1] = first + values[point];
        values[point] = first - values[point];
      }
    });
  }

  TAPEGRAD_INLINE static Packs<out> apply(const Packs<in>& given) {
    Packs<in> values = given;
    if constexpr (!ToPoints) fold(values);
    Packs<out> sums{};
    unroll<out>([&](auto output) TAPEGRAD_INLINED {
      constexpr int i = output;
      bool started = false;
      unroll<in>([&](auto j) TAPEGRAD_INLINED {
        // Without constexpr, GCC can leave the whole matrix to be tested for each vector.
        constexpr double weight = ToPoints ? entry(i, j) : entry(j, i);
        if (weight == 0) return;
        const Pack term = weight == 1 ? values[j] : Pack(weight) * values[j];
        sums[i] = started ? sums[i] + term : term;
        started = true;
      });
    });
    if constexpr (ToPoints) fold(sums);
    return sums;
  }
};

template <int Points, int Taps>
struct FromInput : PointMatrix<input_row, Points, Points, true> {};
template <int Points, int Taps>
struct FromFilter : PointMatrix<filter_row, Points, Taps, true> {};
template <int Points, int Taps>
struct FromOutput : PointMatrix<output_row, Points, Points + 1 - Taps, true> {};
template <int Points, int Taps>
struct ToOutput : PointMatrix<output_row, Points, Points + 1 - Taps, false> {};
template <int Points, int Taps>
struct ToFilter : PointMatrix<filter_row, Points, Taps, false> {};
