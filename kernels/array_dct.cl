// Shrinks the DCT of every block of 3 × 3 pixels, or of 3 × 3 × 3 voxels. `SlidingDct` has the formulas.
//
// A thread walks down a column of blocks. What neighbouring rows share stays in its registers, and what
// neighbouring columns share passes through local memory. The walks lie side by side in one long run, each with
// a ring of mirrored columns, and a work-group takes any WIDTH threads of that run.
//
// In a volume, three threads share a column: each takes one frequency along the depth, and writes one of the
// block's planes. A launch takes every third plane, so that its blocks do not overlap there.

#define WIDTH (GROUP_SIZE / FREQUENCIES)
// A pixel depends on the blocks about it, their energies on the next blocks, and those on the next pixels.
#define RING 3

// The array is [outer, depth, inner, rows, columns].
typedef struct { u32 depth, inner, rows, columns; } Layout;
// A walk writes `run` rows, and is one of `per_plane`. A volume's blocks lie about the planes `phase` - 1 + 3 i.
typedef struct { u32 run, per_plane, phase, planes; } Walks;

// The orthonormal DCT of three points.
FUNCTION real basis(int frequency, int at) {
    if (frequency == 0) return REAL(0.57735026918962576);
    if (frequency == 1) return (1 - at) * REAL(0.70710678118654752);
    return (at == 1 ? -2 : 1) * REAL(0.40824829046386302);
}

// Within a plane the transforms leave out the norms, whose squares are applied once for each band.
FUNCTION real squared_norm(int band) {
    const int vertical = band / 3, horizontal = band % 3;
    return (real)1 / ((vertical == 0 ? 3 : 4 * vertical - 2) * (horizontal == 0 ? 3 : 4 * horizontal - 2));
}

FUNCTION void analyse(cplx *values, int stride) {
    cplx ends = values[0] + values[2 * stride], middle = values[stride];
    values[stride] = values[0] - values[2 * stride];
    values[0] = ends + middle;
    values[2 * stride] = ends - middle * (real)2;
}

FUNCTION void synthesise(cplx *values, int stride) {
    cplx ends = values[0] + values[2 * stride], slope = values[stride];
    values[stride] = values[0] - values[2 * stride] * (real)2;
    values[0] = ends + slope;
    values[2 * stride] = ends - slope;
}

FUNCTION u64 mirrored(i64 at, i64 length) {
    while (at < 0 || at >= length) at = at < 0 ? -1 - at : 2 * length - 1 - at;
    return at;
}

FUNCTION real bounded(real value) { return fmin(fmax(value, -REAL(1e15)), REAL(1e15)); }

// Half of (1 + mean)^(-3/4), from the sum of nine energies.
FUNCTION real half_share(real energies, real norm) {
    real root = rsqrt_of_normal(1 + fmax(energies, (real)0) * (norm / 9));
    return root * (norm / 2) * root * rsqrt_of_normal(root);
}

// The square of the mean's phase, which fades where the mean is small.
FUNCTION cplx direction_of(cplx mean) {
    real root = rsqrt_of_normal(1 + squared_magnitude(mean));
    return cmul(mean * root, mean * root);
}

// Twice the energies along and across that phase.
FUNCTION cplx energies_of(cplx c, cplx direction) {
    real xx = c.x * c.x, yy = c.y * c.y;
    real aligned = (xx - yy) * direction.x + c.x * c.y * (2 * direction.y);
    return make_cplx(xx + yy + aligned, xx + yy - aligned);
}

