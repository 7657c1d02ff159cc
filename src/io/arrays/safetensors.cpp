#include "io/arrays/safetensors.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/check.h"
#include "io/arrays/raw_array.h"
#include "tapegrad/io/json.h"

namespace tapegrad::io {
namespace {

using Kind = Element::Kind;
using Range = std::pair<int64_t, int64_t>;

constexpr uint64_t max_safetensors_header = 100'000'000;
constexpr int length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";

constexpr std::array<std::pair<std::string_view, Element>, 13> elements = {{
    {"F64", {.kind = Kind::floating, .bytes = 8}},
    {"F32", {.kind = Kind::floating, .bytes = 4}},
    {"F16", {.kind = Kind::floating, .bytes = 2}},
    {"BF16", {.kind = Kind::brain_floating, .bytes = 2}},
    {"I64", {.kind = Kind::signed_integer, .bytes = 8}},
    {"I32", {.kind = Kind::signed_integer, .bytes = 4}},
    {"I16", {.kind = Kind::signed_integer, .bytes = 2}},
    {"I8", {.kind = Kind::signed_integer, .bytes = 1}},
    {"U64", {.kind = Kind::unsigned_integer, .bytes = 8}},
    {"U32", {.kind = Kind::unsigned_integer, .bytes = 4}},
    {"U16", {.kind = Kind::unsigned_integer, .bytes = 2}},
    {"U8", {.kind = Kind::unsigned_integer, .bytes = 1}},
    {"BOOL", {.kind = Kind::unsigned_integer, .bytes = 1}},
}};

Element element_for(const Json& type) {
  for (const auto& [name, element] : elements) {
    if (type.as<std::string>() == name) return element;
  }
  type.reject("one of F64, F32, F16, BF16, I8 to I64, U8 to U64, and BOOL");
}

std::string_view name_of(Dtype dtype) {
  return std::ranges::find(elements, Element::of(dtype), [](auto& e) { return e.second; })->first;
}

Shape shape_for(const Json& sizes) {
  const auto values = sizes.as<std::vector<int64_t>>();
  if (values.size() > max_rank) sizes.reject(text("a list of at most {} sizes", max_rank));
  return values;
}

Range range_for(const Json& offsets, int64_t tensor_bytes, int64_t data_bytes) {
  const auto ends = offsets.as<std::vector<int64_t>>();
  if (ends.size() != 2 || ends[0] < 0 || ends[1] < ends[0] || ends[1] - ends[0] != tensor_bytes) {
    offsets.reject(text("two offsets that are {} bytes apart", tensor_bytes));
  }
  if (ends[1] > data_bytes) {
    offsets.reject(text("within the {} bytes of data (is the file truncated?)", data_bytes));
  }
  return {ends[0], ends[1]};
}

void require_exact_cover(const std::string& name, std::vector<Range> ranges, int64_t data_bytes) {
  ranges.emplace_back(data_bytes, data_bytes);
  std::ranges::sort(ranges);
  int64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    require(begin == covered, "{}: is damaged: its tensors {} at byte {} of the data", name,
            begin < covered ? "overlap" : "leave a gap", std::min(begin, covered));
    covered = end;
  }
}

/// A JSON string that reads back as the same bytes.
std::string quoted(const std::string& path, const std::string& words) {
  std::string result = Json(words).dump();
  require(Json::parse(result, path).as<std::string>() == words,
          R"({}: safetensors holds only UTF-8 text, but got "{}")", escaped(path), escaped(words));
  return result;
}

}  // namespace

ArrayFile open_safetensors(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string start = file->head(length_bytes + 1);
  require(!start.starts_with("version h"),
          "{}: is a Git LFS pointer, not the weights; fetch them with `git lfs pull`",
          file->name());
  require(start.size() > length_bytes && start.back() == '{', "{}: is not a safetensors file",
          file->name());
  const uint64_t length = from_bytes(start.substr(0, length_bytes));
  require(length <= max_safetensors_header, "{}: has a header of {} bytes, but the limit is {}",
          file->name(), length, max_safetensors_header);
  const Json header = Json::parse(file->read(length_bytes, static_cast<int64_t>(length)), path);
  const int64_t data_start = length_bytes + static_cast<int64_t>(length);
  const int64_t data_bytes = file->size() - data_start;

  ArrayFile result;
  std::vector<Range> ranges;
  for (const auto& [name, entry] : header.members()) {
    if (name != metadata_key) {
      RawLayout layout{.shape = shape_for(entry["shape"]), .element = element_for(entry["dtype"])};
      const int64_t bytes = checked_bytes(file->name(), layout.shape, layout.element.bytes);
      ranges.push_back(range_for(entry["data_offsets"], bytes, data_bytes));
      layout.offset = data_start + ranges.back().first;
      result.arrays[name] = raw_array(file, layout);
    } else if (!entry.is_null()) {
      for (const auto& [key, value] : entry.members())
        result.metadata[key] = value.as<std::string>();
    }
  }
  require_exact_cover(file->name(), std::move(ranges), data_bytes);
  return result;
}

void write_safetensors(const std::string& path, const Arrays& arrays, const Metadata& metadata) {
  require(!arrays.contains(std::string(metadata_key)), "{}: no tensor can be named {}",
          escaped(path), metadata_key);
  std::string header = "{";
  const auto add = [&](std::string& object, const std::string& key, const std::string& value) {
    object += text("{}{}:{}", object.size() > 1 ? "," : "", quoted(path, key), value);
  };
  std::string notes = "{";
  for (const auto& [key, value] : metadata) add(notes, key, quoted(path, value));
  if (!metadata.empty()) add(header, std::string(metadata_key), notes + "}");

  // With the widest elements first, each is aligned for readers that map the file.
  std::vector<std::string_view> blocks;
  size_t offset = 0;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, array] : arrays) {
      if (size_of(array.dtype()) != width) continue;
      blocks.push_back(bytes_of(escaped(path), array));
      const Json shape = std::vector<int64_t>(array.shape().begin(), array.shape().end());
      add(header, name,
          text(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name_of(array.dtype()),
               shape.dump(), offset, offset + blocks.back().size()));
      offset += blocks.back().size();
    }
  }
  header += '}';
  header.append((8 - (header.size() % 8)) % 8, ' ');
  require(header.size() <= max_safetensors_header,
          "{}: needs a header of {} bytes, but the limit is {}", escaped(path), header.size(),
          max_safetensors_header);

  AtomicFile file(path);
  file.write(to_bytes(header.size(), length_bytes) + header);
  for (const std::string_view block : blocks) file.write(block);
  file.commit();
}

}  // namespace tapegrad::io
