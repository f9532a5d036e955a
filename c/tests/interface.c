/* Tests the C interface against direct sums. Built as CUDA with -DON_CUDA, it keeps its arrays on the GPU. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "larmor.h"

#ifdef IN_DOUBLE
typedef double real;
#define TOLERANCE 1e-9
#else
typedef float real;
#define TOLERANCE 1e-4
#endif

typedef struct { real re, im; } cplx;

enum { ROWS = 12, COLUMNS = 10, PIXELS = ROWS * COLUMNS, COILS = 2, SPOKES = 21, READOUT = 24, COUNT = SPOKES * READOUT };

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s; %s\n", __LINE__, #condition, larmor_last_error()), exit(1)
#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(larmor_last_error(), words))

#ifdef ON_CUDA
static cudaStream_t stream;
#define WHERE LARMOR_CUDA, stream
static void *allocate(size_t bytes) { void *memory; CHECK(!cudaMalloc(&memory, bytes)); return memory; }
static void copy(void *to, const void *from, size_t bytes) {
    CHECK(!cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream) && !cudaStreamSynchronize(stream));
}
#define release cudaFree
#else
#define WHERE LARMOR_HOST, NULL
#define allocate malloc
#define copy memcpy
#define release free
#endif

static real points[COUNT][2], weights[COUNT];
static cplx images[COILS][PIXELS], samples[COILS][COUNT], sums[COILS][PIXELS], actual[COILS * COUNT];

/* With the sign -1 it makes `samples` of `images`, and with +1 `sums` of `samples` times any weights. */
static void direct_sum(int sign, const real *factors) {
    for (int coil = 0; coil < COILS; coil++)
        for (int to = 0; to < (sign < 0 ? COUNT : PIXELS); to++) {
            double re = 0, im = 0;
            for (int from = 0; from < (sign < 0 ? PIXELS : COUNT); from++) {
                int sample = sign < 0 ? to : from, pixel = sign < 0 ? from : to;
                double angle = sign * ((double)points[sample][0] * (pixel / COLUMNS - ROWS / 2) +
                                       (double)points[sample][1] * (pixel % COLUMNS - COLUMNS / 2));
                cplx value = sign < 0 ? images[coil][from] : samples[coil][from];
                double factor = factors ? factors[sample] : 1;
                re += factor * (value.re * cos(angle) - value.im * sin(angle));
                im += factor * (value.re * sin(angle) + value.im * cos(angle));
            }
            cplx sum = {(real)re, (real)im};
            *(sign < 0 ? &samples[coil][to] : &sums[coil][to]) = sum;
        }
}

static double distance(const void *result, const void *expected, int count) {
    const cplx *wanted = (const cplx *)expected;
    double off = 0, size = 0;
    copy(actual, result, count * sizeof(cplx));
    for (int i = 0; i < count; i++) {
        off += pow(actual[i].re - wanted[i].re, 2) + pow(actual[i].im - wanted[i].im, 2);
        size += pow(wanted[i].re, 2) + pow(wanted[i].im, 2);
    }
    return sqrt(off / size);
}

static double blob(int pixel) { return exp(-(pow(pixel / COLUMNS - 5, 2) + pow(pixel % COLUMNS - 5.5, 2)) / 6); }

