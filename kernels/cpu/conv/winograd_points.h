#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/conv/winograd_tiles.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/normalize.h"
#include "kernels/cpu/scratch.h"

// Moves tiles and filters between their arrays and Winograd's points, many at a time.

namespace tapegrad::kernels {

/// Transformed values: for each point a matrix, whose rows are tiles or input channels.
struct Points {
  float* at(int64_t point, int64_t row = 0) const {
    return data + (point * point_stride) + (row * row_stride);
  }

  /// The same matrices from a row and a column on.
  Points from(int64_t row, int64_t column) const {
    return {at(0, row) + column, row_stride, point_stride};
  }

  /// The memory of a matrix's first rows.
  std::span<const float> memory(int64_t point, int64_t rows) const {
    return {at(point), at(point, rows)};
  }

  float* data;
  int64_t row_stride;
  int64_t point_stride;
};

/// Room for Points: one set for each thread, or a single one that they share.
class PointSets {
 public:
  PointSets(bool is_shared, int threads, int64_t points, int64_t rows, int64_t channels);

  Points operator[](int64_t thread) const {
    return {shared_ ? shared_.data<float>() : own_[thread], row_stride_, point_stride_};
  }

 private:
  int64_t row_stride_;
  int64_t point_stride_;
  Array shared_;
  Scratch own_;
};

/// The transforms of one convolution, with what one thread needs to run them. A range of tiles or
/// of a filter's rows, and one of channels, always lands in the first rows and columns of Points.
class alignas(64) Transformer {
 public:
  /// `rows` has room for six rows of x, if that is to be normalised.
  Transformer(const WinogradInput& input, const TileGrid& grid, int64_t outputs, float* rows);

  void from_inputs(Range tiles, const Points& to);
  void from_outputs(Range tiles, const Array& y, const Points& to);
  void to_outputs(const Points& from, Range tiles, Range channels, const Array& bias,
                  const Array& residual, const Array& y);

  // The filters have contiguous outputs, all of which are taken.

  void from_filters(const Array& filters, Range rows, const Points& to);
  void to_filters(const Points& from, Range rows, const Array& filters, bool add);

 private:
  void find_inputs(const TileGrid::Tile& tile, const float** pixels);
  const float* row_start(int64_t sample, int64_t row);
  template <class Visit>
  void for_filter_rows(const Array& filters, Range rows, float* outside, const Visit& visit);

  const WinogradInput& input_;
  const TileGrid& grid_;
  Transforms transforms_;
  std::vector<TileGrid::Tile> tiles_;
  /// What stands for a pixel or a tap that does not exist, when read and when written.
  std::vector<float> zeros_;
  std::vector<float> discarded_;

  /// The inputs that a tile reads along the width.
  int64_t width_;
  /// Where the tile's rows start, or null outside. Tiles that lie side by side share them.
  std::array<const float*, 6> starts_ = {};
  TileGrid::Tile last_ = {.sample = -1, .row = 0, .column = 0};

  /// The last six normalised rows are kept, so that no array of them all is needed.
  std::optional<ChannelAffine> affine_;
  float* rows_;
  std::array<int64_t, 6> held_ = {-1, -1, -1, -1, -1, -1};
};

}  // namespace tapegrad::kernels
