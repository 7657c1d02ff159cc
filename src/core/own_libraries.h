#pragma once

// What is slow to load or optional is in libraries in the folder of libtapegrad.so: "cuda",
// "ffmpeg", "mpi", "nccl", "onnx" and "tiff".

namespace tapegrad {

/// Loads a back end for good and returns its handle, or throws an Error that says why it cannot.
/// `needs` is what CMake must find to build it.
void* load_back_end(const char* back_end, const char* needs);

}  // namespace tapegrad
