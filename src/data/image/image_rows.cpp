#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/half.h"
#include "data/image/image_source.h"
#include "io/checksum.h"
#include "io/file.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::train {
namespace {

using Range = std::pair<double, double>;
using ReadRows = std::function<Array(int64_t first, int64_t count)>;

constexpr Range byte_range = {0, 255};
constexpr int64_t fully_read_bytes = int64_t{1} << 30;

bool could_be_channels(int64_t size) { return size <= 4; }

/// Whether the channels come before the rows and columns. A shape of three has none.
bool channels_first(const std::string& name, const Shape& shape, AxisOrder layout) {
  require((shape.size() == 3 || shape.size() == 4) && shape.numel() > 0,
          "{}: expected images as (N, H, W), (N, H, W, C) or (N, C, H, W), but the shape is {}",
          name, shape);
  if (shape.size() == 3) {
    require(
        layout != AxisOrder::automatic || !could_be_channels(shape[2]),
        "{}: shape {} is ambiguous: it may be one picture rather than grey images (N, H, W); if "
        "it is the latter, set `layout` to nhwc",
        name, shape);
    return false;
  }
  if (layout == AxisOrder::automatic) {
    require(!could_be_channels(shape[1]) || !could_be_channels(shape[3]),
            "{}: the layout of shape {} is ambiguous; set `layout` to nchw or nhwc", name, shape);
    layout = could_be_channels(shape[1]) ? AxisOrder::nchw : AxisOrder::nhwc;
  }
  const bool first = layout == AxisOrder::nchw;
  require(could_be_channels(shape[first ? 1 : 3]),
          "{}: images have 1 to 4 channels, but shape {} has {} if `layout` is {}", name, shape,
          shape[first ? 1 : 3], first ? "nchw" : "nhwc");
  return first;
}

Array as_pixels(const Array& row, bool channels_first) {
  if (row.dim() == 2) return row.unsqueeze(2);
  return channels_first ? row.permute({1, 2, 0}) : row;
}

struct Summary {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
  io::Checksum checksum = {};

  void add(const std::string& name, const Array& rows) {
    checksum.add(io::bytes_of(name, rows));
    with_type(rows.dtype(), [&]<class T>() {
      const T* values = rows.data<T>();
      T least = values[0];
      T most = values[0];
      bool numbers = true;
      for (int64_t i = 0, count = rows.numel(); i < count; ++i) {
        least = std::min(least, values[i]);
        most = std::max(most, values[i]);
        numbers &= !std::isnan(static_cast<double>(values[i]));
      }
      low = std::min(low, static_cast<double>(least));
      high = std::max(high, static_cast<double>(most));
      require(numbers && std::isfinite(high - low), "{}: holds NaN or infinity", name);
    });
  }
};

/// Looks at all of an array, or at evenly spaced rows of a large one. Which it is depends on the
/// data alone, so that a resumed run comes to the same result.
Summary summarise(const ImageArray& images, const ReadRows& rows) {
  constexpr int64_t block_bytes = int64_t{32} << 20;
  constexpr int64_t sampled_rows = 256;
  const int64_t count = images.array->shape()[0];
  const int64_t bytes = images.array->bytes();
  const bool all = bytes <= fully_read_bytes;
  const int64_t block = all ? (block_bytes / (bytes / count)) + 1 : 1;
  Summary summary;
  for (int64_t first = 0; first < count; first += all ? block : (count / sampled_rows) + 1) {
    summary.add(images.name, rows(first, std::min(block, count - first)));
  }
  summary.checksum.add(images.labels.values);
  return summary;
}

Range infer_range(const std::string& name, Dtype dtype, const Summary& seen) {
  if (dtype == uint8) {
    if (seen.high == 1) {
      warn(text("{}: holds only 0 and 1, which is all but black; if 1 is white, set `range` to 0,1",
                name));
    }
    return byte_range;
  }
  // Resampling and rounding leave values a little outside of their range.
  constexpr double slack = 0.02;
  if (seen.low >= -slack && seen.high <= 1 + slack) return {0, 1};
  if (seen.low >= -1 - slack && seen.low < -0.25 && seen.high <= 1 + slack) return {-1, 1};
  if (seen.low >= 0 && seen.high >= 128 && seen.high <= 255) return byte_range;
  fail(
      "{}: the range is ambiguous: its values go from {:.6g} to {:.6g}, which is none of 0 to 1, "
      "-1 to 1 and 0 to 255; set `range` to the values of black and white, as in 0,4095",
      name, seen.low, seen.high);
}

Array to_unit_range(const std::string& name, const Array& pixels, Range range) {
  Array result = Array::empty(pixels.shape());
  kernels::copy(pixels, result);
  std::for_each_n(result.data<float>(), result.numel(), [&](float& x) {
    require(std::isfinite(x), "{}: holds NaN or infinity", name);
    x = static_cast<float>(std::clamp((x - range.first) / (range.second - range.first), 0.0, 1.0));
  });
  return result;
}

ReadRows rows_of(const std::shared_ptr<const io::StoredArray>& stored, bool streamed) {
  if (streamed)
    return [stored](int64_t first, int64_t count) { return stored->read_rows(first, count); };
  return
      [all = stored->read()](int64_t first, int64_t count) { return all.narrow(0, first, count); };
}

}  // namespace

