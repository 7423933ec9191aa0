// The eigenvector with the least eigenvalue of a Hermitian matrix of ORDER rows. Householder reflections
// make it tridiagonal, all threads bracket the eigenvalue, and inverse iteration finds the vector.

const ORDER = SIZE + 1u - KNOWN;
// The number of finished columns that are skipped at a time.
const CHUNK = 4u;
const CHUNKS = (ORDER + CHUNK - 2u) / CHUNK;
const BRACKETINGS = 4u;
const INVERSE_ITERATIONS = 3u;

// This thread's row. Of the first row, only the first entry is used.
var<private> matrix: array<Complex, 1u + CHUNKS * CHUNK>;

// Both lists count from the column that is being eliminated.
var<workgroup> column: array<Complex, 1u + CHUNKS * CHUNK>;
var<workgroup> updates: array<vec4<f32>, 1u + CHUNKS * CHUNK>;

var<workgroup> diagonal: array<f32, ORDER>;
// The negated entries (i, i - 1) of the real tridiagonal matrix. `rotations` has the phasors that
// were divided out.
var<workgroup> couplings: array<f32, ORDER>;
var<workgroup> rotations: array<Complex, ORDER>;
// For each bracketing, the number of shifts that are below the eigenvalue.
var<workgroup> too_low: array<atomic<u32>, BRACKETINGS>;
var<workgroup> inverse_pivots: array<f32, ORDER>;
var<workgroup> real_vector: array<f32, ORDER>;

// Returns this thread's row of `matrix`, or ORDER if it has none.
fn matrix_row() -> u32 {
    return select(ORDER, own_row + 1u - KNOWN, own_row < SIZE && own_row + 1u >= KNOWN);
}

// Applies the reflection I - u u* that leaves one entry below the diagonal of column `step`.
fn eliminate(step: u32) {
    let row = matrix_row();
    let is_below = step < row && row < ORDER;
    let place = (row + ORDER - step) % ORDER;
    let remaining = ORDER - 1u - step;
    if row == step {
        diagonal[step] = matrix[0].x;
    }
    if row < ORDER {
        column[place] = select(ZERO, matrix[0], is_below);
    }
    workgroupBarrier();

    var u = ZERO;
    var p = ZERO;
    if is_below {
        var power = 0.0;
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            if chunk * CHUNK < remaining {
                for (var at = 1u; at <= CHUNK; at++) {
                    let entry = column[chunk * CHUNK + at];
                    power = fma(entry.x, entry.x, fma(entry.y, entry.y, power));
                    p = add_product(p, matrix[chunk * CHUNK + at], entry);
                }
            }
        }
        let coupling = sqrt(power);
        let rotation = unit(column[1]);
        let half_norm = fma(coupling, length(column[1]), power);
        let scale = select(0.0, inverseSqrt(half_norm), half_norm > 1e-24);
        u = (matrix[0] + select(ZERO, rotation * coupling, place == 1u)) * scale;
        p = add_product(p, matrix[1], rotation * coupling) * scale;
        triangle[row_start(row) + step] = u;
        if place == 1u {
            couplings[row] = coupling;
            rotations[row] = rotation;
        }
    }
    // With p = A u and w = (u* p / 2) u - p, the reflected matrix is A + u w* + w u*.
    let w = u * (0.5 * total(Complex(dot(u, p), 0.0)).x) - p;
    if row < ORDER {
        updates[place] = vec4(u, w);
    }
    workgroupBarrier();
    if is_below {
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            if chunk * CHUNK < remaining {
                for (var at = 1u; at <= CHUNK; at++) {
                    let col = chunk * CHUNK + at;
                    let other = updates[col];
                    matrix[col - 1u] = add_product(add_product(matrix[col], u, conj(other.zw)), w, conj(other.xy));
                }
            }
        }
    }
}

fn next_pivot(row: u32, shift: f32, inverse_pivot: f32) -> f32 {
    return fma(-couplings[row] * couplings[row], inverse_pivot, diagonal[row] - shift);
}

// Returns a shift just below the smallest eigenvalue.
fn find_shift() -> f32 {
    var below = diagonal[0];
    var above = diagonal[0];
    for (var row = 0u; row < ORDER; row++) {
        let next = select(0.0, couplings[min(row + 1u, ORDER - 1u)], row + 1u < ORDER);
        below = min(below, diagonal[row] - couplings[row] - next);
        above = min(above, diagonal[row]);
    }
    let margin = (abs(below) + abs(above)) * 1e-6;
    var width = above - below;
    for (var bracketing = 0u; bracketing < BRACKETINGS; bracketing++) {
        width /= f32(WIDTH + 1u);
        let shift = fma(width, f32(thread + 1u), below);
        var inverse_pivot = 0.0;
        var is_too_low = true;
        for (var row = 0u; row < ORDER; row++) {
            let pivot = next_pivot(row, shift, inverse_pivot);
            is_too_low = is_too_low && pivot > 0.0;
            inverse_pivot = 1.0 / pivot;
        }
        if is_too_low {
            atomicMax(&too_low[bracketing], thread + 1u);
        }
        workgroupBarrier();
        below = fma(width, f32(atomicLoad(&too_low[bracketing])), below);
    }
    return below - margin;
}

// Finds the eigenvector by inverse iteration. With negative couplings it is positive, so ones are a
// safe start.
fn iterate(shift: f32) {
    var inverse_pivot = 0.0;
    for (var row = 0u; row < ORDER; row++) {
        inverse_pivot = 1.0 / next_pivot(row, shift, inverse_pivot);
        inverse_pivots[row] = inverse_pivot;
        real_vector[row] = 1.0;
    }
    var scale = 1.0;
    for (var iteration = 0u; iteration < INVERSE_ITERATIONS; iteration++) {
        var entry = 0.0;
        for (var row = 0u; row < ORDER; row++) {
            entry = fma(couplings[row], entry, real_vector[row] * scale) * inverse_pivots[row];
            real_vector[row] = entry;
        }
        var sum = entry;
        for (var row = ORDER - 1u; row > 0u; row--) {
            entry = fma(couplings[row] * inverse_pivots[row - 1u], entry, real_vector[row - 1u]);
            real_vector[row - 1u] = entry;
            sum += entry;
        }
        scale = 1.0 / sum;
    }
    var rotation = ONE;
    for (var row = 0u; row < ORDER; row++) {
        rotation = product(rotation, rotations[row]);
        rotations[row] = rotation * (real_vector[row] * scale);
    }
}

// Returns this thread's entry of the eigenvector of `matrix`, at an arbitrary scale and phase.
fn least_eigenvector() -> Complex {
    let row = matrix_row();
    if thread < BRACKETINGS {
        atomicStore(&too_low[thread], 0u);
    }
    if thread < 1u + CHUNKS * CHUNK - ORDER {
        column[ORDER + thread] = ZERO;
        updates[ORDER + thread] = vec4<f32>();
    }
    for (var step = 0u; step + 1u < ORDER; step++) {
        eliminate(step);
    }
    if row == ORDER - 1u {
        diagonal[row] = matrix[0].x;
        couplings[0] = 0.0;
        rotations[0] = ONE;
    }
    workgroupBarrier();
    let shift = find_shift();
    if thread == 0u {
        iterate(shift);
    }
    workgroupBarrier();
    var entry = rotations[min(row, ORDER - 1u)];
    for (var below = ORDER - 1u; below > 0u; below--) {
        var u = ZERO;
        if below <= row && row < ORDER {
            u = triangle[row_start(row) + below - 1u];
        }
        entry = add_product(entry, u, -total(product(conj(u), entry)));
    }
    return entry;
}

