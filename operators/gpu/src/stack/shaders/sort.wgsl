// A thread for each date of each pixel stores its power at its rank. Powers sort as amplitudes do.

@group(0) @binding(1) var<storage> powers: array<f32>;
@group(0) @binding(2) var<storage, read_write> sorted: array<f32>;

@compute @workgroup_size(GROUP)
fn sort(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = item(id) % pixel_count();
    let date = item(id) / pixel_count();
    if date >= part.used {
        return;
    }
    let own = powers[item(id)];
    var rank = 0u;
    for (var other = 0u; other < part.used; other++) {
        let power = powers[other * pixel_count() + pixel];
        rank += u32(power < own || (power == own && other < date));
    }
    sorted[rank * pixel_count() + pixel] = own;
}
