// spmv in 3D on tensor cores. They sum along x, for each row and slot and a batch of 8 samples.
// A coil's rows are its cells along y. The grid has one lane.

#define BATCH 8
#define STEPS (CELLS_X / (4 * DEPTH))
#define EACH_STEP(step) UNROLL for (int step = 0; step < STEPS; step++)
#define EACH_CELL(block, step, k) EACH_BLOCK(block) EACH_STEP(step) EACH_TERM(k)
// A thread's cells come in runs of 16 bytes.
#define PACKED (8 / REAL_BYTES)
#define X_OF(step, k) (((step * DEPTH + k) / PACKED * 4 + (int)MEMBER) * PACKED + k % PACKED)
#define WARP_ROWS (8 * ROW_BLOCKS)
// The warps that have rows of one coil.
#define SHARERS ((COIL_ROWS + WARP_ROWS - 1) / WARP_ROWS)
#define BARRIER_OF_SHARERS() if (SHARERS > 1) BARRIER(); else WARP_BARRIER()

// A warp's rows of a plane, on their way from the grid.
typedef cplx Arriving[WARP_ROWS][ARRIVING_PITCH];

// A warp copies whole rows, a few at a time. These are a thread's first cell, and its row of a copy.
#define ROWS_AT_ONCE (32 / CELLS_X)
#define EACH_COPY(row) UNROLL for (int row = 0; row < WARP_ROWS; row += ROWS_AT_ONCE)
#define OWN_X ((int)IN_WARP % CELLS_X)
#define OWN_ROW ((int)IN_WARP / CELLS_X)

// A thread's first cell in the tile's first plane, and how many rows and coils from there on are on the grid.
typedef struct {
    GLOBAL const cplx *start;
    int rows, coils;
} Cells;

FUNCTION bool is_on_grid(Cells own, int row) { return row % COIL_ROWS < own.rows && (WARP_COILS == 1 || row / COIL_ROWS < own.coils); }

FUNCTION void request(LOCAL Arriving *arriving, Cells own, int plane, int end_plane) {
    if (plane < end_plane) EACH_COPY(row) {
        START_COPY_IF(is_on_grid(own, row), &arriving[(u32)plane % AHEAD][row + OWN_ROW][OWN_X],
                      own.start + plane * STRIDE_Z + (row / COIL_ROWS * GROUP_STRIDE + row % COIL_ROWS * STRIDE_Y));
    }
    END_SET_OF_COPIES();
}

KERNEL interpolate_tensor(INTERPOLATION_PARAMETERS) {
    SHARED real staged[STAGED_LENGTH] ALIGNED(16);
    SHARED Arriving all_arriving[WARPS][AHEAD] ALIGNED(16);
    // Each row's share of a round's samples.
    SHARED cplx shares[WARPS][32][WARP_ROWS + 2] ALIGNED(16);
    SHARED int bands[GROUP_SIZE];
    SHARED u32 indices[GROUP_SIZE];
    DECLARE_WARP_EXCHANGE;

    const u32 in_sweep = TASK / item_count * COILS + first_coil_of_warp();
    const u32 coil = first_coil + in_sweep;
    const int coils = (int)(end_coil - coil);
    const Item item = items[TASK % item_count];
    Sample sample = FETCH_SAMPLE(min(item.first + LOCAL_ID, item.end - 1));
    samples += COIL_START(coil, sample_count);

    const int first_row = WARP_ID * WARP_ROWS % COIL_ROWS + OWN_ROW;
    const Cells own = {grid + item.origin + grid_of(in_sweep) + first_row * STRIDE_Y + OWN_X,
                       OWN_X < item.room_x && coils > 0 ? item.room_y - first_row : 0, coils};
    LOCAL Arriving *arriving = all_arriving[WARP_ID];
    EACH_COPY(row) if (!is_on_grid(own, row))
        UNROLL for (int set = 0; set < AHEAD; set++) arriving[set][row + OWN_ROW][OWN_X] = CPLX_ZERO;

    // The slots hold the planes before `next`.
    Left window[SLOTS][ROW_BLOCKS][STEPS];
    real scales[ROW_BLOCKS];
    EACH_BLOCK(block) {
        cplx zeros[DEPTH];
        EACH_TERM(k) zeros[k] = CPLX_ZERO;
        EACH_SLOT(slot) EACH_STEP(step) make_left(&window[slot][block][step], zeros);
        scales[block] = FIRST_SCALE;
    }
    int next = item.first_plane;
    UNROLL for (int further = 0; further < AHEAD; further++) request(arriving, own, next + further, item.end_plane);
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
        if (COILS > 1 || FP64) UNROLL for (int c = 0; c < WARP_COILS; c++) if (c < coils) PREFETCH(result + COILS_APART(coil, c, sample_count));

        for (int at = 0; at < count;) {
            int lowest = least_in_warp((int)IN_WARP >= at ? band : PAST_ALL_BANDS);
            int end = count_in_warp(is_in_window(band, lowest));
            NO_UNROLL for (; next < lowest + SLOTS && next < item.end_plane; next++) {
                cplx cells[ROW_BLOCKS][STEPS][DEPTH];
                FINISH_COPIES_BUT(AHEAD - 1);
                WARP_BARRIER();
                EACH_CELL(block, step, k) cells[block][step][k] = arriving[(u32)next % AHEAD][8 * block + QUAD][X_OF(step, k)];
                WARP_BARRIER();
                request(arriving, own, next + AHEAD, item.end_plane);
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
                WITH_SLOT_OF(next, EACH_BLOCK(block) EACH_STEP(step) replace_left(&window[slot][block][step], cells[block][step]);)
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
                        real weight = weight_z(of_sum[n], slot);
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
