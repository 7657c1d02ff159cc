#pragma once

// The C interface: the explicit kernels, sampling from a trained model, and playing an effect. It
// needs only C99.
//
// - Arrays are DLPack tensors on the CPU, of float32, float64, int64 or uint8, with any strides
//   that are not negative. They are used in place, and no pointer is kept after the call.
// - A `DLManagedTensor**` receives a result, in the memory order that suits the kernel: read its
//   strides, and call its deleter when done. Any result but the first may be null, if unwanted.
// - A backward writes into arrays of the caller's. It overwrites the gradient of an input, or adds
//   to it if `add` is set; it adds to that of a parameter; and it skips one that is null.
// - Every scalar is an int64_t, a double or a bool, so a binding needs no table of signatures.
// - Any thread may call any function, at any time.

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using): this is C.

/// After a call that was not OK, its results are null.
typedef enum { TAPEGRAD_OK, TAPEGRAD_ERROR, TAPEGRAD_CANCELLED } TapegradStatus;

/// Why the calling thread's latest call failed, or "" if it did not. The next call overwrites it.
const char* tapegrad_last_error(void);

/// How many threads the calling thread's calls use. 0 restores the default, which is all cores.
TapegradStatus tapegrad_set_num_threads(int64_t count);
/// Gives the freed blocks that wait for reuse back to the system.
TapegradStatus tapegrad_release_cached_memory(void);

// The resblock

/// What a resblock takes beside x (N, C_in, H, W), or the gradients of these:
///
///     h = conv3x3(silu(group_norm(x, gamma1, beta1)), weight1, bias1) + shift
///     h = group_norm(h, gamma2, beta2) * (1 + norm_scale) + norm_shift
///     y = conv3x3(dropout(silu(h)), weight2, bias2) + conv1x1(x, skip_weight, skip_bias)
///
/// The first six parameters are required. `shift`, `norm_scale` and `norm_shift` are (N, C_out),
/// (1, C_out) or (C_out). Without a skip weight, x itself is added.
typedef struct {
  const DLTensor *gamma1, *beta1, *weight1, *gamma2, *beta2, *weight2;
  const DLTensor *bias1, *bias2, *shift, *skip_weight, *skip_bias, *norm_scale, *norm_shift;
} TapegradResblockParameters;

typedef struct {
  int64_t groups;
  double eps;
  double dropout;
  /// Decides what is dropped. The backward needs the same one.
  uint64_t seed;
} TapegradResblockOptions;

/// What a forward can keep to spare the backward one convolution.
typedef struct TapegradResblockState TapegradResblockState;

/// `state` may be null, to keep nothing.
TapegradStatus tapegrad_resblock(const DLTensor* x, const TapegradResblockParameters* parameters,
                                 const TapegradResblockOptions* options, DLManagedTensor** y,
                                 TapegradResblockState** state);
/// Adds to each of `gradients`. Without `state`, it works from x alone.
TapegradStatus tapegrad_resblock_backward(const DLTensor* x,
                                          const TapegradResblockParameters* parameters,
                                          const TapegradResblockOptions* options,
                                          const TapegradResblockState* state, const DLTensor* dy,
                                          const DLTensor* dx, bool add,
                                          const TapegradResblockParameters* gradients);
void tapegrad_resblock_state_free(TapegradResblockState* state);

// Convolutions of x (N, C, ...) with one to three spatial dimensions

/// Each array has one entry for each spatial dimension, and the rest are ignored. Null options
/// stand for TAPEGRAD_CONV_DEFAULTS.
typedef struct {
  int64_t stride[3];
  int64_t padding[3];
  /// Must be 0 unless the convolution is transposed.
  int64_t output_padding[3];
  int64_t dilation[3];
  int64_t groups;
} TapegradConvOptions;

#define TAPEGRAD_CONV_DEFAULTS {{1, 1, 1}, {0, 0, 0}, {0, 0, 0}, {1, 1, 1}, 1}

/// The weight is (C_out, C_in / groups, ...), and the bias (C_out) or null.
TapegradStatus tapegrad_conv(const DLTensor* x, const DLTensor* weight, const DLTensor* bias,
                             const TapegradConvOptions* options, DLManagedTensor** y);
TapegradStatus tapegrad_conv_backward_input(const DLTensor* dy, const DLTensor* weight,
                                            const TapegradConvOptions* options, const DLTensor* dx,
                                            bool add);
