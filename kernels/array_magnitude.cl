// Magnitudes, square roots and shrinkage. Squares are formed at a scale where they stay in range.

// The norm of x[first], x[first + stride], ... below `end` is `norm / scale`.
typedef struct { real norm, scale; } ScaledNorm;

FUNCTION ScaledNorm column_norm(GLOBAL const element *x, u64 first, u64 stride, u64 end) {
    real largest = 0, squares = 0;
    for (u64 j = first; j < end; j += stride) largest = fmax(largest, largest_part(x[j]));
    real scale = safe_scale(largest);
    for (u64 j = first; j < end; j += stride) squares += squared_magnitude(x[j] * scale);
    ScaledNorm column = {sqrt(squares), scale};
    return column;
}

#ifdef ENTRY_root_sum_of_squares
KERNEL root_sum_of_squares(OUTPUT(real) y, u64 count, INPUT(element) x, u64 x_count) {
    INDEX_BELOW(i, count);
    ScaledNorm column = column_norm(x, i, count, x_count);
    y[i] = column.norm / column.scale;
}
#endif

#ifdef ENTRY_assign_hypot
KERNEL assign_hypot(OUTPUT(real) y, u64 count, INPUT(element) a, INPUT(element) b) {
    INDEX_BELOW(i, count);
    real scale = safe_scale(fmax(largest_part(a[i]), largest_part(b[i])));
    y[i] = sqrt(squared_magnitude(a[i] * scale) + squared_magnitude(b[i] * scale)) / scale;
}
#endif

#ifdef ENTRY_square_root
#if COMPLEX_ELEMENT
// The larger part of the root is a sum of positive terms, and gives the smaller by division.
FUNCTION cplx principal_root(cplx z) {
    if (isinf(z.y)) return make_cplx(fabs(z.y), z.y);
    real scale = safe_scale(largest_part(z));
    real mean = (sqrt(squared_magnitude(z * scale)) + fabs(z.x * scale)) / 2;
    if (mean == 0) return make_cplx(0, z.y);
    real larger = sqrt(mean) / sqrt(scale), smaller = fabs(z.y) / (2 * larger);
    return z.x < 0 ? make_cplx(smaller, copysign(larger, z.y))
                   : make_cplx(larger, copysign(smaller, z.y));
}
#else
FUNCTION real principal_root(real x) { return sqrt(x); }
#endif

KERNEL square_root(OUTPUT(element) y, u64 count) {
    INDEX_BELOW(i, count);
    y[i] = principal_root(y[i]);
}
#endif

#ifdef ENTRY_shrink_components
FUNCTION real shrunk(real x, real threshold) {
    return fabs(x) <= threshold ? 0 : x - copysign(threshold, x);
}

KERNEL shrink_components(OUTPUT(element) y, u64 count, real threshold) {
    INDEX_BELOW(i, count);
    cplx z = as_cplx(y[i]);
    y[i] = as_element(make_cplx(shrunk(z.x, threshold), shrunk(z.y, threshold)));
}
#endif

#ifdef ENTRY_shrink_columns
KERNEL shrink_columns(OUTPUT(element) y, u64 count, u64 columns, real threshold, u32 keep_below) {
    INDEX_BELOW(i, columns);
    ScaledNorm column = column_norm(y, i, columns, count);
    real cut = threshold * column.scale;
    real below = column.norm <= cut ? 1 : cut / column.norm;
    real kept = keep_below ? below : 1 - below;
    for (u64 j = i; j < count; j += columns) y[j] = y[j] * kept;
}
#endif