ImageSource image_rows(const ImageArray& images, const ImageDatasetOptions& options) {
  const Shape shape = images.array->shape();
  const Dtype dtype = images.array->dtype();
  const bool planar = channels_first(images.name, shape, options.array.layout);
  const io::ImageHeader header{.height = shape[planar ? 2 : 1],
                               .width = shape[planar ? 3 : 2],
                               .channels = shape.size() == 3 ? 1 : shape[planar ? 1 : 3]};
  require(header.height * header.width <= io::max_image_pixels,
          "{}: has images of {}x{}, but the limit is {} pixels", images.name, header.width,
          header.height, io::max_image_pixels);

  const bool streamed = images.array->bytes() > memory_budget(options);
  const ReadRows rows = rows_of(images.array, streamed);
  const Summary summary = summarise(images, rows);
  const Range range =
      options.array.range ? *options.array.range : infer_range(images.name, dtype, summary);
  require(std::isfinite(range.second - range.first) && range.first != range.second,
          "`range` takes two different numbers, but got {},{}", range.first, range.second);
  const bool floats = dtype != uint8 || range != byte_range;

  ImageSource source{.count = shape[0],
                     .headers = {header},
                     .channels = header.channels,
                     .labels = images.labels,
                     .floats = floats};
  source.read = [=, name = images.name](int64_t index, int64_t /*enough_side*/) {
    const Array pixels = as_pixels(rows(index, 1).select(0, 0), planar);
    return floats ? to_unit_range(name, pixels, range) : kernels::contiguous(pixels);
  };
  source.origin = [name = images.name](int64_t index) {
    return text("image {} of {}", index, name);
  };
  source.fingerprint = [=, path = images.path, bytes = images.array->bytes()] {
    const std::string summarised = text("{} {} from {:g} to {:g} with checksum {:08x}", dtype,
                                        shape, range.first, range.second, summary.checksum.value());
    return bytes <= fully_read_bytes
               ? summarised
               : text("{}, contents {:08x}", summarised, io::checksum_of(io::InputFile(path)));
  };
  const char* order = planar ? "NCHW" : "NHWC";
  source.description = {text("{} image{} in {}{}", shape[0], shape[0] == 1 ? "" : "s", images.name,
                             streamed ? ", streamed from the file" : ""),
                        text("reading {} {} as {}, with black at {:g} and white at {:g}", dtype,
                             shape, shape.size() == 3 ? "NHW" : order, range.first, range.second)};
  return source;
}

}  // namespace tapegrad::train
