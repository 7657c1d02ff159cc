#pragma once

// Everything that a program needs. Explicit kernels have their own headers in kernels/.

#ifndef __cplusplus
#include "tapegrad/capi/tapegrad.h"
#else

#include "tapegrad/core/back_ends.h"
#include "tapegrad/core/error.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/core/memory.h"
#include "tapegrad/core/random.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/io/file_info.h"
#include "tapegrad/io/json.h"
#include "tapegrad/io/paths.h"
#include "tapegrad/kernels/dispatch.h"

#include "tapegrad/autograd/autocast.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/detect_nan.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/onnx.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/profile.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/autograd/tensor.h"

#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/data/data_files.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/data/loader.h"
#include "tapegrad/train/apply.h"
#include "tapegrad/train/diffusion_task.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/outputs.h"
#include "tapegrad/train/processes.h"
#include "tapegrad/train/reconstruct.h"

#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "tapegrad/nn/audio/effect.h"
#include "tapegrad/nn/audio/losses.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/diffusion/pixels.h"
#include "tapegrad/nn/diffusion/tags.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/nn/models/dit.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "tapegrad/nn/models/unet2d.h"

#include "tapegrad/optim/clip.h"
#include "tapegrad/optim/lr_schedule.h"
#include "tapegrad/optim/optimizer.h"

#endif
