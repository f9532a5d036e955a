// spmvh for one coil's scattered samples in 1D or 2D. It takes the same items as pell_spread.cl, but none that is compensated.
//
// Each thread takes the samples that start in one column of the tile, so it multiplies no weight that is zero. Along x it sums
// moments, the values times the powers of their offsets, and applies the window's polynomial once for a finished plane.

#define NO_SAMPLE 0xffff
#define EACH_POWER(power) UNROLL for (int power = 0; power <= DEGREE_X; power++)

typedef cplx Moments[DEGREE_X + 1];
typedef cplx Taps[WIDTH_X][GROUP_SIZE];

FUNCTION void add_sample(Moments *planes, cplx value, Sample sample) {
    real z[WIDTH_Z], powers[DEGREE_X + 1];
    taps_z(z, sample, 0, 0);
    EACH_POWER(power) powers[power] = power ? powers[power - 1] * sample.x : 1;
    UNROLL for (int plane = 0; plane < WIDTH_Z; plane++) {
        cplx in_plane = HAS_Z ? value * z[plane] : value;
        EACH_POWER(power) planes[plane][power] = add_weighted(planes[plane][power], in_plane, powers[power]);
    }
}

// Adds a finished plane to the grid. Each thread collects one cell from the taps of its neighbours.
FUNCTION void flush(const Moments moments, LOCAL Taps taps, GLOBAL cplx *row, int room) {
    const real coefficients[DEGREE_X + 1][(WIDTH_X + 1) / 2] = POLYNOMIAL_X;
    BARRIER();
    UNROLL for (int tap = 0; tap < (WIDTH_X + 1) / 2; tap++) {
        cplx even = CPLX_ZERO, odd = CPLX_ZERO;
        EACH_POWER(power) {
            if (power % 2) odd = add_weighted(odd, moments[power], coefficients[power][tap]);
            else even = add_weighted(even, moments[power], coefficients[power][tap]);
        }
        const bool middle = 2 * tap + 1 == WIDTH_X;
        taps[tap][LOCAL_ID] = middle ? even : even + odd;
        if (!middle) taps[WIDTH_X - 1 - tap][LOCAL_ID] = even - odd;
    }
    BARRIER();
    // The last threads have no samples, so their zeros serve the first ones.
    cplx sum = CPLX_ZERO;
    UNROLL for (u32 tap = 0; tap < WIDTH_X; tap++) sum = sum + taps[tap][((u32)LOCAL_ID + GROUP_SIZE - tap) % GROUP_SIZE];
    plain_add_if(LOCAL_ID < room, row + LOCAL_ID, sum);
}

KERNEL spread_cells(SPREADING_PARAMETERS) {
    SHARED cplx values[STAGE];
    SHARED real offsets[1 + HAS_Z][STAGE];
    SHARED u32 staged_places[STAGE];
    // The samples of one plane are in a linked list for each column.
    SHARED u32 heads[GROUP_SIZE];
    SHARED unsigned short links[STAGE];
    SHARED Taps taps;

    const Item item = items[TASK % item_count];
    const u32 group = TASK / item_count;
    grid += group * GROUP_STRIDE + item.origin;
    samples += COIL_START(first_coil + group, sample_count);
    heads[LOCAL_ID] = NO_SAMPLE;

    // The planes from `lowest` on.
    Moments planes[WIDTH_Z];
    UNROLL for (int plane = 0; plane < WIDTH_Z; plane++) EACH_POWER(power) planes[plane][power] = CPLX_ZERO;
    int lowest = item.first_plane;

    for (u32 first = item.first; first < item.end; first += STAGE) {
        const int count = min((u32)STAGE, item.end - first);
        Sample fetched[STAGE / GROUP_SIZE];
        UNROLL for (int k = 0; k < STAGE / GROUP_SIZE; k++) fetched[k] = FETCH_SAMPLE(first + min(k * GROUP_SIZE + LOCAL_ID, count - 1));
        BARRIER();
        UNROLL for (int k = 0; k < STAGE / GROUP_SIZE; k++) {
            const int at = k * GROUP_SIZE + LOCAL_ID;
            START_COPY_IF(at < count, values + at, samples + past_start(fetched[k].index));
            staged_places[at] = fetched[k].place;
            if (HAS_Z) offsets[0][at] = fetched[k].z;
            offsets[HAS_Z][at] = fetched[k].x;
        }
        FINISH_COPIES();
        BARRIER();

        // The last stage goes round once more, to flush what is left.
        const bool is_last = first + STAGE >= item.end;
        for (int at = 0; at < count + is_last;) {
            const u32 place = staged_places[min(at, count - 1)];
            const int wanted = at < count ? plane_of(place) : lowest + WIDTH_Z;
            NO_UNROLL for (int finished = lowest; finished < min(wanted, lowest + WIDTH_Z); finished++) {
                flush(planes[0], taps, grid + finished * STRIDE_Z, item.room_x);
                UNROLL for (int plane = 0; plane < WIDTH_Z; plane++)
                    EACH_POWER(power) planes[plane][power] = plane + 1 < WIDTH_Z ? planes[plane + 1][power] : CPLX_ZERO;
            }
            if (at == count) break;
            lowest = wanted;

            const int end = min(at + run_of(place), count);
            NO_UNROLL for (int next = at + LOCAL_ID; next < end; next += GROUP_SIZE)
                links[next] = ATOMIC_EXCHANGE(heads + x_of(staged_places[next]), next);
            BARRIER();
            u32 own = heads[LOCAL_ID];
            heads[LOCAL_ID] = NO_SAMPLE;
            BARRIER();
            NO_UNROLL for (; own != NO_SAMPLE; own = links[own]) {
                const Sample sample = {0, 0, 0, offsets[0][own], 0, offsets[HAS_Z][own]};
                add_sample(planes, values[own], sample);
            }
            at = end;
        }
    }
}
