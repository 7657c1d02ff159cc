// Attention on tensor cores that never stores its scores (Dao et al. 2022). A warp keeps 16 rows,
// and goes through the other side 16 at a time. No two warps add to the same result.

#include <limits>

#include "kernels/cuda/device/tensor_cores.h"
#include "kernels/cuda/runtime.h"
#include "kernels/slots/attention.h"

namespace tapegrad::kernels::gpu {
namespace {

constexpr int tile_rows = 16;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// 16 rows of one head.
struct Band {
  /// The thread's upper or lower row.
  TAPEGRAD_DEVICE int row(int half) const {
    return first + (8 * half) + static_cast<int>(threadIdx.x % warp_size / 4);
  }
  /// The row that a column of the thread's scores against this band stands for.
  TAPEGRAD_DEVICE int column(int half, int i) const {
    return first + (8 * half) + (2 * static_cast<int>(threadIdx.x % 4)) + (i % 2);
  }
  TAPEGRAD_DEVICE Band from(int row) const { return {n, head, row}; }

  int n, head, first;
};

/// (N, heads, rows, columns) with packed runs. What lies beyond it reads as zero.
template <class T, int Width>
class Heads {
 public:
  explicit Heads(const Gradient& x, Use use) : add_(x.add) {
    if (!x) return;
    data_ = use == Use::write ? x.array.data<T>() : const_cast<T*>(x.array.data<const T>());
    for (int dim = 0; dim < 3; ++dim) strides_[dim] = static_cast<int>(x.array.stride(dim));
    rows_ = static_cast<int>(x.array.size(2));
    columns_ = static_cast<int>(x.array.size(3));
  }
  Heads(const Array& x) : Heads(x, Use::read) {}

  TAPEGRAD_DEVICE int rows() const { return rows_; }

  TAPEGRAD_DEVICE Tile<T, Width> operator[](const Band& band) const {
    Tile<T, Width> tile;
    each_run(band, [&](const T* at, int half, int i) {
      const uint4 words = fetch_run(at).low;
      auto& row = tile.rows[half];
      std::tie(row[i], row[i + 1], row[i + 2], row[i + 3]) =
          std::tuple(words.x, words.y, words.z, words.w);
    });
    return tile;
  }

  /// With a factor for the thread's upper row and one for its lower.
  TAPEGRAD_DEVICE void put(const Band& band, const typename Tile<T, Width>::Sums& sums,
                           std::array<float, 2> factors) const {
    each_run(band, [&](T* at, int half, int i) {
      const Run old = add_ ? fetch_run(at).template as<T>() : Run{};
      store_run(at, run_of([&](int j) {
                  return old[j] + (factors[half] * sums[i + (j / 2)][(2 * half) + (j % 2)]);
                }));
    });
  }

 private:
  /// Calls visit(address, half, the run's first pair) for each of the thread's runs.
  template <class Visit>
  TAPEGRAD_DEVICE void each_run(const Band& band, const Visit& visit) const {
    T* head = data_ + (band.n * strides_[0]) + (band.head * strides_[1]);
#pragma unroll
    for (int run = 0; run < Width / 16; ++run) {
      const int half = run % 2;
      const int column = (run / 2 * 32) + (static_cast<int>(threadIdx.x % 4) * run_length);
      if (band.row(half) < rows_ && column < columns_)
        visit(head + (band.row(half) * strides_[2]) + column, half, run / 2 * 4);
    }
  }

  T* data_ = nullptr;
  std::array<int, 3> strides_ = {};
  int rows_ = 0;
  int columns_ = 0;
  bool add_;
};

/// What the forward and the backward share.
template <class T, int Width>
struct Attending {
  static constexpr int threads = 128;
  using Sums = typename Tile<T, Width>::Sums;

  /// The blocks that cover these rows of each head.
  static int64_t blocks(const Array& x) { return x.size(0) * x.size(1) * blocks_per_head(x); }
  static int64_t blocks_per_head(const Array& x) {
    return ceil_div(x.size(2), tile_rows * threads / warp_size);
  }

  explicit Attending(const AttentionInputs& in)
      : query(in.query),
        key(in.key),
        value(in.value),
        mask(in.mask),
        is_causal(in.is_causal),
        scale(1 / std::sqrt(static_cast<float>(in.query.size(3)))),
        heads(in.query.size(1)),
        query_blocks(blocks_per_head(in.query)),
        key_blocks(blocks_per_head(in.key)) {}

  TAPEGRAD_DEVICE Band band_of(int block, const Divider& per_head) const {
    const int warp =
        (per_head.take(block) * (threads / warp_size)) + static_cast<int>(threadIdx.x / warp_size);
    const int head = heads.take(block);
    return {block, head, warp * tile_rows};
  }

