// Periodic forward differences along up to four axes, and their adjoint.

// In the flat array, a step along an axis is a rotation by `stride` within runs of `span` elements.
typedef struct { u64 stride, span; } Axis;

FUNCTION u64 rotated(u64 i, u64 shift, u64 span) {
    return i % span + shift < span ? i + shift : i + shift - span;
}

#ifdef ENTRY_differences
KERNEL differences(OUTPUT(element) y, INPUT(element) x, u64 count, u32 used,
                   Axis axis0, Axis axis1, Axis axis2, Axis axis3) {
    INDEX_BELOW(i, count);
    Axis axes[4] = {axis0, axis1, axis2, axis3};
    UNROLL for (u32 a = 0; a < 4; a++)
        if (a < used) y[a * count + i] = x[rotated(i, axes[a].stride, axes[a].span)] - x[i];
}
#endif

#ifdef ENTRY_differences_adjoint
KERNEL differences_adjoint(OUTPUT(element) y, INPUT(element) x, u64 count, u32 used,
                           Axis axis0, Axis axis1, Axis axis2, Axis axis3) {
    INDEX_BELOW(i, count);
    Axis axes[4] = {axis0, axis1, axis2, axis3};
    element sum = ZERO;
    UNROLL for (u32 a = 0; a < 4; a++) {
        if (a < used) {
            u64 previous = rotated(i, axes[a].span - axes[a].stride, axes[a].span);
            sum = sum + (x[a * count + previous] - x[a * count + i]);
        }
    }
    y[i] = sum;
}
#endif
