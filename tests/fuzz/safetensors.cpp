#include "io/arrays/safetensors.h"

#include "harness.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  using namespace tapegrad;
  return fuzz::as_file(bytes, count, [](const std::string& path) {
    for (const auto& [name, array] : io::open_safetensors(path).arrays)
      fuzz::read_both_ways(*array);
  });
}
