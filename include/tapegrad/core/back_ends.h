#pragma once

namespace tapegrad {

/// Whether the back end "cuda", "mpi" or "nccl" lies beside the library. It is not loaded, and so
/// may still not work.
bool is_built(const char* back_end);

}  // namespace tapegrad
