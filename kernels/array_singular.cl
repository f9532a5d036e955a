// Shrinks the singular values of many small matrices, one for each work-group. `SingularValues` in
// singular/mod.rs describes the method and the layout.

// Squared lengths of two vectors, and their inner product.
typedef struct { cplx squares, inner; } Products;

FUNCTION Products products(GLOBAL const element *p, GLOBAL const element *q, u32 first, u32 step, u32 length) {
    Products sum = {CPLX_ZERO, CPLX_ZERO};
    for (u32 i = first; i < length; i += step) {
        sum.squares = sum.squares + make_cplx(squared_magnitude(p[i]), squared_magnitude(q[i]));
        sum.inner = sum.inner + as_cplx(product_of(conjugated(p[i]), q[i]));
    }
    return sum;
}

KERNEL shrink_singular_values(GLOBAL element *x, GLOBAL element *work, u32 vectors, u32 length,
                              u64 vector_stride, u64 element_stride, u32 matrix_stride,
                              real threshold, real settled, u32 most_sweeps) {
    SHARED Products shares[GROUP_SIZE];
    SHARED int unsettled[GROUP_SIZE];
    const u32 pitch = length + vectors, pairs = (vectors + 1) / 2, rounds = 2 * pairs - 1;
    // So many neighbouring threads share a pair of vectors.
    u32 lanes = GROUP_SIZE < 32 ? GROUP_SIZE : 32;
    while (lanes > 4 && lanes * pairs > GROUP_SIZE) lanes /= 2;
    const u32 lane = LOCAL_ID % lanes, team = LOCAL_ID / lanes, teams = GROUP_SIZE / lanes;
    x += (u64)GROUP_ID * matrix_stride;
    work += (u64)GROUP_ID * vectors * pitch;

    for (u32 at = LOCAL_ID; at < vectors * pitch; at += GROUP_SIZE) {
        const u32 v = at / pitch, i = at % pitch;
        work[at] = i < length ? x[v * vector_stride + i * element_stride] : from_real(i - length == v);
    }

    int goes_on = 1;
    NO_UNROLL for (u32 sweep = 0; goes_on && sweep < most_sweeps; sweep++) {
        int is_unsettled = 0;
        // In each round of this tournament, every vector meets another one.
        const u32 turns = (pairs + teams - 1) / teams;
        NO_UNROLL for (u32 step = 0; step < rounds * turns; step++) {
            const u32 round = step / turns, pair = step % turns * teams + team;
            const u32 second = pair == 0 ? rounds : (round + rounds - pair % rounds) % rounds;
            const bool plays = pair < pairs && second < vectors;
            GLOBAL element *p = work + (round + pair) % rounds * pitch, *q = work + (plays ? second : 0) * pitch;
            BARRIER();
            shares[LOCAL_ID] = products(p, q, lane, lanes, plays ? length : 0);
            BARRIER();
            cplx squares = CPLX_ZERO, inner = CPLX_ZERO;
            for (u32 other = team * lanes; other < (team + 1) * lanes; other++) {
                squares = squares + shares[other].squares;
                inner = inner + shares[other].inner;
            }
            const real overlap = inner.x * inner.x + inner.y * inner.y, gap = (squares.y - squares.x) / 2;
            const bool matters = overlap > 0 && vectors * fmax(squares.x, squares.y) > threshold * threshold;
            is_unsettled |= matters && overlap > settled * squares.x * squares.y;
            const element tangent = as_element(inner / (gap + copysign(sqrt(gap * gap + overlap), gap)));
            const real cosine = 1 / sqrt(1 + squared_magnitude(tangent));
            for (u32 i = lane; i < (matters ? pitch : 0); i += lanes) {
                const element a = p[i], b = q[i];
                p[i] = (a - product_of(conjugated(tangent), b)) * cosine;
                q[i] = (b + product_of(tangent, a)) * cosine;
            }
        }
        unsettled[LOCAL_ID] = is_unsettled;
        BARRIER();
        goes_on = 0;
        for (u32 first = 0; first < GROUP_SIZE; first += lanes) goes_on |= unsettled[first];
    }

    BARRIER();
    for (u32 v = LOCAL_ID; v < vectors; v += GROUP_SIZE) {
        GLOBAL element *vector = work + v * pitch;
        const real value = sqrt(products(vector, vector, 0, 1, length).squares.x);
        const real kept = value > threshold ? 1 - threshold / value : 0;
        for (u32 i = length; i < pitch; i++) vector[i] = conjugated(vector[i]) * kept;
    }
    BARRIER();
    for (u32 at = LOCAL_ID; at < vectors * length; at += GROUP_SIZE) {
        const u32 v = at / length, i = at % length;
        element sum = ZERO;
        for (u32 k = 0; k < vectors; k++) sum = sum + product_of(work[k * pitch + i], work[k * pitch + length + v]);
        x[v * vector_stride + i * element_stride] = sum;
    }
}
