// Mathematics on a Pack, over the whole range of float. Highway's own versions hold only within
// limits and turn NaN into numbers, which would hide a diverged run. The polynomials for exp,
// sin and cos are minimax fits on the reduced range.

inline constexpr double infinity = std::numeric_limits<double>::infinity();

using IntegerTag = hn::RebindToSigned<Tag>;

/// Adding this leaves the nearest integer in the low bits of a float.
inline constexpr double rounder = 12582912;

template <int Bits>
TAPEGRAD_INLINE Pack shifted_bits(Pack x) {
  return hn::BitCast(Tag(), hn::ShiftLeft<Bits>(hn::BitCast(IntegerTag(), x.raw)));
}

TAPEGRAD_INLINE Pack floor(Pack x) { return hn::Floor(x.raw); }
TAPEGRAD_INLINE Pack ceil(Pack x) { return hn::Ceil(x.raw); }
TAPEGRAD_INLINE Pack rint(Pack x) { return hn::Round(x.raw); }
TAPEGRAD_INLINE Pack with_sign(Pack size, Pack sign) { return hn::CopySign(size.raw, sign.raw); }

/// NaN passes through, which the processor's own minimum and maximum allow only on x86.
TAPEGRAD_INLINE Pack within(Pack x, double low, double high) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Min(Pack(high).raw, hn::Max(Pack(low).raw, x.raw));
#else
  return select(x < Pack(low), Pack(low), select(x > Pack(high), Pack(high), x));
#endif
}

/// first + x (second + x (...))
template <class... Rest>
TAPEGRAD_INLINE Pack polynomial(Pack x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Pack(first);
  } else {
    return fma(polynomial(x, rest...), x, Pack(first));
  }
}

template <class F>
Pack lane_by_lane(Pack x, const F& function) {
  std::array<float, lanes> values;
  store(x, values.data());
  for (float& value : values) value = function(value);
  return load(values.data());
}

/// exp(x) for x from -88 to 88, as 2^n exp(r) with |r| at most ln(2) / 2.
TAPEGRAD_INLINE Pack bounded_exp(Pack x) {
  const Pack biased = fma(x, Pack(1.4426950408889634), Pack(rounder + 127));
  const Pack n = biased - Pack(rounder + 127);
  const Pack r = fma(n, Pack(2.12194440e-4), fma(n, Pack(-0.693359375), x));
  return shifted_bits<23>(biased) *
         polynomial(r, 1, 1, 0.499992306, 0.166671155, 0.0418902977, 0.00831247597);
}

TAPEGRAD_INLINE Pack exp(Pack x) {
  // Halving the power near the top keeps 2^n within range until the result itself is not.
  const Mask high = x > Pack(88);
  const Pack y = bounded_exp(select(high, x - Pack(1), x)) * select(high, Pack(M_E), Pack(1));
  return select(x < Pack(-87.5), Pack(0), select(x > Pack(89), Pack(infinity), y));
}

TAPEGRAD_INLINE Pack expm1(Pack x) {
  const Pack near_zero = x * polynomial(x, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720);
  return select(abs(x) < Pack(0.25), near_zero, exp(x) - Pack(1));
}

/// At the upper bound, the quotient is subnormal and so flushed to exactly 0.
TAPEGRAD_INLINE Pack sigmoid(Pack x) {
  return Pack(1) / (Pack(1) + bounded_exp(within(-x, -87, 88)));
}

/// A minimax fit up to 9, where tanh rounds to 1. By 10 the fit has surely passed that.
TAPEGRAD_INLINE Pack tanh(Pack x) {
  x = within(x, -10, 10);
  const Pack square = x * x;
  const Pack top = polynomial(square, 1, 0.133839803, 3.49899616e-3, 2.06612641e-5, 1.34198243e-8);
  const Pack below = polynomial(square, 1, 0.467173018, 0.0258902067, 3.29103851e-4, 7.80473028e-7);
  return within(x * top / below, -1, 1);
}

/// With x = 2^n m and m near 1, log(m) is the series of 2 atanh((m - 1) / (m + 1)).
TAPEGRAD_INLINE Pack log(Pack x) {
  const IntegerTag integers;
  const auto bits = hn::BitCast(integers, x.raw);
  const auto n = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(integers, 0x3F3504F3)));
  const Pack m = hn::BitCast(Tag(), hn::Sub(bits, hn::ShiftLeft<23>(n)));
  const Pack s = (m - Pack(1)) / (m + Pack(1));
  const Pack y = fma(hn::ConvertTo(Tag(), n), Pack(M_LN2),
                     s * polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9));
  const Pack not_positive = select(x == Pack(0), Pack(-infinity), Pack(NAN));
  return select(x > Pack(0), select(x < Pack(infinity), y, x), not_positive);
}

