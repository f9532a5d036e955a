// spmv on tensor cores. They sum along x, for each row and slot and a batch of 8 samples.
// A coil's rows are its cells along y, or in 2D the planes of a slot. The grid has one lane.

#define BATCH 8
#define STEPS (CELLS_X / (4 * DEPTH))
#define EACH_STEP(step) UNROLL for (int step = 0; step < STEPS; step++)
#define EACH_CELL(block, step, k) EACH_BLOCK(block) EACH_STEP(step) EACH_TERM(k)
#define X_OF(step, k) (4 * (step * DEPTH + k) + (int)MEMBER)
#define WARP_ROWS (8 * ROW_BLOCKS)
// The warps that have rows of one coil.
#define SHARERS ((COIL_ROWS + WARP_ROWS - 1) / WARP_ROWS)
#define BARRIER_OF_SHARERS() if (SHARERS > 1) BARRIER(); else WARP_BARRIER()

// Each thread's cells of the next AHEAD slabs, on their way from the grid.
typedef cplx Arriving[ROW_BLOCKS][STEPS][DEPTH][GROUP_SIZE];

// A thread's row of each block in the tile's first plane, and how many of its cells are on the grid.
typedef struct {
    GLOBAL const cplx *start[ROW_BLOCKS];
    int room[ROW_BLOCKS];
} Rows;

// A slab may be half of a slot, and so of a warp's rows.
FUNCTION bool has_row_of(u32 slab) { return QUAD % SLOT_PLANES / SLAB == slab % (SLOT_PLANES / SLAB); }

// Planes past the item's last repeat that one. No sample has a weight there.
FUNCTION void request(LOCAL Arriving *arriving, const Rows *own, int slab, int end_plane) {
    i64 plane = min(slab * SLAB + (int)QUAD % SLAB, end_plane - 1) * STRIDE_Z;
    if (slab * SLAB < end_plane && has_row_of(slab)) EACH_CELL(block, step, k) {
        START_COPY_IF(X_OF(step, k) < own->room[block], &arriving[(u32)slab % AHEAD][block][step][k][LOCAL_ID],
                      own->start[block] + plane + X_OF(step, k));
    }
    END_SET_OF_COPIES();
}

