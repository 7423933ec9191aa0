// The dates of one ministack. Its matrix has a row for the compressed SLC, if there is one, and
// then one for each other date. The dates' sums are stored in the 4x4 blocks on and below the
// diagonal.
struct Ministack {
    // The numbers of used dates that are compressed, and that are in the matrix.
    compressed: u32,
    dates: u32,
    // The first date that is linked, and that date's plane in the results.
    first: u32,
    first_plane: u32,
    // The ministack's plane of temporal coherence.
    number: u32,
    // Nonzero if later ministacks need the estimates.
    is_stored: u32,
    pools: u32,
    // Three lists: each used date's plane of samples and of estimates; the end of each pool's pairs
    // in this array; and those pairs, as indices into a lower triangle.
    lists: array<u32>,
}

@group(0) @binding(1) var<storage> ministack: Ministack;

fn used_date(at: u32) -> u32 {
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

