#include "io/arrays/npy.h"

#include "harness.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  using namespace tapegrad;
  return fuzz::as_file(bytes, count, [](const std::string& path) {
    io::ArrayFile file;
    io::add_npy(file, "", io::ByteSource::of(std::make_shared<const io::InputFile>(path)));
    for (const auto& [name, array] : file.arrays) fuzz::read_both_ways(*array);
    for (const auto& [name, read] : file.texts) read();
  });
}
