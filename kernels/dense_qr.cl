// Householder QR with column pivoting, and least squares with it. A work-group has one matrix, or one
// right-hand side. `Qr` in qr/mod.rs describes the factors.

typedef struct { u32 rows, columns; } Size;

#define NOT_FINITE 0xffffffff

FUNCTION real magnitude_of(element a) { return sqrt(squared_magnitude(a)); }

// The unit number along `a`, also where its square underflows, as in the fill of a banded matrix.
FUNCTION element direction(element a) {
    a = a * safe_scale(largest_part(a));
    return largest_part(a) > 0 ? a / magnitude_of(a) : from_real(1);
}

#ifdef ENTRY_qr_factor
// LANES neighbouring threads share a column, and the group takes TEAMS columns in a round.
#define TEAMS (GROUP_SIZE / LANES)
#define EACH_ROW(first) for (u32 i = (first) + lane; i < rows; i += LANES)

// Every thread must call these, and each gets its team's result.
FUNCTION element team_sum(LOCAL element *shares, element own) {
    BARRIER();
    shares[LOCAL_ID] = own;
    BARRIER();
    element sum = ZERO;
    UNROLL for (int lane = 0; lane < LANES; lane++) sum = sum + shares[LOCAL_ID / LANES * LANES + lane];
    return sum;
}

FUNCTION real team_max(LOCAL element *shares, real own) {
    BARRIER();
    shares[LOCAL_ID] = from_real(own);
    BARRIER();
    UNROLL for (int lane = 0; lane < LANES; lane++) own = fmax(own, as_cplx(shares[LOCAL_ID / LANES * LANES + lane]).x);
    return own;
}

// The matrix is `given` rows of its own above `weight` times the penalty, which repeats after `penalties`.
KERNEL qr_factor(GLOBAL element *factors, OUTPUT(real) lengths, OUTPUT(u32) orders, OUTPUT(u32) ranks,
                 Size size, u32 given, INPUT(element) matrices, INPUT(element) penalty, u32 penalties,
                 real weight, real least_square, u32 pitch) {
    const u32 rows = size.rows, columns = size.columns, lane = LOCAL_ID % LANES, team = LOCAL_ID / LANES;
    const u64 matrix = GROUP_ID;
    factors += matrix * rows * columns;
    lengths += matrix * 2 * columns;
    matrices += matrix * given * columns;
    penalty += matrix % penalties * (rows - given) * columns;
#if WORKSPACE_BYTES
    WORKSPACE(element, work);
    LOCAL element *column;
#else
    GLOBAL element *work = factors, *column;
#endif
    SHARED element shares[GROUP_SIZE];
    // By place among the pivots: which column it is, and the squared length of what is left of it.
    SHARED u32 order[MOST_COLUMNS];
    SHARED real squares[MOST_COLUMNS];

    for (u32 at = LOCAL_ID; at < rows * columns; at += GROUP_SIZE) {
        const u32 own = given * columns;
        work[at % columns * pitch + at / columns] = at < own ? matrices[at] : penalty[at - own] * weight;
    }
    BARRIER();
    for (u32 first = 0; first < columns; first += TEAMS) {
        const u32 j = first + team;
        column = work + min(j, columns - 1) * pitch;
        real largest = 0, square = 0;
        if (j < columns) EACH_ROW(0) largest = fmax(largest, largest_part(column[i]));
        const real scale = safe_scale(team_max(shares, largest));
        if (j < columns) EACH_ROW(0) square += squared_magnitude(column[i] * scale);
        const real length = sqrt(as_cplx(team_sum(shares, from_real(square))).x);
        if (j < columns && length > 0) EACH_ROW(0) column[i] = column[i] * scale / length;
        if (j < columns && lane == 0) {
            lengths[j] = length / scale;
            order[j] = j;
            squares[j] = isfinite(length / scale) ? length > 0 : 2;
        }
    }

    u32 rank = 0;
    for (; rank < min(rows, columns); rank++) {
        const u32 k = rank;
        BARRIER();
        u32 best = k;
        real square = squares[k];
        for (u32 place = k + 1; place < columns; place++) {
            if (squares[place] > square) best = place, square = squares[place];
        }
        if (square == 2) rank = NOT_FINITE;
        if (square == 2 || square <= least_square) break;
        const u32 pivot = order[best], displaced = order[k];
        // The reflection is along the pivot column from row k on, with `head` in that row.
        const element top = work[pivot * pitch + k];
        const real root = sqrt(square), magnitude = magnitude_of(top);
        const element head = top + direction(top) * root;
        const real gain = 1 / (root * (root + magnitude));
        BARRIER();
        if (LOCAL_ID == 0) {
            order[best] = displaced, order[k] = pivot;
            work[pivot * pitch + k] = head;
            lengths[columns + k] = root;
        }
        BARRIER();
        for (u32 first = k + 1; first < columns; first += TEAMS) {
            const u32 place = first + team;
            column = work + order[min(place, columns - 1)] * pitch;
            element overlap = ZERO;
            real left = 0;
            if (place < columns) EACH_ROW(k) overlap = overlap + product_of(conjugated(work[pivot * pitch + i]), column[i]);
            overlap = team_sum(shares, overlap) * gain;
            if (place < columns) EACH_ROW(k) {
                const element value = column[i] - product_of(work[pivot * pitch + i], overlap);
                column[i] = value;
                left += i > k ? squared_magnitude(value) : 0;
            }
            left = as_cplx(team_sum(shares, from_real(left))).x;
            if (place < columns && lane == 0) squares[place] = left;
        }
    }
    BARRIER();
#if WORKSPACE_BYTES
    for (u32 at = LOCAL_ID; at < rows * columns; at += GROUP_SIZE) factors[at] = work[at / rows * pitch + at % rows];
#endif
    for (u32 place = LOCAL_ID; place < columns; place += GROUP_SIZE) orders[matrix * columns + place] = order[place];
    if (LOCAL_ID == 0) ranks[matrix] = rank;
}
#endif

