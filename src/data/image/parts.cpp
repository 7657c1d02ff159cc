// Sources that are made of some of another's images, or of parts of them.

#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "data/image/pixel_art.h"
#include "io/file.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::train {
namespace {

template <class T>
std::vector<T> picked(const std::vector<T>& all, const std::vector<int64_t>& indices) {
  std::vector<T> some;
  for (size_t i = 0; i < indices.size() && !all.empty(); ++i) some.push_back(all[indices[i]]);
  return some;
}

Array part_of(const Array& pixels, const ImageSize& corner, const ImageSize& size) {
  const Array inside = pixels.narrow(0, corner.first, std::min(size.first, pixels.size(0)))
                           .narrow(1, corner.second, std::min(size.second, pixels.size(1)));
  return on_canvas(kernels::contiguous(inside), 1, size);
}

/// The parts of each image, one after the other.
void hold(ImageSource& source, const std::vector<std::vector<Array>>& parts,
          const ImageSize& size) {
  const auto all = std::make_shared<std::vector<Array>>();
  for (const auto& some : parts) all->insert(all->end(), some.begin(), some.end());
  source.read = [all](int64_t index, int64_t /*enough_side*/) { return (*all)[index]; };
  source.files = false;
  for (io::ImageHeader& header : source.headers) std::tie(header.height, header.width) = size;
}

}  // namespace

ImageSource selected(const ImageSource& source, const std::vector<int64_t>& indices) {
  ImageSource some = source;
  some.count = std::ssize(indices);
  if (source.headers.size() > 1) some.headers = picked(source.headers, indices);
  some.labels.values = picked(source.labels.values, indices);
  some.captions = picked(source.captions, indices);
  some.names = picked(source.names, indices);
  some.read = [read = source.read, indices](int64_t i, int64_t side) {
    return read(indices[i], side);
  };
  some.origin = [origin = source.origin, indices](int64_t i) { return origin(indices[i]); };
  if (source.input) some.input = std::make_shared<ImageSource>(selected(*source.input, indices));
  return some;
}

ImageSource cut_up(const ImageSource& source, const ImageSize& size, const Cut& cut) {
  std::vector<std::vector<ImageSize>> corners(source.count);
  std::vector<std::vector<Array>> parts(source.count);
  std::vector<std::vector<Array>> input_parts(source.count);
  std::vector<std::string> faults(source.count);
  for_tasks(source.count, worthwhile_threads(source.count, 100'000), [&](int64_t i, int64_t) {
    Array pixels;
    Array input;
    try {
      pixels = source.read(i, 0);
      if (source.input) input = source.input->read(i, 0);
    } catch (const Error& error) {
      faults[i] = error.what();
      return;
    }
    corners[i] = cut(i, pixels);
    for (const ImageSize& corner : corners[i]) {
      parts[i].push_back(part_of(pixels, corner, size));
      if (input) input_parts[i].push_back(part_of(input, corner, size));
    }
  });

  std::erase(faults, "");
  for (const std::string& fault : faults) warn("skipping " + fault);
  std::vector<int64_t> wholes;
  std::vector<ImageSize> places;
  for (int64_t i = 0; i < source.count; ++i) {
    wholes.insert(wholes.end(), corners[i].size(), i);
    places.insert(places.end(), corners[i].begin(), corners[i].end());
  }
  ImageSource result = selected(source, wholes);
  result.skipped += std::ssize(faults);
  hold(result, parts, size);
  result.origin = [origin = result.origin, places](int64_t i) {
    return text("{} at {},{}", origin(i), places[i].second, places[i].first);
  };
  if (!source.input) return result;
  const auto input = std::make_shared<ImageSource>(*result.input);
  hold(*input, input_parts, size);
  result.input = input;
  return result;
}

}  // namespace tapegrad::train