TapegradStatus tapegrad_conv_backward_weight(const DLTensor* x, const DLTensor* dy,
                                             const TapegradConvOptions* options,
                                             const DLTensor* dweight);
/// It serves transposed convolutions too.
TapegradStatus tapegrad_conv_backward_bias(const DLTensor* dy, const DLTensor* dbias);

/// The weight is (C_in, C_out / groups, ...).
TapegradStatus tapegrad_conv_transpose(const DLTensor* x, const DLTensor* weight,
                                       const DLTensor* bias, const TapegradConvOptions* options,
                                       DLManagedTensor** y);
TapegradStatus tapegrad_conv_transpose_backward_input(const DLTensor* dy, const DLTensor* weight,
                                                      const TapegradConvOptions* options,
                                                      const DLTensor* dx, bool add);
TapegradStatus tapegrad_conv_transpose_backward_weight(const DLTensor* x, const DLTensor* dy,
                                                       const TapegradConvOptions* options,
                                                       const DLTensor* dweight);

// Batch norm of x (N, C, ...), whose other arrays are (C)

/// The weight and bias may be null. So may the running statistics in training, which otherwise
/// updates them in place. `mean` and `rstd`, the reciprocal deviation, are for the backward.
TapegradStatus tapegrad_batch_norm(const DLTensor* x, const DLTensor* weight, const DLTensor* bias,
                                   const DLTensor* running_mean, const DLTensor* running_var,
                                   bool training, double momentum, double eps, DLManagedTensor** y,
                                   DLManagedTensor** mean, DLManagedTensor** rstd);
TapegradStatus tapegrad_batch_norm_backward(const DLTensor* x, const DLTensor* weight,
                                            const DLTensor* mean, const DLTensor* rstd,
                                            bool training, const DLTensor* dy, const DLTensor* dx,
                                            bool add, const DLTensor* dweight,
                                            const DLTensor* dbias);

// Resampling and pooling of x (N, C, H, W), or (N, C, L) for resample1d

/// Samples lie at the centres of their cells. For nearest, a tie goes to the even index. Bicubic is
/// for interp2d alone.
enum { TAPEGRAD_NEAREST, TAPEGRAD_LINEAR, TAPEGRAD_BICUBIC };

TapegradStatus tapegrad_resample1d(const DLTensor* x, int64_t size, int64_t mode,
                                   DLManagedTensor** y);
TapegradStatus tapegrad_resample1d_backward(const DLTensor* dy, int64_t mode, const DLTensor* dx,
                                            bool add);

TapegradStatus tapegrad_interp2d(const DLTensor* x, int64_t height, int64_t width, int64_t mode,
                                 DLManagedTensor** y);
TapegradStatus tapegrad_interp2d_backward(const DLTensor* dy, int64_t mode, const DLTensor* dx,
                                          bool add);

TapegradStatus tapegrad_upsample_nearest_2x(const DLTensor* x, DLManagedTensor** y);
TapegradStatus tapegrad_upsample_nearest_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                     bool add);

TapegradStatus tapegrad_upsample_bilinear_2x(const DLTensor* x, DLManagedTensor** y);
TapegradStatus tapegrad_upsample_bilinear_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                      bool add);

TapegradStatus tapegrad_downsample_avg_2x(const DLTensor* x, DLManagedTensor** y);
TapegradStatus tapegrad_downsample_avg_2x_backward(const DLTensor* dy, const DLTensor* dx,
                                                   bool add);

TapegradStatus tapegrad_adaptive_avg_pool2d(const DLTensor* x, int64_t height, int64_t width,
                                            DLManagedTensor** y);
TapegradStatus tapegrad_adaptive_avg_pool2d_backward(const DLTensor* dy, const DLTensor* dx,
                                                     bool add);

/// Each is for the rows, then for the columns. The padding is at most half the kernel.
typedef struct {
  int64_t kernel[2];
  int64_t stride[2];
  int64_t padding[2];
} TapegradMaxPoolOptions;

/// An index is the int64 row * width + column of a window's first maximum.
TapegradStatus tapegrad_max_pool2d(const DLTensor* x, const TapegradMaxPoolOptions* options,
                                   DLManagedTensor** y, DLManagedTensor** indices);