  /// The scaled scores, which are minus infinity where a query may not look.
  template <bool OwnAreKeys>
  TAPEGRAD_DEVICE Scores visible(Scores scores, const Band& own, const Band& other) const {
    const bool is_whole =
        !mask && !is_causal && other.first + tile_rows <= (OwnAreKeys ? query : key).rows();
    for (int i = 0; i < 8; ++i) scores[i / 4][i % 4] *= scale;
    if (is_whole) return scores;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int q = OwnAreKeys ? other.column(i / 4, i) : own.row(i % 4 / 2);
      const int k = OwnAreKeys ? own.row(i % 4 / 2) : other.column(i / 4, i);
      const bool is_seen = q < query.rows() && k < key.rows() && (!is_causal || k <= q) &&
                           (!mask || mask(own.n, own.head, q, k) != 0);
      if (!is_seen) scores[i / 4][i % 4] = minus_infinity;
    }
    return scores;
  }

  /// The end of the keys that any query of the band may see.
  TAPEGRAD_DEVICE int keys_seen_by(const Band& queries) const {
    return is_causal ? std::min(key.rows(), queries.first + tile_rows) : key.rows();
  }

  Heads<T, Width> query, key, value;
  View<const uint8_t, 4> mask;
  bool is_causal;
  float scale;
  Divider heads, query_blocks, key_blocks;
};

/// The weight of a score, with 0 for a hidden one whatever the level.
TAPEGRAD_DEVICE float weight_of(float score, float level) {
  return score == minus_infinity ? 0 : __expf(score - level);
}

template <class T, int Width>
struct AttentionProgram : Attending<T, Width> {
  TAPEGRAD_DEVICE void operator()(int block) const {
    const Attending<T, Width>& in = *this;
    const Band own = in.band_of(block, in.query_blocks);
    if (own.first >= in.query.rows()) return;
    const Tile<T, Width> queries = in.query[own];
    Tile<T, Width> keys = in.key[own.from(0)];
    typename Tile<T, Width>::Sums sums = {};
    // For the thread's two rows. The sums are of weights relative to the largest score so far.
    std::array<float, 2> largest = {minus_infinity, minus_infinity};
    std::array<float, 2> total = {};
#pragma unroll 1
    for (int first = 0; first < in.keys_seen_by(own); first += tile_rows) {
      const Tile<T, Width> values = in.value[own.from(first)];
      const Tile<T, Width> next_keys = in.key[own.from(first + tile_rows)];
      Scores scores = in.template visible<false>(queries.against(keys), own, own.from(first));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto score = [&](int j) -> float& { return scores[j / 2][(2 * half) + (j % 2)]; };
        float level = largest[half];
        for (int j = 0; j < 4; ++j) level = fmaxf(level, score(j));
        for (const int gap : {1, 2}) level = fmaxf(level, __shfl_xor_sync(whole_warp, level, gap));
        const float kept = weight_of(largest[half], level);
        largest[half] = level;
        total[half] *= kept;
        for (int j = 0; j < 4; ++j) total[half] += score(j) = weight_of(score(j), level);
        for (int j = 0; j < Width / 4; ++j) sums[j / 2][(2 * half) + (j % 2)] *= kept;
      }
      values.add_weighted(scores, sums);
      keys = next_keys;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float sum = warp_sum<4>(total[half]);
      if (threadIdx.x % 4 == 0 && own.row(half) < in.query.rows()) {
        log_sum(own.n, own.head, own.row(half)) = largest[half] + std::log(sum);
      }
      total[half] = sum == 0 ? 0 : 1 / sum;
    }
    y.put(own, sums, total);
  }

  Heads<T, Width> y;
  View<float, 3> log_sum;
};

/// Its first blocks keep keys, and the others keep queries. Both compute the weights anew.
template <class T, int Width>
struct AttentionBackwardProgram : Attending<T, Width> {
  TAPEGRAD_DEVICE void operator()(int block) const {
    block < blocks_of_keys ? by_keys(block) : by_queries(block - blocks_of_keys);
  }

  /// For the thread's upper or lower query: the log of its weights' sum, and dy times y.
  TAPEGRAD_DEVICE std::array<float, 2> levels(const Band& band, int half,
                                              const Tile<T, Width>& slopes,
                                              const Tile<T, Width>& results) const {
    const bool exists = band.row(half) < this->query.rows();
    return {exists ? log_sum(band.n, band.head, band.row(half)) : 0, slopes.dot(results, half)};
  }

  TAPEGRAD_DEVICE void by_queries(int block) const {
    const Attending<T, Width>& in = *this;
    const Band own = in.band_of(block, in.query_blocks);
    if (own.first >= in.query.rows()) return;
    const Tile<T, Width> queries = in.query[own];
    const Tile<T, Width> slopes = dy[own];
    const Tile<T, Width> results = y[own];
    const std::array level = {levels(own, 0, slopes, results), levels(own, 1, slopes, results)};
    typename Tile<T, Width>::Sums sums = {};
#pragma unroll 1
    for (int first = 0; first < in.keys_seen_by(own); first += tile_rows) {
      const Tile<T, Width> keys = in.key[own.from(first)];
      const Tile<T, Width> values = in.value[own.from(first)];
      const Scores scores = in.template visible<false>(queries.against(keys), own, own.from(first));
      Scores changes = slopes.against(values);
      for (int i = 0; i < 8; ++i) {
        const auto [log_total, average] = level[i % 4 / 2];
        changes[i / 4][i % 4] =
            weight_of(scores[i / 4][i % 4], log_total) * (changes[i / 4][i % 4] - average);
      }
      keys.add_weighted(changes, sums);
    }
    dquery.put(own, sums, {in.scale, in.scale});
  }

