// A tile as matrices for tensor cores, and the weights that are staged for it.
//
// A work-group takes one item and COILS coils. Each coil has COIL_ROWS rows of the matrices, and each warp holds ROW_BLOCKS
// blocks of 8 rows. A window of SLOTS planes of the tile is in registers, in slots that are used in turn.
//
// Each thread stages the weights of one sample. Every warp then goes through all of those, 32 in a round, and multiplies a
// batch of the samples whose taps lie in the window.

#define WARPS (GROUP_SIZE / 32)
#define WARP_ID (WARPS == 1 ? 0 : (u32)LOCAL_ID / 32)
#define IN_WARP ((u32)LOCAL_ID % 32)
#define QUAD (IN_WARP / 4)
#define MEMBER (IN_WARP % 4)
#define EACH_BLOCK(block) UNROLL for (int block = 0; block < ROW_BLOCKS; block++)
#define EACH_TERM(k) UNROLL for (int k = 0; k < DEPTH; k++)
#define EACH_SLOT(slot) UNROLL for (int slot = 0; slot < SLOTS; slot++)

// The coils of which a warp has rows.
#define WARP_COILS ((8 * ROW_BLOCKS + COIL_ROWS - 1) / COIL_ROWS)
FUNCTION u32 first_coil_of_warp() { return WARP_ID * 8 * ROW_BLOCKS / COIL_ROWS; }

// This thread's row of a block: its coil among the warp's, and its place among that coil's rows.
FUNCTION u32 coil_of(int block) { return COIL_ROWS == 1 ? 8 * block + QUAD : 8 * block / COIL_ROWS; }
FUNCTION u32 row_of(int block) {
    return COIL_ROWS == 1 ? 0 : WARP_ID * 8 * ROW_BLOCKS % COIL_ROWS + 8 * block % COIL_ROWS + QUAD;
}

// Where a coil's grid starts.
FUNCTION i64 grid_of(u32 coil) { return coil / LANES * GROUP_STRIDE + coil % LANES; }

// A staged sample gives a weight for each cell of the tile, and along z for each place in the slots.
// After the group's samples come some without any weight, which fill up a batch.
typedef LOCAL const real *Weights;

// A row of local memory holds them all, so that a thread reads many at once.
#define STAGED_AT(sample) (staged + (sample) * STAGED_PITCH)
FUNCTION real weight_z(Weights weights, u32 plane) { return weights[plane]; }
FUNCTION real weight_y(Weights weights, u32 y) { return HAS_Y ? weights[STAGED_Y + y] : 1; }
FUNCTION real weight_x(Weights weights, u32 x) { return weights[STAGED_X + x]; }

FUNCTION void clear_weights(LOCAL real *row) {
    UNROLL for (int at = 0; at < STAGED_X + CELLS_X; at++) row[at] = 0;
}

FUNCTION void stage_weights(LOCAL real *row, Sample sample) {
    real taps[16];
    clear_weights(row);
    taps_z(taps, sample, 0, 0);
    u32 first = (u32)plane_of(sample.place) % SLOTS;
    UNROLL for (u32 tap = 0; tap < WIDTH_Z; tap++) (first + tap < SLOTS ? row + first : row + first - SLOTS)[tap] = taps[tap];
    taps_y(taps, sample, 0, 0);
    UNROLL for (int tap = 0; tap < WIDTH_Y * HAS_Y; tap++) row[STAGED_Y + y_of(sample.place) + tap] = taps[tap];
    taps_x(taps, sample, 0, 0);
    UNROLL for (int tap = 0; tap < WIDTH_X; tap++) row[STAGED_X + x_of(sample.place) + tap] = taps[tap];
}

// Samples are in the order of their bands of BAND planes. This is the first plane of a sample's band.
FUNCTION int band_of(u32 place) { return (u32)plane_of(place) / BAND * BAND; }
#define PAST_ALL_BANDS 1000

// Whether a band's samples have all their taps in the window that starts with this plane.
FUNCTION bool is_in_window(int band, int plane) { return band + BAND - 1 + WIDTH_Z <= plane + SLOTS; }

// Runs statements with the constant `slot` of a plane, since registers cannot be indexed by a variable.
#define IF_SLOT(number, statements) case number: if (number < SLOTS) { const int slot = number % SLOTS; statements } break;
#define WITH_SLOT_OF(plane, statements)                                                                 \
    switch ((u32)(plane) % SLOTS) {                                                                     \
        IF_SLOT(0, statements) IF_SLOT(1, statements) IF_SLOT(2, statements) IF_SLOT(3, statements)     \
        IF_SLOT(4, statements) IF_SLOT(5, statements) IF_SLOT(6, statements) IF_SLOT(7, statements)     \
        IF_SLOT(8, statements) IF_SLOT(9, statements) IF_SLOT(10, statements) IF_SLOT(11, statements)   \
        IF_SLOT(12, statements) IF_SLOT(13, statements) IF_SLOT(14, statements) IF_SLOT(15, statements) \
    }

// Half precision has a narrow range. So in f32 each row of a Left is multiplied by a power of two, its scale, which keeps
// every term that it has had below 2^15. A Right holds weights, which are at most 1. Undoing the largest scales gives
// subnormal numbers, which must not be flushed to zero.
#define IS_SCALED (!FP64)
#define FIRST_SCALE (IS_SCALED ? REAL(0x1p116) : 1)
#define RIGHT_SCALE (IS_SCALED ? REAL(0x1p10) : 1)

FUNCTION real largest_of(const cplx *terms) {
    real largest = 0;
    EACH_TERM(k) largest = fmax(largest, fmax(fabs(terms[k].x), fabs(terms[k].y)));
    return largest;
}

FUNCTION bool is_too_large(real largest, real scale) { return largest * scale >= REAL(0x1p15); }

// Of a power of two.
FUNCTION real inverse_of(real power) { return AS_REAL(((real_bits)(2 * EXPONENT_BIAS) << FRACTION_BITS) - AS_BITS(power)); }

// A scale that has to fall brings the largest term to 2^9, so that it seldom falls again.
FUNCTION real scale_for(real largest, real scale) {
    real_bits exponent = (real_bits)AS_BITS(fmin(largest * REAL(0x1p-9), REAL(0x1p119))) >> FRACTION_BITS;
    return is_too_large(largest, scale) ? inverse_of(AS_REAL(exponent << FRACTION_BITS)) : scale;
}
