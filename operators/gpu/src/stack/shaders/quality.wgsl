// The temporal coherence of `phases`, as in the CPU's `quality` module.

const DATES = SIZE - EXTRA;

// Returns the unit phasor of a pair over the mask, or 0 if its sum is 0.
fn observed(later: u32, earlier: u32) -> Complex {
    let entry = coherence(later, earlier);
    return select(ZERO, unit(entry), is_normal(dot(entry, entry)));
}

// Measures how well linked phases fit those of all pairs. A single pair gets its coherence.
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

// Measures how constant a pixel's own phase steps are, as they are or relative to its neighbours'.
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

