#include "kernels/cpu/conv/winograd_tiles.h"

namespace tapegrad::kernels {
namespace {

/// Each stretch of `side` steps holds `step` tiles, which interleave.
int64_t tile_count(int64_t size, int64_t side, int64_t step) {
  return (size / (side * step) * step) + std::min(size % (side * step), step);
}

int64_t tile_start(int64_t index, int64_t side, int64_t step) {
  return step == 1 ? side * index : (index / step * side * step) + (index % step);
}

int64_t point_count(const WinogradInput& input) {
  if (input.window.taps[1] == 3) return input.scaling == Scaling::none ? 36 : 25;
  return input.window.taps[2] == 3 ? 8 : 7;
}

}  // namespace

TileGrid::TileGrid(const WinogradInput& input, const Array& y)
    : planar_(input.window.taps[1] == 3),
      halvings_(input.scaling == Scaling::summed_output ? 1 : 0),
      taps_(input.window.taps[2]),
      side_(!planar_ && taps_ == 3 ? 6 : 4),
      points_(point_count(input)),
      samples_(y.size(0)),
      height_(y.size(3) << halvings_),
      steps_{input.window.step[1], input.window.step[2]},
      counts_{planar_ ? tile_count(height_, side_, steps_[0]) : height_,
              tile_count(y.size(4) << halvings_, side_, steps_[1])} {}

TileGrid::Tile TileGrid::at(int64_t index) const {
  const int64_t line = index / counts_[1];
  const int64_t row = line % counts_[0];
  return {.sample = line / counts_[0],
          .row = planar_ ? tile_start(row, side_, steps_[0]) : row,
          .column = tile_start(index % counts_[1], side_, steps_[1])};
}

void TileGrid::list(Range range, std::vector<Tile>& tiles) const {
  tiles.clear();
  while (range.size() > 0) {
    Tile tile = at(range.begin);
    const int64_t count = std::min(range.size(), counts_[1] - (range.begin % counts_[1]));
    int64_t phase = tile.column % steps_[1];
    for (int64_t i = 0; i < count; ++i) {
      tiles.push_back(tile);
      ++tile.column;
      if (++phase < steps_[1]) continue;
      phase = 0;
      tile.column += (side_ - 1) * steps_[1];
    }
    range.begin += count;
  }
}

std::span<const float> TileGrid::memory(const Array& x, Range range) const {
  if (!x || range.size() <= 0) return {};
  const Layout& layout = x.layout();
  const auto touched_before = [&](int64_t index) -> int64_t {
    if (index == 0) return 0;
    const auto [sample, row, column] = at(index - 1);
    const int64_t scaled = 2 * layout.shape[3] == height_ ? row / 2 : row;
    const int64_t rows = planar_ ? std::min(scaled + 5, layout.shape[3]) : row;
    const int64_t columns = planar_ ? 0 : std::min(column + (side_ * steps_[1]), layout.shape[4]);
    return (sample * layout.strides[0]) + (rows * layout.strides[3]) +
           (columns * layout.strides[4]);
  };
  const int64_t begin = touched_before(range.begin);
  const int64_t end = touched_before(range.end);
  return {x.data<float>() + begin, static_cast<size_t>(std::max<int64_t>(end - begin, 0))};
}

void TileGrid::find_outputs(const Tile& tile, const Array& y, float* outside,
                            float** pixels) const {
  const Layout& layout = y.layout();
  const int64_t down = steps_[0] * layout.strides[3];
  const int64_t across = steps_[1] * layout.strides[4];
  const int64_t row = tile.row >> halvings_;
  const int64_t column = tile.column >> halvings_;
  const int64_t side = side_ >> halvings_;
  float* first = y.data<float>() + (tile.sample * layout.strides[0]) + (row * layout.strides[3]) +
                 (column * layout.strides[4]);
  for (int64_t i = 0; i < (planar_ ? side : 1); ++i) {
    const int64_t room = row + (i * steps_[0]) < layout.shape[3] ? layout.shape[4] : 0;
    for (int64_t j = 0; j < side; ++j) {
      *pixels++ = column + (j * steps_[1]) < room ? first + (i * down) + (j * across) : outside;
    }
  }
}

bool suits_winograd(const WinogradInput& input, const Array& filters, const Array& y) {
  const Window& window = input.window;
  const int64_t taps = window.taps[2];
  // Pieces lie side by side in whole vectors, and a tile lists at most 36 inputs.
  const bool in_pieces = taps > 3 && taps <= 32 && filters.size(4) % 16 == 0;
  const bool fits = window.taps[1] == 1 ? taps == 3 || in_pieces : window.taps[1] == 3 && taps == 3;
  const bool possible = fits && filters.size(0) == 1 && window.taps[0] == 1 &&
                        window.start[0] == 0 && y.size(2) == 1 && window.stride[1] == 1 &&
                        window.stride[2] == 1;
  if (!possible) return false;
  // Estimated vector operations: for each point of each tile, a product and two transforms, and
  // then the filters' transform, which weighs about as much as six more tiles.
  const TileGrid grid(input, y);
  const auto inputs = static_cast<double>(grid.pieces() * filters.size(4));
  const auto outputs = static_cast<double>(filters.size(5));
  const auto work = [](int64_t count, double each) { return static_cast<double>(count) * each; };
  const int64_t results = y.numel() * (input.scaling == Scaling::summed_output ? 4 : 1);
  const double direct = work(results * window.tap_count(), static_cast<double>(filters.size(4)));
  const double winograd = work(grid.points() * (grid.size() + 6), inputs * outputs) +
                          work(grid.points() * grid.size(), 12 * (inputs + outputs));
  return inputs >= 8 && outputs >= 8 && winograd < direct;
}

}  // namespace tapegrad::kernels
