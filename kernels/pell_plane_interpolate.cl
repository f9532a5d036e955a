// spmv in a plane on tensor cores. They sum along x, for a batch of 16 samples. Column 2 m + n is part n of a slab's row m.

// Cells off the tile are zero.
FUNCTION void load_slab(real *cells, GLOBAL const cplx *grid, Item item, int slab) {
    const int z = slab * SLAB + QUAD / 2;
    GLOBAL const real *parts = (GLOBAL const real *)(grid + z * STRIDE_Z + MEMBER) + QUAD % 2;
    const int room = z >= item.first_plane && z < item.end_plane ? item.room_x - MEMBER : 0;
    EACH_TERM(k) cells[k] = 4 * k < room ? parts[8 * k] : 0;
}

KERNEL interpolate_plane(INTERPOLATION_PARAMETERS) {
    SHARED Staged staged;
    SHARED int2 origins[32];
    // Each member's share of a round's samples, in rows that start in different banks.
    SHARED cplx shares[32][5];
    DECLARE_WARP_EXCHANGE;

    const u32 group = TASK / item_count;
    const Item item = items[TASK % item_count];
    Sample sample = FETCH_SAMPLE(min(item.first + LOCAL_ID, item.end - 1));
    grid += group * GROUP_STRIDE + item.origin;
    samples += COIL_START(first_coil + group, sample_count);

    // The window starts with the slab `lowest`, and one more is loaded early.
    real window[SLOTS + 1][DEPTH];
    int lowest = item.first_plane / SLAB;
    UNROLL for (int slot = 0; slot <= SLOTS; slot++) load_slab(window[slot], grid, item, lowest + slot);
    stage_margins(staged);

    for (u32 first = item.first; first < item.end; first += 32) {
        const int count = min(32u, item.end - first);
        const u32 place = sample.place;
        WARP_BARRIER();
        origins[LOCAL_ID] = origins_of(place);
        const Sample current = sample;
        sample = FETCH_SAMPLE(min(first + 32 + LOCAL_ID, item.end - 1));
        stage_weights(staged, current);
        WARP_BARRIER();

        for (int at = 0; at < count;) {
            NO_UNROLL for (const int wanted = of_thread(plane_of(place), at) / SLAB; lowest < wanted; lowest++) {
                EACH_SLOT(slot) EACH_TERM(k) window[slot][k] = window[slot + 1][k];
                load_slab(window[SLOTS], grid, item, lowest + 1 + SLOTS);
                const int later = min((lowest + 3 + SLOTS) * SLAB + QUAD / 2, item.end_plane - 1);
                PREFETCH(grid + later * STRIDE_Z + min(4 * MEMBER, item.room_x - 1));
            }
            const int end = min(count_in_warp(is_in_window(place, lowest)), min(at + BATCH, count));

            // Rows past the end repeat the last sample.
            LOCAL const real *z[2], *x[2];
            UNROLL for (int side = 0; side < 2; side++) {
                const int2 origin = origins[min(at + QUAD + 8 * side, end - 1)];
                z[side] = staged[MEMBER] + lowest * SLAB * PITCH + origin.x;
                x[side] = staged[MEMBER] + origin.y;
            }
            cplx weights[DEPTH];
            EACH_TERM(k) weights[k] = make_cplx(x[0][4 * k * PITCH], x[1][4 * k * PITCH]);
            Left left;
            make_left(&left, weights);
            cplx along_x[SLOTS][2];
            EACH_SLOT(slot) {
                Right right;
                make_right(&right, window[slot]);
                along_x[slot][0] = along_x[slot][1] = CPLX_ZERO;
                add_product(along_x[slot], &left, &right);
            }
            cplx upper = CPLX_ZERO, lower = CPLX_ZERO;
            EACH_SLOT(slot) {
                upper = add_weighted(upper, make_cplx(along_x[slot][0].x, along_x[slot][1].x), z[0][SLAB * slot * PITCH]);
                lower = add_weighted(lower, make_cplx(along_x[slot][0].y, along_x[slot][1].y), z[1][SLAB * slot * PITCH]);
            }
            if (at + QUAD < end) shares[at + QUAD][MEMBER] = upper;
            if (at + QUAD + 8 < end) shares[at + QUAD + 8][MEMBER] = lower;
            at = end;
        }
        WARP_BARRIER();
        LOCAL const cplx *own = shares[LOCAL_ID];
        if (LOCAL_ID < count) samples[in_sorted_order ? current.index : past_start(current.index)] = own[0] + own[1] + (own[2] + own[3]);
    }
}
