#include "data/image/pixel_art.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "core/check.h"
#include "io/image/pixels.h"

namespace tapegrad::train {
namespace {

constexpr int64_t smallest_sprite = 8;
constexpr int64_t most_examined_pixels = int64_t{1} << 24;

/// It is empty for a photograph's format or size, and for a damaged file.
Mosaic examined(const ImageSource& source, int64_t index) {
  const io::ImageHeader& header = source.header(index);
  if (std::string_view(header.format) == "JPEG") return {};
  if (header.height * header.width > most_examined_pixels) return {};
  try {
    return Mosaic(source.read(index, 0));
  } catch (const Error&) {
    return {};  // It gets its warning when it is first used.
  }
}

/// Calls visit(a, b, line, is_column) for each two neighbours, and the line that b starts.
template <class Visit>
void for_neighbours(const Mosaic& image, const Visit& visit) {
  const auto& colours = image.colours;
  const int64_t width = image.width;
  for (int64_t i = 0; i < std::ssize(colours); ++i) {
    if (i % width > 0) visit(colours[i - 1], colours[i], i % width, true);
    if (i >= width) visit(colours[i - width], colours[i], i / width, false);
  }
}

/// The side of the largest blocks of one colour that it consists of.
int64_t block_of(const Mosaic& image) {
  int64_t side = std::gcd(image.height, image.width);
  for_neighbours(image, [&](uint32_t a, uint32_t b, int64_t line, bool /*is_column*/) {
    if (a != b && side > 1) side = std::gcd(side, line);
  });
  return side;
}

int channel(uint32_t colour, uint32_t index) {
  return static_cast<int>((colour >> (8 * index)) & 255U);
}

/// A blank image says nothing.
std::optional<bool> is_pixel_art(const Mosaic& image) {
  if (image.colours.empty()) return false;
  std::unordered_map<uint32_t, int64_t> counts;
  bool is_grey = true;
  for (const uint32_t colour : image.colours) {
    ++counts[colour];
    is_grey &= channel(colour, 0) == channel(colour, 1) && channel(colour, 1) == channel(colour, 2);
    if (counts.size() > 128) return false;
  }
  if (counts.size() == 1) return std::nullopt;

  int64_t hard_less_soft = 0;
  for_neighbours(image, [&](uint32_t a, uint32_t b, int64_t /*line*/, bool /*is_column*/) {
    int step = 0;
    for (uint32_t c = 0; c < 4; ++c) step = std::max(step, std::abs(channel(a, c) - channel(b, c)));
    if (step > 0) hard_less_soft += step >= 12 ? 1 : -1;
  });
  const int64_t block = block_of(image);
  const int64_t all = std::ssize(image.colours);
  int64_t drawn = all;
  for (const auto& [colour, count] : counts) drawn = std::min(drawn, all - count);
  const int64_t few = std::max(drawn / block / block / 6, std::min<int64_t>(all / 4, 16));
  return hard_less_soft > 0 && std::ssize(counts) <= (is_grey ? std::min<int64_t>(few, 32) : few) &&
         std::max(image.height, image.width) / block <= largest_sprite;
}

/// Into how many equal strips the columns or the rows fall without cutting a figure.
int64_t count_strips(const Mosaic& image, bool of_columns) {
  const int64_t length = of_columns ? image.width : image.height;
  std::vector<int64_t> cuts(length);
  for_neighbours(image, [&](uint32_t a, uint32_t b, int64_t line, bool is_column) {
    if (is_column == of_columns && a != image.colours[0] && b != image.colours[0]) ++cuts[line];
  });
  const int64_t total = std::reduce(cuts.begin(), cuts.end());
  for (int64_t strips = length / smallest_sprite; strips > 1 && total > 0; --strips) {
    if (length % strips != 0) continue;
    int64_t cut = 0;
    int64_t filled = 0;
    for (auto start = cuts.begin(); start != cuts.end(); start += length / strips) {
      cut = std::max(cut, *start);
      filled += std::reduce(start, start + (length / strips)) > 0 ? 1 : 0;
    }
    if (cut * 10 * length <= total && 4 * filled > 3 * strips) return strips;
  }
  return 1;
}

}  // namespace

Mosaic::Mosaic(const Array& pixels) : height(pixels.size(0)), width(pixels.size(1)) {
  const Array bytes = io::with_channels(io::to_byte_pixels(pixels), 4);
  for (const uint8_t* p = bytes.data<uint8_t>(); std::ssize(colours) < height * width; p += 4) {
    colours.push_back(p[3] == 0 ? 0 : p[0] + (256U * (p[1] + (256U * (p[2] + (256U * p[3]))))));
  }
}

bool looks_like_pixel_art(const ImageSource& source) {
  const int64_t jurors = std::min<int64_t>(source.count, 33);
  int64_t votes = 0;
  for (int64_t i = 0; i < jurors && votes + jurors - i > 0; ++i) {
    if (const auto vote = is_pixel_art(examined(source, i * source.count / jurors)))
      votes += *vote ? 1 : -1;
  }
  return votes > 0;
}

std::map<ImageSize, int64_t> find_enlargements(const ImageSource& source) {
  std::map<ImageSize, std::vector<int64_t>> by_size;
  for (int64_t i = 0; i < source.count; ++i) {
    by_size[{source.header(i).height, source.header(i).width}].push_back(i);
  }
  std::map<ImageSize, int64_t> factors;
  for (const auto& [size, indices] : by_size) {
    std::vector<int64_t> blocks(std::min<size_t>(indices.size(), 32));
    for (size_t i = 0; i < blocks.size(); ++i) {
      blocks[i] = block_of(examined(source, indices[i * indices.size() / blocks.size()]));
    }
    for (int64_t factor = std::min(size.first, size.second) / smallest_sprite; factor > 1;
         --factor) {
      // One in ten may have been touched up since.
      const auto fits = [&](int64_t block) { return block > 0 && block % factor == 0; };
      if (10 * std::ranges::count_if(blocks, fits) < 9 * std::ssize(blocks)) continue;
      factors[size] = factor;
      break;
    }
  }
  return factors;
}

std::vector<std::string> describe_sheets(const ImageSource& source) {
  std::vector<int64_t> largest(source.files ? source.count : 0);
  std::iota(largest.begin(), largest.end(), 0);
  std::ranges::sort(largest, {}, [&](int64_t i) {
    return std::pair(-source.headers[i].height * source.headers[i].width, i);
  });
  largest.resize(std::min<size_t>(largest.size(), 5));
  std::vector<std::string> lines;
  for (const int64_t index : largest) {
    const Mosaic image = examined(source, index);
    if (std::max(image.height, image.width) < 64) continue;
    const int64_t columns = count_strips(image, true);
    const int64_t rows = count_strips(image, false);
    if (columns * rows < 4) continue;
    lines.push_back(text(
        "{} looks like a sprite sheet, with {}x{} cells of {}x{}, and is taken as one picture; "
        "`cell` cuts it up",
        source.origin(index), columns, rows, image.width / columns, image.height / rows));
  }
  return lines;
}

Array on_canvas(const Array& pixels, int64_t factor, const ImageSize& size) {
  const auto [height, width] = size;
  const int64_t bytes = pixels.size(2) * size_of(pixels.dtype());
  Array canvas = Array::empty({height, width, pixels.size(2)}, pixels.dtype());
  const int64_t top = (height - (pixels.size(0) / factor)) / 2;
  const int64_t left = (width - (pixels.size(1) / factor)) / 2;
  for (int64_t i = 0; i < height * width; ++i) {
    const int64_t y = ((i / width) - top) * factor;
    const int64_t x = ((i % width) - left) * factor;
    const bool is_inside = y >= 0 && y < pixels.size(0) && x >= 0 && x < pixels.size(1);
    const int64_t from = is_inside ? (y * pixels.size(1)) + x : 0;
    std::memcpy(canvas.bytes() + (i * bytes), pixels.bytes() + (from * bytes), bytes);
    if (!is_inside && io::has_alpha(pixels.size(2))) {
      std::memset(canvas.bytes() + (i * bytes), 0, bytes);
    }
  }
  return canvas;
}

}  // namespace tapegrad::train
