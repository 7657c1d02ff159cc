#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tapegrad::io {

class InputFile;

/// A running CRC-32.
class Checksum {
 public:
  void add(std::string_view bytes);
  void add(const std::vector<int64_t>& numbers);

  int64_t value() const { return static_cast<int64_t>(value_); }

 private:
  uint64_t value_ = 0;
};

/// Of all of a file. The holes of a sparse one take no time, and a full copy gives the same.
int64_t checksum_of(const InputFile& file);

}  // namespace tapegrad::io
