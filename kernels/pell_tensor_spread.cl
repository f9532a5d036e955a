// spmvh on tensor cores. They sum over a batch of samples, and each finished plane is added to the grid as in pell_spread.cl.
// A coil's rows are its cells along x. Columns are those along y.
// In 2D the grid has several lanes, a coil has just one row, and the columns lie along x.

#define BATCH (4 * DEPTH)
#define STEPS ((HAS_Y ? CELLS_Y : CELLS_X) / 8)
#define EACH_STEP(step) UNROLL for (int step = 0; step < STEPS; step++)
#define EACH_SUM(step, block, n) EACH_STEP(step) UNROLL for (int n = 0; n < 2; n++) EACH_BLOCK(block)
// The first of a warp's blocks in which a thread has the same coil as in this one. They share its values and scale.
#define LEADER(block) (COIL_ROWS > 8 ? block - block % (COIL_ROWS / 8) : block)
#define EACH_LEADER(block) EACH_BLOCK(block) if (block == LEADER(block))

typedef cplx Sums[STEPS][ROW_BLOCKS][2];

// A round's values of each coil, and a zero. The length keeps a batch's reads in different banks.
typedef cplx Values[WARP_COILS][36];

FUNCTION real column_weight(Weights weights, int slot, int step) {
    return weight_z(weights, slot) * ((HAS_Y ? weight_y(weights, 8 * step + QUAD) : weight_x(weights, 8 * step + QUAD)) * RIGHT_SCALE);
}

// A sum off the grid is zero, and goes to the nearest cell: a branch around its atomic would cost more.
FUNCTION i64 column_offset(Item item, int plane, int step, int n) {
    int column = 8 * step + 2 * MEMBER + n;
    return plane * STRIDE_Z + (HAS_Y ? min(column, item.room_y - 1) * STRIDE_Y : min(column, item.room_x - 1) * LANES);
}
FUNCTION int row_offset(Item item, u32 row) { return min((int)row, item.room_x - 1); }

