#include "kernels/cpu/gemm/matmul.h"

#include "core/machine.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/gemm/pairs.h"
#include "kernels/cpu/scratch.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/sum.h"

// A block of a's rows stays in the second-level cache while the panels of b pass over it. A panel
// is as wide as a register tile, and is packed first: rows that lie far apart would meet in a few
// sets of the first-level cache.

namespace tapegrad::kernels {
namespace {

constexpr int64_t block_rows = 4 * gemm_row_multiple;
/// Tasks of long rows take fewer, so that a fast core can relieve a slow one.
constexpr int64_t task_rows = block_rows / 2;

Matrix matrix_of(const Array& x, int64_t n) {
  if (!x) return {};
  const auto& [shape, strides, dtype, device] = x.layout();
  return {x.data<float>() + (n * strides[0]), shape[1], shape[2], strides[1], strides[2]};
}

std::span<const float> share_of(std::span<const float> memory, Range part, int64_t whole) {
  const auto each = static_cast<int64_t>(memory.size()) / whole;
  return memory.subspan(part.begin * each, part.size() * each);
}

/// Some rows and columns of b, from the first panel on.
struct Panels {
  static Panels pack(const Matrix& b, float* room) {
    copy_to_panels(b, panel_width(), room);
    return {room, panel_width(), b.rows};
  }

  const float* at(int64_t k, int64_t j) const {
    return data + (k * row_stride) + (j * column_step);
  }

  const float* data;
  int64_t row_stride;
  /// For a column that starts a panel.
  int64_t column_step;
};

/// What one task computes, of matrix n.
struct Piece {
  int64_t n;
  Range rows;
  Range columns;
  Range depth;
  Matrix c;
};

class Multiplier {
 public:
  /// Each factor is fit to be a Matrix, and c and the addend have the same contiguous rows.
  Multiplier(const Matmul& job, bool in_pairs)
      : job_(job),
        in_pairs_(in_pairs),
        count_(job.a.size(0)),
        rows_(job.a.size(1)),
        depth_(job.a.size(2)),
        columns_(job.b.size(2)),
        threads_(
            worthwhile_threads(count_ * rows_ * ceil_div(columns_, width_), depth_ * width_ / 8)),
        packs_(job.b.stride(2) != 1 || columns_ % vector_lanes() != 0 ||
               (rows_ >= 2 * gemm_row_multiple && job.b.stride(1) > width_)) {}

  void run() {
    const int64_t deepness = depth_ / std::max(rows_, columns_);
    if (count_ == 1 && deepness >= threads_) {
      const int64_t most = std::min(worthwhile_tasks(depth_, rows_ * columns_ / 8), deepness);
      run_in_layers(std::max<int64_t>(most / threads_, 1) * threads_);
    } else {
      run_by_rows();
    }
    for (int64_t n = 0; job_.is_symmetric && n < count_; ++n) mirror(matrix_of(job_.c, n));
  }

 private:
  /// For a product that is much deeper than wide, as a weight's gradient is. Each task takes a part
  /// of the depth, so that no two read the same memory.
  void run_in_layers(int64_t layers) const {
    const Array sums = job_.is_symmetric ? zeros({layers - 1, rows_, columns_})
                                         : Array::empty({layers - 1, rows_, columns_});
    const Scratch room(threads_, room_floats());
    for_tasks(layers, threads_, [&](int64_t layer, int64_t thread) {
      const Matrix c = layer == 0 ? matrix_of(job_.c, 0) : matrix_of(sums, layer - 1);
      compute({0, {0, rows_}, {0, columns_}, part_of(depth_, layers, layer), c}, room[thread]);
    });
    if (layers > 1) sum_to(sums, {job_.c, true});
  }

  void run_by_rows() {
    const bool has_one_b = count_ == 1 || job_.b.stride(0) == 0;
    const bool shares = packs_ && has_one_b && count_ * rows_ > block_rows;
    if (shares) pack_for_all();
    const int64_t most_shared = depth_ * columns_ > 16384 ? task_rows : block_rows;
    const Split split({.rows = count_ * rows_,
                       .enough_rows = shares || !packs_ ? gemm_row_multiple : block_rows,
                       .columns = columns_,
                       .column_unit = width_,
                       .cost = depth_ * columns_ / 8,
                       .most_rows = shares ? most_shared : count_ * rows_});
    const Scratch room(split.threads(), room_floats());
    split.each([&](const Split::Task& task) {
      for (int64_t next = task.rows.begin; next < task.rows.end;) {
        const int64_t n = next / rows_;
        const Range rows = {next % rows_, std::min(rows_, task.rows.end - (n * rows_))};
        compute({n, rows, task.columns, {0, depth_}, matrix_of(job_.c, n)}, room[task.thread]);
        next += rows.size();
      }
    });
  }