/// An index outside its plane is an error.
TapegradStatus tapegrad_max_pool2d_backward(const DLTensor* dy, const DLTensor* indices,
                                            const TapegradMaxPoolOptions* options,
                                            const DLTensor* dx, bool add);

// Rearranging

enum { TAPEGRAD_PAD_CONSTANT, TAPEGRAD_PAD_REFLECT, TAPEGRAD_PAD_REPLICATE, TAPEGRAD_PAD_CIRCULAR };

/// The `count` amounts are a pair (before, after) for the last dimension, then for the one before
/// it, and so on. A negative amount crops.
TapegradStatus tapegrad_pad(const DLTensor* x, const int64_t* amounts, int64_t count, int64_t mode,
                            double value, DLManagedTensor** y);
TapegradStatus tapegrad_pad_backward(const DLTensor* dy, const int64_t* amounts, int64_t count,
                                     int64_t mode, const DLTensor* dx, bool add);

/// start:stop:step as in Python, with a positive step. y is a view, which needs x's memory to live.
TapegradStatus tapegrad_slice(const DLTensor* x, int64_t dim, int64_t start, int64_t stop,
                              int64_t step, DLManagedTensor** y);
TapegradStatus tapegrad_slice_backward(const DLTensor* dy, int64_t dim, int64_t start, int64_t stop,
                                       int64_t step, const DLTensor* dx, bool add);

/// (N, C, H, W) to its tiles (N H W / window^2, C, window, window), row by row.
TapegradStatus tapegrad_window_partition(const DLTensor* x, int64_t window, DLManagedTensor** y);
TapegradStatus tapegrad_window_partition_backward(const DLTensor* dy, int64_t window,
                                                  const DLTensor* dx, bool add);

/// Puts tiles back together into images.
TapegradStatus tapegrad_window_reverse(const DLTensor* x, int64_t height, int64_t width,
                                       DLManagedTensor** y);
TapegradStatus tapegrad_window_reverse_backward(const DLTensor* dy, const DLTensor* dx, bool add);

/// (N, C, H, W) to (N, 4 C, H / 2, W / 2). Channel c of corner k of a 2x2 block goes to channel
/// k C + c, or with `channel_major` to 4 c + k.
TapegradStatus tapegrad_spatial_merge_2x2(const DLTensor* x, bool channel_major,
                                          DLManagedTensor** y);
TapegradStatus tapegrad_spatial_merge_2x2_backward(const DLTensor* dy, bool channel_major,
                                                   const DLTensor* dx, bool add);

/// (x - mean) / deviation for x (N, C, ...). `count`, the length of both lists, is 1 or C.
TapegradStatus tapegrad_image_normalize(const DLTensor* x, const double* mean,
                                        const double* deviation, int64_t count,
                                        DLManagedTensor** y);
TapegradStatus tapegrad_image_normalize_backward(const DLTensor* dy, const double* deviation,
                                                 int64_t count, const DLTensor* dx, bool add);

/// uint8 (N, H, W, C) to float32 (N, C, H, W), as pixel * scale + bias.
TapegradStatus tapegrad_image_from_u8(const DLTensor* pixels, double scale, double bias,
                                      DLManagedTensor** y);

// Diffusion

/// Frequency i of h = dim / 2 is max_period^(-i / (h - freq_shift)). Null options stand for
/// {10000, 0, true}.
typedef struct {
  double max_period;
  double freq_shift;
  /// Whether the cosines come before the sines.
  bool flip_sin_to_cos;
} TapegradTimestepEmbeddingOptions;

/// (N) to (N, dim).
TapegradStatus tapegrad_timestep_embedding(const DLTensor* timesteps, int64_t dim,
                                           const TapegradTimestepEmbeddingOptions* options,
                                           DLManagedTensor** y);
TapegradStatus tapegrad_timestep_embedding_backward(const DLTensor* timesteps,
                                                    const TapegradTimestepEmbeddingOptions* options,
                                                    const DLTensor* dy, const DLTensor* dtimesteps,
                                                    bool add);

/// With x0 = (x - sqrt(1 - alpha) eps) / sqrt(alpha), y = sqrt(alpha_prev) x0 +
/// sqrt(1 - alpha_prev - sigma^2) eps. The caller adds sigma times fresh noise.
TapegradStatus tapegrad_ddim_step(const DLTensor* x, const DLTensor* eps, double alpha,
                                  double alpha_prev, double sigma, DLManagedTensor** y);
