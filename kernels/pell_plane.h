// A tile of one coil's 2D grid as matrices for tensor cores, in f64. A work-group is one warp.
//
// The grid's rows lie along z, so `plane_of` gives a sample's row.
// A window of SLOTS slabs, each of 4 rows of the grid and 16 cells along x, moves along z. The 8 columns of a product are the
// real and the imaginary parts of a slab's rows. Its other factor is real, so a Left holds 16 rows: q and q + 8 in quad q.

#define SLAB 4
#define BATCH 16
#define QUAD ((int)((u32)LOCAL_ID % 32 / 4))
#define MEMBER ((int)((u32)LOCAL_ID % 4))
#define EACH_TERM(k) UNROLL for (int k = 0; k < DEPTH; k++)
#define EACH_SLOT(slot) UNROLL for (int slot = 0; slot < SLOTS; slot++)

// Each thread stages one sample's weights in a column: those of z and those of x, with zeros around them for the rest of the window.
// The pitch puts 4 samples times 4 taps in different banks.
#define PITCH 36
#define TAPS_Z MARGIN
#define TAPS_X (2 * MARGIN + WIDTH_Z)
typedef real Staged[3 * MARGIN + WIDTH_Z + WIDTH_X][PITCH];

FUNCTION void stage_margins(LOCAL Staged staged) {
    UNROLL for (int row = 0; row < MARGIN; row++)
        staged[row][LOCAL_ID] = staged[TAPS_Z + WIDTH_Z + row][LOCAL_ID] = staged[TAPS_X + WIDTH_X + row][LOCAL_ID] = 0;
}

FUNCTION void stage_weights(LOCAL Staged staged, Sample sample) {
    real taps[16];
    taps_z(taps, sample, 0, 0);
    UNROLL for (int tap = 0; tap < WIDTH_Z; tap++) staged[TAPS_Z + tap][LOCAL_ID] = taps[tap];
    taps_x(taps, sample, 0, 0);
    UNROLL for (int tap = 0; tap < WIDTH_X; tap++) staged[TAPS_X + tap][LOCAL_ID] = taps[tap];
}

// Where a staged sample's weights for the tile's first row and first cell would be. Those of the next are PITCH further.
FUNCTION int2 origins_of(u32 place) {
    return VECTOR(int2)((TAPS_Z - plane_of(place)) * PITCH + LOCAL_ID, (TAPS_X - x_of(place)) * PITCH + LOCAL_ID);
}

// Whether a sample has all its taps in the window that starts with this slab.
FUNCTION bool is_in_window(u32 place, int slab) { return plane_of(place) + WIDTH_Z <= (slab + SLOTS) * SLAB; }
