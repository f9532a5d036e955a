// Where the caller's samples lie. Coils come in sets, whose TURNS members follow one another with RUN
// samples each until all are through. With one turn, this is [coil][sample].

#define COIL_START(coil, sample_count) ((u64)((coil) - (coil) % TURNS) * (sample_count) + (coil) % TURNS * RUN)

FUNCTION u32 past_start(u32 sample) { return sample + sample / RUN * (RUN * (TURNS - 1)); }

// From a coil to a later one of its group. Unless groups straddle sets, the coil does not matter.
// With one lane, the later one is in a later group.
#define COILS_APART(coil, further, sample_count)          \
    (TURNS == 1           ? (u64)(further) * sample_count \
     : LANES > 1 && TURNS % LANES == 0 ? (u64)(further) * RUN \
                          : COIL_START((coil) + (further), sample_count) - COIL_START(coil, sample_count))

FUNCTION u32 samples_apart(u32 sample, u32 further) {
    return TURNS == 1 ? further : past_start(sample + further) - past_start(sample);
}
