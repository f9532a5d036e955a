// A sparse square matrix applied along one of three axes, within the corner at the origin.

typedef struct { u32 whole, corner; } Axis;

FUNCTION u32 wrapped(u32 index, u32 length) { return index < length ? index : index - length; }

KERNEL axis_product(OUTPUT(element) y, INPUT(element) x, u64 count,
                    Axis axis0, Axis axis1, Axis axis2, u32 along,
                    INPUT(u32) columns, INPUT(real) weights, u32 taps, u32 row_shift, u32 column_shift) {
    INDEX_BELOW(rest, count);
    Axis axes[3] = {axis0, axis1, axis2};
    u64 at = 0, step = 1, stride = 0;
    u32 position = 0, length = 0;
    UNROLL for (int a = 2; a >= 0; a--) {
        u32 own = rest % axes[a].corner;
        if (a == along) position = own, length = axes[a].corner, stride = step;
        at += own * step;
        step *= axes[a].whole;
        rest /= axes[a].corner;
    }
    at += rest * step;

    u64 line = at - position * stride, first = (u64)wrapped(position + row_shift, length) * taps;
    element sum = ZERO;
    for (u64 tap = first; tap < first + taps; tap++)
        sum = sum + x[line + wrapped(columns[tap] + column_shift, length) * stride] * weights[tap];
    y[at] = sum;
}
