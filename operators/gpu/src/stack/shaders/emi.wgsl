// EMI's weights: the inverse of the coherence magnitudes, tapered by lag and shrunk toward the
// identity.

// This thread's row of the negated inverse.
var<private> weights: array<f32, SIZE>;

var<workgroup> pivot_column: array<f32, SIZE>;

// The most attempts at an inverse. Magnitudes are at most 1, so the last always succeeds.
const SHRINKINGS = 24u;

// Writes the tapered magnitudes to `triangle`. `noise` is one over the looks.
fn apply_taper(noise: f32) {
    for (var col = 0u; own_row < SIZE && col <= own_row; col++) {
        triangle[row_start(own_row) + col].x = length(coherence(own_row, col));
    }
    workgroupBarrier();
    let ends = 2u * part.used;
    for (var pool = thread; pool < ministack.pools; pool += WIDTH) {
        let start = select(ministack.lists[ends + pool - 1u], ends + ministack.pools, pool == 0u);
        let end = ministack.lists[ends + pool];
        var squares = 0.0;
        for (var at = start; at < end; at++) {
            let magnitude = triangle[ministack.lists[at]].x;
            squares = fma(magnitude, magnitude, squares);
        }
        let signal = max(squares / f32(end - start) - noise, 0.0);
        let share = signal / (signal + 2.0 * noise * (1.0 - noise));
        for (var at = start; at < end; at++) {
            triangle[ministack.lists[at]].x *= max(share * share, MIN_TAPER);
        }
    }
    workgroupBarrier();
}

// Replaces the matrix by its negated inverse, with the sweep operator. Tells whether it was
// positive definite.
fn sweep() -> bool {
    var is_positive = true;
    for (var pivot = 0u; pivot < SIZE; pivot++) {
        if own_row < SIZE {
            pivot_column[(own_row + SIZE - pivot) % SIZE] = weights[0];
        }
        workgroupBarrier();
        is_positive = is_positive && pivot_column[0] > 0.0;
        let inverse = 1.0 / pivot_column[0];
        let ratio = weights[0] * inverse;
        let factor = select(-ratio, inverse - 1.0, own_row == pivot);
        for (var col = 1u; col < SIZE; col++) {
            weights[col - 1u] = fma(factor, pivot_column[col], weights[col]);
        }
        weights[SIZE - 1u] = select(ratio, -inverse, own_row == pivot);
        workgroupBarrier();
    }
    return is_positive;
}

fn find_weights(noise: f32) {
    apply_taper(noise);
    let row = min(own_row, SIZE - 1u);
    var share = FIRST_SHARE;
    for (var attempt = 0u; attempt < SHRINKINGS; attempt++) {
        for (var col = 0u; col < SIZE; col++) {
            let tapered = triangle[row_start(max(row, col)) + min(row, col)].x;
            weights[col] = select(tapered * share, 1.0, col == row);
        }
        var is_stable = sweep();
        for (var col = 0u; col < SIZE; col++) {
            is_stable = is_stable && (col != own_row || weights[col] >= -MAX_WEIGHT);
        }
        if total(select(ONE, ZERO, is_stable)).x == 0.0 {
            break;
        }
        share *= SHARE_DECAY;
    }
}

