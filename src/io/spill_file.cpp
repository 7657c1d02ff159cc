#include "io/spill_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io {

SpillFile::SpillFile(int64_t bytes) {
  if (bytes == 0) return;
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  std::string path = folder / "tapegrad-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  // Without the reservation, a full disk would end the process at some later write.
  int error = descriptor < 0 ? errno : posix_fallocate(descriptor, 0, bytes);
  void* memory = nullptr;
  if (error == 0) memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) error = errno;
  if (descriptor >= 0) close(descriptor);
  require(error == 0, "{}: cannot hold {} MiB of decoded data: {}; set TMPDIR to another folder",
          escaped(folder.native()), bytes >> 20, std::strerror(error));
  memory_ = {static_cast<std::byte*>(memory), static_cast<size_t>(bytes)};
}

SpillFile::~SpillFile() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
}

}  // namespace tapegrad::io
