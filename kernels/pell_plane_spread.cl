// spmvh in a plane on tensor cores. They sum over a batch of 16 samples, and each finished slab is added to the grid as in
// pell_spread.cl. Rows are the cells along x. Neighbouring threads have the two parts of a cell, so that atomics fill their sectors.

// Which row of a slab, and which part of a complex number, a product's column is.
#define ROW_OF(column) ((column) / 4 * 2 + (column) % 2)
#define PART_OF(column) ((column) / 2 % 2)

// Adds a thread's share of a slab to the grid. Unless the slab is finished, what the grid loses stays in `sums`.
FUNCTION void flush(cplx *sums, GLOBAL cplx *grid, GLOBAL cplx *residue, Item item, int slab, bool is_finished, real scale) {
    const int part = MEMBER % 2, top = slab * SLAB + ROW_OF(2 * MEMBER);
    grid += top * STRIDE_Z + QUAD;
    residue += top * STRIDE_Z + QUAD;
#define EACH_SUM(n, side) UNROLL for (int n = 0; n < 2; n++) UNROLL for (int side = 0; side < 2; side++)
#define SUM(n, side) ((real *)(sums + n))[side]
#define CELL(n, side) (n * STRIDE_Z + 8 * side)
#define ON_TILE(n, side) (top + n >= item.first_plane && top + n < item.end_plane && QUAD + 8 * side < item.room_x)
    if (FIXED_POINT) {
        EACH_SUM(n, side) fixed_point_add_if(ON_TILE(n, side), (part ? residue : grid) + CELL(n, side), SUM(n, side) * scale);
    } else {
        if (item.compensated) {
            EACH_SUM(n, side) if (ON_TILE(n, side)) SUM(n, side) = two_sum_add_real((GLOBAL real *)(grid + CELL(n, side)) + part, SUM(n, side));
            if (!is_finished) return;
            grid = residue;
        }
        EACH_SUM(n, side) plain_add_real_if(ON_TILE(n, side), (GLOBAL real *)(grid + CELL(n, side)) + part, SUM(n, side));
    }
    sums[0] = sums[1] = CPLX_ZERO;
}

KERNEL spread_plane(SPREADING_PARAMETERS) {
    SHARED Staged staged;
    SHARED cplx values[2][32];
    SHARED int2 origins[32];
    DECLARE_WARP_EXCHANGE;

    const u32 group = TASK / item_count;
    const Item item = items[TASK % item_count];
    const i64 origin = group * GROUP_STRIDE + item.origin;
    const real scale = FIXED_POINT ? fixed_point_scale(exponents[group]) : 0;
    samples += COIL_START(first_coil + group, sample_count);

    // Values are asked for one round early, and their indices two.
    Sample sample = FETCH_SAMPLE(min(item.first + LOCAL_ID, item.end - 1));
    u32 index = order[min(item.first + 32 + LOCAL_ID, item.end - 1)];
    START_COPY_IF(true, &values[0][LOCAL_ID], samples + past_start(sample.index));
    END_SET_OF_COPIES();
    stage_margins(staged);

    // The window starts with the slab `lowest`.
    cplx window[SLOTS][2];
    EACH_SLOT(slot) window[slot][0] = window[slot][1] = CPLX_ZERO;
    int lowest = item.first_plane / SLAB;

    for (u32 first = item.first, turn = 0; first < item.end; first += 32, turn ^= 1) {
        const int count = min(32u, item.end - first);
        const bool is_last = first + 32 >= item.end;
        const u32 place = sample.place;
        WARP_BARRIER();
        START_COPY_IF(!is_last, &values[turn ^ 1][LOCAL_ID], samples + past_start(index));
        END_SET_OF_COPIES();
        index = order[min(first + 64 + LOCAL_ID, item.end - 1)];
        origins[LOCAL_ID] = origins_of(place);
        const Sample current = sample;
        sample = FETCH_SAMPLE(min(first + 32 + LOCAL_ID, item.end - 1));
        stage_weights(staged, current);
        FINISH_COPIES_BUT(1);
        WARP_BARRIER();

        // The last round goes on once more, to flush what is left.
        bool is_full = item.compensated && first > item.first && (first - item.first) % plain_terms == 0;
        for (int at = 0; at < count + is_last; is_full = false) {
            const int wanted = at < count ? of_thread(plane_of(place), at) / SLAB : lowest + SLOTS;
            // A full window goes all the way round, and keeps what the grid loses.
            NO_UNROLL for (int moves = is_full ? SLOTS : min(wanted - lowest, SLOTS), slab = lowest; moves > 0; moves--, slab++) {
                cplx kept[2] = {window[0][0], window[0][1]};
                flush(kept, grid + origin, residue + origin, item, slab, !is_full, scale);
                EACH_SLOT(slot) UNROLL for (int n = 0; n < 2; n++) window[slot][n] = slot + 1 < SLOTS ? window[slot + 1][n] : kept[n];
            }
            if (is_full) continue;
            if (at == count) break;
            lowest = wanted;

            const int end = min(count_in_warp(is_in_window(place, lowest)), count);
            LOCAL const real *all_z = staged[ROW_OF(QUAD)] + lowest * SLAB * PITCH, *all_x = staged[QUAD];
            LOCAL const real *parts = (LOCAL const real *)values[turn] + PART_OF(QUAD);
            // A batch that is not full waits for the next window, unless it is the first.
            const int stop = end < count && end - at > BATCH ? end - (end - at) % BATCH : end;
            NO_UNROLL for (; at < stop; at += BATCH) {
                LOCAL const real *z[DEPTH];
                real batch[DEPTH];
                cplx weights[DEPTH];
                EACH_TERM(k) {
                    const int next = at + MEMBER + 4 * k, own = min(next, stop - 1);
                    z[k] = all_z + origins[own].x;
                    batch[k] = next < stop ? parts[2 * own] : 0;
                    weights[k] = make_cplx(all_x[origins[own].y], all_x[origins[own].y + 8 * PITCH]);
                }
                Left left;
                make_left(&left, weights);
                EACH_SLOT(slot) {
                    real terms[DEPTH];
                    EACH_TERM(k) terms[k] = batch[k] * z[k][SLAB * slot * PITCH];
                    Right right;
                    make_right(&right, terms);
                    add_product(window[slot], &left, &right);
                }
            }
            at = stop;
        }
    }
}
