#include <atomic>

#include "core/check.h"
#include "data/image/pixel_art.h"

namespace tapegrad::train {
namespace {

constexpr int64_t widest_gap = 8;

/// How cells lie along one side of a sheet.
struct Strips {
  int64_t cell = 0;
  int64_t margin = 0;
  int64_t gap = 0;

  int64_t count(int64_t length) const { return (length - margin + gap) / (cell + gap); }
  int64_t start(int64_t index) const { return margin + (index * (cell + gap)); }
  bool fills(int64_t length) const { return start(count(length)) - gap + margin == length; }
  bool covers(int64_t at, int64_t length) const {
    return at >= margin && at < start(count(length)) && (at - margin) % (cell + gap) < cell;
  }
};

struct Grid {
  Strips rows;
  Strips columns;

  /// Whether what lies outside the cells is of one colour.
  bool loses_nothing(const Mosaic& sheet) const {
    std::optional<uint32_t> background;
    for (int64_t i = 0; i < std::ssize(sheet.colours); ++i) {
      if (rows.covers(i / sheet.width, sheet.height) &&
          columns.covers(i % sheet.width, sheet.width))
        continue;
      if (background.value_or(sheet.colours[i]) != sheet.colours[i]) return false;
      background = sheet.colours[i];
    }
    return true;
  }
};

/// The tightest grid that fills the sheet, or else one that leaves a blank rest.
std::optional<Grid> find_grid(const Mosaic& sheet, const ImageSize& cell) {
  if (sheet.height < cell.first || sheet.width < cell.second) return std::nullopt;
  for (int64_t gap = 0; gap <= widest_gap; ++gap) {
    for (const int64_t margin : {int64_t{0}, gap, gap / 2}) {
      const Grid grid = {{cell.first, margin, gap}, {cell.second, margin, gap}};
      if (grid.rows.fills(sheet.height) && grid.columns.fills(sheet.width) &&
          grid.loses_nothing(sheet))
        return grid;
    }
  }
  const Grid plain = {{cell.first}, {cell.second}};
  return plain.loses_nothing(sheet) ? std::optional(plain) : std::nullopt;
}

bool is_empty(const Mosaic& sheet, const ImageSize& corner, const ImageSize& cell) {
  const int64_t first = (corner.first * sheet.width) + corner.second;
  for (int64_t i = 0; i < cell.first * cell.second; ++i) {
    const int64_t at = first + (i / cell.second * sheet.width) + (i % cell.second);
    if (sheet.colours[at] != sheet.colours[first]) return false;
  }
  return true;
}

}  // namespace

ImageSource cells_of(const ImageSource& sheets, const ImageSize& cell) {
  const std::string size = text("{}x{}", cell.second, cell.first);
  std::atomic<int64_t> all = 0;
  ImageSource cells = cut_up(sheets, cell, [&](int64_t index, const Array& pixels) {
    const Mosaic sheet(pixels);
    const std::optional<Grid> grid = find_grid(sheet, cell);
    if (!grid) {
      fail("{} is {}x{}, which cells of {} (`cell`) do not divide without losing part of it",
           sheets.origin(index), sheet.width, sheet.height, size);
    }
    std::vector<ImageSize> corners;
    for (int64_t row = 0; row < grid->rows.count(sheet.height); ++row) {
      for (int64_t column = 0; column < grid->columns.count(sheet.width); ++column, ++all) {
        const ImageSize corner = {grid->rows.start(row), grid->columns.start(column)};
        if (!is_empty(sheet, corner, cell)) corners.push_back(corner);
      }
    }
    return corners;
  });
  require(cells.count > 0, "all {} cells of {} (`cell`) in {}{} are empty", all.load(), size,
          sheets.origin(0), sheets.count > 1 ? " and the other sheets" : "");
  cells.description.push_back(
      text("cutting them into {} cells of {}, and leaving out {} empty ones", cells.count, size,
           all - cells.count));
  return cells;
}

}  // namespace tapegrad::train
