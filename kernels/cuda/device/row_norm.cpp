// Layer, RMS and weight norm, with 32 threads on each row. Its later passes find the row in the
// cache.

#include "kernels/cuda/device/columns.h"
#include "kernels/portable/rows.h"
#include "kernels/slots/norm.h"

namespace tapegrad::kernels::gpu {
namespace {

/// What the forward and the backward share.
struct NormRows {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;

  static constexpr int rows_at_once = threads / warp_size;

  /// Neighbouring threads take whichever lie side by side in memory: a row's runs, or the rows.
  TAPEGRAD_DEVICE int row_of(int block) const {
    return (block * rows_at_once) +
           static_cast<int>(is_interleaved ? threadIdx.x % rows_at_once : threadIdx.x / warp_size);
  }
  TAPEGRAD_DEVICE int first_run() const {
    return static_cast<int>(is_interleaved ? threadIdx.x / rows_at_once : threadIdx.x % warp_size);
  }

  /// Gives each of a row's threads their sum. All of the block must call this.
  TAPEGRAD_DEVICE float row_sum(float value) const {
    if (!is_interleaved) return warp_sum(value);
    auto* values = shared_values<float, threads>();
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < warp_size; ++i)
      sum += values[(i * rows_at_once) + (threadIdx.x % rows_at_once)];
    return sum;
  }

  template <class Visit>
  TAPEGRAD_DEVICE void each_run(int row, const Visit& visit) const {
    if (row >= rows) return;
    const int inner = inner_rows.take(row);
#pragma unroll 1
    for (int run = first_run(); run * run_length < length; run += warp_size)
      visit(place_of(run, length, {inner, row}));
  }

  TAPEGRAD_DEVICE static float sum_within(const Place& place, const Run& run) {
    float sum = 0;
    for (int i = 0; i < run_length; ++i) sum += i < place.count ? run[i] : 0;
    return sum;
  }

  TAPEGRAD_DEVICE Run gains(const Place& place) const {
    return weight ? weight.load(place) : run_of([](int /*i*/) { return 1.0F; });
  }

  Operand x, weight;
  Divider inner_rows;
  int rows, length;
  Divisor divisor;
  float eps;
  bool is_interleaved;
};

struct RowNormProgram : NormRows {
  TAPEGRAD_DEVICE void operator()(int block) const {
    const int row = row_of(block);
    const auto count = static_cast<float>(length);
    float centre = 0;
    if (mean != nullptr) {
      each_run(row, [&](const Place& place) { centre += sum_within(place, x.load(place)); });
      centre = row_sum(centre) / count;
    }
    float squares = 0;
    each_run(row, [&](const Place& place) {
      const Run in = x.load(place);
      squares +=
          sum_within(place, run_of([&](int i) { return (in[i] - centre) * (in[i] - centre); }));
    });
    squares = row_sum(squares);
    const float size = std::sqrt(divisor == Divisor::length ? squares : (squares / count) + eps);
    const float scale = 1 / (divisor == Divisor::length && size < eps ? eps : size);
    each_run(row, [&](const Place& place) {
      const Run gain = gains(place);
      const Run offset = bias.load(place);
      const Run in = x.load(place);
      y.store(place,
              run_of([&](int i) { return ((in[i] - centre) * scale * gain[i]) + offset[i]; }));
    });
    if (row >= rows || first_run() > 0) return;
    if (mean != nullptr) mean[row] = centre;
    rstd[row] = scale;
  }

  Operand bias, y;
  float *mean, *rstd;
};

struct RowNormBackwardProgram : NormRows {
  TAPEGRAD_DEVICE void operator()(int block) const {
    const int row = row_of(block);
    const float centre = row < rows && mean != nullptr ? mean[row] : 0;
    const float scale = row < rows ? rstd[row] : 0;
    // The sums of dy times the normalised x, and of dy. A row's own weight is left out of them.
    const bool is_own = dweight != nullptr;
    float along = 0;
    float plain = 0;
    each_run(row, [&](const Place& place) {
      const Fetched fetched = x.fetch(place);
      const Run gain = gains(place);
      const Run incoming = dy.load(place);
      const Run in = x.unpack(fetched);
      const Run slopes = run_of([&](int i) { return incoming[i] * (is_own ? 1 : gain[i]); });
      along +=
          sum_within(place, run_of([&](int i) { return slopes[i] * (in[i] - centre) * scale; }));
      plain += sum_within(place, slopes);
    });
    along = row_sum(along);
    plain = row_sum(plain);
    if (is_own && row < rows && first_run() == 0) {
      dweight[row] = along;
      dbias[row] = plain;
    }
    if (!dx) return;
    const float share = 1 / static_cast<float>(length);
    plain = divisor == Divisor::deviation ? plain * share : 0;
    along = divisor != Divisor::length ? along * share : scale < 1 / eps ? along : 0;
    each_run(row, [&](const Place& place) {
      const Run gain = gains(place);
      const Run incoming = dy.load(place);
      const Run in = x.load(place);
      const auto slope = [&](int i) {
        const float through_moments = plain + ((in[i] - centre) * scale * along);
        return scale * ((gain[i] * incoming[i]) - ((is_own ? gain[i] : 1) * through_moments));
      };
      dx.put(place, run_of(slope), add);
    });
  }

