#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/split.h"

namespace tapegrad::kernels {

/// The tiles that cover a result y: a few outputs that lie one step of the window apart, along the
/// width and, if the window has three rows, along the height. Positions count the convolution's own
/// pixels, whatever its scaling.
class TileGrid {
 public:
  struct Tile {
    int64_t sample;
    int64_t row;
    int64_t column;
  };

  TileGrid(const WinogradInput& input, const Array& y);

  int64_t size() const { return samples_ * counts_[0] * counts_[1]; }
  /// The outputs along a side of a tile.
  int64_t side() const { return side_; }
  /// A filter longer than 3 is cut into pieces of 4 taps, whose inputs count as more channels.
  int64_t pieces() const { return ceil_div(taps_, 4); }
  /// The values that a tile is transformed into.
  int64_t points() const { return points_; }

  /// Lists the tiles of a range, in the order of their pixels.
  void list(Range range, std::vector<Tile>& tiles) const;

  /// Roughly the memory of x, if there is one, that a range of tiles is the first to touch.
  std::span<const float> memory(const Array& x, Range range) const;

  /// The floats from a tile's pixel in x to the same one of the next tile, which is worth fetching
  /// meanwhile: the processor cannot foresee reads that hop between six rows.
  int64_t distance(const Array& x) const { return x.stride(4) * (steps_[1] == 1 ? side_ : 1); }

  /// Lists, row by row, the tile's pixels in an array of y's shape, and `outside` for any beyond.
  void find_outputs(const Tile& tile, const Array& y, float* outside, float** pixels) const;

 private:
  Tile at(int64_t index) const;

  bool planar_;
  /// 1 if y holds the sums of 2x2 outputs.
  int halvings_;
  int64_t taps_;
  int64_t side_;
  int64_t points_;
  int64_t samples_;
  int64_t height_;
  std::array<int64_t, 2> steps_;
  std::array<int64_t, 2> counts_;
};

}  // namespace tapegrad::kernels
