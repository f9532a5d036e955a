// Householder QR with column pivoting, and least squares with it. A work-group has one matrix, or one
// right-hand side. A matrix has COLUMNS and ROWS, of which the first GIVEN are not the penalty's.
// `Qr` in qr/mod.rs describes the factors.

#define NOT_FINITE 0xffffffff

FUNCTION real magnitude_of(element a) { return sqrt(squared_magnitude(a)); }

// The unit number along `a`, also where its square underflows, as in the fill of a banded matrix.
FUNCTION element direction(element a) {
    if (!COMPLEX_ELEMENT) return from_real(as_cplx(a).x < 0 ? -1 : 1);
    a = a * safe_scale(largest_part(a));
    return largest_part(a) > 0 ? a / magnitude_of(a) : from_real(1);
}

#ifdef ENTRY_qr_factor
// LANES neighbouring threads share a column, and the group takes TEAMS columns in a round.
#define TEAMS (GROUP_SIZE / LANES)

// A thread always has the same rows. A few of them are cheaper to test than to loop over.
#if ROWS <= 8 * LANES
#define EACH_ROW(first) \
    UNROLL for (u32 held = 0, i = lane; held < (ROWS + LANES - 1) / LANES; held++, i += LANES) if (i >= (first) && i < ROWS)
#else
#define EACH_ROW(first) for (u32 i = (first) + (lane - (first)) % LANES; i < ROWS; i += LANES)
#endif

// Marks a column that is not finite. No other is longer than 1, so it is the first pivot.
#define SPOILT 2

// Every thread must call these, and each gets its team's result.
FUNCTION element team_sum(LOCAL element *shares, element own) {
    BARRIER();
    shares[LOCAL_ID] = own;
    BARRIER();
    element sum = ZERO;
    UNROLL for (int lane = 0; lane < LANES; lane++) sum = sum + shares[(LOCAL_ID & -LANES) + lane];
    return sum;
}

FUNCTION real team_max(LOCAL element *shares, real own) {
    BARRIER();
    shares[LOCAL_ID] = from_real(own);
    BARRIER();
    UNROLL for (int lane = 0; lane < LANES; lane++) own = fmax(own, as_cplx(shares[(LOCAL_ID & -LANES) + lane]).x);
    return own;
}

// The penalty repeats after `penalties` matrices.
KERNEL qr_factor(GLOBAL element *factors, OUTPUT(real) lengths, OUTPUT(u32) orders, OUTPUT(u32) ranks,
                 INPUT(element) matrices, INPUT(element) penalty, u32 penalties) {
    const u32 lane = (u32)LOCAL_ID % LANES, team = (u32)LOCAL_ID / LANES;
    const u64 matrix = GROUP_ID;
    factors += matrix * ROWS * COLUMNS;
    lengths += matrix * 2 * COLUMNS;
    matrices += matrix * GIVEN * COLUMNS;
    penalty += (u64)(GROUP_ID % penalties) * (ROWS - GIVEN) * COLUMNS;
#if WORKSPACE_BYTES
    WORKSPACE(element, work);
    LOCAL element *column, *vector;
#else
    GLOBAL element *work = factors, *column, *vector;
#endif
    SHARED element shares[GROUP_SIZE] ALIGNED(16);
    // By place among the pivots: which column it is, and the squared length of what is left of it.
    SHARED u32 order[COLUMNS];
    SHARED real squares[COLUMNS] ALIGNED(16);

    UNROLL_BY(4) for (u32 at = LOCAL_ID; at < ROWS * COLUMNS; at += GROUP_SIZE) {
        work[at % COLUMNS * PITCH + at / COLUMNS] = at < GIVEN * COLUMNS ? matrices[at] : penalty[at - GIVEN * COLUMNS];
    }
    BARRIER();
    for (u32 first = 0; first < COLUMNS; first += TEAMS) {
        const u32 j = first + team;
        column = work + min(j, COLUMNS - 1u) * PITCH;
        real largest = 0, square = 0;
        if (j < COLUMNS) EACH_ROW(0) largest = fmax(largest, largest_part(column[i]));
        const real scale = safe_scale(team_max(shares, largest));
        if (j < COLUMNS) EACH_ROW(0) square += squared_magnitude(column[i] * scale);
        const real length = sqrt(as_cplx(team_sum(shares, from_real(square))).x), inverse = 1 / length;
        if (j < COLUMNS && length > 0) EACH_ROW(0) column[i] = column[i] * scale * inverse;
        if (j < COLUMNS && lane == 0) {
            lengths[j] = length / scale;
            order[j] = j;
            squares[j] = isfinite(length / scale) ? length > 0 : SPOILT;
        }
    }

    // No barrier is ever skipped, as PoCL would miscompile the branches after it.
    u32 rank = 0;
    NO_UNROLL for (u32 k = 0; k < (ROWS < COLUMNS ? ROWS : COLUMNS); k++) {
        BARRIER();
        u32 best = k;
        real square = 0;
        // Those that were pivots have nothing left.
        UNROLL_BY(16) for (u32 place = COLUMNS > 16 ? k & -16 : 0; place < COLUMNS; place++) {
            if (squares[place] > square) best = place, square = squares[place];
        }
        const bool goes_on = rank == k && square > LEAST_SQUARE && square != SPOILT;
        rank = square == SPOILT ? NOT_FINITE : rank + goes_on;
        const u32 pivot = order[best], displaced = order[k];
        // The reflection is along the pivot column from row k on, with `head` in that row.
        vector = work + pivot * PITCH;
        const real root = sqrt(square);
        const element turn = direction(vector[k]), head = vector[k] + turn * root;
        const real gain = 1 / (root * as_cplx(product_of(head, conjugated(turn))).x);
        BARRIER();
        if (goes_on && LOCAL_ID == 0) {
            order[best] = displaced, order[k] = pivot;
            squares[k] = 0;
            vector[k] = head;
            lengths[COLUMNS + k] = root;
        }
        BARRIER();
        u32 first = k + 1;
        NO_UNROLL do {
            const u32 place = first + team;
            const bool works = goes_on && place < COLUMNS;
            column = work + order[min(place, COLUMNS - 1u)] * PITCH;
            element overlap = ZERO;
            real left = 0;
            if (works) EACH_ROW(k) overlap = overlap + product_of(conjugated(vector[i]), column[i]);
            overlap = team_sum(shares, overlap) * gain;
            if (works) EACH_ROW(k) {
                const element value = column[i] - product_of(vector[i], overlap);
                column[i] = value;
                left += i > k ? squared_magnitude(value) : 0;
            }
            left = as_cplx(team_sum(shares, from_real(left))).x;
            if (works && lane == 0) squares[place] = left;
            first += TEAMS;
        } while (first < COLUMNS);
    }
    BARRIER();
#if WORKSPACE_BYTES
    UNROLL_BY(4) for (u32 at = LOCAL_ID; at < ROWS * COLUMNS; at += GROUP_SIZE) factors[at] = work[at / ROWS * PITCH + at % ROWS];
#endif
    for (u32 place = LOCAL_ID; place < COLUMNS; place += GROUP_SIZE) orders[matrix * COLUMNS + place] = order[place];
    if (LOCAL_ID == 0) ranks[matrix] = rank;
}
#endif

