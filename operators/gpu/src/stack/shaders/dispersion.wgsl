// A thread for each cell measures its amplitude dispersion on all dates: the standard deviation
// over the mean.

@group(0) @binding(1) var<storage> samples: array<Complex>;
@group(0) @binding(2) var<storage> cells: array<Cell>;
@group(0) @binding(3) var<storage, read_write> dispersions: array<f32>;

@compute @workgroup_size(GROUP)
fn measure_dispersion(@builtin(global_invocation_id) id: vec3<u32>) {
    let cell = item(id);
    if cell >= cell_count() {
        return;
    }
    let end = part.end * pixel_count();
    var mean = 0.0;
    for (var at = cells[cell].pixel; at < end; at += pixel_count()) {
        mean += length(samples[at]) / f32(part.end);
    }
    var squares = 0.0;
    for (var at = cells[cell].pixel; at < end; at += pixel_count()) {
        let deviation = length(samples[at]) / mean - 1.0;
        squares = fma(deviation, deviation, squares);
    }
    dispersions[cell] = sqrt(squares / f32(part.end));
}