KERNEL spread_tensor(SPREADING_PARAMETERS) {
    SHARED real staged[STAGED_LENGTH] ALIGNED(16);
    SHARED Values values[2][WARPS];
    SHARED int bands[GROUP_SIZE];
    DECLARE_WARP_EXCHANGE;

    const u32 in_sweep = TASK / item_count * COILS + first_coil_of_warp(), coil = first_coil + in_sweep;
    const int coils = min((int)(end_coil - coil), (int)(COILS - first_coil_of_warp()));
    const Item item = items[TASK % item_count];
    u32 index = order[min(item.first + IN_WARP, item.end - 1)];
    Sample sample = FETCH_SAMPLE(min(item.first + LOCAL_ID, item.end - 1));
    // Only a grid with several lanes ever comes with a sorted copy.
    const bool is_sorted = LANES > 1 && in_sorted_order;
    samples += is_sorted ? coil : COIL_START(coil, sample_count);

    // Values are asked for one round early, and their indices two.
#define REQUEST(turn, first)                                                                                            \
    GLOBAL const cplx *value = samples + (is_sorted ? (u64)min(first + IN_WARP, item.end - 1) * LANES : past_start(index)); \
    UNROLL for (int c = 0; c < WARP_COILS; c++) {                                                                       \
        START_COPY_IF(c < coils, &values[turn][WARP_ID][c][IN_WARP], value + (is_sorted ? c : COILS_APART(coil, c, sample_count))); \
    }                                                                                                                   \
    index = order[min(first + 32 + IN_WARP, item.end - 1)]
    REQUEST(0, item.first);
    NO_UNROLL for (int c = max(coils, 0); c < WARP_COILS; c++) values[0][WARP_ID][c][IN_WARP] = values[1][WARP_ID][c][IN_WARP] = CPLX_ZERO;
    if (IN_WARP < WARP_COILS) values[0][WARP_ID][IN_WARP][32] = values[1][WARP_ID][IN_WARP][32] = CPLX_ZERO;
    if (LOCAL_ID == 0) clear_weights(STAGED_AT(GROUP_SIZE));

    // Rows past the last coil have that one's grid, and add zeros to it.
    i64 origins[ROW_BLOCKS];
    real scales[ROW_BLOCKS], in_fixed_point[ROW_BLOCKS];
    EACH_BLOCK(block) {
        u32 own = in_sweep + min((int)coil_of(block), coils - 1);
        origins[block] = item.origin + grid_of(own);
        scales[block] = FIRST_SCALE;
        in_fixed_point[block] = FIXED_POINT ? fixed_point_scale(exponents[own]) : 0;
    }
    Sums window[SLOTS];
    EACH_SLOT(slot) EACH_SUM(step, block, n) window[slot][step][block][n] = CPLX_ZERO;
    // The window starts with the plane `lowest`. It has taken `terms` samples since it started with `marked`.
    int lowest = item.first_plane, marked = lowest;
    u32 terms = 0;

    for (u32 first = item.first, round = 0, turn = 0; first < item.end; first += 32, round = (round + 32) % GROUP_SIZE, turn ^= 1) {
        if (round == 0) {
            BARRIER();
            stage_weights(STAGED_AT(LOCAL_ID), sample);
            bands[LOCAL_ID] = first + LOCAL_ID < item.end ? band_of(sample.place) : PAST_ALL_BANDS;
            sample = FETCH_SAMPLE(min(first + GROUP_SIZE + LOCAL_ID, item.end - 1));
        }
        FINISH_COPIES();
        if (round == 0) BARRIER(); else WARP_BARRIER();
        const int count = min(32u, item.end - first), band = bands[round + IN_WARP];
        const bool is_last = first + 32 >= item.end;
        if (!is_last) { REQUEST(turn ^ 1, first + 32); }

        // The last round goes on once more, to flush what is left.
        for (int at = 0; at < count + is_last;) {
            int wanted = least_in_warp((int)IN_WARP >= at ? band : PAST_ALL_BANDS);
            int end = count_in_warp(is_in_window(band, wanted));
            // Tensor cores round towards zero, so their errors add up and no sum may get `plain_terms` terms. The count
            // starts again whenever all slots have been renewed, so a sum spans at most two counts.
            bool is_full = 2 * terms >= plain_terms;
            if (is_full || wanted >= marked + SLOTS) marked = wanted, terms = 0;

            int past = min(is_full ? PAST_ALL_BANDS : wanted, min(lowest + SLOTS, (int)item.end_plane));
            NO_UNROLL for (; lowest < past; lowest++) {
                Sums sums;
                WITH_SLOT_OF(lowest, EACH_SUM(step, block, n) {
                    cplx sum = window[slot][step][block][n] * inverse_of(scales[LEADER(block)] * RIGHT_SCALE);
                    MOVE(sums[step][block][n], sum);
                    MOVE(window[slot][step][block][n], CPLX_ZERO);
                })
#define CELL(step, block, n) (origins[block] + column_offset(item, lowest, step, n) + row_offset(item, row_of(block)))
                if (FIXED_POINT) {
                    EACH_SUM(step, block, n) {
                        cplx sum = sums[step][block][n] * in_fixed_point[block];
                        fixed_point_add_if(sum.x != 0, grid + CELL(step, block, n), sum.x);
                        fixed_point_add_if(sum.y != 0, residue + CELL(step, block, n), sum.y);
                    }
                } else if (item.compensated) {
                    EACH_SUM(step, block, n) sums[step][block][n] = two_sum_add(grid + CELL(step, block, n), sums[step][block][n]);
                    if (lowest < wanted) {
                        EACH_SUM(step, block, n) plain_add_if(true, residue + CELL(step, block, n), sums[step][block][n]);
                        continue;
                    }
                    WITH_SLOT_OF(lowest, EACH_SUM(step, block, n) {
                        cplx lost = sums[step][block][n] * (scales[LEADER(block)] * RIGHT_SCALE);
                        MOVE(window[slot][step][block][n], lost);
                    })
                } else if (FP64) {
                    // An atomic takes one part of a cell. So that it fills its sectors, one half of the warp takes the real parts.
                    EACH_SUM(step, block, n) {
                        const bool is_upper = QUAD >= 4;
                        cplx sum = sums[step][block][n];
                        real other = exchanged(is_upper ? sum.x : sum.y, 16);
                        GLOBAL real *parts = (GLOBAL real *)(grid + origins[block] + column_offset(item, lowest, step, n)) + is_upper;
                        plain_add_real_if(true, parts + 2 * row_offset(item, row_of(block) & ~4), is_upper ? other : sum.x);
                        plain_add_real_if(true, parts + 2 * row_offset(item, row_of(block) | 4), is_upper ? sum.y : other);
                    }
                } else {
                    EACH_SUM(step, block, n) plain_add_if(true, grid + CELL(step, block, n), sums[step][block][n]);
                }
            }
            if (at == count) break;
            lowest = wanted;

            do {
                Weights weights[DEPTH];
                cplx batch[ROW_BLOCKS][DEPTH];
                EACH_TERM(k) {
                    int own = at + MEMBER + 4 * k;
                    weights[k] = STAGED_AT(own < end ? round + own : GROUP_SIZE);
                    EACH_LEADER(block) batch[block][k] = values[turn][WARP_ID][coil_of(block)][own < end ? own : 32];
                }
#if IS_SCALED
                bool must_fall = false;
                EACH_LEADER(block) must_fall |= is_too_large(largest_of(batch[block]), scales[block]);
                if (any_in_warp(must_fall)) EACH_LEADER(block) {
                    real scale = scale_for(most_in_quad(largest_of(batch[block])), scales[block]);
                    EACH_SLOT(slot) EACH_SUM(step, other, n) if (LEADER(other) == block)
                        window[slot][step][other][n] = window[slot][step][other][n] * (scale * inverse_of(scales[block]));
                    scales[block] = scale;
                }
                EACH_LEADER(block) EACH_TERM(k) batch[block][k] = batch[block][k] * scales[block];
#endif
                Left lefts[ROW_BLOCKS];
                EACH_BLOCK(block) {
                    cplx row[DEPTH];
                    EACH_TERM(k) row[k] = batch[LEADER(block)][k] * (COIL_ROWS > 1 ? weight_x(weights[k], row_of(block)) : 1);
                    make_left(&lefts[block], row);
                }
                EACH_SLOT(slot) EACH_STEP(step) {
                    real column[DEPTH];
                    EACH_TERM(k) column[k] = column_weight(weights[k], slot, step);
                    Right right;
                    make_right(&right, column);
                    EACH_BLOCK(block) add_product(window[slot][step][block], &lefts[block], &right);
                }
                at = min(at + BATCH, end);
                terms += BATCH;
            } while (at + BATCH <= end);
        }
    }
}
