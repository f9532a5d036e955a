// Between images and a grid with no transform: coils become lanes, and along each axis the MODES
// pixels repeat to fill EXTENTS cells. A work-group turns PLACES places round in local memory, so
// that neighbouring threads touch neighbouring elements on both sides.

#define PITCH (PLACES | 1)
#define EACH_AXIS UNROLL for (int axis = AXES - 1; axis >= 0; axis--)
#define EACH_ROUND UNROLL for (int round = 0; round < ROUNDS; round++)

// The forward counts its places in cells and the adjoint in pixels: each counts what it writes.
typedef struct {
    bool exists;
    u32 lane;
    u32 in_tile;
    INDEX at[AXES];
} Element;

FUNCTION Element element_of(int round, bool in_grid) {
    const INDEX modes[AXES] = MODES, extents[AXES] = EXTENTS;
    const u32 id = round * GROUP_SIZE + LOCAL_ID, within = in_grid ? id / LANES : id % PLACES;
    INDEX place = (INDEX)(GROUP_ID % TILES) * PLACES + within;
    Element element;
    element.exists = id < PLACES * LANES && place < PLACE_COUNT;
    element.lane = in_grid ? id % LANES : id / PLACES;
    element.in_tile = element.lane * PITCH + within;
    EACH_AXIS {
        const INDEX length = ADJOINT ? modes[axis] : extents[axis];
        element.at[axis] = place % length;
        place /= length;
    }
    return element;
}

FUNCTION u64 coil_of(Element element) { return (u64)(GROUP_ID / TILES) * LANES + element.lane; }

FUNCTION u64 image_offset(Element element, u64 first_coil) {
    const INDEX modes[AXES] = MODES;
    u64 offset = first_coil + coil_of(element);
    UNROLL for (int axis = 0; axis < AXES; axis++) {
        offset = offset * modes[axis] + element.at[axis] % modes[axis];
    }
    return offset;
}

FUNCTION u64 grid_offset(Element element) {
    const u64 strides[AXES] = STRIDES;
    u64 offset = (u64)(GROUP_ID / TILES) * GROUP_STRIDE + element.lane;
    EACH_AXIS offset += element.at[axis] * strides[axis];
    return offset;
}

// Moves on to the next cell that holds the same pixel, if there is one.
FUNCTION bool next_ghost(Element *element) {
    const INDEX modes[AXES] = MODES, extents[AXES] = EXTENTS;
    bool found = false;
    EACH_AXIS if (!found) {
        const INDEX next = element->at[axis] + modes[axis];
        found = next < extents[axis];
        element->at[axis] = found ? next : next % modes[axis];
    }
    return found;
}

KERNEL fft_copy(GLOBAL const cplx *RESTRICT from, GLOBAL cplx *RESTRICT to, u64 first_coil,
                u64 coils) {
    SHARED cplx tile[LANES * PITCH];
    cplx v[ROUNDS];
    EACH_ROUND {
        const Element element = element_of(round, ADJOINT);
        const u64 offset = ADJOINT ? grid_offset(element) : image_offset(element, first_coil);
        v[round] = CPLX_ZERO;
        if (element.exists && coil_of(element) < coils) v[round] = from[offset];
    }
    EACH_ROUND {
        Element element = element_of(round, ADJOINT);
        if (!element.exists) continue;
        while (ADJOINT && next_ghost(&element)) v[round] = v[round] + from[grid_offset(element)];
        tile[element.in_tile] = v[round] * SCALE;
    }
    BARRIER();
    EACH_ROUND {
        const Element element = element_of(round, !ADJOINT);
        const u64 offset = ADJOINT ? image_offset(element, first_coil) : grid_offset(element);
        if (element.exists && (!ADJOINT || coil_of(element) < coils)) to[offset] = tile[element.in_tile];
    }
}
