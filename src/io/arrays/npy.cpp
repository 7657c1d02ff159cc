#include "io/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/check.h"

namespace tapegrad::io {
namespace {

using Kind = Element::Kind;

constexpr std::string_view magic = "\x93NUMPY";
constexpr int64_t max_npy_header = int64_t{1} << 20;

struct NpyHeader {
  /// As in "<f4".
  std::string type = {};
  /// Without its element.
  RawLayout layout = {};

  /// The type without its byte order.
  std::string_view code() const {
    return std::string_view(type).substr(std::min(type.find_first_not_of("<>|="), type.size()));
  }
};

/// Reads the header, a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape':
/// (2,)}.
class HeaderParser {
 public:
  HeaderParser(std::string_view name, std::string_view header) : name_(name), rest_(header) {}

  NpyHeader parse() {
    NpyHeader header;
    RawLayout& layout = header.layout;
    bool has_type = false;
    bool has_shape = false;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        require(!take("["), "{}: holds records, but only plain numbers can be read", name_);
        header.type = quoted();
        has_type = true;
      } else if (key == "shape") {
        layout.shape = shape();
        has_shape = true;
      } else {
        if (key != "fortran_order") reject("descr, fortran_order or shape");
        layout.column_major = take("True");
        if (!layout.column_major) expect("False");
      }
      take(",");
    }
    if (!has_type || !has_shape) reject("both descr and shape");
    return header;
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail(R"({}: has a damaged npy header: expected {} before "{}")", name_, expected,
         escaped(rest_.substr(0, 20)));
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject(token);
  }

  std::string_view quoted() {
    const bool single = take("'");
    if (!single) expect("\"");
    const size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) reject("a closing quote");
    const std::string_view value = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return value;
  }

  Shape shape() {
    Shape sizes;
    expect("(");
    while (!take(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) reject("a size");
      rest_.remove_prefix(end - rest_.data());
      require(sizes.size() < max_rank, "{}: has more than {} dimensions", name_, max_rank);
      sizes.push_back(size);
      take("L");  // Python 2 marked long integers.
      take(",");
    }
    return sizes;
  }

  std::string_view name_;
  std::string_view rest_;
};

NpyHeader read_npy_header(const ByteSource& source) {
  const std::string start = source.part(0, std::min<int64_t>(source.size, 8));
  require(!start.starts_with("PK"), "{}: is an npz archive, so its name must end in .npz",
          source.name);
  require(start.size() == 8 && start.starts_with(magic), "{}: is not an npy file", source.name);
  const int version = static_cast<uint8_t>(start[6]);
  require(version >= 1 && version <= 3, "{}: has npy version {}, but only 1 to 3 can be read",
          source.name, version);

  const int64_t length_bytes = version == 1 ? 2 : 4;
  const auto length = static_cast<int64_t>(from_bytes(source.part(8, length_bytes)));
  require(length <= max_npy_header, "{}: has a header of {} bytes, but the limit is {}",
          source.name, length, max_npy_header);
  NpyHeader header = HeaderParser(source.name, source.part(8 + length_bytes, length)).parse();
  header.layout.offset = 8 + length_bytes + length;
  return header;
}

std::shared_ptr<const StoredArray> npy_numbers(const ByteSource& source, NpyHeader header) {
  const std::string_view code = header.code();
  constexpr std::array known = {"f2", "f4", "f8", "i1", "i2", "i4",
                                "i8", "u1", "u2", "u4", "u8", "b1"};
  require(std::ranges::count(known, code) > 0,
          "{}: holds type '{}'{}, but only floats, integers and booleans can be read", source.name,
          escaped(header.type.substr(0, 20)),
          code.starts_with('O') ? " (pickled Python objects)" : "");
  const Kind integer = code[0] == 'i' ? Kind::signed_integer : Kind::unsigned_integer;
  header.layout.element = {.kind = code[0] == 'f' ? Kind::floating : integer,
                           .bytes = code[1] - '0',
                           .big_endian = header.type.starts_with('>')};
  return raw_array(source, header.layout);
}

void append_utf8(std::string& text, uint32_t code) {
  const int more = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>((more > 0 ? 0xFF80U >> more : 0) | (code >> (6 * more)));
  for (int left = more - 1; left >= 0; --left) {
    text += static_cast<char>(0x80U | ((code >> (6 * left)) & 0x3FU));
  }
}

/// Strings have one length, and are padded with zeros. Type S has bytes, and U has UTF-32.
std::vector<std::string> npy_strings(const ByteSource& source, const NpyHeader& header) {
  const std::string_view code = header.code();
  int64_t length = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), length);
  require(length > 0, "{}: holds strings without a length", source.name);
  const int64_t count = checked_bytes(source.name, header.layout.shape, 1);
  const int64_t unit = code[0] == 'U' ? 4 : 1;
  const std::string padded =
      source.part(header.layout.offset, checked_bytes(source.name, {count, length}, unit));
  require_memory(source.name, count * int64_t{sizeof(std::string)});
  std::vector<std::string> strings(count);
  for (int64_t i = 0; i < count * length; ++i) {
    const auto letter = static_cast<uint32_t>(
        from_bytes(std::string_view(padded).substr(i * unit, unit), header.type.starts_with('>')));
    if (letter != 0 && unit == 1) strings[i / length] += padded[i];
    if (letter != 0 && unit == 4) append_utf8(strings[i / length], letter);
  }
  return strings;
}

}  // namespace

std::shared_ptr<const StoredArray> open_npy(const std::string& path) {
  const ByteSource source = ByteSource::of(std::make_shared<const InputFile>(path));
  return npy_numbers(source, read_npy_header(source));
}

void add_npy(ArrayFile& file, const std::string& key, const ByteSource& source) {
  const NpyHeader header = read_npy_header(source);
  if (header.code().starts_with('U') || header.code().starts_with('S')) {
    file.texts[key] = [=] { return npy_strings(source, header); };
  } else {
    file.arrays.emplace(key, npy_numbers(source, header));
  }
}

void write_npy(const std::string& path, const Array& array) {
  const std::string_view bytes = bytes_of(escaped(path), array);
  require(array.dtype() != bfloat16,
          "{}: npy has no bfloat16; convert to float32, or use safetensors or HDF5", escaped(path));
  const char* integer = array.dtype() == int64 ? "<i" : "|u";
  std::string shape = to_string(array.shape());
  if (array.dim() == 1) shape.insert(shape.size() - 1, ",");
  std::string header =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
           is_floating(array.dtype()) ? "<f" : integer, size_of(array.dtype()), shape);
  // The data starts at a multiple of 64 bytes.
  constexpr size_t preamble = 10;
  header.append(63 - ((preamble + header.size()) % 64), ' ').append("\n");

  AtomicFile file(path);
  file.write(std::string(magic) + to_bytes(1, 2) + to_bytes(header.size(), 2) + header);
  file.write(bytes);
  file.commit();
}

}  // namespace tapegrad::io
