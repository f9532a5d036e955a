// The types and helpers of the array operations.
// The host defines COMPLEX_ELEMENT, COMPLEX_FACTOR, and the constants of `safe_scale`.

#if COMPLEX_ELEMENT
typedef cplx element;
#define ZERO CPLX_ZERO
FUNCTION cplx as_cplx(element a) { return a; }
FUNCTION element as_element(cplx a) { return a; }
FUNCTION element product_of(element a, element b) { return cmul(a, b); }
#else
typedef real element;
#define ZERO ((real)0)
FUNCTION cplx as_cplx(element a) { return make_cplx(a, 0); }
FUNCTION element as_element(cplx a) { return a.x; }
FUNCTION element product_of(element a, element b) { return a * b; }
#endif

// What multiplies an element. `signed_imaginary` conjugates it if `sign` is -1.
#if COMPLEX_FACTOR
typedef cplx factor;
FUNCTION element times(element a, factor f) { return cmul(a, f); }
FUNCTION factor signed_imaginary(factor f, real sign) { return make_cplx(f.x, f.y * sign); }
#else
typedef real factor;
FUNCTION element times(element a, factor f) { return a * f; }
FUNCTION factor signed_imaginary(factor f, real sign) { return f; }
#endif

#define OUTPUT(type) GLOBAL type *RESTRICT
#define INPUT(type) GLOBAL const type *RESTRICT

// Declares this thread's index, and retires the threads past the end.
#define INDEX_BELOW(i, count) \
    u64 i = GLOBAL_ID;        \
    if (i >= (count)) return

// Where `i` falls in an array that repeats after `period` elements.
FUNCTION u64 repeated(u64 i, u64 period) { return i < period ? i : i % period; }

FUNCTION real largest_part(element a) { return fmax(fabs(as_cplx(a).x), fabs(as_cplx(a).y)); }

FUNCTION real squared_magnitude(element a) {
    cplx z = as_cplx(a);
    return z.x * z.x + z.y * z.y;
}

// A power of four that brings numbers up to `largest` to where their squares are in range.
FUNCTION real safe_scale(real largest) {
    return largest > SAFE_LIMIT ? 1 / RESCALE : largest < 1 / SAFE_LIMIT ? RESCALE : 1;
}

FUNCTION element conjugated(element a) { return as_element(conjugate(as_cplx(a))); }
FUNCTION element from_real(real a) { return as_element(make_cplx(a, 0)); }

FUNCTION element reciprocal(element a) {
    real scale = safe_scale(largest_part(a));
    return conjugated(a * scale) / squared_magnitude(a * scale) * scale;
}

// A sum in twice the working precision.
typedef struct { element high, low; } Sum;

FUNCTION Sum empty_sum(void) {
    Sum sum = {ZERO, ZERO};
    return sum;
}

// Two-sum, then renormalisation: a residue that only grew would drift like a plain sum.
FUNCTION Sum plus(Sum sum, element term) {
    element rounded = sum.high + term, term_part = rounded - sum.high;
    element lost = (sum.high - (rounded - term_part)) + (term - term_part) + sum.low;
    sum.high = rounded + lost;
    sum.low = lost - (sum.high - rounded);
    return sum;
}

// Every thread of the group must call this, and the first gets the sum. GROUP_SIZE is a power of two.
FUNCTION Sum group_sum(LOCAL Sum *sums, Sum own) {
    for (int partners = GROUP_SIZE / 2; partners > 0; partners /= 2) {
        if (LOCAL_ID >= partners && LOCAL_ID < 2 * partners) sums[LOCAL_ID] = own;
        BARRIER();
        if (LOCAL_ID < partners) {
            Sum other = sums[LOCAL_ID + partners];
            own = plus(plus(own, other.high), other.low);
        }
    }
    return own;
}
