// ILU(0) and its triangular solves, one stage at a time, with a thread for each row of BLOCK by BLOCK
// entries. `Pattern` in elimination.rs describes the arrays. A diagonal entry ends up inverted.

#define AREA (BLOCK * BLOCK)
#define EACH(i) for (int i = 0; i < BLOCK; i++)
#define STAGE_PARAMETERS \
    u32 first, u32 count, INPUT(u32) row_starts, INPUT(u32) diagonals, INPUT(u32) columns

#ifdef ENTRY_ilu_factor
// Gauss-Jordan with partial pivoting. A pivot counts as zero where it is only rounding of its row's `sizes`.
FUNCTION bool invert(GLOBAL element *block, real *sizes) {
    element left[BLOCK][BLOCK], right[BLOCK][BLOCK];
    EACH(i) EACH(j) left[i][j] = block[i * BLOCK + j], right[i][j] = from_real(i == j);
    bool is_regular = true;
    EACH(k) {
        int best = k;
        for (int i = k + 1; i < BLOCK; i++) if (largest_part(left[i][k]) > largest_part(left[best][k])) best = i;
        const element inverse = reciprocal(left[best][k]);
        is_regular = is_regular && largest_part(left[best][k]) > LEAST_PIVOT * sizes[best]
                     && isfinite(as_cplx(inverse).x) && isfinite(as_cplx(inverse).y);
        sizes[best] = sizes[k];
        EACH(j) {
            const element new_left = product_of(left[best][j], inverse), new_right = product_of(right[best][j], inverse);
            left[best][j] = left[k][j], right[best][j] = right[k][j];
            left[k][j] = new_left, right[k][j] = new_right;
        }
        EACH(i) {
            const element multiple = left[i][k];
            if (i != k) EACH(j) {
                left[i][j] = left[i][j] - product_of(multiple, left[k][j]);
                right[i][j] = right[i][j] - product_of(multiple, right[k][j]);
            }
        }
    }
    EACH(i) EACH(j) block[i * BLOCK + j] = right[i][j];
    return is_regular;
}

FUNCTION element strip_times_column(const element *strip, GLOBAL const element *block, int j) {
    element sum = ZERO;
    EACH(k) sum = sum + product_of(strip[k], block[k * BLOCK + j]);
    return sum;
}

// `failure` ends up as the complement of the first place whose pivot is zero.
KERNEL ilu_factor(STAGE_PARAMETERS, INPUT(u32) places, GLOBAL element *values, GLOBAL u32 *failure) {
    INDEX_BELOW(index, count);
    const u32 place = first + index, diagonal = diagonals[place], end = row_starts[place + 1];
    real sizes[BLOCK];
    EACH(i) {
        sizes[i] = 0;
        EACH(j) sizes[i] = fmax(sizes[i], largest_part(values[diagonal * AREA + i * BLOCK + j]));
    }
    for (u32 entry = row_starts[place]; entry < diagonal; entry++) {
        const u32 above = places[columns[entry]];
        EACH(i) {
            element strip[BLOCK], multiples[BLOCK];
            EACH(j) strip[j] = values[entry * AREA + i * BLOCK + j];
            EACH(j) multiples[j] = strip_times_column(strip, values + diagonals[above] * AREA, j);
            EACH(j) values[entry * AREA + i * BLOCK + j] = multiples[j];
            u32 own = entry + 1;
            for (u32 other = diagonals[above] + 1; other < row_starts[above + 1]; other++) {
                while (own < end && places[columns[own]] < places[columns[other]]) own++;
                if (own == end || columns[own] != columns[other]) continue;
                GLOBAL element *changed = values + own * AREA + i * BLOCK;
                EACH(j) changed[j] = changed[j] - strip_times_column(multiples, values + other * AREA, j);
            }
        }
    }
    if (!invert(values + diagonal * AREA, sizes)) ATOMIC_MAX(failure, ~place);
}
#endif

#ifdef ENTRY_ilu_solve
// Solves with L from `b` into `x`, or with U from `x` into itself, for a batch of vectors of `length`.
KERNEL ilu_solve(STAGE_PARAMETERS, INPUT(u32) rows, INPUT(element) values, INPUT(element) b,
                 GLOBAL element *x, u32 length, u32 batch, u32 is_upper) {
    INDEX_BELOW(index, (u64)count * batch);
    const u32 member = batch > 1 ? index / count : 0;
    const u32 place = first + (index - (u64)member * count), diagonal = diagonals[place], row = rows[place] * BLOCK;
    x += (u64)member * length;
    element rest[BLOCK];
    UNROLL EACH(i) rest[i] = is_upper ? x[row + i] : b[(u64)member * length + row + i];
    const u32 end = is_upper ? row_starts[place + 1] : diagonal;
    for (u32 entry = is_upper ? diagonal + 1 : row_starts[place]; entry < end; entry++) {
        EACH(j) {
            const element known = x[columns[entry] * BLOCK + j];
            UNROLL EACH(i) rest[i] = rest[i] - product_of(values[entry * AREA + i * BLOCK + j], known);
        }
    }
    UNROLL EACH(i) {
        element sum = is_upper ? ZERO : rest[i];
        if (is_upper) EACH(j) sum = sum + product_of(values[diagonal * AREA + i * BLOCK + j], rest[j]);
        x[row + i] = sum;
    }
}
#endif
