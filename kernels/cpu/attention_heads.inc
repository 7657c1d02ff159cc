// The heads of attention as matrices: where a task finds them, and where it puts its results.

/// One head of an array (B, H, rows, columns).
Matrix head_of(const Array& x, int64_t head) {
  const auto& [shape, strides, dtype, device] = x.layout();
  return {x.data<float>() + (head / shape[1] * strides[0]) + (head % shape[1] * strides[1]),
          shape[2], shape[3], strides[2], strides[3]};
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& c, bool add = false) {
  gemm(StridedFactor{a.data, a.row_stride, a.column_stride}, {.rows = a.rows,
                                                              .columns = b.columns,
                                                              .depth = a.columns,
                                                              .b = b.data,
                                                              .b_stride = b.row_stride,
                                                              .c = c.data,
                                                              .c_stride = c.row_stride,
                                                              .addend = add ? c.data : nullptr});
}

/// Both have contiguous rows.
void put_rows(const Matrix from, const Matrix to, bool add) {
  for (int64_t i = 0; i < from.rows; ++i) {
    for_packs(from.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
      prefetch(from.row(i) + j, 16 * from.row_stride);
      put(load(from.row(i) + j, count), to.row(i) + j, count, add);
    });
  }
}

/// Room for one matrix on each thread. Heads are mostly cut from wider rows, and products over them
/// are faster on such a copy.
class Room {
 public:
  Room(int threads, int64_t rows, int64_t columns)
      : columns_(columns), stride_(spacious_stride(columns)), scratch_(threads, rows * stride_) {}

  Matrix of(int64_t thread, int64_t rows) const {
    return {scratch_[thread], rows, columns_, stride_};
  }

  Matrix hold(int64_t thread, const Matrix& x) const {
    const Matrix own = of(thread, x.rows);
    copy_matrix(x, own);
    return own;
  }

 private:
  int64_t columns_;
  int64_t stride_;
  Scratch scratch_;
};

/// Some queries of one head. A head is shared only if there are too few heads.
struct Task {
  int64_t head;
  int64_t share;
  Range queries;
  int64_t thread;
};

/// Fetches the next head of some arrays, whose rows lie too far apart for the processor to foresee.
/// The softmax does that row by row, as it leaves memory idle.
class NextHead {
 public:
  NextHead(const Task& task, std::initializer_list<const Array*> arrays) {
    for (const Array* x : arrays) {
      if (*x && x->stride(3) == 1 && task.head + 1 < x->size(0) * x->size(1)) {
        heads_.at(count_++) = head_of(*x, task.head + 1);
      }
    }
  }

  TAPEGRAD_INLINE void fetch(int64_t row) const {
    for (const Matrix& head : std::span(heads_.data(), count_)) {
      for (int64_t j = 0; row < head.rows && j < head.columns; j += 16) prefetch(head.row(row), j);
    }
  }

 private:
  std::array<Matrix, 7> heads_{};
  size_t count_ = 0;
};

/// The heads of an array, fit to be the right factor of a product. A thread copies each head that
/// is its alone, and tasks that share heads also share the array.
class RightFactors {
 public:
  RightFactors(const Array& x, int threads, bool are_shared)
      : are_shared_(are_shared),
        x_(are_shared ? padded_rows(x) : as_factor(x)),
        room_(are_shared ? 0 : threads, x.size(2), x.size(3)) {}

  Matrix of(const Task& task) const {
    const Matrix head = head_of(x_, task.head);
    return are_shared_ ? head : room_.hold(task.thread, head);
  }

 private:
  bool are_shared_;
  Array x_;
  Room room_;
};

/// Where tasks put a gradient: into the target, or into an array for each share of the queries.
class Destination {
 public:
  /// Sums that are added to often are first taken on each of `threads`, unless that is 0.
  Destination(const Gradient& target, int64_t shares, int threads) : target_(target) {
    if (!target) return;
    Shape shape = target.array.shape();
    if (shares == 1 && threads > 0) sums_.emplace(threads, shape[2], shape[3]);
    shape.insert(0, shares);
    const bool in_place = shares == 1 && target.array.stride(3) == 1;
    parts_ = in_place ? target.array.unsqueeze(0) : Array::empty(shape);
    add_ = in_place && target.add;
  }

  /// Writes a b to the task's rows from `first_row` on, or adds it if it is not the first term.
  void put(const Task& task, int64_t first_row, const Matrix& a, const Matrix& b,
           bool is_first) const {
    const Matrix out = sums_ ? sums_->of(task.thread, a.rows) : part(task);
    multiply(a, b, out.part({first_row, first_row + a.rows}), !is_first || (add_ && !sums_));
  }

  void finish(const Task& task) const {
    if (sums_) put_rows(sums_->of(task.thread, parts_.size(3)), part(task), add_);
  }

  void finish() const {
    if (parts_.storage() != target_.array.storage()) sum_to(parts_, target_);
  }

 private:
  Matrix part(const Task& task) const {
    return head_of(parts_.select(0, task.share % parts_.size(0)), task.head);
  }

  const Gradient& target_;
  Array parts_;
  std::optional<Room> sums_;
  bool add_ = false;
};
