// The vector updates of conjugate gradients, with their scalars kept on the device.
// Each kernel leaves one partial sum per group, and every group of the next one adds them up.

// The direction's squared length is -1 from the first iteration that does not move.
typedef struct { real squared_residual, alignment, curvature, length; } Record;

// Where the partial sums of each scalar begin, in units of GROUP_COUNT.
#define CURVATURE 0
#define SQUARED_RESIDUAL 1
#define ALIGNMENT 2

FUNCTION element real_dot(element a, element b) {
    return as_element(make_cplx(as_cplx(a).x * as_cplx(b).x + as_cplx(a).y * as_cplx(b).y, 0));
}

FUNCTION void store_partial(LOCAL Sum *sums, GLOBAL Sum *partials, u32 which, Sum own) {
    own = group_sum(sums, own);
    if (LOCAL_ID == 0) partials[which * GROUP_COUNT + GROUP_ID] = own;
}

// The same bits in every thread of every group.
FUNCTION real total(LOCAL Sum *sums, GLOBAL const Sum *partials, u32 which) {
    Sum sum = empty_sum();
    for (u32 group = LOCAL_ID; group < GROUP_COUNT; group += GROUP_SIZE)
        sum = plus(sum, partials[which * GROUP_COUNT + group].high);
    sum = group_sum(sums, sum);
    if (LOCAL_ID == 0) sums[0] = sum;
    BARRIER();
    real value = as_cplx(sums[0].high).x;
    BARRIER();
    return value;
}

#ifdef ENTRY_measure
// y += lambda x, and the partial sums of x·y.
KERNEL measure(OUTPUT(Sum) partials, u32 which, OUTPUT(element) y, INPUT(element) x, u64 count,
               real lambda) {
    SHARED Sum sums[GROUP_SIZE];
    Sum sum = empty_sum();
    for (u64 i = GLOBAL_ID; i < count; i += GLOBAL_COUNT) {
        element shifted = y[i] + x[i] * lambda;
        if (lambda != 0) y[i] = shifted;
        sum = plus(sum, real_dot(x[i], shifted));
    }
    store_partial(sums, partials, which, sum);
}
#endif

#ifdef ENTRY_advance
KERNEL advance(OUTPUT(Sum) partials, OUTPUT(Record) records, u32 last, u32 next,
               OUTPUT(element) x, OUTPUT(element) residual, INPUT(element) direction,
               INPUT(element) product, u64 count, real gain, real enough, real flat) {
    SHARED Sum sums[GROUP_SIZE];
    real curvature = total(sums, partials, CURVATURE);
    real length = records[last].length;
    bool moves = length >= 0 && records[last].squared_residual > enough && curvature > flat * length;
    real step = records[last].alignment / curvature;
    Sum sum = empty_sum();
    for (u64 i = GLOBAL_ID; i < count; i += GLOBAL_COUNT) {
        element left = residual[i];
        if (moves) {
            x[i] = x[i] + direction[i] * (gain * step);
            residual[i] = left = left - product[i] * step;
        }
        sum = plus(sum, real_dot(left, left));
    }
    store_partial(sums, partials, SQUARED_RESIDUAL, sum);
    if (GLOBAL_ID == 0) {
        records[next].curvature = curvature;
        records[next].length = moves ? length : -1;
    }
}
#endif

#ifdef ENTRY_turn
// `which` is ALIGNMENT with a preconditioner, and SQUARED_RESIDUAL without.
KERNEL turn(INPUT(Sum) partials, u32 which, OUTPUT(Record) records, u32 last, u32 next,
            OUTPUT(element) direction, INPUT(element) preconditioned, u64 count) {
    SHARED Sum sums[GROUP_SIZE];
    real squared_residual = total(sums, partials, SQUARED_RESIDUAL);
    real alignment = total(sums, partials, which), before = records[last].alignment;
    real kept = before > 0 ? alignment / before : 0;
    for (u64 i = GLOBAL_ID; i < count; i += GLOBAL_COUNT)
        direction[i] = preconditioned[i] + direction[i] * kept;
    if (GLOBAL_ID == 0) {
        records[next].squared_residual = squared_residual;
        records[next].alignment = alignment;
        if (records[next].length >= 0) records[next].length = alignment + kept * kept * records[next].length;
    }
}
#endif
