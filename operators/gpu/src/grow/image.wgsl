// The layout of the planes of a `Growth`. Their padding spares a prediction any test for the
// image's edge.
struct Image {
    pitch: u32,
    length: u32,
    threshold: f32,
    // The threads that share the pixels of a ring.
    threads: u32,
}

// A list of indices into the planes.
struct Ring {
    length: atomic<u32>,
    pixels: array<u32>,
}

@group(0) @binding(0) var<uniform> image: Image;
@group(0) @binding(1) var<storage, read_write> phase: array<f32>;
@group(0) @binding(2) var<storage, read_write> coherence: array<f32>;
@group(0) @binding(3) var<storage, read_write> labels: array<u32>;
@group(0) @binding(4) var<storage, read_write> marks: array<atomic<u32>>;

const IS_SEED = 1u;
const IS_QUEUED = 2u;
const TAU = 6.28318530717958647692;

// A region that accepts a pixel, and the cycles that it adds. The region is WRAPPED if there is
// none.
struct Claim {
    region: u32,
    cycles: i32,
}

// Returns the offset from a pixel to one of its eight neighbours, modulo 2^32.
fn direction(number: u32) -> u32 {
    let place = number + u32(number >= 4u);
    return (place / 3u - 1u) * image.pitch + place % 3u - 1u;
}

// Tells whether a pixel is still wrapped, and coherent enough for the current threshold.
fn is_wanted(at: u32) -> bool {
    return labels[at] == WRAPPED && coherence[at] > image.threshold;
}

// Returns the phase that `region` predicts along one direction, and its weight, which is 0 if there
// is none.
fn predict_along(at: u32, step: u32, region: u32) -> vec2<f32> {
    if labels[at + step] != region {
        return vec2<f32>();
    }
    if labels[at + 2u * step] != region {
        return vec2(phase[at + step], 0.5);
    }
    return vec2(2.0 * phase[at + step] - phase[at + 2u * step], 1.0);
}

// Returns the claim of `region` on the pixel, if its predictions agree with each other and with the
// pixel.
fn predict(at: u32, region: u32) -> Claim {
    var predictions: array<vec2<f32>, 8>;
    var sum = 0.0;
    var weight = 0.0;
    var count = 0u;
    var last = at;
    for (var number = 0u; number < 8u; number++) {
        let prediction = predict_along(at, direction(number), region);
        predictions[number] = prediction;
        sum += prediction.x * prediction.y;
        weight += prediction.y;
        count += u32(prediction.y > 0.0);
        last = select(last, at + direction(number), prediction.y > 0.0);
    }
    if count < 2u && (atomicLoad(&marks[last]) & IS_SEED) == 0u {
        return Claim(WRAPPED, 0);
    }
    let mean = sum / weight;
    var deviation = 0.0;
    for (var number = 0u; number < 8u; number++) {
        deviation += abs(predictions[number].x - mean) * predictions[number].y;
    }
    let cycles = round((mean - phase[at]) / TAU);
    let passes = deviation / weight < TOLERANCE && abs(phase[at] + TAU * cycles - mean) < TOLERANCE;
    return Claim(select(WRAPPED, region, passes), i32(cycles));
}

// Returns the claim of the lowest region from `least` on that adjoins the pixel, does not own it,
// and accepts it.
fn first_claim(at: u32, least: u32) -> Claim {
    var claim = Claim(WRAPPED, 0);
    for (var lowest = least; claim.region == WRAPPED;) {
        var region = WRAPPED;
        for (var number = 0u; number < 8u; number++) {
            let label = labels[at + direction(number)];
            region = select(region, min(region, label), label >= lowest && label != labels[at]);
        }
        if region == WRAPPED {
            break;
        }
        claim = predict(at, region);
        lowest = region + 1u;
    }
    return claim;
}

