// The layout of one part, and the parameters of SHP selection. Pixels are numbered row by row over
// the samples, and cells over the core.
struct Part {
    rows: u32,
    cols: u32,
    core_top: u32,
    core_left: u32,
    cell_rows: u32,
    cell_cols: u32,
    stride_rows: u32,
    stride_cols: u32,
    window_rows: u32,
    window_cols: u32,
    statistic: u32,
    largest_gap: u32,
    largest_ratio: f32,
    is_connected: u32,
    min_count: u32,
    is_linking: u32,
    // The number of dates that are tested, and the index after the last of them.
    used: u32,
    end: u32,
}

@group(0) @binding(0) var<uniform> part: Part;

const NO_TEST = 0u;
const KS = 1u;

// One pixel's statistics over the tested dates. The power is 0 without data.
struct Survey {
    power: f32,
    dispersion: f32,
    // The sums of `pixel x conj(next)`.
    across: Complex,
    down: Complex,
}

struct Scatterer {
    // The summed power, and its median over 3x3 pixels. Both are 0 without data.
    power: f32,
    background: f32,
    is_target: u32,
}

struct Cell {
    pixel: u32,
    // The number of SHPs, or 0 without data.
    count: u32,
    is_target: u32,
    // One over the independent looks in its mask.
    noise: f32,
}

// One row of a window, with a bit for each pixel from the left.
alias Bits = vec2<u32>;

// The properties of the pixels in one row of a window.
struct WindowRow {
    present: Bits,
    similar: Bits,
    targets: Bits,
    like_background: Bits,
}

struct Rect {
    top: u32,
    left: u32,
    bottom: u32,
    right: u32,
}

fn pixel_count() -> u32 {
    return part.rows * part.cols;
}

fn cell_count() -> u32 {
    return part.cell_rows * part.cell_cols;
}

fn around(pixel: u32, reach: u32) -> Rect {
    let row = pixel / part.cols;
    let col = pixel % part.cols;
    return Rect(
        max(row, reach) - reach,
        max(col, reach) - reach,
        min(row + reach + 1u, part.rows),
        min(col + reach + 1u, part.cols),
    );
}

// Returns the index of a window's first pixel. It wraps around if that lies outside the samples.
fn window_corner(pixel: u32) -> u32 {
    return pixel - part.window_rows / 2u * part.cols - part.window_cols / 2u;
}

fn bit(col: u32) -> Bits {
    return select(Bits(1u << col, 0u), Bits(0u, 1u << (col - 32u)), col >= 32u);
}

fn has_bit(bits: Bits, col: u32) -> bool {
    return any((bits & bit(col)) != Bits());
}

fn count_bits(bits: Bits) -> u32 {
    return countOneBits(bits.x) + countOneBits(bits.y);
}

// Tells whether a cell keeps its own value: it is a point target, or has too few SHPs.
fn keeps_own_value(cell: Cell) -> bool {
    return cell.is_target != 0u || cell.count < part.min_count;
}

