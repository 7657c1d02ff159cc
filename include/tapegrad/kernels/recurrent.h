#pragma once

#include "tapegrad/kernels/gradient.h"

// The part of an LSTM or a GRU that must go step by step. Arrays are in full precision, with time
// first. G is 4 H for an LSTM and 3 H for a GRU, with the gates in PyTorch's order. A cell's memory
// is c for an LSTM, and h itself for a GRU.

namespace tapegrad::kernels {

enum class Cell : uint8_t { lstm, gru };

struct RecurrenceOptions {
  Cell cell = Cell::lstm;
  /// Goes from the last step to the first.
  bool reverse = false;
};

/// All that a run went through, which is what its backward takes.
struct Unrolled {
  /// (T + 1, N, H): the first state stands before the results, or with `reverse` behind them.
  Array hidden;
  Array memory;
  /// (T, N, 4 H)
  Array gates;
};

/// `projected` (T, N, G) is the input's share of the gates. The weight is (G, H). The bias (G) and
/// the first h and c (N, H) are zeros if absent.
Unrolled recurrence(const Array& projected, const Array& weight, const Array& bias, const Array& h,
                    const Array& c, const RecurrenceOptions& options);

/// dy (T, N, H) is the gradient of each step's h, and dlast (N, H) that of the last memory. Adds to
/// dweight and dbias.
void recurrence_backward(const Unrolled& run, const Array& weight, const RecurrenceOptions& options,
                         const Array& dy, const Array& dlast, const Gradient& dprojected,
                         const Array& dweight, const Array& dbias, const Gradient& dh,
                         const Gradient& dc);

}  // namespace tapegrad::kernels