  Operand dy, dx;
  bool add;
  const float *mean, *rstd;
  /// If each row has a weight of its own, and else null.
  float *dweight, *dbias;
};

/// The terms of the gradients of a weight and a bias that all rows share.
struct SharedAffineTerms {
  TAPEGRAD_DEVICE std::array<Run, 2> operator()(const Place& place) const {
    const Fetched fetched = x.fetch(place);
    const float centre = mean != nullptr ? mean[place.outer[0]] : 0;
    const float scale = rstd[place.outer[0]];
    const Run slopes = dy.load(place);
    const Run in = x.unpack(fetched);
    return {run_of([&](int i) { return slopes[i] * (in[i] - centre) * scale; }), slopes};
  }

  Operand x, dy;
  const float *mean, *rstd;
};

/// The arrays of a norm as (outer rows, inner rows, length).
class RowViews {
 public:
  /// `affine` has the shape of the weight, or is absent.
  RowViews(const Array& x, const Norm& norm, const Array& out, const Array& affine)
      : rows_(norm.moments.rstd, x, out, affine), x_(x), norm_(norm) {}

  /// Whether 32 threads for each row keep the GPU busy, or else have little to do anyway.
  bool suit() const {
    const bool is_lopsided = rows_.length() < warp_size
                                 ? rows_.count() > 4096
                                 : rows_.length() > 4096 && rows_.count() < 1024;
    return rows_.starts.rank <= 2 && rows_.steps.rank == 1 && !is_lopsided &&
           norm_.divisor != Divisor::given;
  }

  Shape shape() const {
    return {rows_.count() / rows_.starts.sizes[0], rows_.starts.sizes[0], rows_.length()};
  }
  int64_t blocks() const { return ceil_div(rows_.count(), NormRows::rows_at_once); }
  Operand like_x(const Array& x) const { return Operand(view(x, 1)); }
  Operand out(const Array& out) const { return Operand(view(out, 2), Use::write); }
  Operand affine(const Array& values) const { return Operand(view(values, 3)); }

  NormRows shared() const {
    return {like_x(x_),
            affine(norm_.weight),
            Divider(rows_.starts.sizes[0]),
            static_cast<int>(rows_.count()),
            static_cast<int>(rows_.length()),
            norm_.divisor,
            static_cast<float>(norm_.eps),
            RowCount(rows_.starts).interleaved};
  }

 private:
  Array view(const Array& x, int number) const {
    const auto& starts = rows_.starts.strides;
    return x ? x.as_strided(shape(),
                            {starts[1][number], starts[0][number], rows_.steps.strides[0][number]})
             : x;
  }

  Rows rows_;
  Array x_;
  Norm norm_;
};

bool row_norm(const Array& x, const Norm& norm, const Array& y) {
  if (!Operand::take(x, y)) return false;
  const RowViews views(x, norm, y, norm.weight ? norm.weight : norm.bias);
  if (!views.suit()) return false;
  launch(views.blocks(),
         RowNormProgram{views.shared(), views.affine(norm.bias), views.out(y),
                        data_or_null<float>(norm.moments.mean), norm.moments.rstd.data<float>()});
  return true;
}

bool row_norm_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                       const NormSums& sums) {
  if (!Operand::take(x, dx.array)) return false;
  const RowViews views(x, norm, dx.array, norm.weight);
  const Shape shape = views.shape();
  const bool are_own = sums.dweight && sums.dweight.shape() == norm.moments.rstd.shape();
  const bool are_shared = sums.dweight && !are_own;
  const bool are_columns = shape[0] == 1 && x.size(-1) == shape[2] && are_shared &&
                           sums.dweight.numel() == shape[2] && sums.dweight.size(-1) == shape[2];
  if (!views.suit() || (are_shared && !are_columns)) return false;
  const auto mean = [&] { return data_or_null<const float>(norm.moments.mean); };
  const auto rstd = [&] { return norm.moments.rstd.data<const float>(); };
  if (are_shared) {
    const AccessScope scope;
    const Shape row = {1, 1, shape[2]};
    sum_columns<2>(shape, SharedAffineTerms{views.like_x(x), views.like_x(dy), mean(), rstd()},
                   {sums.dweight.view(row), sums.dbias.view(row)}, {});
  }
  if (!dx && !are_own) return true;
  const NormSums own = are_own ? sums : NormSums();
  launch(views.blocks(),
         RowNormBackwardProgram{views.shared(), views.like_x(dy), views.out(dx.array), dx.add,
                                mean(), rstd(), data_or_null<float>(own.dweight),
                                data_or_null<float>(own.dbias)});
  return true;
}

const bool row_norm_filled = slots::normalize.set_tuned(cuda, row_norm) &&
                             slots::normalize_backward.set_tuned(cuda, row_norm_backward);

}  // namespace
}  // namespace tapegrad::kernels::gpu
