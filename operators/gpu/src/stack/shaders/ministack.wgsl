// The matrix has a row for the compressed image, if there is one, and then one for each date that is not
// compressed. The dates' sums are stored in blocks of 4x4, those on and below the diagonal.
struct Ministack {
    // How many of the dates that are seen are compressed, and how many are in the matrix.
    compressed: u32,
    dates: u32,
    // Its first own date, and that date's plane in the results.
    first: u32,
    first_plane: u32,
    // Its plane of temporal coherence.
    number: u32,
    // Whether later ministacks need its estimates.
    is_remembered: u32,
    pools: u32,
    // For each date that is seen, its plane of samples and of estimates. Then the end of each pool's
    // pairs in this list, and those pairs, by their place in a lower triangle.
    lists: array<u32>,
}

@group(0) @binding(1) var<storage> ministack: Ministack;

fn seen_date(at: u32) -> u32 {
    return ministack.lists[2u * at];
}

fn estimate_plane(at: u32) -> u32 {
    return ministack.lists[2u * at + 1u];
}

fn row_start(row: u32) -> u32 {
    return row * (row + 1u) / 2u;
}

fn blocks_across() -> u32 {
    return (ministack.dates + 3u) / 4u;
}