TapegradStatus tapegrad_ddim_step_backward(const DLTensor* dy, double alpha, double alpha_prev,
                                           double sigma, const DLTensor* dx, const DLTensor* deps,
                                           bool add);

/// y = x + (sigma_prev - sigma) eps.
TapegradStatus tapegrad_euler_step(const DLTensor* x, const DLTensor* eps, double sigma,
                                   double sigma_prev, DLManagedTensor** y);
TapegradStatus tapegrad_euler_step_backward(const DLTensor* dy, double sigma, double sigma_prev,
                                            const DLTensor* dx, const DLTensor* deps, bool add);

/// x0 = x - sigma eps, and y = c_x x + c_x0 x0 + c_x0_prev x0_prev.
TapegradStatus tapegrad_dpmpp_2m_step(const DLTensor* x, const DLTensor* eps,
                                      const DLTensor* x0_prev, double sigma, double c_x,
                                      double c_x0, double c_x0_prev, DLManagedTensor** y,
                                      DLManagedTensor** x0);
/// `dy` and `dx0` are the incoming gradients of the two results.
TapegradStatus tapegrad_dpmpp_2m_step_backward(const DLTensor* dy, const DLTensor* dx0,
                                               double sigma, double c_x, double c_x0,
                                               double c_x0_prev, const DLTensor* dx,
                                               const DLTensor* deps, const DLTensor* dx0_prev,
                                               bool add);

// Trained models

/// A model of the task "image" or "audio". Many threads may sample it at once.
typedef struct TapegradModel TapegradModel;

/// Reads a run, its checkpoint, either kind of export, or a diffusers pipeline folder. `device` is
/// where it computes: "cpu" (or null) or "cuda".
TapegradStatus tapegrad_model_load(const char* path, const char* device, TapegradModel** model);
void tapegrad_model_free(TapegradModel* model);

typedef struct {
  /// (channels, height, width) of an image, or of an audio model's spectrogram.
  int64_t shape[3];
  /// 0 for images.
  int64_t sample_rate;
  int64_t class_count;
  /// The names live as long as the model.
  const char* const* classes;
} TapegradModelInfo;

TapegradStatus tapegrad_model_info(const TapegradModel* model, TapegradModelInfo* info);

/// What is 0 or null follows the model's own settings.
typedef struct {
  /// At least 1, unless `noise` sets it.
  int64_t count;
  uint64_t seed;
  int64_t steps;
  /// "ddpm", "ddim", "euler", "heun" or "dpmpp-2m".
  const char* sampler;
  /// One class for all samples. Without it, a conditional model cycles through its classes.
  const char* label;
  const double* guidance;
  /// Unit normal noise (N, channels, height, width) to start from.
  const DLTensor* noise;
  /// Makes variations of this sample, which stray by `strength`, from 0 to 1. That has no default:
  /// 0 keeps the sample, and 0.6 is usual.
  const DLTensor* from;
  double strength;
  /// Called on the calling thread after each step. It returns false to cancel.
  bool (*progress)(int64_t done, int64_t total, void* context);
  void* context;
} TapegradSampleOptions;

/// float32 images (count, channels, height, width) in about [-1, 1], or clips (count, channels,
/// samples).
TapegradStatus tapegrad_model_sample(const TapegradModel* model,
                                     const TapegradSampleOptions* options,
                                     DLManagedTensor** samples);

// Effects

/// A captured pedal or amplifier, which plays one channel. One thread at a time may use it.
typedef struct TapegradEffect TapegradEffect;

/// Reads a run of the task "effect", its export, or a .nam file.
TapegradStatus tapegrad_effect_load(const char* path, TapegradEffect** effect);
void tapegrad_effect_free(TapegradEffect* effect);

// These suit an audio thread: they never allocate, lock or call the system, and so leave
// tapegrad_last_error as it is. They fail only on a null pointer or a negative count.

/// The rate that it is made for, or 0 for null.
int64_t tapegrad_effect_sample_rate(const TapegradEffect* effect);
/// Plays the next `count` samples, with the same bits for any size of block. `out` may be `in`.
TapegradStatus tapegrad_effect_process(TapegradEffect* effect, const float* in, float* out,
                                       int64_t count);
/// Forgets what it has played.
TapegradStatus tapegrad_effect_reset(TapegradEffect* effect);

// NOLINTEND(modernize-use-using)
#ifdef __cplusplus
}
#endif
