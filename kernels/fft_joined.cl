// Two passes over each plane of a volume in one launch, so that the cache still holds a plane when the second pass reads it.
// Only CUDA runs this. The code of each pass is in a namespace, `first` or `second`.
//
// Work-groups come in rounds: FIRST_TILES for one plane, and then SECOND_TILES for the plane of LAG rounds before.
// A work-group waits only for some with lower numbers. NVIDIA's GPUs start those first, as the scans of its own CUB library assume too.

// A plane's counter goes up as each tile of the first pass ends, and as each of the second begins. The last returns it to zero.
#define COUNT(order) \
    asm volatile("red." order ".gpu.global.inc.u32 [%0], %1;" : : "l"(counter), "n"(FIRST_TILES + SECOND_TILES - 1) : "memory")

FUNCTION u32 acquired(GLOBAL const u32 *counter) {
    u32 count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
    return count;
}

#define TABLES(pass) \
    GLOBAL const cplx *RESTRICT pass##_twiddles, GLOBAL const real *RESTRICT pass##_from_table, GLOBAL const real *RESTRICT pass##_to_table

#define TRANSFORM(pass, PASS, from, to, number)                                                                        \
    pass::transform_tile(from, to, first_coil, coils, plane / PLANES, plane % PLANES * PASS##_PLANE + (number) * PASS##_LINES, \
                         (plane % PLANES + 1) * PASS##_PLANE, PASS##_PLANE % PASS##_LINES, (pass::word *)tile,         \
                         pass##_twiddles, pass##_from_table, pass##_to_table, 0)

KERNEL fft_joined(GLOBAL const cplx *from, GLOBAL cplx *grid, GLOBAL cplx *to, u64 first_coil, u64 coils,
                  GLOBAL u32 *counters, TABLES(first), TABLES(second)) {
    WORKSPACE(cplx, tile);
    const u32 round = GROUP_ID / (FIRST_TILES + SECOND_TILES), number = GROUP_ID % (FIRST_TILES + SECOND_TILES);
    const u32 planes = GROUP_COUNT / (FIRST_TILES + SECOND_TILES) - LAG;
    const bool is_first = number < FIRST_TILES;
    // Planes go backwards, since the pass across them goes forwards.
    const u32 plane = planes - 1 - (is_first ? round : round - LAG);
    if (plane >= planes) return;
    GLOBAL u32 *counter = counters + plane;

    if (is_first) {
        TRANSFORM(first, FIRST, from, grid, number);
        BARRIER();
        if (LOCAL_ID == 0) COUNT("release");
    } else {
        if (LOCAL_ID == 0) {
            while (acquired(counter) < FIRST_TILES) {}
            COUNT("relaxed");
        }
        BARRIER();
        TRANSFORM(second, SECOND, grid, to, number - FIRST_TILES);
    }
}
