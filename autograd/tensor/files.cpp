#include "tapegrad/autograd/files.h"

#include "core/check.h"
#include "io/arrays/array_file.h"
#include "io/file.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

void pass_over_unreadable(const io::ArrayFile& file) {
  for (const auto& [name, entry] : file.unreadable) {
    require(!file.arrays.empty(), "{}", entry.reason);
    warn("skipping " + entry.reason);
  }
}

}  // namespace

void save(const std::string& path, const std::map<std::string, Tensor>& tensors,
          const SaveOptions& options) {
  io::Arrays arrays;
  for (const auto& [name, tensor] : tensors) {
    require(tensor.defined(), R"(save: "{}" is an undefined tensor)", io::escaped(name));
    arrays[name] = kernels::contiguous(kernels::to(tensor.array(), cpu));
  }
  io::write_array_file(path, arrays, options.metadata);
}

void save(const std::string& path, const Tensor& tensor) { save(path, {{io::unnamed, tensor}}); }

std::map<std::string, Tensor> load(const std::string& path) {
  const io::ArrayFile file = io::open_array_file(path);
  pass_over_unreadable(file);
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : io::read_all(path, file.arrays)) {
    tensors[name] = Tensor(array);
  }
  return tensors;
}

Tensor load_tensor(const std::string& path) {
  const io::ArrayFile file = io::open_array_file(path);
  // One that has a shape holds numbers, and may be the one that is meant.
  for (const auto& [name, entry] : file.unreadable)
    require(entry.shape.empty(), "{}", entry.reason);
  pass_over_unreadable(file);
  const io::StoredArrays& arrays = file.arrays;
  require(arrays.size() == 1, "load_tensor: expected one tensor, but {} holds {}; use load",
          io::escaped(path), arrays.size());
  return Tensor(arrays.begin()->second->read());
}

std::map<std::string, std::string> load_metadata(const std::string& path) {
  return io::open_array_file(path).metadata;
}

}  // namespace tapegrad
