#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/recurrent.h"

namespace tapegrad::kernels {

/// What the cells of a sequence read and write, besides their gates. Each is (T, N, ...), or else
/// (N, ...) and the same for every step, and has contiguous rows.
struct CellArrays {
  Cell cell = Cell::lstm;
  /// The memory on either side of each step.
  Array before = {};
  Array after = {};

  // Only in the forward. The three shares of the gates are the input's, h's and the bias.
  Array projected = {};
  Array recurrent = {};
  Array bias = {};
  Array hidden = {};

  // Only in the backward. h has a gradient as a result, and one through the next step's gates.
  Array dy = {};
  Array dhidden = {};
  /// That of the memory after a step, which is replaced by that of the memory before it.
  Array dmemory = {};
  Array dprojected = {};
  /// An LSTM's is dprojected itself.
  Array drecurrent = {};
};

/// Step t of the same, as a kernel sees it.
template <class T>
struct CellStep {
  struct Matrix {
    Matrix(const Array& x, int64_t t) {
      if (!x) return;
      data = x.data<T>() + (x.dim() == 3 ? t * x.stride(0) : 0);
      stride = x.stride(-2);
    }

    T* data = nullptr;
    int64_t stride = 0;
  };

  static CellStep of(const Array& gates, const CellArrays& a, int64_t t) {
    return {a.cell,         a.dy.defined(),    a.before.size(-1), {gates, t},
            {a.before, t},  {a.after, t},      {a.projected, t},  {a.recurrent, t},
            {a.bias, t},    {a.hidden, t},     {a.dy, t},         {a.dhidden, t},
            {a.dmemory, t}, {a.dprojected, t}, {a.drecurrent, t}};
  }

  Cell cell;
  bool is_backward;
  int64_t units;
  Matrix gates, before, after;
  Matrix projected, recurrent, bias, hidden;
  Matrix dy, dhidden, dmemory, dprojected, drecurrent;
};

namespace slots {

/// (gates, arrays, t): all of one step that is no product, forwards or, if there is a dy,
/// backwards.
extern constinit Kernel<CellArrays, int64_t> cell_step;

}  // namespace slots
}  // namespace tapegrad::kernels