#ifdef ENTRY_qr_solve
// A thread holds HELD rows of the right-hand side.
#define HELD ((ROWS + GROUP_SIZE - 1) / GROUP_SIZE)
#define EACH_ROW UNROLL for (u32 held = 0, i = LOCAL_ID; held < HELD; held++, i += GROUP_SIZE)

// The sum of a share from each thread that has a row. Many shares pass through a few threads first.
#define SHARES (ROWS < GROUP_SIZE ? ROWS : GROUP_SIZE)
#define PARTS (SHARES > 32 ? 16 : SHARES)
FUNCTION element total(LOCAL element *shares, LOCAL element *parts, element own) {
    if (SHARES > PARTS) shares[LOCAL_ID] = own;
    BARRIER();
    if (LOCAL_ID < PARTS) {
        for (int other = LOCAL_ID + PARTS; SHARES > PARTS && other < SHARES; other += PARTS) own = own + shares[other];
        parts[LOCAL_ID] = own;
    }
    BARRIER();
    element sum = parts[0];
    UNROLL for (int part = 1; part < PARTS; part++) sum = sum + parts[part];
    return sum;
}

KERNEL qr_solve(OUTPUT(element) x, INPUT(element) y, INPUT(element) factors, INPUT(real) lengths,
                INPUT(u32) orders, INPUT(u32) ranks, u32 matrices, u32 sides) {
    SHARED element shares[GROUP_SIZE], unknowns[2];
    SHARED element parts[PARTS] ALIGNED(16);
    // By pivot: where its column starts, and what scales its reflection.
    SHARED u32 starts[COLUMNS];
    SHARED real gains[COLUMNS];
    // The sides of one matrix are neighbours, and find it in the cache.
    const u64 matrix = GROUP_ID / sides, side = GROUP_ID % sides * (u64)matrices + matrix;
    const u32 rank = ranks[matrix] == NOT_FINITE ? 0 : ranks[matrix];
    factors += matrix * ROWS * COLUMNS;
    lengths += matrix * 2 * COLUMNS;
    for (u32 k = LOCAL_ID; k < COLUMNS; k += GROUP_SIZE) {
        starts[k] = orders[matrix * COLUMNS + k] * ROWS;
        gains[k] = k < rank ? 1 / (lengths[COLUMNS + k] * magnitude_of(factors[starts[k] + k])) : 0;
    }
    element rest[HELD], column[HELD];
    EACH_ROW rest[held] = i < GIVEN ? y[side * GIVEN + i] : ZERO;
    BARRIER();

    NO_UNROLL for (u32 k = 0; k < COLUMNS; k++) {
        element overlap = ZERO;
        EACH_ROW column[held] = k < rank && i >= k && i < ROWS ? factors[starts[k] + i] : ZERO;
        EACH_ROW overlap = overlap + product_of(conjugated(column[held]), rest[held]);
        overlap = total(shares, parts, overlap) * gains[k];
        EACH_ROW rest[held] = rest[held] - product_of(column[held], overlap);
    }
    NO_UNROLL for (u32 k = COLUMNS; k-- > 0;) {
        EACH_ROW column[held] = k < rank && i <= k ? factors[starts[k] + i] : ZERO;
        EACH_ROW if (i == k) unknowns[k % 2] = rest[held] = product_of(rest[held], conjugated(column[held]) * -gains[k]);
        BARRIER();
        EACH_ROW if (k < rank && i < k) rest[held] = rest[held] - product_of(column[held], unknowns[k % 2]);
    }
    BARRIER();
    EACH_ROW if (i < rank) x[side * COLUMNS + starts[i] / ROWS] = rest[held] / lengths[starts[i] / ROWS];
    for (u32 k = rank + LOCAL_ID; k < COLUMNS; k += GROUP_SIZE) x[side * COLUMNS + starts[k] / ROWS] = ZERO;
}
#endif
