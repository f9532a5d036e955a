// The pELL matrix as kernels see it: samples sorted into tiles, and their weights along each axis.

// A sample's place is its start cell within the item, and how many samples from it on share its plane.
FUNCTION int x_of(u32 place) { return place & 255; }
FUNCTION int y_of(u32 place) { return place >> 8 & 255; }
FUNCTION int plane_of(u32 place) { return place >> 16 & 255; }
FUNCTION int run_of(u32 place) { return place >> 24; }

// Each array is in sorted order. `rows` holds several: one for each tap if weights are
// stored, or else one for each axis, with the polynomial's argument.
#define MATRIX_PARAMETERS                                                                  \
    GLOBAL const Item *RESTRICT items, GLOBAL const u32 *RESTRICT order,                   \
    GLOBAL const u32 *RESTRICT places, GLOBAL const weight *RESTRICT rows, u32 sample_count

// Work-groups take their tasks backwards, since the cache still holds what the kernel before them wrote last.
// Where it holds all, FORWARDS starts with the centre of k-space, whose items take longest.
#ifdef FORWARDS
#define TASK GROUP_ID
#else
#define TASK (GROUP_COUNT - 1 - GROUP_ID)
#endif

// In general kernels, STRIDE_Z and GROUP_STRIDE stand for these.
typedef struct { u32 plane, group; } Strides;

// With `in_sorted_order`, `samples` is the copy that pell_reorder.cl describes. If it has buckets, `order` holds the slots in it.
#define INTERPOLATION_PARAMETERS                                                                  \
    MATRIX_PARAMETERS, u32 item_count, GLOBAL const cplx *RESTRICT grid, GLOBAL cplx *RESTRICT samples, \
    u32 first_coil, u32 end_coil, u32 in_sorted_order, Strides strides
#define SPREADING_PARAMETERS                                                                      \
    MATRIX_PARAMETERS, u32 item_count, u32 plain_terms, GLOBAL const u32 *RESTRICT exponents,     \
    GLOBAL const cplx *RESTRICT samples, u32 first_coil, u32 end_coil, u32 in_sorted_order,       \
    GLOBAL cplx *grid, GLOBAL cplx *residue, Strides strides

#if STORED_WEIGHTS
typedef cplx weight;
#define WEIGHT(value) make_cplx(value, 0)
FUNCTION weight adjoint_of(weight w) { return conjugate(w); }
FUNCTION cplx weighted(cplx value, weight w) { return cmul(value, w); }
FUNCTION cplx add_weighted(cplx sum, cplx value, weight w) { return sum + cmul(value, w); }
#else
typedef real weight;
#define WEIGHT(value) ((real)value)
FUNCTION weight adjoint_of(weight w) { return w; }
FUNCTION cplx weighted(cplx value, weight w) { return value * w; }
FUNCTION cplx add_weighted(cplx sum, cplx value, weight w) {
    return make_cplx(sum.x + value.x * w, sum.y + value.y * w);
}
#endif

// What a thread fetches about a sample, well before it is needed.
typedef struct {
    u32 sorted, index, place;
    weight z, y, x;
} Sample;

FUNCTION Sample fetch_sample(GLOBAL const u32 *order, GLOBAL const u32 *places, GLOBAL const weight *rows,
                             u32 sample_count, u32 sorted) {
    Sample sample = {sorted, order[sorted], places[sorted], WEIGHT(0), WEIGHT(0), WEIGHT(0)};
#if !STORED_WEIGHTS
    if (HAS_Z) sample.z = rows[(u64)ROW_Z * sample_count + sorted];
    if (HAS_Y) sample.y = rows[(u64)ROW_Y * sample_count + sorted];
    sample.x = rows[(u64)ROW_X * sample_count + sorted];
#endif
    return sample;
}
#define FETCH_SAMPLE(sorted) fetch_sample(order, places, rows, sample_count, sorted)

#if STORED_WEIGHTS
#define DEFINE_TAPS(axis, AXIS)                                                                   \
    FUNCTION void taps_##axis(weight *taps, Sample sample, GLOBAL const weight *rows, u32 count) { \
        UNROLL for (int tap = 0; tap < WIDTH_##AXIS; tap++)                                       \
            taps[tap] = HAS_##AXIS ? rows[(u64)(ROW_##AXIS + tap) * count + sample.sorted] : WEIGHT(1); \
    }
#else
// Mirrored taps share their even part, and their odd part up to its sign.
#define DEFINE_TAPS(axis, AXIS)                                                                   \
    FUNCTION void taps_##axis(weight *taps, Sample sample, GLOBAL const weight *rows, u32 count) { \
        const real coefficients[DEGREE_##AXIS + 1][(WIDTH_##AXIS + 1) / 2] = POLYNOMIAL_##AXIS;   \
        real t = sample.axis, square = t * t;                                                     \
        UNROLL for (int tap = 0; tap < (WIDTH_##AXIS + 1) / 2; tap++) {                           \
            real parts[2] = {0, 0};                                                               \
            UNROLL for (int power = DEGREE_##AXIS; power >= 0; power--) {                         \
                real next = coefficients[power][tap];                                             \
                parts[power % 2] = power + 2 > DEGREE_##AXIS ? next : parts[power % 2] * square + next; \
            }                                                                                     \
            bool middle = 2 * tap + 1 == WIDTH_##AXIS;                                            \
            taps[tap] = middle ? parts[0] : parts[0] + t * parts[1];                              \
            if (!middle) taps[WIDTH_##AXIS - 1 - tap] = parts[0] - t * parts[1];                  \
        }                                                                                         \
    }
#endif

DEFINE_TAPS(z, Z)
DEFINE_TAPS(y, Y)
DEFINE_TAPS(x, X)
