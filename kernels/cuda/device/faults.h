#pragma once

namespace tapegrad::kernels::gpu {

/// Sets up the place where kernels note a bad index. It runs a kernel, and so shows that this GPU
/// can run ours.
void prepare_faults();

/// Throws for the first bad index that finished kernels have met since the last call.
void report_faults();

}  // namespace tapegrad::kernels::gpu
