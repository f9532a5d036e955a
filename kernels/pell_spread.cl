// spmvh. A work-group sums one item in registers, and adds each finished plane to the grid.

typedef cplx Plane[CELLS_Y][CELLS_X];

FUNCTION void add_sample(Plane *sums, cplx value, Weights w, u32 place) {
    UNROLL for (int start = 0; start < BRANCHES; start++) {
        if (!takes_branch(place, start)) continue;
        UNROLL for (int j = 0; j < CELLS_Y; j++) {
            cplx in_row = weighted(value, w.y[j]);
            UNROLL for (int i = 0; i < TAPS_X; i++) {
                cplx in_column = weighted(in_row, w.x[i]);
                UNROLL for (int slot = 0; slot < WIDTH_Z; slot++)
                    sums[slot][j][start + i] = add_weighted(sums[slot][j][start + i], in_column, w.z[slot]);
            }
        }
        break;
    }
}

FUNCTION void flush_plainly(Plane sums, GLOBAL cplx *grid, Room room) {
    EACH_CELL(j, i) {
        if (on_grid(room, j, i)) plain_add(grid + cell_offset(j, i), sums[j][i]);
        sums[j][i] = CPLX_ZERO;
    }
}

// What the grid loses stays in the sums, as in Kahan's method.
FUNCTION void flush_with_two_sum(Plane sums, GLOBAL cplx *grid, Room room) {
    EACH_CELL(j, i) if (on_grid(room, j, i)) sums[j][i] = two_sum_add(grid + cell_offset(j, i), sums[j][i]);
}

// Compensated items flush all their planes after every `plain_terms` samples, a multiple of STAGE,
// and add what is left of a finished plane to `residue`, which is laid out as `grid` is.
KERNEL spread(MATRIX_PARAMETERS, u32 first_item, u32 item_count, u32 plain_terms,
              GLOBAL const cplx *RESTRICT samples, u32 first_coil, u32 end_coil,
              GLOBAL cplx *grid, GLOBAL cplx *residue, u64 group_stride) {
    SHARED weight staged[STAGE][STAGED_LENGTH] ALIGNED(16);
    SHARED cplx values[STAGE][LANES | 1];
    SHARED u32 staged_places[STAGE];

    Item item = items[first_item + GROUP_ID % item_count];
    u32 group = GROUP_ID / item_count, coil = first_coil + group * LANES;
    Thread thread = this_thread();
    Room room = room_of(thread, item);
    i64 target = group * group_stride + item.target + thread_offset(thread);
    samples += (u64)coil * sample_count;

    Plane sums[WIDTH_Z];
    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) EACH_CELL(j, i) sums[slot][j][i] = CPLX_ZERO;
    int lowest = plane_of(places[item.first]), stager = LOCAL_ID % STAGE;
    Sample sample = FETCH_SAMPLE(min(item.first + stager, item.end - 1));

    for (u32 first = item.first; first < item.end; first += STAGE) {
        BARRIER();
        UNROLL for (int base = 0; base < LANES; base += GROUP_SIZE / STAGE) {
            int lane = base + LOCAL_ID / STAGE;
            if (lane >= LANES) continue;
            // Lanes past the last coil repeat it. The FFT ignores them.
            u64 row = min((u32)lane, end_coil - coil - 1);
            START_COPY(&values[stager][lane], samples + row * sample_count + sample.index);
        }
        if (LOCAL_ID < STAGE) {
            stage_weights(staged[stager], sample, rows, sample_count, true);
            staged_places[stager] = sample.place;
        }
        sample = FETCH_SAMPLE(min(first + STAGE + stager, item.end - 1));
        FINISH_COPIES();
        BARRIER();

        int count = min((u32)STAGE, item.end - first);
        bool last = first + STAGE >= item.end;
        bool full = item.compensated && first > item.first && (first - item.first) % plain_terms == 0;
        // The last stage goes round once more, to flush what is left.
        for (int at = 0; at < count + last; full = false) {
            u32 place = staged_places[min(at, count - 1)];
            int plane = at < count ? plane_of(place) : lowest + WIDTH_Z;
            if (plane != lowest || full) {
                UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) {
                    int held = plane_in(slot, lowest);
                    if (held >= plane && !full) continue;
                    i64 offset = target + held * STRIDE_Z;
                    if (item.compensated) flush_with_two_sum(sums[slot], grid + offset, room);
                    if (held < plane) flush_plainly(sums[slot], (item.compensated ? residue : grid) + offset, room);
                }
                lowest = plane;
            }
            if (at == count) break;
            int end = min(at + run_of(place), count);
            UNROLL_SAMPLES for (; at < end; at++)
                add_sample(sums, values[at][thread.lane], staged_weights(staged[at], thread), staged_places[at]);
        }
    }
}
