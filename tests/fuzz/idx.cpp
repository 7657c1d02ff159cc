#include "io/arrays/idx.h"

#include "harness.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  using namespace tapegrad;
  return fuzz::as_file(bytes, count,
                       [](const std::string& path) { fuzz::read_both_ways(*io::open_idx(path)); });
}
