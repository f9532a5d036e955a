// What tensor_cores.h does, through local memory. With it, tests run the kernels on devices that have no tensor cores.
// It waits for the whole group, so all warps must make the same calls.

// Compilers for CPUs take minutes over hundreds of unrolled barriers.
#undef UNROLL
#define UNROLL NO_UNROLL

typedef struct {
    cplx terms[DEPTH];
} Left;

typedef struct {
    real terms[DEPTH];
} Right;

// What a thread shows to the others.
typedef struct {
    Left left;
    Right right;
    real number;
} Offer;

#define DECLARE_WARP_EXCHANGE SHARED Offer offers[GROUP_SIZE]
#define WARP_BARRIER BARRIER
#define count_in_warp(yes) ((int)combine(offers, yes, LOCAL_ID / 32 * 32, 32, true))
#define any_in_warp(yes) (combine(offers, yes, 0, GROUP_SIZE, true) != 0)
#define least_in_warp(value) (-(int)combine(offers, -(value), LOCAL_ID / 32 * 32, 32, false))
#define exchanged(value, apart) combine(offers, value, LOCAL_ID ^ (apart), 1, false)
#define of_thread(value, thread) ((int)combine(offers, value, LOCAL_ID / 32 * 32 + (thread), 1, false))
#define most_in_quad(value) combine(offers, value, LOCAL_ID / 4 * 4, 4, false)
#define add_product(sums, left, right) multiply_offers(offers, sums, left, right)
#define replace_left make_left
#define END_SET_OF_COPIES()
#define FINISH_COPIES_BUT(sets)

// The sum or the largest of the numbers of some threads in a row.
FUNCTION real combine(LOCAL Offer *offers, real number, int first, int count, bool adds) {
    offers[LOCAL_ID].number = number;
    BARRIER();
    number = offers[first].number;
    for (int other = first + 1; other < first + count; other++)
        number = adds ? number + offers[other].number : fmax(number, offers[other].number);
    BARRIER();
    return number;
}

// Half precision would overflow from here on.
FUNCTION cplx in_range(cplx term) { return FP64 || fmax(fabs(term.x), fabs(term.y)) < 65504 ? term : term * (real)INFINITY; }

FUNCTION void make_left(Left *left, const cplx *terms) {
    for (int k = 0; k < DEPTH; k++) left->terms[k] = in_range(terms[k]);
}

FUNCTION void make_right(Right *right, const real *terms) {
    for (int k = 0; k < DEPTH; k++) right->terms[k] = terms[k];
}

FUNCTION void shrink(Left *left, real factor) {
    for (int k = 0; k < DEPTH; k++) left->terms[k] *= factor;
}

FUNCTION void multiply_offers(LOCAL Offer *offers, cplx *sums, const Left *left, const Right *right) {
    offers[LOCAL_ID].left = *left;
    offers[LOCAL_ID].right = *right;
    BARRIER();
    for (int n = 0; n < 2; n++) {
        LOCAL const Offer *row = offers + LOCAL_ID / 4 * 4, *column = offers + LOCAL_ID / 32 * 32 + (LOCAL_ID % 4 * 2 + n) * 4;
        for (int k = 0; k < 4 * DEPTH; k++) sums[n] += row[k % 4].left.terms[k / 4] * column[k % 4].right.terms[k / 4];
    }
    BARRIER();
}
