#pragma once

#include <algorithm>

#include "core/arithmetic.h"
#include "core/parallel.h"

namespace tapegrad::kernels {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Part number `part` of [0, count), cut at multiples of `unit`. The longer parts are spread
/// evenly, and the first is one of them.
inline Range part_of(int64_t count, int64_t parts, int64_t part, int64_t unit = 1) {
  const int64_t units = ceil_div(count, unit);
  return {std::min(count, unit * ceil_div(units * part, parts)),
          std::min(count, unit * ceil_div(units * (part + 1), parts))};
}

/// Calls visit(block) for each of the fewest even blocks of at most `most`, a multiple of `unit`.
template <class Visit>
void for_blocks(Range range, int64_t most, int64_t unit, const Visit& visit) {
  const int64_t blocks = ceil_div(range.size(), most);
  for (int64_t i = 0; i < blocks; ++i) {
    const Range part = part_of(range.size(), blocks, i, unit);
    visit(Range{range.begin + part.begin, range.begin + part.end});
  }
}

/// Cuts work that has rows, such as pixels, and columns, such as channels, into tasks. Cutting rows
/// wastes the least, so columns are cut only when a thread would get too few rows.
class Split {
 public:
  struct Work {
    int64_t rows;
    /// A thread should get at least this many. It gets several tasks if each has four times that.
    int64_t enough_rows;
    int64_t columns;
    int64_t column_unit;
    /// The operations in one row.
    int64_t cost;
    /// Limits on a task, for work whose pieces must fit a cache.
    int64_t most_rows = rows;
    int64_t most_columns = columns;
  };

  struct Task {
    Range rows;
    Range columns;
    int64_t row_part;
    int64_t thread;
  };

  explicit Split(const Work& work) : work_(work) {
    const int64_t units = ceil_div(work.columns, work.column_unit);
    threads_ = worthwhile_threads(work.rows * units, work.cost / units);
    column_parts_ = std::min(ceil_div(work.columns, work.most_columns), units);
    for (int64_t parts = column_parts_ + 1; parts <= std::min<int64_t>(threads_, units); ++parts) {
      if (work.rows * column_parts_ >= work.enough_rows * threads_) break;
      if (threads_ % parts == 0) column_parts_ = parts;
    }
    const int64_t least = ceil_div(threads_, column_parts_);
    const int64_t wanted = std::min(worthwhile_tasks(work.rows, work.cost) / column_parts_,
                                    work.rows / (4 * work.enough_rows));
    const int64_t needed = round_up(ceil_div(work.rows, work.most_rows), least);
    row_parts_ = std::min(std::max(wanted / least * least, needed), ceil_div(work.rows, row_unit));
  }

  int threads() const { return threads_; }
  int64_t row_parts() const { return row_parts_; }
  int64_t column_parts() const { return column_parts_; }

  /// No part is larger than the first.
  Range rows(int64_t part) const { return part_of(work_.rows, row_parts_, part, row_unit); }
  Range columns(int64_t part) const {
    return part_of(work_.columns, column_parts_, part, work_.column_unit);
  }

  /// Calls visit(task) for each task, in parallel.
  template <class Visit>
  void each(const Visit& visit) const {
    for_tasks(row_parts_ * column_parts_, threads_, [&](int64_t task, int64_t thread) {
      const int64_t row_part = task / column_parts_;
      visit(Task{rows(row_part), columns(task % column_parts_), row_part, thread});
    });
  }

  /// The height of a product's widest register tile.
  static constexpr int64_t row_unit = 6;

 private:
  Work work_;
  int threads_;
  int64_t row_parts_;
  int64_t column_parts_;
};

}  // namespace tapegrad::kernels
