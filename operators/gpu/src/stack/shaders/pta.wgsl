// The phase triangulation algorithm: the quadratic form of `matrix`, minimised over phasors of fixed
// modulus, one row at a time.

var<workgroup> phasors: array<Complex, ORDER>;
var<workgroup> changes: array<Complex, ORDER>;

// Returns this thread's entry, improved from `start` by coordinate descent.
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
        var gradient = ZERO;
        for (var col = 0u; col < ORDER; col++) {
            gradient = add_product(gradient, entries[col], phasors[col]);
        }
        for (var col = 0u; col < ORDER; col++) {
            if row == col {
                let best = select(own, unit(-gradient) * modulus, is_normal(dot(gradient, gradient)));
                changes[col] = best - own;
                own = best;
            }
            workgroupBarrier();
            gradient = add_product(gradient, entries[col], changes[col]);
        }
    }
    return own;
}

