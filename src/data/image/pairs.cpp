#include <algorithm>

#include "core/arithmetic.h"
#include "core/check.h"
#include "data/image/pixel_art.h"
#include "data/pairing.h"
#include "io/file.h"
#include "io/image/pixels.h"

namespace tapegrad::train {
namespace {

/// Pieces are held in memory. The limit is fixed, so that a resumed run has the same ones.
constexpr int64_t most_pixels_in_pieces = int64_t{1} << 28;

/// For each image of `data` that has an input, its index and the input's.
std::map<int64_t, int64_t> matches(const ImageSource& data, const ImageSource& input) {
  if (!data.names.empty() && !input.names.empty()) return matches_by_name(data, input);
  require(data.count == input.count,
          "images in an array pair by their order, but `data` has {} and `input` {}", data.count,
          input.count);
  std::map<int64_t, int64_t> found;
  for (int64_t i = 0; i < data.count; ++i) found[i] = i;
  return found;
}

/// Where the fewest pieces start that cover a side, but for a narrow rest.
std::vector<int64_t> piece_starts(int64_t length, int64_t piece, int64_t grid) {
  const int64_t gaps = std::max<int64_t>(length - 1 - (piece / 8), 0) / piece;
  std::vector<int64_t> starts = {0};
  for (int64_t i = 1; i <= gaps; ++i) starts.push_back((length - piece) * i / gaps / grid * grid);
  return starts;
}

}  // namespace

ImageSource paired(const ImageSource& data, const ImageSource& input,
                   const ImageDatasetOptions& options) {
  const int64_t factor = options.upscale;
  std::vector<int64_t> ours;
  std::vector<int64_t> theirs;
  for (const auto& [own, other] : matches(data, input)) {
    const io::ImageHeader& to = data.header(own);
    const io::ImageHeader& from = input.header(other);
    if (to.height != factor * from.height || to.width != factor * from.width) {
      fail("{} is {}x{} and its input {} is {}x{}, but {}", data.origin(own), to.width, to.height,
           input.origin(other), from.width, from.height,
           factor == 1 ? text("a pair must have one size, unless `upscale` is given")
                       : text("`upscale` is {}", factor));
    }
    ours.push_back(own);
    theirs.push_back(other);
  }
  require(!ours.empty(),
          "images pair by name, but `data` and `input` share none: they start with {} and {}",
          data.origin(0), input.origin(0));

  ImageSource pairs = selected(data, ours);
  pairs.skipped += name_unpaired(data, ours, spelled("input"), "image") + input.skipped;
  pairs.skipped += name_unpaired(input, theirs, spelled("data"), "image");
  const auto inputs = std::make_shared<ImageSource>(selected(input, theirs));
  inputs->read = [read = inputs->read, factor](int64_t index, int64_t /*enough_side*/) {
    return io::enlarged(read(index, 0), factor);
  };
  pairs.input = inputs;
  pairs.floats |= input.floats;
  pairs.fingerprint = [own = data.fingerprint, other = input.fingerprint] {
    return own() + "; inputs: " + other();
  };
  pairs.description.push_back(text("{} pairs, with inputs in {} from {}", pairs.count,
                                   io::channel_name(input.channels), io::escaped(options.input)));
  return pairs;
}

ImageSource in_pieces(const ImageSource& source, const ImageDatasetOptions& options) {
  const int64_t grid = options.upscale;
  ImageSize size = {options.height, options.width};
  if (options.height == 0) size = suitable_size(source);
  for (int64_t* side : {&size.first, &size.second}) *side = std::max(*side / grid * grid, grid);
  const auto fits = [&](const auto& image) { return ImageSize(image.height, image.width) == size; };
  if (std::ranges::all_of(source.headers, fits)) return source;

  std::vector<std::vector<ImageSize>> corners(source.count);
  int64_t all = 0;
  for (int64_t i = 0; i < source.count; ++i) {
    for (const int64_t top : piece_starts(source.header(i).height, size.first, grid)) {
      for (const int64_t left : piece_starts(source.header(i).width, size.second, grid)) {
        corners[i].emplace_back(top, left);
        ++all;
      }
    }
  }
  const int64_t room = std::max<int64_t>(most_pixels_in_pieces / size.first / size.second, 1);
  for (int64_t i = 0; std::vector<ImageSize> & own : corners) {
    std::erase_if(own, [&](const ImageSize&) { return Draw().below(all, i++) >= room; });
  }
  ImageSource pieces =
      cut_up(source, size, [&](int64_t index, const Array& /*pixels*/) { return corners[index]; });
  require(pieces.count > 0, "none of the {} images can be read", source.count);
  pieces.description.push_back(
      text("pairs are never scaled: cutting them into {} pieces of {}x{}{} (`width and height`)",
           pieces.count, size.second, size.first, all > room ? text(", chosen from {}", all) : ""));
  return pieces;
}

// People's small pictures were made in many ways, so the images take turns at the usual ones.
ImageSource with_coarse_input(ImageSource source, int64_t factor, bool pixel_art) {
  const auto input = std::make_shared<ImageSource>(source);
  input->read = [read = source.read, factor, pixel_art](int64_t index, int64_t /*enough_side*/) {
    const Array pixels = read(index, 0);
    const ImageSize small = {pixels.size(0) / factor, pixels.size(1) / factor};
    const int64_t way = index % (pixel_art ? 3 : 2);
    const io::Filter filter = way == 0 ? io::Filter::cubic : io::Filter::box;
    return io::enlarged(way == 2 ? on_canvas(pixels, factor, small)
                                 : io::resize_to_cover(pixels, small.first, small.second, filter),
                        factor);
  };
  source.input = input;
  source.description.push_back(text("each image's input is itself, {} times smaller", factor));
  return source;
}

}  // namespace tapegrad::train