  void pack_for_all() {
    shared_ = Array::empty({depth_ * (round_up(columns_, width_) + width_)});
    const Matrix b = matrix_of(job_.b, 0);
    parallel_for(ceil_div(columns_, width_), depth_ * width_, [&](int64_t begin, int64_t end) {
      const Range own = {begin * width_, std::min(end * width_, columns_)};
      Panels::pack(b.part({0, depth_}, own), shared_.data<float>() + (own.begin * depth_));
    });
  }

  /// It sets the order of the sums, so it must not follow the caches: a processor's cores may
  /// differ.
  int64_t block_depth() const { return std::min<int64_t>(depth_, shared_ ? 1024 : 256); }

  /// What a task packs for itself is to stay in the cache.
  int64_t block_columns() const {
    const int64_t fitting = second_level_cache() / int64_t{sizeof(float)} * 3 / 4 / block_depth();
    return round_up(shared_ || !packs_ ? columns_ : std::min(columns_, fitting), width_);
  }

  int64_t floats_of_a() const {
    const bool is_in_rows = matrix_of(job_.a, 0).has_contiguous_rows();
    return is_in_rows ? 0 : block_rows * spacious_stride(block_depth());
  }

  int64_t room_floats() const {
    return floats_of_a() + (shared_ || !packs_ ? 0 : block_depth() * block_columns());
  }

  Panels panels_of(const Matrix& b, Range depth, Range columns, float* room) const {
    if (shared_) {
      return {Panels{shared_.data<float>(), width_, depth_}.at(depth.begin, columns.begin), width_,
              depth_};
    }
    const Matrix part = b.part(depth, columns);
    return packs_ ? Panels::pack(part, room) : Panels{part.data, part.row_stride, 1};
  }

  void compute(const Piece& piece, float* room) const {
    const Matrix a = matrix_of(job_.a, piece.n);
    const Matrix b = matrix_of(job_.b, piece.n);
    for_blocks(piece.columns, block_columns(), width_, [&](Range columns) {
      for_blocks(piece.depth, block_depth(), 1, [&](Range depth) {
        const Panels panels = panels_of(b, depth, columns, room + floats_of_a());
        for_blocks(piece.rows, block_rows, Split::row_unit, [&](Range rows) {
          Matrix left = a.part(rows, depth);
          if (!a.has_contiguous_rows()) {
            const Matrix held = {room, left.rows, left.columns, spacious_stride(block_depth())};
            copy_matrix(left, held);
            left = held;
          }
          multiply_block(piece, {piece.n, rows, columns, depth, piece.c}, left, panels);
        });
      });
    });
  }

  void multiply_block(const Piece& piece, const Piece& block, const Matrix& left,
                      const Panels& panels) const {
    const auto& [n, rows, columns, depth, c] = block;
    const bool is_first = depth.begin == 0;
    const Matrix addend =
        is_first ? matrix_of(job_.addend, n) : (depth.begin > piece.depth.begin ? c : Matrix());
    const float* bias =
        is_first && job_.bias ? job_.bias.data<float>() + (n * job_.bias.stride(0)) : nullptr;
    // Of a symmetric product, each panel is needed only down to the diagonal.
    const int64_t step = job_.is_symmetric ? width_ : columns.size();
    for (int64_t j = columns.begin; j < columns.end; j += step) {
      const Range own = {j, std::min(j + step, columns.end)};
      const int64_t end = job_.is_symmetric ? std::min(rows.end, own.end) : rows.end;
      if (end <= rows.begin) continue;
      gemm(StridedFactor{left.data, left.row_stride},
           {.rows = end - rows.begin,
            .columns = own.size(),
            .depth = depth.size(),
            .b = panels.at(0, j - columns.begin),
            .b_stride = panels.row_stride,
            .b_column_step = panels.column_step,
            .c = c.row(rows.begin) + j,
            .c_stride = c.row_stride,
            .bias = bias != nullptr ? bias + j : nullptr,
            .addend = addend.data != nullptr ? addend.row(rows.begin) + j : nullptr,
            .in_pairs = in_pairs_,
            .fetches_c = true,
            .upcoming = job_.is_symmetric ? Upcoming() : needed_next(block)});
    }
  }

