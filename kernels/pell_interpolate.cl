// spmv. A work-group takes an item or a part of one; the two kernels differ in where they keep the grid.

#ifdef ENTRY_interpolate_tile
// Cells off the grid stay zero.
FUNCTION void load_plane(Plane cells, GLOBAL const cplx *grid, Thread thread) {
    EACH_CELL(j, i) if (on_grid(thread, j, i)) cells[j][i] = grid[cell_offset(j, i)];
}

// This thread's share of one sample.
FUNCTION cplx weigh_cells(Plane *cells, Weights w, u32 place) {
    cplx sum = CPLX_ZERO;
    UNROLL for (int start = 0; start < BRANCHES; start++) {
        if (!takes_branch(place, start)) continue;
        UNROLL for (int j = 0; j < CELLS_Y; j++) {
            cplx row = CPLX_ZERO;
            UNROLL for (int i = 0; i < TAPS_X; i++) {
                cplx column = weighted(cells[0][j][start + i], w.z[0]);
                UNROLL for (int slot = 1; slot < WIDTH_Z; slot++)
                    column = add_weighted(column, cells[slot][j][start + i], w.z[slot]);
                row = TAPS_X == 1 ? column : i == 0 ? weighted(column, w.x[i]) : add_weighted(row, column, w.x[i]);
            }
            sum = j == 0 ? weighted(row, w.y[j]) : add_weighted(sum, row, w.y[j]);
        }
    }
    return TAPS_X == 1 ? weighted(sum, w.x[0]) : sum;
}

FUNCTION cplx add_shares(LOCAL const cplx *share) {
    cplx sum = CPLX_ZERO;
    UNROLL for (int y = 0; y < THREADS_Y; y++) {
        cplx row = share[y * THREADS_X * LANES];
        UNROLL for (int x = 1; x < THREADS_X; x++) row = row + share[(y * THREADS_X + x) * LANES];
        sum = y == 0 ? row : sum + row;
    }
    return sum;
}

// Parts are whole stages, so the last ones of a short item are empty.
FUNCTION Item part_of(Item item, u32 part) {
    u32 length = (item.end - item.first + PARTS * STAGE - 1) / (PARTS * STAGE) * STAGE;
    item.first += min(part * length, item.end - item.first);
    item.end = item.first + min(length, item.end - item.first);
    return item;
}

