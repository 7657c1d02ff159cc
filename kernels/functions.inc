// Every elementwise function, as its value and its derivatives. This file is included once for
// scalars and once for each vector instruction set, inside a namespace that supplies the
// mathematics for its type V. What a caller does not use, the compiler drops.

template <class V>
struct Evaluated {
  V value;
  V by_a = V(0);
  V by_b = V(0);
};

template <class V>
TAPEGRAD_INLINE V sign(V x) {
  return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
}

/// Written so that NaN passes through, and a diverged run shows.
template <class V>
TAPEGRAD_INLINE V positive_part(V x) {
  return select(x < V(0), V(0), x);
}

template <class V>
TAPEGRAD_INLINE Evaluated<V> silu(V x) {
  const V s = sigmoid(x);
  const V y = x * s;
  return {y, s + (y * (V(1) - s))};
}

/// The share of the gradient that goes to a: all if it wins, and half in a tie.
template <class V>
TAPEGRAD_INLINE Evaluated<V> extreme(V a, V b, V lead) {
  const V share = (sign(lead) + V(1)) * V(0.5);
  // NOLINTNEXTLINE(misc-redundant-expression): a NaN differs from itself, and is passed on.
  return {select(lead > V(0), a, select(a == a, b, a)), share, V(1) - share};
}

/// `function` is a Function, or a constant of one as a type, which spares the compiler the rest.
template <class V, class Which>  // NOLINTNEXTLINE(readability-function-size): it is a table.
TAPEGRAD_INLINE Evaluated<V> evaluate(Which function, V a, V b, V p, V q) {
  const V zero(0);
  const V one(1);
  const V half(0.5);
  switch (static_cast<Function>(function)) {
    case Function::affine:
      return {(p * a) + q, p};
    case Function::reciprocal:
      return {p / a, -p / (a * a)};
    case Function::abs:
      return {abs(a), sign(a)};
    case Function::exp:
      return {exp(p * a), p * exp(p * a)};
    case Function::log:
      return {log((p * a) + q), p / ((p * a) + q)};
    case Function::expm1:
      return {expm1(a), exp(a)};
    case Function::log1p:
      return {log1p(a), one / (one + a)};
    case Function::sqrt:
      return {sqrt(a), half / sqrt(a)};
    case Function::rsqrt:
      return {one / sqrt(a), -half / (a * sqrt(a))};
    case Function::square:
      return {a * a, a + a};
    case Function::sin:
      return {sin(a), cos(a)};
    case Function::cos:
      return {cos(a), -sin(a)};
    case Function::erf:
      return {erf(a), V(1.1283791670955126) * bell(a)};
    case Function::sign:
      return {sign(a)};
    case Function::floor:
      return {floor(a)};
    case Function::ceil:
      return {ceil(a)};
    case Function::round:
      return {rint(a)};
    case Function::tanh: {
      const V t = tanh(a);
      return {t, one - (t * t)};
    }
    case Function::sigmoid: {
      const V s = sigmoid(a);
      return {s, s * (one - s)};
    }
    case Function::silu:
      return silu(a);
    case Function::relu:
      return {positive_part(a), select(a > zero, one, zero)};
    case Function::elu:
      return {select(a > zero, a, expm1(a)), select(a > zero, one, exp(a))};
    case Function::softplus:
      return {positive_part(a) + log1p(exp(-abs(a))), sigmoid(a)};
    case Function::gelu: {
      const V x = a * V(0.7071067811865476);
      const V below = half + (half * rough_erf(x));
      return {a * below, below + (a * V(0.3989422804014327) * bell(x))};
    }
    case Function::gelu_tanh: {
      constexpr double k = 1.5957691216057308;
      const V s = sigmoid(a * (V(k) + V(k * 0.044715) * (a * a)));
      return {a * s, s + (a * s * (one - s) * (V(k) + V(k * 0.134145) * (a * a)))};
    }
    case Function::leaky_relu:
      return {select(a > zero, a, p * a), select(a > zero, one, p)};
    case Function::pow:
      return {pow(a, p), select(p == zero, zero, p * pow(a, p - one))};
    case Function::clamp:
      return {select(a > q, q, select(a < p, p, a)), select(a > q, zero, select(a < p, zero, one))};
    case Function::combine:
      return {(p * a) + (q * b), p, q};
    case Function::mul:
      return {a * b, b, a};
    case Function::div:
      return {a / b, one / b, -(a / b) / b};
    case Function::maximum:
      return extreme(a, b, a - b);
    case Function::minimum:
      return extreme(a, b, b - a);
    case Function::atan2: {
      const V square = (a * a) + (b * b);
      const V divisor = select(square == zero, one, square);
      return {atan2(a, b), b / divisor, -a / divisor};
    }
    case Function::less:
      return {select(a < b, one, zero)};
    case Function::less_equal:
      return {select(a <= b, one, zero)};
    case Function::equal:
      return {select(a == b, one, zero)};
    case Function::not_equal:
      return {select(a == b, zero, one)};
    case Function::glu: {
      const V s = sigmoid(b);
      return {a * s, s, a * s * (one - s)};
    }
    case Function::gated_tanh: {
      const V s = sigmoid(a);
      const V t = tanh(b);
      return {s * t, s * (one - s) * t, s * (one - t * t)};
    }
    case Function::squared_error:
      return {(a - b) * (a - b), V(2) * (a - b), V(2) * (b - a)};
    case Function::absolute_error:
      return {abs(a - b), sign(a - b), sign(b - a)};
    case Function::huber_error: {
      const V slope = select(a - b > p, p, select(a - b < -p, -p, a - b));
      return {slope * (a - b - half * slope), slope, -slope};
    }
    case Function::exponential_error: {
      const V x = exp(p * a);
      const V y = exp(p * b);
      return {(x - y) * (x - y), (p + p) * (x - y) * x, (p + p) * (y - x) * y};
    }
    case Function::angular_error:
      return {half - (half * cos(a - b)), half * sin(a - b), -half * sin(a - b)};
    case Function::logit_cross_entropy:
      return {positive_part(a) - (a * b) + log1p(exp(-abs(a))), sigmoid(a) - b, -a};
  }
  return {zero};
}

template <Part Wanted, class V>
TAPEGRAD_INLINE V select_part(const Evaluated<V>& all, V dy) {
  if constexpr (Wanted == Part::value) return all.value;
  return dy * (Wanted == Part::by_a ? all.by_a : all.by_b);
}
