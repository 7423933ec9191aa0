// A thread for each cell counts its SHPs, and makes the mask that its sums are over.

@group(0) @binding(1) var<storage> windows: array<WindowRow>;
@group(0) @binding(2) var<storage> surveys: array<Survey>;
// The masks of adaptive windows, by cell and then the window's row. A fixed window has one row for
// all.
@group(0) @binding(3) var<storage> adapted: array<Bits>;
@group(0) @binding(4) var<storage, read_write> cells: array<Cell>;
// The masks to sum over, by the window's row and then cell.
@group(0) @binding(5) var<storage, read_write> masks: array<Bits>;

fn spread(bits: Bits) -> Bits {
    return bits | (bits << Bits(1u)) | (bits >> Bits(1u)) | Bits(bits.y << 31u, bits.x >> 31u);
}

// Writes to `masks` the homogeneous pixels that are 8-connected to the centre, and counts them.
fn flood_fill(cell: u32) -> u32 {
    let last = part.window_rows - 1u;
    for (var row = 0u; row <= last; row++) {
        masks[row * cell_count() + cell] = select(Bits(), bit(part.window_cols / 2u), row == last / 2u);
    }
    var count = 0u;
    var before = 0u;
    // Down and up again, until no pixel is added.
    loop {
        var reached = Bits();
        count = 0u;
        for (var step = 0u; step <= 2u * last; step++) {
            let at = min(step, 2u * last - step) * cell_count() + cell;
            let open = windows[at].similar;
            reached = spread(spread(spread(reached | masks[at]) & open) & open) & open;
            masks[at] = reached;
            count += select(0u, count_bits(reached), step >= last);
        }
        if count <= before {
            break;
        }
        before = count;
    }
    return count;
}

// Estimates how many pixels make one independent look, if the correlation of speckle is a Gaussian
// of distance.
fn pixels_per_look(centre: u32) -> f32 {
    let rect = around(centre, LOCAL_RADIUS);
    // The sum of the correlations, and their number.
    var across = vec3<f32>();
    var down = vec3<f32>();
    for (var row = rect.top; row + 1u < rect.bottom; row++) {
        for (var col = rect.left; col + 1u < rect.right; col++) {
            let pixel = row * part.cols + col;
            let own = surveys[pixel];
            across += correlation(own.across, own.power, surveys[pixel + 1u].power);
            down += correlation(own.down, own.power, surveys[pixel + part.cols].power);
        }
    }
    return along(across) * along(down);
}

fn correlation(sum: Complex, power: f32, next_power: f32) -> vec3<f32> {
    let normalised = sum * inverseSqrt(power) * inverseSqrt(next_power);
    return select(vec3<f32>(), vec3(normalised, 1.0), power > 0.0 && next_power > 0.0);
}

fn along(sums: vec3<f32>) -> f32 {
    let next = min(dot(sums.xy, sums.xy) / max(sums.z * sums.z, 1.0), MAX_CORRELATION);
    return 1.0 + 2.0 * (next + (next * next) * (next * next));
}

fn within(cell: u32, row: u32) -> Bits {
    return adapted[min(cell * part.window_rows + row, arrayLength(&adapted) - 1u)];
}

// Returns the pixels of one row of a window that are within NEAR_RADIUS of its centre.
fn nearest(row: u32) -> Bits {
    var bits = Bits();
    if abs(i32(row) - i32(part.window_rows / 2u)) <= i32(NEAR_RADIUS) {
        bits = bit(part.window_cols / 2u);
        for (var step = 0u; step < NEAR_RADIUS; step++) {
            bits = spread(bits);
        }
    }
    return bits;
}

@compute @workgroup_size(GROUP)
fn choose(@builtin(global_invocation_id) id: vec3<u32>) {
    let cell = item(id);
    if cell >= cell_count() {
        return;
    }
    let end = part.window_rows * cell_count();
    let middle = part.window_rows / 2u * cell_count() + cell;
    let is_linking = part.is_linking != 0u;
    let is_target = has_bit(windows[middle].targets, part.window_cols / 2u);
    var found = Cell(cells[cell].pixel, 0u, u32(is_target), 0.5);
    for (var at = cell; at < end; at += cell_count()) {
        found.count += count_bits(windows[at].similar);
    }

    var is_flooded = false;
    if part.is_connected != 0u {
        let connected = flood_fill(cell);
        let is_cut_off = connected < part.min_count && part.min_count <= found.count;
        is_flooded = !(is_linking && is_cut_off && !is_target);
        found.count = select(found.count, connected, is_flooded);
    }
    var on_like_background = 0u;
    for (var at = cell; at < end; at += cell_count()) {
        masks[at] = select(windows[at].similar, masks[at], is_flooded);
        on_like_background += count_bits(masks[at] & windows[at].like_background);
    }

    let checks_background = is_linking && part.statistic != NO_TEST && on_like_background >= part.min_count;
    var left = 0u;
    for (var at = cell; at < end; at += cell_count()) {
        masks[at] &= select(~Bits(), windows[at].like_background, checks_background) & within(cell, at / cell_count());
        left += count_bits(masks[at]);
    }

    var summed = 0u;
    for (var at = cell; at < end; at += cell_count()) {
        let row = windows[at];
        let present = row.present & within(cell, at / cell_count());
        var mask = masks[at];
        if left < min(MIN_SHPS, part.min_count) {
            mask |= present & nearest(at / cell_count());
        }
        if keeps_own_value(found) {
            mask = present & ~select(Bits(), bit(part.window_cols / 2u), is_linking && at == middle);
        }
        mask &= ~select(row.targets, Bits(), is_target);
        masks[at] = mask;
        summed += count_bits(mask);
    }
    if is_linking && summed > 0u {
        found.noise = min(found.noise, pixels_per_look(found.pixel) / f32(summed));
    }
    cells[cell] = found;
}