// The tile is in registers, so each cell is loaded once for all its samples.
KERNEL interpolate_tile(INTERPOLATION_PARAMETERS) {
    SHARED weight staged[STAGE][STAGED_LENGTH] ALIGNED(16);
    SHARED cplx shares[STAGE][GROUP_SIZE | 1];
    SHARED u32 staged_places[STAGE + 1];

    Item item = part_of(items[TASK / PARTS % item_count], TASK % PARTS);
    if (item.first == item.end) return;
    u32 group = TASK / PARTS / item_count, coil = first_coil + group * LANES;
    Thread thread = this_thread(item);
    u32 stager = thread.id % STAGE, helper = thread.id / STAGE;
    grid += group * GROUP_STRIDE + item.origin;
    // Between them, threads ask early for the cache lines of a plane.
    u32 row_lines = (item.room_x * LANES * 2 * REAL_BYTES + 127) / 128;
    GLOBAL const cplx *line = grid + min((int)(thread.id / row_lines), item.room_y - 1) * STRIDE_Y
                              + thread.id % row_lines * (64 / REAL_BYTES);
    grid += thread_offset(thread);
    GLOBAL cplx *helpers_coil = samples + COIL_START(coil + helper, sample_count);
    int lanes_to_store = (int)min((u32)LANES, end_coil - coil) - (int)helper;

    // `ahead` is loaded early, with the plane that follows those in the slots.
    Plane cells[WIDTH_Z], ahead;
    EACH_CELL(j, i) {
        ahead[j][i] = CPLX_ZERO;
        UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) cells[slot][j][i] = CPLX_ZERO;
    }
    int lowest = -1 - WIDTH_Z;
    Sample sample = FETCH_SAMPLE(min(item.first + stager, item.end - 1));

    for (u32 first = item.first; first < item.end; first += STAGE) {
        if (helper == 0) {
            stage_weights(staged[stager], sample, rows, sample_count, false);
            staged_places[stager] = sample.place;
        }
        GLOBAL cplx *result = helpers_coil + past_start(sample.index);
        // Items are in parts where values outgrow the cache. A store to part of a sector is twice as fast once that is there.
        if (PARTS > 1) UNROLL for (int base = 0; base < LANES; base += HELPERS)
            if (base < lanes_to_store) PREFETCH(result + COILS_APART(coil + helper, base, sample_count));
        sample = FETCH_SAMPLE(min(first + STAGE + stager, item.end - 1));
        BARRIER();

        int count = min((u32)STAGE, item.end - first);
        u32 place = staged_places[0];
        for (int at = 0; at < count;) {
            int plane = plane_of(place);
            if (plane != lowest) {
                if (plane == lowest + 1) {
                    u32 bit = slot_bit(lowest);
                    GLOBAL const cplx *top = grid + (lowest + WIDTH_Z) * STRIDE_Z;
                    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) {
                        if (!has_bit(bit, slot)) continue;
                        if (LOAD_AHEAD) {
                            EACH_CELL(j, i) MOVE(cells[slot][j][i], ahead[j][i]);
                        } else {
                            load_plane(cells[slot], top, thread);
                        }
                    }
                } else {
                    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) {
                        int needed = plane - (u32)plane % WIDTH_Z + slot;
                        if (needed < plane) needed += WIDTH_Z;
                        if (needed >= lowest + WIDTH_Z) load_plane(cells[slot], grid + needed * STRIDE_Z, thread);
                    }
                }
                if (LOAD_AHEAD) load_plane(ahead, grid + min(plane + WIDTH_Z, item.end_plane - 1) * STRIDE_Z, thread);
                PREFETCH(line + min(plane + WIDTH_Z + 2, item.end_plane - 1) * STRIDE_Z);
                lowest = plane;
            }
            int end = min(at + run_of(place), count);
            place = staged_places[end];
            UNROLL_SAMPLES do {
                shares[at][thread.id] = weigh_cells(cells, staged_weights(staged[at], thread), staged_places[at]);
            } while (++at < end);
        }
        BARRIER();

        int lanes = stager < count ? lanes_to_store : 0;
        UNROLL_BY(4) for (int base = 0; base < lanes; base += HELPERS) {
            *result = add_shares(&shares[stager][base + helper]);
            result += COILS_APART(coil + helper + base, HELPERS, sample_count);
        }
    }
}
#endif

#ifdef ENTRY_interpolate_cached
// One thread for each sample and coil. Neighbours share the grid through the cache.
KERNEL interpolate_cached(INTERPOLATION_PARAMETERS) {
    Item item = items[TASK % item_count];
    u32 group = TASK / item_count, lane = LOCAL_ID % LANES, coil = first_coil + group * LANES + lane;
    if (coil >= end_coil || LOCAL_ID / LANES >= GROUP_SIZE / LANES) return;
    grid += group * GROUP_STRIDE + item.origin + lane;

    for (u32 sorted = item.first + LOCAL_ID / LANES; sorted < item.end; sorted += GROUP_SIZE / LANES) {
        Sample sample = FETCH_SAMPLE(sorted);
        u64 target = HAS_BUCKETS ? order[sorted] : (u64)sorted * LANES + lane;
        if (!in_sorted_order) target = COIL_START(coil, sample_count) + past_start(order[sorted]);
        weight z[WIDTH_Z], y[WIDTH_Y], x[WIDTH_X];
        taps_z(z, sample, rows, sample_count);
        taps_y(y, sample, rows, sample_count);
        taps_x(x, sample, rows, sample_count);
        GLOBAL const cplx *start =
            grid + plane_of(sample.place) * STRIDE_Z + y_of(sample.place) * STRIDE_Y + x_of(sample.place) * LANES;
        cplx sum = CPLX_ZERO;
        UNROLL_PLANES for (int k = 0; k < WIDTH_Z; k++) {
            cplx plane = CPLX_ZERO;
            UNROLL for (int j = 0; j < WIDTH_Y; j++) {
                cplx row = CPLX_ZERO;
                UNROLL for (int i = 0; i < WIDTH_X; i++)
                    row = add_weighted(row, start[k * STRIDE_Z + j * STRIDE_Y + i * LANES], x[i]);
                plane = HAS_Y ? add_weighted(plane, row, y[j]) : row;
            }
            sum = add_weighted(sum, plane, z[k]);
        }
        samples[target] = sum;
    }
}
#endif
