// The coherence matrix. Linking has a workgroup for each cell, and a thread for each of the SIZE
// rows of its matrix. The first EXTRA rows belong to the compressed SLC, and the first KNOWN have a
// known phase.
//
// A thread keeps its row in registers. Those can be indexed only by constants, so each step of an
// elimination also shifts the row, and the next column is always the first.

@group(0) @binding(2) var<storage> samples: array<Complex>;
@group(0) @binding(3) var<storage> cells: array<Cell>;
@group(0) @binding(4) var<storage> sums: array<Complex>;
@group(0) @binding(5) var<storage> compressed_sums: array<Complex>;
@group(0) @binding(6) var<storage, read_write> estimates: array<Complex>;
@group(0) @binding(7) var<storage, read_write> slcs: array<Complex>;
// The temporal coherence and the looks, which are 0 without data.
@group(0) @binding(8) var<storage, read_write> quality: array<vec2<f32>>;

const WIDTH = max(SIZE, 32u);

var<private> cell: u32;
var<private> thread: u32;
// This thread's row, or at least SIZE if it is idle. The last rows take longest, so the first
// threads have them.
var<private> own_row: u32;

// One over the root of each row's power, and each row's phase.
var<workgroup> scales: array<f32, SIZE>;
var<workgroup> phases: array<Complex, SIZE>;
// The tapered magnitudes, and later the Householder reflections.
var<workgroup> triangle: array<Complex, SIZE * (SIZE + 1u) / 2u>;
var<workgroup> terms: array<Complex, WIDTH>;

// Returns the sum of every thread's term. All threads must call it.
fn total(term: Complex) -> Complex {
    workgroupBarrier();
    terms[thread] = term;
    workgroupBarrier();
    var sum = ZERO;
    for (var at = 0u; at < SIZE; at++) {
        sum += terms[at];
    }
    return sum;
}

// Returns the sum over the mask for an entry on or below the diagonal.
fn sum_at(row: u32, col: u32) -> Complex {
    if EXTRA > 0u && col == 0u {
        return compressed_sums[cell * SIZE + row];
    }
    let later = row - EXTRA;
    let earlier = col - EXTRA;
    let block = cell * row_start((SIZE - EXTRA + 3u) / 4u) + row_start(later / 4u) + earlier / 4u;
    return sums[block * 16u + later % 4u * 4u + earlier % 4u];
}

fn load_scales() {
    if own_row < SIZE {
        let power = sum_at(own_row, own_row).x;
        scales[own_row] = select(0.0, inverseSqrt(power), is_normal(power));
    }
    workgroupBarrier();
}

// Returns an entry of the coherence matrix, or 0 on the diagonal.
fn coherence(row: u32, col: u32) -> Complex {
    let entry = sum_at(max(row, col), min(row, col)) * scales[max(row, col)] * scales[min(row, col)];
    return select(select(entry, conj(entry), row < col), ZERO, row == col);
}