  /// What a block fetches of a and of b while it computes: its share of what the next ones read.
  Upcoming needed_next(const Piece& block) const {
    const auto following = [](Range range) { return Range{range.end, range.end + range.size()}; };
    const Matrix a = matrix_of(job_.a, block.n);
    Upcoming next;
    if (a.has_contiguous_rows()) {
      next[0] = share_of(a.memory(following(block.rows)), block.depth, depth_);
    } else if (!shared_) {
      next[0] = share_of(a.transposed().memory(following(block.depth)), block.rows, rows_);
      next[1] =
          share_of(matrix_of(job_.b, block.n).memory(following(block.depth)), block.rows, rows_);
    }
    if (shared_ && block.depth.size() == depth_) {
      // One panel ahead of the tiles, which is why the panels have room for one more.
      next[1] = {shared_.data<float>() + ((block.columns.begin + width_) * depth_),
                 static_cast<size_t>(block.columns.size() * depth_)};
    }
    return next;
  }

  void mirror(const Matrix& c) const {
    for (int64_t j = width_; j < columns_; j += width_) {
      const Range panel = {j, std::min(j + width_, columns_)};
      copy_matrix(c.part({0, j}, panel).transposed(), c.part(panel, {0, j}));
    }
  }

  const Matmul& job_;
  bool in_pairs_;
  int64_t width_ = panel_width();
  int64_t count_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int threads_;
  bool packs_;
  /// All panels of b, if several tasks need each.
  Array shared_;
};

Array transposed(const Array& x) { return x ? x.transpose(1, 2) : x; }

}  // namespace

void compute_matmul(Matmul product) {
  auto& [a, b, c, bias, addend, is_symmetric] = product;
  if (!bias && c.stride(1) == 1 && (c.stride(2) != 1 || c.size(2) == 1)) {
    product = {transposed(b), transposed(a), transposed(c), {}, transposed(addend), is_symmetric};
  }
  const Array result = c;
  if (c.stride(2) != 1 && c.size(2) > 1) c = Array::empty(c.shape());
  if (addend && addend.strides() != c.strides()) {
    copy(addend, c);
    addend = c;
  }
  if (bias && bias.stride(1) != 1) bias = contiguous(bias);

  const bool in_pairs = a.size(2) % 2 == 0 && takes_pairs(a.size(1), b.size(2), a.size(2));
  if (in_pairs) {
    a = paired(a, 2);
    const bool has_one_b = b.stride(0) == 0;
    b = paired(has_one_b ? b.narrow(0, 0, 1) : b, 1).expand({a.size(0), a.size(2), b.size(2)});
  }
  a = as_factor(a);
  b = as_factor(b);
  Multiplier(product, in_pairs).run();
  if (c.storage() != result.storage()) copy(c, result);
}

namespace {

bool matmul(const Array& a, const Array& b, const Gradient& c) {
  if (a.dtype() != float32) return false;
  compute_matmul({.a = a, .b = b, .c = c.array, .addend = c.add ? c.array : Array()});
  return true;
}

bool symmetric_matmul(const Array& a, const Array& b, const Array& c) {
  if (a.dtype() != float32) return false;
  compute_matmul(
      {.a = a.unsqueeze(0), .b = b.unsqueeze(0), .c = c.unsqueeze(0), .is_symmetric = true});
  return true;
}

bool linear(const Array& x, const Array& weight, const Array& bias, const Array& y) {
  if (x.dtype() != float32) return false;
  compute_matmul(
      {x.unsqueeze(0), weight.transpose(0, 1).unsqueeze(0), y.unsqueeze(0), bias.unsqueeze(0)});
  return true;
}

const bool products_filled = slots::matmul.set_tuned(cpu, matmul) &&
                             slots::symmetric_matmul.set_tuned(cpu, symmetric_matmul) &&
                             slots::linear.set_tuned(cpu, linear);

}  // namespace
}  // namespace tapegrad::kernels