/// The second term restores what rounding 1 + x lost.
TAPEGRAD_INLINE Pack log1p(Pack x) {
  const Pack sum = Pack(1) + x;
  const Pack y = log(sum);
  return select(abs(y) < Pack(infinity), y + ((x - (sum - Pack(1))) / sum), y);
}

/// exp(x), for an x that is not above 0.
TAPEGRAD_INLINE Pack decay(Pack x) { return select(x < Pack(-87), Pack(0), bounded_exp(x)); }

/// exp(-x^2)
TAPEGRAD_INLINE Pack bell(Pack x) { return decay(-x * x); }

/// Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7. That is enough for adding to 1.
TAPEGRAD_INLINE Pack rough_erf(Pack x) {
  const Pack t = Pack(1) / fma(abs(x), Pack(0.3275911), Pack(1));
  const Pack tail =
      t * polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429) *
      bell(x);
  return with_sign(Pack(1) - tail, x);
}

TAPEGRAD_INLINE Pack erf(Pack x) {
  const Pack near_zero = x * Pack(M_2_SQRTPI) * polynomial(x * x, 1, -1. / 3, 1. / 10, -1. / 42);
  return select(abs(x) < Pack(0.25), near_zero, rough_erf(x));
}

/// Mirrors the point into the first octant, and turns it back by pi / 4 if that leaves it nearer to
/// the axis, where the series of the arc tangent is short.
TAPEGRAD_INLINE Pack atan2(Pack y, Pack x) {
  const Mask steep = abs(y) > abs(x);
  const Pack ratio = abs(select(steep, x, y) / select(steep, y, x));
  const Pack slope = select(abs(y) == abs(x), select(x == Pack(0), Pack(0), Pack(1)), ratio);
  const Mask turned = slope > Pack(M_SQRT2 - 1);
  const Pack t = select(turned, (slope - Pack(1)) / (slope + Pack(1)), slope);
  const Pack series =
      polynomial(t * t, 1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15);
  const Pack octant = fma(t, series, select(turned, Pack(M_PI_4), Pack(0)));
  const Pack quadrant = select(steep, Pack(M_PI_2) - octant, octant);
  return with_sign(select(with_sign(Pack(1), x) < Pack(0), Pack(M_PI) - quadrant, quadrant), y);
}

inline Pack pow(Pack x, Pack exponent) {
  const float power = hn::GetLane(exponent.raw);
  if (power == 1) return x;
  if (power == 2) return x * x;
  return lane_by_lane(x, [=](float value) { return std::pow(value, power); });
}

struct SineAndCosine {
  Pack sine;
  Pack cosine;
};

[[gnu::noinline]] inline SineAndCosine far_sin_cos(Pack x) {
  return {lane_by_lane(x, [](float value) { return std::sin(value); }),
          lane_by_lane(x, [](float value) { return std::cos(value); })};
}

/// With x = n pi + r, both are those of r, negated if n is odd.
TAPEGRAD_INLINE SineAndCosine sin_cos(Pack x) {
  if (!hn::AllFalse(Tag(), abs(x) > Pack(8192))) [[unlikely]]
    return far_sin_cos(x);
  const Pack biased = fma(x, Pack(M_1_PI), Pack(rounder));
  const Pack n = biased - Pack(rounder);
  const Pack r = fma(n, Pack(-1.509957990978376432e-7),
                     fma(n, Pack(-9.67502593994140625e-4), fma(n, Pack(-3.140625), x)));
  const Pack square = r * r;
  const Pack sine =
      r * polynomial(square, 1, -0.166666604, 0.00833308719, -0.00019811033, 2.60873983e-06);
  const Pack cosine = polynomial(square, 1, -0.499999995, 0.0416666406, -0.00138884016,
                                 2.47617814e-05, -2.60751654e-07);
  const auto sign = shifted_bits<31>(biased).raw;
  return {hn::Xor(sine.raw, sign), hn::Xor(cosine.raw, sign)};
}

TAPEGRAD_INLINE Pack sin(Pack x) { return sin_cos(x).sine; }
TAPEGRAD_INLINE Pack cos(Pack x) { return sin_cos(x).cosine; }
