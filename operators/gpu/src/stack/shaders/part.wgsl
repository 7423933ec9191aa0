// Pixels count row by row over the samples, and cells over the core.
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
    // The dates that are tested, and the one after the last.
    seen: u32,
    end: u32,
}

@group(0) @binding(0) var<uniform> part: Part;

const NO_TEST = 0u;
const KS = 1u;

// Over the dates that are seen. Without data the power is 0.
struct Survey {
    power: f32,
    dispersion: f32,
    // The sums of `pixel x conj(next)`.
    across: Complex,
    down: Complex,
}

struct Scatterer {
    // Both are 0 without data.
    power: f32,
    ground: f32,
    is_target: u32,
}

struct Cell {
    pixel: u32,
    // Its SHPs, which are 0 without data.
    count: u32,
    is_target: u32,
    // One over the independent looks in its mask.
    noise: f32,
}

// One row of a window, with a bit for each pixel from the left.
alias Bits = vec2<u32>;

// What is known of the pixels in one row of a window.
struct WindowRow {
    present: Bits,
    alike: Bits,
    targets: Bits,
    same_ground: Bits,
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

// The number of the first pixel of a window. It wraps around where that lies outside the samples.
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

// Whether it keeps its own value.
fn is_alone(cell: Cell) -> bool {
    return cell.is_target != 0u || cell.count < part.min_count;
}

