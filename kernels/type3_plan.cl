// What type 3 needs of each point of a cloud, in f64. It mirrors `src/nufft/type3/on_host.rs`.
// A work-group goes through its share of the points, and leaves figures for the host to combine.

#define CLOUD_PARAMETERS GLOBAL const u32 *RESTRICT points, u32 is_double, u32 count, u32 ndim
#define EACH_POINT(point) for (u64 point = GLOBAL_ID; point < count; point += GLOBAL_COUNT)

FUNCTION real coordinate(GLOBAL const u32 *points, u32 is_double, u64 at) {
    return is_double ? ((GLOBAL const real *)points)[at] : ((GLOBAL const float *)points)[at];
}

// The sum or the largest of the threads' numbers, for thread 0.
FUNCTION real combine(LOCAL real *numbers, real number, bool adds) {
    BARRIER();
    numbers[LOCAL_ID] = number;
    for (int apart = 1; apart < GROUP_SIZE; apart *= 2) {
        BARRIER();
        if (LOCAL_ID % (2 * apart) || LOCAL_ID + apart >= GROUP_SIZE) continue;
        number = adds ? number + numbers[LOCAL_ID + apart] : fmax(number, numbers[LOCAL_ID + apart]);
        numbers[LOCAL_ID] = number;
    }
    return number;
}

#ifdef ENTRY_bound_cloud
// Along each of three axes, the largest of the negated coordinates and of the coordinates. NaN counts as huge.
KERNEL bound_cloud(CLOUD_PARAMETERS, GLOBAL real *RESTRICT bounds) {
    SHARED real numbers[GROUP_SIZE];
    NO_UNROLL for (u32 axis = 0; axis < ndim; axis++) {
        real low = HUGE_COORDINATE, high = -HUGE_COORDINATE;
        EACH_POINT(point) {
            real value = coordinate(points, is_double, point * ndim + axis);
            low = fmin(low, value);
            high = fmax(high, value == value ? value : HUGE_COORDINATE);
        }
        low = combine(numbers, -low, false);
        high = combine(numbers, high, false);
        if (LOCAL_ID == 0) bounds[(GROUP_ID * 3 + axis) * 2] = low, bounds[(GROUP_ID * 3 + axis) * 2 + 1] = high;
    }
}
#endif

// A number as the unrounded sum of two.
typedef struct {
    real high, low;
} Wide;

// One axis of a stage. A point's place is (coordinate - origin) * per_unit + shift.
typedef struct {
    Wide per_unit;
    real origin, shift;
    // The correction of the other stage's window is z / sinh z / at_zero, where z² = beta² - (stretch (place - shift))².
    real beta, stretch, at_zero;
    u64 column;
} StageAxis;

typedef struct {
    StageAxis axes[3];
    // A point's phase is the sum of these turns times its coordinates, less `first_turns`.
    Wide turns[3];
    real first_turns;
    u64 axis_count;
} Stage;

#ifdef ENTRY_place_cloud
// Writes each point's place, and any factor: its phase, times the correction if it `corrects`. It sums the squared corrections.
KERNEL place_cloud(CLOUD_PARAMETERS, GLOBAL const Stage *RESTRICT stage, GLOBAL real *RESTRICT places,
                   u32 has_factors, u32 corrects, u32 factors_are_double, GLOBAL u32 *RESTRICT factors, GLOBAL real *RESTRICT sums) {
    SHARED real numbers[GROUP_SIZE];
    real squares = 0;
    EACH_POINT(point) {
        real correction = 1, turns = -stage->first_turns;
        NO_UNROLL for (u32 along = 0; along < stage->axis_count; along++) {
            StageAxis axis = stage->axes[along];
            real value = coordinate(points, is_double, point * ndim + axis.column), difference = value - axis.origin;
            real small = difference * axis.per_unit.low + rounding_error(value, -axis.origin, difference) * axis.per_unit.high;
            real centred = fma(difference, axis.per_unit.high, small), stretched = axis.stretch * centred;
            places[point * stage->axis_count + along] = centred + axis.shift;
            real z = sqrt(fmax(axis.beta * axis.beta - stretched * stretched, 1e-300));
            correction *= z / (sinh(z) * axis.at_zero);
        }
        squares += correction * correction;
        if (!has_factors) continue;
        NO_UNROLL for (u32 column = 0; column < ndim; column++) {
            real value = coordinate(points, is_double, point * ndim + column);
            Wide per_unit = stage->turns[column];
            turns += fma(value, per_unit.high, -rint(value * per_unit.high)) + value * per_unit.low;
        }
        cplx factor = make_cplx(cospi(2 * turns), -sinpi(2 * turns)) * (corrects ? correction : 1);
        if (factors_are_double) ((GLOBAL cplx *)factors)[point] = factor;
        else ((GLOBAL float2 *)factors)[point] = VECTOR(float2)((float)factor.x, (float)factor.y);
    }
    squares = combine(numbers, squares, true);
    if (LOCAL_ID == 0) sums[GROUP_ID] = squares;
}
#endif
