/* larmor's C interface, which docs/c.md describes. cbindgen writes this file. */

#ifndef LARMOR_H
#define LARMOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * What a call returns if it succeeds.
 */
#define LARMOR_OK 0

/**
 * An argument, or the data, cannot be right.
 */
#define LARMOR_INVALID 1

/**
 * The work does not fit the device.
 */
#define LARMOR_OUT_OF_MEMORY 2

/**
 * The device is not there, or lacks what is needed.
 */
#define LARMOR_UNAVAILABLE 3

/**
 * A driver or a solver failed, or the library has a bug.
 */
#define LARMOR_FAILED 4

/**
 * A call's arrays are on the host. It ignores its `stream`, and returns when it is done.
 */
#define LARMOR_HOST 0

/**
 * They are on its CUDA device. Its work runs in the order of its `stream`, a `cudaStream_t` or null.
 */
#define LARMOR_CUDA 1

/**
 * A planned transform. Threads may share it, and their calls take turns.
 */
typedef struct larmor_plan larmor_plan;

/**
 * Start from zeros, which are the defaults, and set at least `axes`, `shape` and `units`.
 */
typedef struct larmor_settings {
  /**
   * 1, 2 or 3.
   */
  size_t axes;
  /**
   * The first `axes` are an image's lengths, with the fastest axis last.
   */
  size_t shape[3];
  /**
   * The images in one transform, or the coils of a reconstruction. By default 1.
   */
  size_t batch;
  /**
   * Of the points: "radians", "cycles-per-pixel" or "cycles-per-fov".
   */
  const char *units;
  /**
   * "cpu", "cuda", "cuda:N", "opencl" or "opencl:N". By default the best.
   */
  const char *device;
  /**
   * A transform's relative error. By default 1e-4 for `float` and 1e-9 for `double`.
   */
  double tolerance;
  /**
   * Whether all arrays hold `double`, and not `float`.
   */
  bool is_double;
  /**
   * Whether every run gives the same bits.
   */
  bool reproducible;
} larmor_settings;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Why this thread's last call failed, in UTF-8, or "" if it did not. The text lasts until its next call.
 */
const char *larmor_last_error(void);

/**
 * Opens the device and makes a plan, whose other settings are checked when it gets points. On failure `*plan` is null.
 *
 * # Safety
 * In every call, a pointer that is not null must point to what its description says.
 */
int32_t larmor_plan_create(const struct larmor_settings *settings,
                           struct larmor_plan **plan);

/**
 * Frees a plan. Null does nothing.
 *
 * # Safety
 * No other call may use the plan, now or later.
 */
void larmor_plan_destroy(struct larmor_plan *plan);

/**
 * Gives a plan `[count][axes]` real coordinates, which it copies, and sets its weights to 1.
 * The first call chooses the grid and loads the kernels, so give that one typical points.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_set_points(struct larmor_plan *plan,
                          size_t count,
                          const void *points,
                          int32_t memory,
                          void *stream);

/**
 * Copies the W of `larmor_normal`: a finite real weight for each sample, or null for 1.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_set_weights(struct larmor_plan *plan,
                           const void *weights,
                           int32_t memory,
                           void *stream);

/**
 * From `[batch][shape...]` complex images to `[batch][count]` complex samples, with the sign -1.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_forward(struct larmor_plan *plan,
                       const void *images,
                       void *samples,
                       int32_t memory,
                       void *stream);

/**
 * The adjoint of `larmor_forward`, with no weights and no scaling.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_adjoint(struct larmor_plan *plan,
                       const void *samples,
                       void *images,
                       int32_t memory,
                       void *stream);

/**
 * The forward transform, the weights and the adjoint in one step. The first call after new points or weights plans it.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_normal(struct larmor_plan *plan,
                      const void *images,
                      void *result,
                      int32_t memory,
                      void *stream);

/**
 * One `[shape...]` complex image from `[batch][count]` complex samples of as many coils, at `[count][axes]` points.
 * It finds the weights, the coil maps, the penalty and its own tolerance. `method` is a name such as "sense" or "tv", or null for the default.
 *
 * # Safety
 * See `larmor_plan_create`.
 */
int32_t larmor_reconstruct(const struct larmor_settings *settings,
                           const char *method,
                           size_t count,
                           const void *points,
                           const void *samples,
                           void *image,
                           int32_t memory,
                           void *stream);

/**
 * What this thread's last `larmor_reconstruct` chose, and any warnings, as lines of UTF-8. The text lasts until the next.
 */
const char *larmor_last_notes(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LARMOR_H */
