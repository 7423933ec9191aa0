// A thread for each pair of each pixel averages its interferogram over the mask.

@group(0) @binding(1) var<storage> samples: array<Complex>;
@group(0) @binding(2) var<storage> cells: array<Cell>;
@group(0) @binding(3) var<storage> masks: array<Bits>;
@group(0) @binding(4) var<storage> pairs: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read_write> means: array<Complex>;
@group(0) @binding(6) var<storage, read_write> coherence: array<f32>;

@compute @workgroup_size(GROUP)
fn average(@builtin(global_invocation_id) id: vec3<u32>) {
    let pair = item(id) / cell_count();
    if pair >= arrayLength(&pairs) {
        return;
    }
    let number = item(id) % cell_count();
    let cell = cells[number];
    let planes = pairs[pair] * pixel_count();
    var sum = ZERO;
    var powers = vec2<f32>();
    for (var row = 0u; row < part.window_rows; row++) {
        let first = window_corner(cell.pixel) + row * part.cols;
        let mask = masks[row * cell_count() + number];
        for (var col = 0u; col < part.window_cols; col++) {
            if has_bit(mask, col) {
                let one = samples[planes.x + first + col];
                let other = samples[planes.y + first + col];
                sum = add_product(sum, one, conj(other));
                powers += vec2(dot(one, one), dot(other, other));
            }
        }
    }
    let own = product(samples[planes.x + cell.pixel], conj(samples[planes.y + cell.pixel]));
    means[item(id)] = select(select(sum / f32(cell.count), own, keeps_own_value(cell)), ZERO, cell.count == 0u);
    coherence[item(id)] = min(length(sum * inverseSqrt(powers.x) * inverseSqrt(powers.y)), 1.0);
}