#ifdef ENTRY_qr_solve
// A thread holds HELD rows of the right-hand side, and sums pass through PARTS threads.
#define EACH_ROW UNROLL for (u32 held = 0, i = LOCAL_ID; held < HELD; held++, i += GROUP_SIZE)
#define PARTS (GROUP_SIZE < 8 ? GROUP_SIZE : 8)

KERNEL qr_solve(OUTPUT(element) x, INPUT(element) y, INPUT(element) factors, INPUT(real) lengths,
                INPUT(u32) orders, INPUT(u32) ranks, Size size, u32 given, u32 matrices, u32 sides) {
    SHARED element shares[GROUP_SIZE], parts[PARTS], unknowns[2];
    // The sides of one matrix are neighbours, and find it in the cache.
    const u64 matrix = GROUP_ID / sides, side = GROUP_ID % sides * (u64)matrices + matrix;
    const u32 rows = size.rows, columns = size.columns, rank = ranks[matrix];
    x += side * columns;
    factors += matrix * rows * columns;
    lengths += matrix * 2 * columns;
    orders += matrix * columns;
    element rest[HELD];
    EACH_ROW rest[held] = i < given ? y[side * given + i] : ZERO;

    for (u32 k = 0; k < rank; k++) {
        GLOBAL const element *column = factors + orders[k] * rows;
        element overlap = ZERO;
        EACH_ROW if (i >= k && i < rows) overlap = overlap + product_of(conjugated(column[i]), rest[held]);
        shares[LOCAL_ID] = overlap;
        BARRIER();
        if (LOCAL_ID < PARTS) {
            for (int other = LOCAL_ID + PARTS; other < GROUP_SIZE; other += PARTS) overlap = overlap + shares[other];
            parts[LOCAL_ID] = overlap;
        }
        BARRIER();
        overlap = ZERO;
        UNROLL for (int part = 0; part < PARTS; part++) overlap = overlap + parts[part];
        overlap = overlap / (lengths[columns + k] * magnitude_of(column[k]));
        EACH_ROW if (i >= k && i < rows) rest[held] = rest[held] - product_of(column[i], overlap);
    }

    for (u32 place = rank + LOCAL_ID; place < columns; place += GROUP_SIZE) x[orders[place]] = ZERO;
    for (u32 k = rank; k-- > 0;) {
        GLOBAL const element *column = factors + orders[k] * rows;
        EACH_ROW if (i == k) {
            const element turn = conjugated(direction(column[k]));
            unknowns[k % 2] = product_of(rest[held], turn) / -lengths[columns + k];
            x[orders[k]] = unknowns[k % 2] / lengths[orders[k]];
        }
        BARRIER();
        EACH_ROW if (i < k) rest[held] = rest[held] - product_of(column[i], unknowns[k % 2]);
    }
}
#endif
