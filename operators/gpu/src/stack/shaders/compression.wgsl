// A workgroup for each cell compresses its window with its own earlier phases, and sums
// `date x conj(compressed)` for each date of the matrix. The compressed SLC's power comes first.

@group(0) @binding(2) var<storage> samples: array<Complex>;
@group(0) @binding(3) var<storage> series: array<Complex>;
@group(0) @binding(4) var<storage> cells: array<Cell>;
@group(0) @binding(5) var<storage> masks: array<Bits>;
@group(0) @binding(6) var<storage> estimates: array<Complex>;
@group(0) @binding(7) var<storage, read_write> compressed_sums: array<Complex>;

const MASKED = 0xffffffffu;

// Some pixels of the window at a time, and their compressed samples.
var<workgroup> pixels: array<u32, WIDTH>;
var<workgroup> compressed: array<Complex, WIDTH>;

@compute @workgroup_size(WIDTH)
fn compress(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let cell = group.x;
    let corner = window_corner(cells[cell].pixel);
    var sum = ZERO;
    for (var first = 0u; first < part.window_rows * part.window_cols; first += WIDTH) {
        let row = (first + thread) / part.window_cols;
        let col = (first + thread) % part.window_cols;
        var pixel = MASKED;
        var mean = ZERO;
        if row < part.window_rows && has_bit(masks[row * cell_count() + cell], col) {
            pixel = corner + row * part.cols + col;
            for (var at = 0u; at < ministack.compressed; at++) {
                let phase = estimates[estimate_plane(at) * cell_count() + cell];
                mean = add_product(mean, samples[used_date(at) * pixel_count() + pixel], conj(phase));
            }
        }
        pixels[thread] = pixel;
        compressed[thread] = mean / f32(ministack.compressed);
        workgroupBarrier();
        for (var at = 0u; at < WIDTH; at++) {
            if pixels[at] != MASKED && thread <= ministack.dates {
                let sample = series[pixels[at] * 4u * blocks_across() + max(thread, 1u) - 1u];
                sum = add_product(sum, select(sample, compressed[at], thread == 0u), conj(compressed[at]));
            }
        }
        workgroupBarrier();
    }
    if thread <= ministack.dates {
        compressed_sums[cell * (ministack.dates + 1u) + thread] = sum;
    }
}
