#include "kernels/cpu/conv/winograd_points.h"

#include "kernels/cpu/gemm/gemm.h"

namespace tapegrad::kernels {
namespace {

/// The inputs that a tile reads along the width.
int64_t tile_width(const WinogradInput& input, const TileGrid& grid) {
  if (input.scaling == Scaling::doubled_input) return 4;
  return input.window.taps[2] == 3 ? grid.side() + 2 : (4 * grid.pieces()) + 3;
}

}  // namespace

PointSets::PointSets(bool is_shared, int threads, int64_t points, int64_t rows, int64_t channels)
    : row_stride_(spacious_stride(channels)),
      // One cache line more keeps the points of a tile out of each other's cache sets.
      point_stride_(round_up(rows * row_stride_, 32) + 16),
      shared_(is_shared ? Array::empty({points * point_stride_}) : Array()),
      own_(is_shared ? 0 : threads, points * point_stride_) {}

Transformer::Transformer(const WinogradInput& input, const TileGrid& grid, int64_t outputs,
                         float* rows)
    : input_(input),
      grid_(grid),
      transforms_(transforms_for(input.window, input.scaling)),
      zeros_(std::max(input.x.size(1), outputs)),
      discarded_(outputs),
      width_(tile_width(input, grid)),
      rows_(rows) {
  if (input.norm != nullptr) affine_.emplace(*input.norm, input.x.size(1));
}

const float* Transformer::row_start(int64_t sample, int64_t row) {
  const Layout& x = input_.x.layout();
  if (row < 0 || row >= x.shape[3]) return nullptr;
  const float* raw = input_.x.data<float>() + (sample * x.strides[0]) + (row * x.strides[3]);
  if (!affine_) return raw;
  float* normalized = rows_ + (row % 6 * x.shape[4] * x.shape[1]);
  const int64_t number = (sample * x.shape[3]) + row;
  if (held_[row % 6] != number) {
    held_[row % 6] = number;
    affine_->select(sample);
    affine_->apply(raw, normalized, x.shape[4]);
  }
  return normalized;
}

void Transformer::find_inputs(const TileGrid::Tile& tile, const float** pixels) {
  const Window& window = input_.window;
  const Layout& x = input_.x.layout();
  const int halvings = input_.scaling == Scaling::doubled_input ? 1 : 0;
  const int64_t width = width_;
  const int64_t height = window.taps[1] == 3 ? width : 1;
  if (tile.sample != last_.sample || tile.row != last_.row) {
    const int64_t first = (tile.row >> halvings) + window.start[1];
    for (int64_t i = 0; i < height; ++i) {
      starts_[i] = row_start(tile.sample, first + (i * window.step[1]));
    }
    last_ = tile;
  }
  const float* zeros = zeros_.data();
  const int64_t first = (tile.column >> halvings) + window.start[2];
  for (int64_t j = 0; j < width; ++j) {
    const int64_t column = first + (j * window.step[2]);
    const bool is_inside = column >= 0 && column < x.shape[4];
    const int64_t offset = column * x.strides[4];
    for (int64_t i = 0; i < height; ++i) {
      pixels[(i * width) + j] = is_inside && starts_[i] != nullptr ? starts_[i] + offset : zeros;
    }
  }
}

void Transformer::from_inputs(Range tiles, const Points& to) {
  const int64_t channels = input_.x.size(1);
  const int64_t ahead = grid_.distance(input_.x);
  std::array<const float*, 36> pixels{};
  grid_.list(tiles, tiles_);
  for (int64_t i = 0; i < tiles.size(); ++i) {
    find_inputs(tiles_[i], pixels.data());
    for (int64_t piece = 0; piece < grid_.pieces(); ++piece) {
      transforms_.from_input(&pixels[4 * piece], ahead, channels, to.at(0, i) + (piece * channels),
                             to.point_stride);
    }
  }
}

void Transformer::from_outputs(Range tiles, const Array& y, const Points& to) {
  const int64_t channels = y.size(1);
  const int64_t ahead = grid_.distance(y);
  std::array<float*, 16> pixels{};
  grid_.list(tiles, tiles_);
  for (int64_t i = 0; i < tiles.size(); ++i) {
    grid_.find_outputs(tiles_[i], y, zeros_.data(), pixels.data());
    transforms_.from_output(pixels.data(), ahead, channels, to.at(0, i), to.point_stride);
  }
}

void Transformer::to_outputs(const Points& from, Range tiles, Range channels, const Array& bias,
                             const Array& residual, const Array& y) {
  const int64_t ahead = grid_.distance(y);
  const bool is_in_place = residual && residual.bytes() == y.bytes();
  std::array<float*, 16> pixels{};
  std::array<float*, 16> others{};
  float* const* addends = is_in_place ? pixels.data() : residual ? others.data() : nullptr;
  grid_.list(tiles, tiles_);
  for (int64_t i = 0; i < tiles.size(); ++i) {
    const TileGrid::Tile& tile = tiles_[i];
    grid_.find_outputs(tile, y, discarded_.data(), pixels.data());
    if (residual && !is_in_place) grid_.find_outputs(tile, residual, zeros_.data(), others.data());
    transforms_.to_output(from.at(0, i), from.point_stride, channels,
                          bias ? bias.data<float>() + (tile.sample * bias.strides()[0]) : nullptr,
                          addends, pixels.data(), ahead);
  }
}

/// Calls visit(i, taps) with where the outputs of each tap of row `rows.begin + i` start.
template <class Visit>
void Transformer::for_filter_rows(const Array& filters, Range rows, float* outside,
                                  const Visit& visit) {
  const Shape& shape = filters.shape();
  const Shape& strides = filters.strides();
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t piece = row / shape[4];
    float* first = filters.data<float>() + (row % shape[4] * strides[4]);
    std::array<float*, 9> taps{};
    std::array<int64_t, 9> steps{};
    for (int64_t i = 0; i < 9; ++i) {
      const int64_t line = shape[2] == 3 ? i / 3 : 0;
      const int64_t column = shape[2] == 3 ? i % 3 : (piece * 4) + i;
      taps[i] = column < shape[3] ? first + (line * strides[2]) + (column * strides[3]) : outside;
      steps[i] = column < shape[3] ? strides[4] : 0;
    }
    for (const int64_t end = std::min(rows.end, (piece + 1) * shape[4]); row < end; ++row) {
      visit(row - rows.begin, taps.data());
      for (int64_t i = 0; i < 9; ++i) taps[i] += steps[i];
    }
  }
}

void Transformer::from_filters(const Array& filters, Range rows, const Points& to) {
  const int64_t outputs = filters.size(5);
  const int64_t ahead = filters.stride(4);
  for_filter_rows(filters, rows, zeros_.data(), [&](int64_t i, float* const* taps) {
    transforms_.from_filter(taps, ahead, outputs, to.at(0, i), to.point_stride);
  });
}

void Transformer::to_filters(const Points& from, Range rows, const Array& filters, bool add) {
  const Range outputs{0, filters.size(5)};
  for_filter_rows(filters, rows, discarded_.data(), [&](int64_t i, float* const* taps) {
    transforms_.to_filter(from.at(0, i), from.point_stride, outputs, nullptr, add ? taps : nullptr,
                          taps, outputs.size());
  });
}

}  // namespace tapegrad::kernels
