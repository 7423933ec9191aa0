// A thread for each pixel sums its power, its amplitude and its products with the next pixels over
// the dates.

@group(0) @binding(1) var<storage> samples: array<Complex>;
@group(0) @binding(2) var<storage> used: array<u32>;
@group(0) @binding(3) var<storage, read_write> powers: array<f32>;
@group(0) @binding(4) var<storage, read_write> surveys: array<Survey>;

const MAX_POWER = 3.4028234e38 / 4096.0;

// Returns the power. The larger part goes first, so that samples with swapped parts tie, whatever
// the compiler fuses.
fn power_of(sample: Complex) -> f32 {
    let size = abs(sample);
    let parts = select(size, size.yx, size.x < size.y);
    return fma(parts.x, parts.x, parts.y * parts.y);
}

// Each part is tested by its bits. NVIDIA orders the parts by a minimum and a maximum, which drop a
// NaN, so their power may be a number.
fn is_data(sample: Complex) -> bool {
    let is_finite = extractBits(bitcast<vec2<u32>>(sample), 23u, 8u) != vec2(255u);
    let power = power_of(sample);
    return all(is_finite) && is_normal(power) && power <= MAX_POWER;
}

@compute @workgroup_size(GROUP)
fn survey(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = item(id);
    if pixel >= pixel_count() {
        return;
    }
    var has_data = true;
    for (var date = 0u; date < part.end; date++) {
        has_data = has_data && is_data(samples[date * pixel_count() + pixel]);
    }
    // At the edge these are other pixels, whose products are not used.
    let across = min(pixel + 1u, pixel_count() - 1u);
    let down = min(pixel + part.cols, pixel_count() - 1u);
    var sums = Survey();
    var amplitudes = 0.0;
    for (var at = 0u; has_data && at < part.used; at++) {
        let plane = used[at] * pixel_count();
        let sample = samples[plane + pixel];
        let power = power_of(sample);
        powers[at * pixel_count() + pixel] = power;
        sums.power += power;
        amplitudes += sqrt(power);
        sums.across = add_product(sums.across, sample, conj(samples[plane + across]));
        sums.down = add_product(sums.down, sample, conj(samples[plane + down]));
    }
    if has_data {
        let mean = amplitudes / f32(part.used);
        let variance = sums.power / f32(part.used) / (mean * mean) - 1.0;
        sums.dispersion = max(sqrt(max(variance, 0.0)), MIN_DISPERSION);
    }
    surveys[pixel] = sums;
}