#ifdef ENTRY_shrink_dct
KERNEL shrink_dct(GLOBAL cplx *y, GLOBAL const cplx *x, Layout layout, Walks walks, u32 walk_count,
                  real threshold, real depth_weight) {
    SHARED cplx pixels[GROUP_SIZE], energies[9][GROUP_SIZE], removed[3][GROUP_SIZE];
    const int own = LOCAL_ID, lane = own % WIDTH, frequency = own / WIDTH;
    const int left = own - (lane > 0), right = own + (lane < WIDTH - 1);

    const u64 place = (u64)GROUP_ID * (WIDTH - 2 * RING) + lane, period = (u64)layout.columns + 2 * RING;
    const u32 walk = min(place / period, (u64)walk_count - 1);
    const i64 column = (i64)(place - walk * period) - RING, first = (i64)(walk % walks.per_plane) * walks.run;
    const u32 plane = walk / walks.per_plane % walks.planes, image = walk / walks.per_plane / walks.planes;
    const i64 middle = FREQUENCIES > 1 ? 3 * (i64)plane + walks.phase - 1 : 0;
    const i64 written = middle + frequency - FREQUENCIES / 2;
    const bool writes = lane >= RING && lane < WIDTH - RING && column >= 0 && column < layout.columns &&
                        written >= 0 && written < layout.depth;

    const u64 area = (u64)layout.rows * layout.columns, plane_stride = area * layout.inner;
    const u64 origin = (u64)(image / layout.inner) * layout.depth * plane_stride + image % layout.inner * area +
                       mirrored(column, layout.columns);
    const real unit = frequency == 0 ? threshold : threshold * depth_weight, inverse = 1 / unit;
    GLOBAL const cplx *planes[FREQUENCIES];
    real taps[FREQUENCIES], gains[FREQUENCIES];
    UNROLL for (int at = 0; at < FREQUENCIES; at++) {
        planes[at] = x + origin + mirrored(middle + at - FREQUENCIES / 2, layout.depth) * plane_stride;
        taps[at] = FREQUENCIES > 1 ? basis(frequency, at) : 1;
        gains[at] = (at == 0 ? threshold : threshold * depth_weight) / (9 * FREQUENCIES) *
                    (FREQUENCIES > 1 ? basis(at, frequency) : 1);
    }

    // Of the last two rows: their transforms, the energies of their blocks, and what those blocks remove.
    cplx lines[6], earlier[9], last[9], sums[6];
    // The block about the last row, which is shrunk once the energies below it are known.
    cplx block[9];
    cplx direction = CPLX_ZERO, totals[2] = {CPLX_ZERO, CPLX_ZERO};
    UNROLL for (int at = 0; at < 9; at++) earlier[at] = last[at] = block[at] = CPLX_ZERO;
    UNROLL for (int at = 0; at < 6; at++) lines[at] = sums[at] = CPLX_ZERO;

    const u32 finished_rows = writes ? min((i64)walks.run, layout.rows - first) : 0;
    const u64 start = writes ? origin + written * plane_stride + first * layout.columns : 0;
    GLOBAL const cplx *minuend = (walks.phase == 0 ? x : y) + start;
    y += start;
    // The rows that are loaded turn back at the borders. A heading of -1 wraps around.
    u32 loaded = mirrored(first - RING, layout.rows);
    u32 heading = (first - RING + 6 * (i64)layout.rows) / layout.rows % 2 ? ~0u : 1;
    pixels[own] = CPLX_ZERO;
    BARRIER();

    // A step finishes the row `first + step`. It takes in the row three further down, and loads the one after.
    NO_UNROLL for (int step = -2 * RING - 1; step < (int)walks.run; step++) {
        cplx column_of_planes[FREQUENCIES];
        UNROLL for (int at = 0; at < FREQUENCIES; at++) column_of_planes[at] = planes[at][(u64)loaded * layout.columns];
        const bool turns = loaded + heading >= layout.rows;
        loaded += turns ? 0 : heading;
        heading = turns ? -heading : heading;
        const bool finishes = (u32)step < finished_rows;
        const u64 target = (u64)(u32)step * layout.columns;
        const cplx before = finishes ? minuend[target] : CPLX_ZERO;

        cplx below[9];
        UNROLL for (int at = 0; at < 6; at++) below[at] = lines[at];
        below[6] = pixels[left], below[7] = pixels[own], below[8] = pixels[right];
        analyse(below + 6, 1);
        UNROLL for (int at = 0; at < 6; at++) lines[at] = below[at + 3];
        UNROLL for (int at = 0; at < 3; at++) analyse(below + at, 3);
        // The block's mean is that of frequency 0.
        cplx total = below[0];
        if (FREQUENCIES > 1) {
            const cplx sum = pixels[left % WIDTH] + pixels[lane] + pixels[right % WIDTH];
            total = totals[0] + totals[1] + sum;
            totals[0] = totals[1], totals[1] = sum;
        }
        const cplx direction_below = direction_of(total * (real)(1 / REAL(3.0)));
        // The first steps only fill the registers, and skip what they have no rows for yet.
        if (step >= -RING - 1) {
            UNROLL for (int band = 0; band < 9; band++) {
                const cplx energy = energies_of(below[band], direction_below);
                energies[band][own] = earlier[band] + energy;
                earlier[band] = last[band] + energy;
                last[band] = energy;
            }
        }
        BARRIER();

        if (step > -RING) {
            UNROLL for (int band = 0; band < 9; band++) {
                const cplx around = energies[band][left] + energies[band][own] + energies[band][right], c = block[band];
                const real along = half_share(around.x, squared_norm(band));
                const real athwart = half_share(around.y, squared_norm(band));
                block[band] = c * (along + athwart) + cmul(conjugate(c), direction) * (along - athwart);
            }
            if (frequency == 0) block[0] = CPLX_ZERO;
            UNROLL for (int at = 0; at < 3; at++) synthesise(block + at, 3);
            UNROLL for (int at = 0; at < 3; at++) {
                block[at] = block[at] + sums[at];
                sums[at] = sums[at + 3] + block[at + 3];
                sums[at + 3] = block[at + 6];
            }
            synthesise(block, 1);
            UNROLL for (int at = 0; at < 3; at++) removed[at][own] = block[at];
        }
        UNROLL for (int at = 0; at < 9; at++) block[at] = below[at];
        direction = direction_below;

        cplx pixel = CPLX_ZERO;
        UNROLL for (int at = 0; at < FREQUENCIES; at++) pixel = pixel + column_of_planes[at] * taps[at];
        pixels[own] = make_cplx(bounded(pixel.x * inverse), bounded(pixel.y * inverse));
        BARRIER();

        if (finishes) {
            cplx sum = CPLX_ZERO;
            UNROLL for (int at = 0; at < FREQUENCIES; at++) {
                const int beside = at * WIDTH + lane;
                sum = sum + (removed[2][beside - 1] + removed[1][beside] + removed[0][beside + 1]) * gains[at];
            }
            y[target] = before - sum;
        }
    }
}
#endif
