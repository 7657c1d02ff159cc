// One vector of floats, with the operators of a number. Like every .inc file here, this is included
// inside the namespace of one instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Mask = hn::Mask<Tag>;
inline constexpr int64_t lanes = hn::MaxLanes(Tag());

/// Initialise an array of these with {}: std::array's own constructor is compiled for no
/// instruction set, and on Arm cannot inline this one. There, {} does not zero them.
struct Pack {
  TAPEGRAD_INLINE Pack() = default;
  TAPEGRAD_INLINE Pack(hn::Vec<Tag> raw) : raw(raw) {}
  TAPEGRAD_INLINE explicit Pack(double value) : raw(hn::Set(Tag(), static_cast<float>(value))) {}

  hn::Vec<Tag> raw;
};

TAPEGRAD_INLINE Pack operator-(Pack a) { return hn::Neg(a.raw); }
TAPEGRAD_INLINE Pack operator+(Pack a, Pack b) { return hn::Add(a.raw, b.raw); }
TAPEGRAD_INLINE Pack operator-(Pack a, Pack b) { return hn::Sub(a.raw, b.raw); }
TAPEGRAD_INLINE Pack operator*(Pack a, Pack b) { return hn::Mul(a.raw, b.raw); }
TAPEGRAD_INLINE Pack operator/(Pack a, Pack b) { return hn::Div(a.raw, b.raw); }
TAPEGRAD_INLINE Pack& operator+=(Pack& a, Pack b) { return a = a + b; }
TAPEGRAD_INLINE Mask operator<(Pack a, Pack b) { return hn::Lt(a.raw, b.raw); }
TAPEGRAD_INLINE Mask operator>(Pack a, Pack b) { return hn::Gt(a.raw, b.raw); }
TAPEGRAD_INLINE Mask operator<=(Pack a, Pack b) { return hn::Le(a.raw, b.raw); }
TAPEGRAD_INLINE Mask operator==(Pack a, Pack b) { return hn::Eq(a.raw, b.raw); }

/// a b + c
TAPEGRAD_INLINE Pack fma(Pack a, Pack b, Pack c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
TAPEGRAD_INLINE Pack abs(Pack a) { return hn::Abs(a.raw); }
TAPEGRAD_INLINE Pack sqrt(Pack a) { return hn::Sqrt(a.raw); }
TAPEGRAD_INLINE float total(Pack a) { return hn::GetLane(hn::SumOfLanes(Tag(), a.raw)); }

TAPEGRAD_INLINE Pack select(Mask condition, Pack yes, Pack no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

/// The number of lanes in a full vector, as a type, so that the common case needs no mask.
using Whole = std::integral_constant<int64_t, lanes>;

TAPEGRAD_INLINE Pack load(const float* from, Whole /*count*/ = {}) {
  return hn::LoadU(Tag(), from);
}
TAPEGRAD_INLINE void store(Pack x, float* to, Whole /*count*/ = {}) {
  hn::StoreU(x.raw, Tag(), to);
}

// These touch only the first `count` floats. The other lanes load as zeros.

TAPEGRAD_INLINE Pack load(const float* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  if (count == lanes) return load(from);
  std::array<float, lanes> values{};
  std::memcpy(values.data(), from, count * sizeof(float));
  return load(values.data());
#endif
}

TAPEGRAD_INLINE void store(Pack x, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(x.raw, hn::FirstN(Tag(), count), Tag(), to);
#else
  if (count == lanes) return store(x, to);
  std::array<float, lanes> values;
  store(x, values.data());
  std::memcpy(to, values.data(), count * sizeof(float));
#endif
}

template <class Count>
TAPEGRAD_INLINE void put(Pack x, float* to, Count count, bool add) {
  store(add ? x + load(to, count) : x, to, count);
}

/// Starts to fetch what lies `ahead` floats past `at`, which need not exist.
TAPEGRAD_INLINE void prefetch(const float* at, int64_t ahead) {
  __builtin_prefetch(at + ahead, 0, 2);
}

/// Like pointer++, by a stride. Left to itself in unrolled code, GCC keeps a pointer for each step,
/// and those do not fit the registers.
template <class T>
TAPEGRAD_INLINE T* advance(T*& pointer, int64_t stride) {
  T* before = pointer;
  pointer += stride;
  asm("" : "+r"(pointer));
  return before;
}

/// Calls visit(i, count) for each vector of `length` floats. Only the last count can be partial.
template <class Visit>
TAPEGRAD_INLINE void for_packs(int64_t length, const Visit& visit) {
  int64_t i = 0;
  for (; i + lanes <= length; i += lanes) visit(i, Whole());
  if (i < length) visit(i, length - i);
}

/// With `rest` in the lanes that a partial vector lacks.
template <class Count>
TAPEGRAD_INLINE Pack only_first(Count count, Pack x, double rest) {
  return count == lanes ? x : select(hn::FirstN(Tag(), count), x, Pack(rest));
}

/// Calls visit(0) to visit(N - 1) without a loop, so that arrays of vectors live in registers. A
/// visitor that takes `auto` gets the number as a constant expression.
template <int N, class Visit>
TAPEGRAD_INLINE void unroll(const Visit& visit) {
  if constexpr (N > 0) {
    unroll<N - 1>(visit);
    visit(std::integral_constant<int, N - 1>());
  }
}
