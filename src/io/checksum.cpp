#include "io/checksum.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>

#include "io/file.h"

namespace tapegrad::io {

void Checksum::add(std::string_view bytes) {
  // zlib starts afresh when it is given no memory.
  if (bytes.empty()) return;
  value_ = crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void Checksum::add(const std::vector<int64_t>& numbers) {
  add(std::string_view(reinterpret_cast<const char*>(numbers.data()),
                       numbers.size() * sizeof(int64_t)));
}

int64_t checksum_of(const InputFile& file) {
  constexpr int64_t block = 1 << 20;
  Checksum checksum;
  for (int64_t at = 0; at < file.size(); at += block) {
    const int64_t data = lseek(file.descriptor(), at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    at = std::max(at, data / block * block);
    const std::string bytes = file.read(at, std::min(block, file.size() - at));
    if (bytes.find_first_not_of('\0') == std::string::npos) continue;
    checksum.add(std::vector{at});
    checksum.add(bytes);
  }
  return checksum.value();
}

}  // namespace tapegrad::io
