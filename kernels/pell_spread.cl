// spmvh. A work-group sums one item in registers, and adds each finished plane to the grid.

// Whether the values come in sorted order is a constant here, as it decides the steps between coils.
FUNCTION u64 coil_offset(u32 coil, u32 sample_count) { return IN_SORTED_ORDER ? coil : COIL_START(coil, sample_count); }
FUNCTION u64 coil_step(u32 coil, u32 further, u32 sample_count) {
    return IN_SORTED_ORDER ? further : COILS_APART(coil, further, sample_count);
}
FUNCTION u64 sample_offset(Sample sample) { return IN_SORTED_ORDER ? (u64)sample.sorted * LANES : past_start(sample.index); }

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
    }
}

FUNCTION void flush_plainly(Plane sums, GLOBAL cplx *grid, Thread thread) {
    EACH_CELL(j, i) {
        plain_add_if(on_grid(thread, j, i), grid + cell_offset(j, i), sums[j][i]);
        sums[j][i] = CPLX_ZERO;
    }
}

// What the grid loses stays in the sums, as in Kahan's method.
FUNCTION void flush_with_two_sum(Plane sums, GLOBAL cplx *grid, Thread thread) {
    EACH_CELL(j, i) if (on_grid(thread, j, i)) sums[j][i] = two_sum_add(grid + cell_offset(j, i), sums[j][i]);
}

FUNCTION void flush_in_fixed_point(Plane sums, real scale, GLOBAL cplx *re, GLOBAL cplx *im, Thread thread) {
    EACH_CELL(j, i) {
        fixed_point_add_if(on_grid(thread, j, i) && sums[j][i].x != 0, re + cell_offset(j, i), sums[j][i].x * scale);
        fixed_point_add_if(on_grid(thread, j, i) && sums[j][i].y != 0, im + cell_offset(j, i), sums[j][i].y * scale);
        sums[j][i] = CPLX_ZERO;
    }
}

// Here the kernel before this one is the one that clears the grid. It has waited for all earlier ones, so only a flush must wait for it.
#if NVIDIA_ARCH >= 90 && defined(__CUDACC__) && !IN_SORTED_ORDER && !FIXED_POINT
#undef AWAIT_EARLIER_KERNELS
#define AWAIT_EARLIER_KERNELS
#define AWAIT_CLEARING() has_waited()
#else
#define AWAIT_CLEARING()
#endif

// Compensated items flush all their planes after every `plain_terms` samples, a multiple of STAGE,
// and add what is left of a finished plane to `residue`, which is laid out as `grid` is.
// With FIXED_POINT, the two are as pell_fixed_point.cl describes.
KERNEL spread(SPREADING_PARAMETERS) {
    SHARED weight staged[STAGE][STAGED_LENGTH] ALIGNED(16);
    SHARED cplx values[STAGE][LANES | 1];
    SHARED u32 staged_places[STAGE + 1];

    Item item = items[TASK % item_count];
    u32 group = TASK / item_count, coil = first_coil + group * LANES;
    Thread thread = this_thread(item);
    u32 stager = thread.id % STAGE, helper = thread.id / STAGE;
    i64 target = group * GROUP_STRIDE + item.origin + thread_offset(thread);
    GLOBAL cplx *finished = (FIXED_POINT || item.compensated ? residue : grid) + target;
    real scale = FIXED_POINT ? fixed_point_scale(exponents[group * LANES + thread.lane]) : 0;
    grid += target;
    samples += coil_offset(coil + helper, sample_count);

    // Lanes past the last coil stay zero.
    UNROLL for (u32 base = 0; base < LANES; base += HELPERS)
        if (base + helper < LANES && coil + base + helper >= end_coil) values[stager][base + helper] = CPLX_ZERO;
    int lanes_to_copy = (int)min((u32)LANES, end_coil - coil) - (int)helper;

    Plane sums[WIDTH_Z];
    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) EACH_CELL(j, i) sums[slot][j][i] = CPLX_ZERO;
    int lowest = plane_of(places[item.first]);
    Sample sample = FETCH_SAMPLE(min(item.first + stager, item.end - 1));
    u32 following = order[min(item.first + STAGE + stager, item.end - 1)];

    for (u32 first = item.first; first < item.end; first += STAGE) {
        BARRIER();
        GLOBAL const cplx *value = samples + sample_offset(sample);
        UNROLL for (int base = 0; base < LANES; base += HELPERS) {
            START_COPY_IF(base < lanes_to_copy, &values[stager][base + helper], value);
            value += coil_step(coil + helper + base, HELPERS, sample_count);
        }
        // One coil has too little arithmetic to hide the wait for its values.
        if (LANES == 1 && helper == 0) PREFETCH(samples + past_start(following));
        following = order[min(first + 2 * STAGE + stager, item.end - 1)];
        if (helper == 0) {
            stage_weights(staged[stager], sample, rows, sample_count, true);
            staged_places[stager] = sample.place;
        }
        sample = FETCH_SAMPLE(min(first + STAGE + stager, item.end - 1));
        FINISH_COPIES();
        BARRIER();

        int count = min((u32)STAGE, item.end - first);
        bool last = first + STAGE >= item.end;
        bool full = item.compensated && first > item.first && (first - item.first) % plain_terms == 0;
        u32 place = staged_places[0];
        // The last stage goes round once more, to flush what is left.
        for (int at = 0; at < count + last; full = false) {
            int plane = at < count ? plane_of(place) : lowest + WIDTH_Z;
            if (plane > lowest || full) AWAIT_CLEARING();
            int flushed = full ? lowest + WIDTH_Z : min(plane, lowest + WIDTH_Z);
            NO_UNROLL for (int held = lowest; held < flushed; held++) {
                u32 bit = slot_bit(held);
                if (FIXED_POINT) {
                    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++)
                        if (has_bit(bit, slot))
                            flush_in_fixed_point(sums[slot], scale, grid + held * STRIDE_Z, finished + held * STRIDE_Z, thread);
                    continue;
                }
                if (item.compensated) {
                    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++)
                        if (has_bit(bit, slot)) flush_with_two_sum(sums[slot], grid + held * STRIDE_Z, thread);
                    if (held >= plane) continue;
                }
                UNROLL for (int slot = 0; slot < WIDTH_Z; slot++)
                    if (has_bit(bit, slot)) flush_plainly(sums[slot], finished + held * STRIDE_Z, thread);
            }
            if (at == count) break;
            lowest = plane;
            int end = min(at + run_of(place), count);
            place = staged_places[end];
            UNROLL_SAMPLES do {
                add_sample(sums, values[at][thread.lane], staged_weights(staged[at], thread), staged_places[at]);
            } while (++at < end);
        }
    }
}
