// The phase triangulation algorithm: the quadratic form of `matrix`, minimised over phasors of fixed
// modulus, one row at a time.

var<workgroup> phasors: array<Complex, ORDER>;
var<workgroup> changes: array<Complex, ORDER>;

// Improves the `start` of this thread's entry.
fn descend(start: Complex) -> Complex {
    let row = matrix_row();
    let modulus = select(1.0, sqrt(f32(KNOWN)), row == 0u);
    var own = unit(start) * modulus;
    if row < ORDER {
        changes[row] = matrix[0];
    }
    workgroupBarrier();
    // A copy, since an index that varies would keep `matrix` out of the registers.
    var entries: array<Complex, ORDER>;
    for (var col = 0u; col < ORDER; col++) {
        entries[col] = select(select(matrix[col], conj(changes[col]), row == 0u), ZERO, col == row);
    }
    for (var pass_number = 0u; pass_number < SWEEPS; pass_number++) {
        if row < ORDER {
            phasors[row] = own;
        }
        workgroupBarrier();
        var push = ZERO;
        for (var col = 0u; col < ORDER; col++) {
            push = add_product(push, entries[col], phasors[col]);
        }
        for (var col = 0u; col < ORDER; col++) {
            if row == col {
                let best = select(own, unit(-push) * modulus, is_normal(dot(push, push)));
                changes[col] = best - own;
                own = best;
            }
            workgroupBarrier();
            push = add_product(push, entries[col], changes[col]);
        }
    }
    return own;
}

