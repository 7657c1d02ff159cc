// An optimiser's update of one element, with the factors of kernels/update.h. Like functions.inc,
// this file is included once for scalars and once for each vector instruction set, inside a
// namespace that supplies sqrt for its type V.

template <class V>
struct Updated {
  V weight;
  V first;
  V second;
};

/// `old.first` is 0 where there is no such moment, and `old.second` is read only if `adaptive`.
template <class V>
TAPEGRAD_INLINE Updated<V> updated(const Updated<V>& old, V gradient, const UpdateFactors<V>& f,
                                   bool adaptive) {
  const V g = (f.gradient_factor * gradient) + (f.penalty * old.weight);
  const V first = (f.first_kept * old.first) + (f.first_added * g);
  const V kept = f.weight_kept * old.weight;
  if (!adaptive) return {kept - (f.by_first * first) - (f.by_gradient * g), first, old.second};
  const V second = (f.second_kept * old.second) + (f.second_added * g * g);
  return {kept - (f.by_first * first / ((sqrt(second) * f.unbias) + f.eps)), first, second};
}

template <class V>
TAPEGRAD_INLINE V averaged(V average, V weight, const UpdateFactors<V>& f) {
  return average + (f.average_share * (weight - average));
}