KERNEL interpolate_tensor(INTERPOLATION_PARAMETERS) {
    SHARED real staged[STAGED_LENGTH] ALIGNED(16);
    SHARED Arriving arriving[AHEAD];
    // Each row's share of a round's samples.
    SHARED cplx shares[WARPS][32][WARP_ROWS + 2] ALIGNED(16);
    SHARED int bands[GROUP_SIZE];
    SHARED u32 indices[GROUP_SIZE];
    DECLARE_WARP_EXCHANGE;

    // Backwards, since the cache still holds what the FFT wrote last.
    const u32 task = GROUP_COUNT - 1 - GROUP_ID, in_sweep = task / item_count * COILS + first_coil_of_warp();
    const u32 coil = first_coil + in_sweep;
    const int coils = (int)(end_coil - coil);
    const Item item = items[task % item_count];
    Sample sample = FETCH_SAMPLE(min(item.first + LOCAL_ID, item.end - 1));
    samples += COIL_START(coil, sample_count);

    Rows own;
    EACH_BLOCK(block) {
        own.start[block] = grid + item.origin + grid_of(in_sweep + coil_of(block)) + row_of(block) * STRIDE_Y;
        own.room[block] = (int)coil_of(block) < coils && (!HAS_Y || (int)row_of(block) < item.room_y) ? item.room_x : 0;
    }
    EACH_CELL(block, step, k) if (X_OF(step, k) >= own.room[block] || SLAB < SLOT_PLANES)
        UNROLL for (int set = 0; set < AHEAD; set++) arriving[set][block][step][k][LOCAL_ID] = CPLX_ZERO;

    // The slots hold the slabs before `next`.
    Left window[SLOTS][ROW_BLOCKS][STEPS];
    real scales[ROW_BLOCKS];
    EACH_BLOCK(block) {
        cplx zeros[DEPTH];
        EACH_TERM(k) zeros[k] = CPLX_ZERO;
        EACH_SLOT(slot) EACH_STEP(step) make_left(&window[slot][block][step], zeros);
        scales[block] = FIRST_SCALE;
    }
    int next = item.first_plane / SLAB;
    UNROLL for (int further = 0; further < AHEAD; further++) request(arriving, &own, next + further, item.end_plane);
    if (LOCAL_ID < BATCH) clear_weights(STAGED_AT(GROUP_SIZE + LOCAL_ID));

    for (u32 first = item.first, round = 0; first < item.end; first += 32, round = (round + 32) % GROUP_SIZE) {
        if (round == 0) {
            BARRIER();
            stage_weights(STAGED_AT(LOCAL_ID), sample);
            bands[LOCAL_ID] = first + LOCAL_ID < item.end ? band_of(sample.place) : PAST_ALL_BANDS;
            indices[LOCAL_ID] = in_sorted_order ? sample.index : past_start(sample.index);
            sample = FETCH_SAMPLE(min(first + GROUP_SIZE + LOCAL_ID, item.end - 1));
            BARRIER();
        }
        const int count = min(32u, item.end - first), band = bands[round + IN_WARP];
        GLOBAL cplx *result = samples + indices[round + IN_WARP];
        // A store to part of a sector is twice as fast once the sector is in the cache.
        if (COILS > 1) UNROLL for (int c = 0; c < WARP_COILS; c++) if (c < coils) PREFETCH(result + COILS_APART(coil, c, sample_count));

        for (int at = 0; at < count;) {
            int lowest = least_in_warp((int)IN_WARP >= at ? band : PAST_ALL_BANDS) / SLAB;
            int end = count_in_warp(is_in_window(band, lowest));
            NO_UNROLL for (; next < lowest + SLABS && next * SLAB < item.end_plane; next++) {
                cplx cells[ROW_BLOCKS][STEPS][DEPTH];
                FINISH_COPIES_BUT(AHEAD - 1);
                EACH_CELL(block, step, k) cells[block][step][k] = arriving[(u32)next % AHEAD][block][step][k][LOCAL_ID];
#if IS_SCALED
                real largest[ROW_BLOCKS];
                bool must_fall = false;
                EACH_BLOCK(block) {
                    largest[block] = 0;
                    EACH_STEP(step) largest[block] = fmax(largest[block], largest_of(cells[block][step]));
                    must_fall |= is_too_large(largest[block], scales[block]);
                }
                if (any_in_warp(must_fall)) EACH_BLOCK(block) {
                    real scale = scale_for(most_in_quad(largest[block]), scales[block]);
                    EACH_SLOT(slot) EACH_STEP(step) shrink(&window[slot][block][step], scale * inverse_of(scales[block]));
                    scales[block] = scale;
                }
                EACH_CELL(block, step, k) cells[block][step][k] = cells[block][step][k] * scales[block];
#endif
                if (has_row_of(next))
                    WITH_SLOT_OF(next, EACH_BLOCK(block) EACH_STEP(step) replace_left(&window[slot][block][step], cells[block][step]);)
                request(arriving, &own, next + AHEAD, item.end_plane);
            }

            do {
                // Columns 2 m and 2 m + 1 are the batch's samples m and m + 4.
                Weights of_column = STAGED_AT(round + at + QUAD / 2 + QUAD % 2 * 4);
                Weights of_sum[2] = {STAGED_AT(round + at + MEMBER), STAGED_AT(round + at + MEMBER + 4)};
                Right rights[STEPS];
                EACH_STEP(step) {
                    real weights[DEPTH];
                    EACH_TERM(k) weights[k] = weight_x(of_column, X_OF(step, k)) * RIGHT_SCALE;
                    make_right(&rights[step], weights);
                }
                cplx sums[ROW_BLOCKS][2];
                EACH_SLOT(slot) EACH_BLOCK(block) {
                    cplx along_x[2] = {CPLX_ZERO, CPLX_ZERO};
                    EACH_STEP(step) add_product(along_x, &window[slot][block][step], &rights[step]);
                    UNROLL for (int n = 0; n < 2; n++) {
                        real weight = weight_z(of_sum[n], slot * SLOT_PLANES + QUAD % SLOT_PLANES);
                        sums[block][n] = slot ? add_weighted(sums[block][n], along_x[n], weight) : along_x[n] * weight;
                    }
                }
                UNROLL for (int n = 0; n < 2; n++) EACH_BLOCK(block) {
                    cplx share = sums[block][n] * (weight_y(of_sum[n], row_of(block)) * inverse_of(scales[block] * RIGHT_SCALE));
                    if (at + (int)MEMBER + 4 * n < end) shares[WARP_ID][at + MEMBER + 4 * n][8 * block + QUAD] = share;
                }
                at = min(at + BATCH, end);
            } while (at + BATCH <= end);
        }

        BARRIER_OF_SHARERS();
        UNROLL for (int c = 0; c < WARP_COILS; c++) {
            if ((int)IN_WARP >= count || c >= coils || WARP_ID % SHARERS) break;
            cplx value = shares[WARP_ID][IN_WARP][c * COIL_ROWS];
            UNROLL for (int row = 1; row < COIL_ROWS; row++)
                value = value + shares[WARP_ID + row / WARP_ROWS][IN_WARP][c * COIL_ROWS + row % WARP_ROWS];
            result[COILS_APART(coil, c, sample_count)] = value;
        }
        BARRIER_OF_SHARERS();
    }
}
