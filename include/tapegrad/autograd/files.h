#pragma once

#include <map>
#include <string>

#include "tapegrad/autograd/tensor.h"

// The extension picks the format: .h5 or .hdf5, .safetensors, .npy, or for reading .npz. A file is
// replaced atomically, so a failed or killed write keeps the old one. Loaded tensors are on the
// CPU.

namespace tapegrad {

struct SaveOptions {
  /// Kept as safetensors' metadata or as HDF5's root attributes. npy has no place for it.
  std::map<std::string, std::string> metadata = {};
};

/// In HDF5, a "/" in a name makes a group. npy holds exactly one tensor, and drops its name.
void save(const std::string& path, const std::map<std::string, Tensor>& tensors,
          const SaveOptions& options = {});
/// Saves one tensor, under the name "tensor".
void save(const std::string& path, const Tensor& tensor);

/// Booleans become uint8 and other integers int64. The array of an npy file is named "tensor".
/// An entry of HDF5 or npz that cannot be read is left out, with a warning.
std::map<std::string, Tensor> load(const std::string& path);
/// The tensor of a file that holds exactly one.
Tensor load_tensor(const std::string& path);
std::map<std::string, std::string> load_metadata(const std::string& path);

}  // namespace tapegrad