int main(int argc, char **argv) {
#ifdef ON_CUDA
    CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
#endif
    const double pi = acos(-1.0);
    for (int i = 0; i < COUNT; i++) {
        double radius = 2 * pi * (i % READOUT - READOUT / 2) / READOUT, angle = pi * (i / READOUT) / SPOKES;
        points[i][0] = (real)(radius * cos(angle)), points[i][1] = (real)(radius * sin(angle));
        weights[i] = (real)(1 + i % 3);
    }
    /* The coils' root sum of squares is 1. */
    for (int pixel = 0; pixel < PIXELS; pixel++) images[0][pixel].re = (real)(0.6 * blob(pixel)), images[1][pixel].im = (real)(0.8 * blob(pixel));
    void *k = allocate(sizeof points), *w = allocate(sizeof weights), *x = allocate(sizeof images), *y = allocate(sizeof samples);
    copy(k, points, sizeof points), copy(w, weights, sizeof weights), copy(x, images, sizeof images);

    larmor_settings settings;
    memset(&settings, 0, sizeof settings);
    larmor_plan *plan;
    REFUSED(larmor_plan_create(NULL, &plan), LARMOR_INVALID, "`settings` is null");
    REFUSED(larmor_plan_create(&settings, &plan), LARMOR_INVALID, "`axes` is 0");
    settings.axes = 2, settings.shape[0] = ROWS, settings.shape[1] = COLUMNS, settings.batch = COILS;
    settings.is_double = sizeof(real) == 8, settings.units = "radians", settings.device = "cuda:99";
    REFUSED(larmor_plan_create(&settings, &plan), LARMOR_UNAVAILABLE, "cuda:99");
    CHECK(plan == NULL);
    settings.device = argc > 1 ? argv[1] : NULL;
    CHECK(larmor_plan_create(&settings, &plan) == LARMOR_OK && !*larmor_last_error());

    REFUSED(larmor_forward(plan, x, y, WHERE), LARMOR_INVALID, "no points");
    CHECK(larmor_set_points(plan, COUNT / 2, k, WHERE) == LARMOR_OK && larmor_normal(plan, x, y, WHERE) == LARMOR_OK);
    CHECK(larmor_set_points(plan, 0, NULL, WHERE) == LARMOR_OK && larmor_forward(plan, x, NULL, WHERE) == LARMOR_OK);
    CHECK(larmor_set_points(plan, COUNT, k, WHERE) == LARMOR_OK);
    const real bad[] = {0, (real)NAN};
    REFUSED(larmor_set_points(plan, 1, bad, LARMOR_HOST, NULL), LARMOR_INVALID, "NaN");
    REFUSED(larmor_set_points(plan, SIZE_MAX, k, WHERE), LARMOR_INVALID, "limit");
    REFUSED(larmor_forward(NULL, x, y, WHERE), LARMOR_INVALID, "`plan` is null");
    REFUSED(larmor_forward(plan, x, NULL, WHERE), LARMOR_INVALID, "`samples` is null");
    REFUSED(larmor_forward(plan, (char *)x + 1, y, WHERE), LARMOR_INVALID, "multiple");
    REFUSED(larmor_forward(plan, x, y, 7, NULL), LARMOR_INVALID, "`memory` is 7");

    direct_sum(-1, NULL);
    CHECK(larmor_forward(plan, x, y, WHERE) == LARMOR_OK && distance(y, samples, COILS * COUNT) < 3 * TOLERANCE);
    direct_sum(1, NULL);
    copy(y, samples, sizeof samples);
    CHECK(larmor_adjoint(plan, y, y, WHERE) == LARMOR_OK && distance(y, sums, COILS * PIXELS) < 3 * TOLERANCE);
    CHECK(larmor_normal(plan, x, y, WHERE) == LARMOR_OK && distance(y, sums, COILS * PIXELS) < 3 * TOLERANCE);
    direct_sum(1, weights);
    CHECK(larmor_set_weights(plan, w, WHERE) == LARMOR_OK);
    weights[5] = (real)NAN;
    REFUSED(larmor_set_weights(plan, weights, LARMOR_HOST, NULL), LARMOR_INVALID, "sample 5");
    CHECK(larmor_normal(plan, x, x, WHERE) == LARMOR_OK && distance(x, sums, COILS * PIXELS) < 3 * TOLERANCE);
    larmor_plan_destroy(plan), larmor_plan_destroy(NULL);

    copy(y, samples, sizeof samples);
    REFUSED(larmor_reconstruct(&settings, "magic", COUNT, k, y, x, WHERE), LARMOR_INVALID, "magic");
    CHECK(larmor_reconstruct(&settings, "sense", COUNT, k, y, x, WHERE) == LARMOR_OK && strstr(larmor_last_notes(), "method"));
    CHECK(distance(y, samples, COILS * COUNT) == 0);
    copy(actual, x, PIXELS * sizeof(cplx));
    for (int pixel = 0; pixel < PIXELS; pixel++) CHECK(fabs(hypot(actual[pixel].re, actual[pixel].im) - blob(pixel)) < 0.03);
    release(k), release(w), release(x), release(y);
    return 0;
}
