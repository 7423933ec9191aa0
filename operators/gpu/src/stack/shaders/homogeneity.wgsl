// A thread for each row of each cell's window tests its pixels for homogeneity with the centre.

@group(0) @binding(1) var<storage> cells: array<Cell>;
@group(0) @binding(2) var<storage> scatterers: array<Scatterer>;
@group(0) @binding(3) var<storage> sorted: array<f32>;
@group(0) @binding(4) var<storage, read_write> windows: array<WindowRow>;

// Returns the columns that pass the Kolmogorov-Smirnov test: neither sorted list is ever more than
// the largest gap ahead.
fn pass_ks(centre: u32, first: u32, from_col: u32, to_col: u32) -> Bits {
    let gap = part.largest_gap * pixel_count();
    var passed = Bits();
    // Four at a time share the loads of the centre. Bits beyond the last column mean nothing.
    for (var col = from_col; col < to_col; col += 4u) {
        let others = vec4(first) + min(vec4(col) + vec4(0u, 1u, 2u, 3u), vec4(to_col - 1u));
        var excess = vec4<f32>();
        for (var low = 0u; low + gap < part.used * pixel_count(); low += pixel_count()) {
            let own_low = vec4(sorted[low + centre]);
            let own_high = vec4(sorted[low + gap + centre]);
            excess = max(excess, max(ranked(low, others) - own_high, own_low - ranked(low + gap, others)));
        }
        for (var at = 0u; at < 4u; at++) {
            passed |= select(Bits(), bit(min(col + at, 63u)), excess[at] <= 0.0);
        }
    }
    return passed;
}

fn ranked(plane: u32, pixels: vec4<u32>) -> vec4<f32> {
    let at = pixels + plane;
    return vec4(sorted[at.x], sorted[at.y], sorted[at.z], sorted[at.w]);
}

fn are_within(one: f32, other: f32, ratio: f32) -> bool {
    return one <= other * ratio && other <= one * ratio;
}

@compute @workgroup_size(GROUP)
fn compare(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = item(id) / cell_count();
    if row >= part.window_rows {
        return;
    }
    let centre = cells[item(id) % cell_count()].pixel;
    let own = scatterers[centre];
    var found = WindowRow();
    if own.power > 0.0 && centre / part.cols + row - part.window_rows / 2u < part.rows {
        let first = window_corner(centre) + row * part.cols;
        let reach = part.window_cols / 2u;
        let from_col = reach - min(reach, centre % part.cols);
        let to_col = min(part.window_cols, reach + part.cols - centre % part.cols);
        for (var col = from_col; col < to_col; col++) {
            let other = scatterers[first + col];
            let is_similar =
                part.statistic == NO_TEST || are_within(own.power, other.power, part.largest_ratio);
            let is_same = are_within(own.background, other.background, BACKGROUND_RATIO);
            found.present |= select(Bits(), bit(col), other.power > 0.0);
            found.similar |= select(Bits(), bit(col), is_similar);
            found.targets |= select(Bits(), bit(col), other.is_target != 0u);
            found.like_background |= select(Bits(), bit(col), is_same);
        }
        if part.statistic == KS {
            found.similar = pass_ks(centre, first, from_col, to_col);
        }
        found.similar &= found.present;
    }
    windows[item(id)] = found;
}
