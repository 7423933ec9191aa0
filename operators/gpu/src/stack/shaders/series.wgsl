// A thread for each two dates of each pixel transposes the matrix's dates, so that each pixel's are
// contiguous and padded to whole blocks.

@group(0) @binding(2) var<storage> samples: array<Complex>;
@group(0) @binding(3) var<storage, read_write> series: array<vec4<f32>>;

fn sample_of(pixel: u32, row: u32) -> Complex {
    if row >= ministack.dates {
        return ZERO;
    }
    return samples[used_date(ministack.compressed + row) * pixel_count() + pixel];
}

@compute @workgroup_size(GROUP)
fn transpose_dates(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = item(id) / (2u * blocks_across());
    let row = item(id) % (2u * blocks_across()) * 2u;
    if pixel < pixel_count() {
        series[item(id)] = vec4(sample_of(pixel, row), sample_of(pixel, row + 1u));
    }
}
