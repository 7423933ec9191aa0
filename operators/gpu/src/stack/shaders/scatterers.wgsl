// A thread for each pixel measures its background, and decides whether it is a point target.

@group(0) @binding(1) var<storage> surveys: array<Survey>;
@group(0) @binding(2) var<storage, read_write> scatterers: array<Scatterer>;

// Tells whether a pixel is much brighter or much steadier than most of its neighbours.
fn stands_out(pixel: u32) -> bool {
    let own = surveys[pixel];
    let rect = around(pixel, LOCAL_RADIUS);
    var others = 0u;
    var dimmer = 0u;
    var rougher = 0u;
    var far_rougher = 0u;
    for (var row = rect.top; row < rect.bottom; row++) {
        for (var col = rect.left; col < rect.right; col++) {
            let other = surveys[row * part.cols + col];
            if row * part.cols + col != pixel && other.power > 0.0 {
                others++;
                dimmer += u32(other.power * POWER_RATIO < own.power);
                rougher += u32(other.dispersion >= own.dispersion);
                far_rougher += u32(other.dispersion * DISPERSION_RATIO > own.dispersion);
            }
        }
    }
    let is_bright = 4u * dimmer >= 3u * others && 2u * rougher >= others;
    let is_steady = part.used >= MIN_STEADY_DATES && 4u * far_rougher >= 3u * others;
    return others > 0u && (is_bright || is_steady);
}

fn middle(a: f32, b: f32, c: f32) -> f32 {
    return max(min(a, b), min(max(a, b), c));
}

// Returns the median power of the 3x3 pixels around `pixel`, whose own replaces any without data.
fn background(pixel: u32) -> f32 {
    var lows = vec3<f32>();
    var middles = vec3<f32>();
    var highs = vec3<f32>();
    for (var down = 0u; down < 3u; down++) {
        var line = vec3(surveys[pixel].power);
        for (var across = 0u; across < 3u; across++) {
            let row = pixel / part.cols + down - 1u;
            let col = pixel % part.cols + across - 1u;
            if row < part.rows && col < part.cols && surveys[row * part.cols + col].power > 0.0 {
                line[across] = surveys[row * part.cols + col].power;
            }
        }
        lows[down] = min(line.x, min(line.y, line.z));
        middles[down] = middle(line.x, line.y, line.z);
        highs[down] = max(line.x, max(line.y, line.z));
    }
    return middle(
        max(lows.x, max(lows.y, lows.z)),
        middle(middles.x, middles.y, middles.z),
        min(highs.x, min(highs.y, highs.z)),
    );
}

@compute @workgroup_size(GROUP)
fn classify(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = item(id);
    if pixel >= pixel_count() {
        return;
    }
    let own = surveys[pixel];
    var found = Scatterer(own.power, 0.0, 0u);
    if part.is_linking != 0u && own.power > 0.0 {
        found.background = background(pixel);
        if own.dispersion < MAX_DISPERSION {
            found.is_target = u32(stands_out(pixel));
        }
    }
    scatterers[pixel] = found;
}
