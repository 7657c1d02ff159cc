#include <string>

#include "harness.h"
#include "io/audio/packed_tokens.h"
#include "io/checksum.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  using namespace tapegrad;
  const auto read = [](const std::string& path) { io::read_packed_tokens(path); };
  fuzz::as_file(bytes, count, read);
  // Again with a right checksum, which a fuzzer would not find.
  std::string sealed(reinterpret_cast<const char*>(bytes), count);
  io::Checksum checksum;
  checksum.add(sealed);
  for (unsigned i = 0; i < 4; ++i) {
    sealed += static_cast<char>(static_cast<uint64_t>(checksum.value()) >> (8 * i));
  }
  return fuzz::as_file(reinterpret_cast<const uint8_t*>(sealed.data()), sealed.size(), read);
}
