// Temporal coherence, from `phases`. No pixel is compared with itself.

const DATES = SIZE - EXTRA;

// The phase of a pair over the mask, or 0 if it has none.
fn observed(later: u32, earlier: u32) -> Complex {
    let entry = coherence(later, earlier);
    return select(ZERO, unit(entry), is_normal(dot(entry, entry)));
}

// How well linked phases explain those of all pairs. A single pair gets its coherence.
fn quality_of_linked() -> f32 {
    if DATES == 2u {
        return length(coherence(1u, 0u));
    }
    var sum = ZERO;
    if own_row < SIZE {
        for (var earlier = EXTRA; earlier < own_row; earlier++) {
            sum = add_product(sum, observed(own_row, earlier), phases[earlier]);
        }
        sum = product(sum, conj(phases[own_row]));
    }
    return length(total(sum)) / f32(row_start(DATES - 1u));
}

// How alike the steps of a pixel's own phase are, less its neighbours' steps or as they are.
fn quality_of_own() -> f32 {
    var step = ZERO;
    var less_neighbours = ZERO;
    if EXTRA < own_row && own_row < SIZE {
        step = product(phases[own_row], conj(phases[own_row - 1u]));
        less_neighbours = product(step, conj(observed(own_row, own_row - 1u)));
    }
    let plain = total(step);
    let relative = total(less_neighbours);
    if DATES == 2u {
        return max(relative.x, 0.0);
    }
    let steps = f32(DATES - 1u);
    let squared = max(max(dot(plain, plain), dot(relative, relative)), steps);
    return sqrt((squared - steps) / max(steps * (steps - 1.0), 1.0));
}

