// Matrices of shifted, periodic sinc functions. See `DeviceArray::sincs`.

KERNEL sincs(OUTPUT(real) y, u64 count, INPUT(real) shifts, INPUT(real) bandwidths, u32 length) {
    INDEX_BELOW(i, count);
    const u32 column = i % length, row = i / length % length;
    const u64 at = i / length / length * length + column;
    real distance = (real)((int)row - (int)column) - shifts[at];
    distance -= length * rint(distance / length);
    const real angle = distance / length, bandwidth = bandwidths[at];
    const real even_part = length % 2 ? 1 : cospi(angle);
    y[i] = fabs(distance) < REAL(1e-9) ? bandwidth : sinpi(bandwidth * distance) * even_part / (length * sinpi(angle));
}
