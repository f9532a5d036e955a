// spmv. A work-group takes one item; the two kernels differ in where they keep the grid.

#ifdef ENTRY_interpolate_tile
typedef cplx Plane[CELLS_Y][CELLS_X];

FUNCTION void load_plane(Plane cells, GLOBAL const cplx *RESTRICT grid, Room room) {
    EACH_CELL(j, i) cells[j][i] = on_grid(room, j, i) ? grid[cell_offset(j, i)] : CPLX_ZERO;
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
                row = i == 0 ? weighted(column, w.x[i]) : add_weighted(row, column, w.x[i]);
            }
            sum = j == 0 ? weighted(row, w.y[j]) : add_weighted(sum, row, w.y[j]);
        }
        break;
    }
    return sum;
}

// The tile is in registers, so each cell is loaded once for all its samples.
KERNEL interpolate_tile(MATRIX_PARAMETERS, u32 item_count, GLOBAL const cplx *RESTRICT grid,
                        GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 end_coil) {
    SHARED weight staged[STAGE][STAGED_LENGTH] ALIGNED(16);
    SHARED cplx shares[STAGE][GROUP_SIZE | 1];
    SHARED u32 staged_places[STAGE];

    Item item = items[GROUP_ID % item_count];
    u32 group = GROUP_ID / item_count, coil = first_coil + group * LANES;
    Thread thread = this_thread();
    Room room = room_of(thread, item);
    grid += group * GROUP_STRIDE + item.origin + thread_offset(thread);
    samples += (u64)coil * sample_count;

    // `ahead` is loaded early, with the plane that follows those in the slots.
    Plane cells[WIDTH_Z], ahead;
    int lowest = -1 - WIDTH_Z, stager = LOCAL_ID % STAGE;
    Sample sample = FETCH_SAMPLE(min(item.first + stager, item.end - 1));

    for (u32 first = item.first; first < item.end; first += STAGE) {
        if (LOCAL_ID < STAGE) {
            stage_weights(staged[stager], sample, rows, sample_count, false);
            staged_places[stager] = sample.place;
        }
        u32 index = sample.index;
        sample = FETCH_SAMPLE(min(first + STAGE + stager, item.end - 1));
        BARRIER();

        int count = min((u32)STAGE, item.end - first);
        for (int at = 0; at < count;) {
            u32 place = staged_places[at];
            int plane = plane_of(place);
            if (plane != lowest) {
                UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) {
                    int needed = plane_in(slot, plane);
                    if (needed < lowest + WIDTH_Z) continue;
                    if (LOAD_AHEAD && needed == lowest + WIDTH_Z) {
                        EACH_CELL(j, i) cells[slot][j][i] = ahead[j][i];
                    } else {
                        load_plane(cells[slot], grid + needed * STRIDE_Z, room);
                    }
                }
                if (LOAD_AHEAD) load_plane(ahead, grid + min(plane + WIDTH_Z, item.room_z - 1) * STRIDE_Z, room);
                lowest = plane;
            }
            int end = min(at + run_of(place), count);
            UNROLL_SAMPLES for (; at < end; at++)
                shares[at][LOCAL_ID] = weigh_cells(cells, staged_weights(staged[at], thread), staged_places[at]);
        }
        BARRIER();

        UNROLL for (int base = 0; base < LANES; base += GROUP_SIZE / STAGE) {
            int lane = base + LOCAL_ID / STAGE;
            if (lane >= LANES || coil + lane >= end_coil || stager >= count) continue;
            cplx sum = CPLX_ZERO;
            UNROLL for (int y = 0; y < THREADS_Y; y++) {
                cplx row = shares[stager][y * THREADS_X * LANES + lane];
                UNROLL for (int x = 1; x < THREADS_X; x++) row = row + shares[stager][(y * THREADS_X + x) * LANES + lane];
                sum = y == 0 ? row : sum + row;
            }
            samples[(u64)lane * sample_count + index] = sum;
        }
    }
}
#endif

#ifdef ENTRY_interpolate_cached
// One thread for each sample and coil. Neighbours share the grid through the cache.
KERNEL interpolate_cached(MATRIX_PARAMETERS, u32 item_count, GLOBAL const cplx *RESTRICT grid,
                          GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 end_coil) {
    Item item = items[GROUP_ID % item_count];
    u32 group = GROUP_ID / item_count, lane = LOCAL_ID % LANES, coil = first_coil + group * LANES + lane;
    if (coil >= end_coil || LOCAL_ID / LANES >= GROUP_SIZE / LANES) return;
    grid += group * GROUP_STRIDE + item.origin + lane;

    for (u32 sorted = item.first + LOCAL_ID / LANES; sorted < item.end; sorted += GROUP_SIZE / LANES) {
        Sample sample = FETCH_SAMPLE(sorted);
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
        samples[(u64)coil * sample_count + sample.index] = sum;
    }
}
#endif
