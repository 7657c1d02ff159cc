#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tapegrad::io {

/// Zeroed memory that a nameless file in the temporary folder backs, so that it may be larger than
/// the machine's. Nothing is left of it, however the process ends.
class SpillFile {
 public:
  explicit SpillFile(int64_t bytes);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  std::byte* data() const { return memory_.data(); }

 private:
  std::span<std::byte> memory_;
};

}  // namespace tapegrad::io
