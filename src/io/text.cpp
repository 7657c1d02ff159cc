#include "io/text.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io {

std::string read_text(const std::string& path) {
  std::string bytes = read_file(path);
  size_t unread = 0;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    std::string wide = std::exchange(bytes, std::string(2 * bytes.size(), 0));
    char* from = wide.data();
    char* to = bytes.data();
    size_t room = bytes.size();
    unread = wide.size();
    const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"),
                                                            iconv_close);
    iconv(converter.get(), &from, &unread, &to, &room);
    bytes.resize(bytes.size() - room);
  }
  require(unread == 0 && bytes.find('\0') == std::string::npos,
          "{}: is not text in UTF-8; save it as that", escaped(path));
  return bytes;
}

void require_utf8(std::string_view value, const std::string& origin) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(value.data());
  if (utf8proc_decompose(bytes, std::ssize(value), nullptr, 0, {}) >= 0) return;
  fail(R"({}: "{}" is not text in UTF-8; save it as that)", origin, escaped(value.substr(0, 200)));
}

std::string folded(const std::string& text) {
  const std::unique_ptr<uint8_t, void (*)(void*)> result(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace tapegrad::io