  TAPEGRAD_DEVICE void by_keys(int block) const {
    const Attending<T, Width>& in = *this;
    const Band own = in.band_of(block, in.key_blocks);
    if (own.first >= in.key.rows()) return;
    const Tile<T, Width> keys = in.key[own];
    const Tile<T, Width> values = in.value[own];
    typename Tile<T, Width>::Sums key_sums = {};
    typename Tile<T, Width>::Sums value_sums = {};
#pragma unroll 1
    for (int first = in.is_causal ? own.first : 0; first < in.query.rows(); first += tile_rows) {
      const Band other = own.from(first);
      const Tile<T, Width> queries = in.query[other];
      const Tile<T, Width> slopes = dy[other];
      const Tile<T, Width> results = y[other];
      const std::array level = {levels(other, 0, slopes, results),
                                levels(other, 1, slopes, results)};
      Scores weights = in.template visible<true>(keys.against(queries), own, other);
      Scores changes = values.against(slopes);
#pragma unroll
      for (int column = 0; column < 4; ++column) {
        const int half = column / 2;
        const auto [log_total, average] =
            from_lane(level[half], (8 * (threadIdx.x % 4)) + (4 * (column % 2)));
        for (const int i : {column % 2, 2 + (column % 2)}) {
          weights[half][i] = weight_of(weights[half][i], log_total);
          changes[half][i] = weights[half][i] * (changes[half][i] - average);
        }
      }
      slopes.add_weighted(weights, value_sums);
      queries.add_weighted(changes, key_sums);
    }
    dkey.put(own, key_sums, {in.scale, in.scale});
    dvalue.put(own, value_sums, {1, 1});
  }

  Heads<T, Width> dy, y, dquery, dkey, dvalue;
  View<const float, 3> log_sum;
  int blocks_of_keys;
};

/// Calls function.operator()<T, Width>() if the GPU and the arrays suit the kernels.
template <class Function>
bool with_tiles(const AttentionInputs& in, std::initializer_list<Array> others,
                const Function& function) {
  const auto suits = [](const Array& x) {
    return !x || (Operand::take(x) && has_packed_runs(x) && x.size(3) % run_length == 0 &&
                  x.size(3) <= 64);
  };
  if (properties().major < 8 || !is_half(in.query.dtype()) || !std::ranges::all_of(others, suits) ||
      !std::ranges::all_of(std::array{in.query, in.key, in.value}, suits)) {
    return false;
  }
  const auto with_width = [&]<class T>() {
    if (std::max(in.query.size(3), in.value.size(3)) <= 32)
      return function.template operator()<T, 32>();
    function.template operator()<T, 64>();
  };
  in.query.dtype() == bfloat16 ? with_width.template operator()<BFloat16>()
                               : with_width.template operator()<Float16>();
  return true;
}

bool fused_attention(const Array& query, const AttentionInputs& in, const AttentionResult& result) {
  return with_tiles(in, {result.y}, [&]<class T, int Width>() {
    using Program = AttentionProgram<T, Width>;
    launch(Program::blocks(query),
           Program{Attending<T, Width>(in), Heads<T, Width>(result.y, Use::write),
                   View<float, 3>(result.log_sum)});
  });
}

bool fused_attention_backward(const Array& dy, const AttentionInputs& in,
                              const AttentionResult& result, const AttentionGradients& d) {
  // Gradients that are one array, as when a tensor attends to itself, would be written at once.
  const auto apart = [](const Gradient& a, const Gradient& b) {
    return !a || !b ||
           !Access(address_of(a.array), a.array.layout(), true)
                .conflicts({address_of(b.array), b.array.layout(), true});
  };
  if (!apart(d.query, d.key) || !apart(d.query, d.value) || !apart(d.key, d.value)) return false;
  return with_tiles(
      in, {dy, result.y, d.query.array, d.key.array, d.value.array}, [&]<class T, int Width>() {
        using Program = AttentionBackwardProgram<T, Width>;
        const auto written = [](const Gradient& x) { return Heads<T, Width>(x, Use::write); };
        const int64_t blocks_of_keys = d.key || d.value ? Program::blocks(in.key) : 0;
        launch(blocks_of_keys + (d.query ? Program::blocks(in.query) : 0),
               Program{Attending<T, Width>(in), dy, result.y, written(d.query), written(d.key),
                       written(d.value), View<const float, 3>(result.log_sum),
                       static_cast<int>(blocks_of_keys)});
      });
}

const bool fused_attention_filled =
    slots::attention.set_tuned(cuda, fused_attention) &&
    slots::attention_backward.set_tuned(cuda, fused_attention_backward);

}  // namespace
}  // namespace tapegrad::kernels::gpu
