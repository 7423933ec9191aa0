// A thread for each 4x4 block of each cell's covariance matrix sums it over the mask: sixteen
// products from four loads, in registers.

@group(0) @binding(2) var<storage> series: array<vec4<f32>>;
@group(0) @binding(3) var<storage> cells: array<Cell>;
@group(0) @binding(4) var<storage> masks: array<Bits>;
@group(0) @binding(5) var<storage, read_write> sums: array<Block>;

// A row of a block has two pairs of complex sums.
alias Block = array<mat2x4<f32>, 4>;

fn add_pair(sum: vec4<f32>, later: Complex, earlier: vec4<f32>) -> vec4<f32> {
    return vec4(add_product(sum.xy, later, conj(earlier.xy)), add_product(sum.zw, later, conj(earlier.zw)));
}

fn add_row(sum: mat2x4<f32>, later: Complex, earlier: mat2x4<f32>) -> mat2x4<f32> {
    return mat2x4(add_pair(sum[0], later, earlier[0]), add_pair(sum[1], later, earlier[1]));
}

@compute @workgroup_size(GROUP)
fn sum_products(@builtin(global_invocation_id) id: vec3<u32>) {
    let cell = item(id) / row_start(blocks_across());
    if cell >= cell_count() {
        return;
    }
    var block_row = 0u;
    var block_col = item(id) % row_start(blocks_across());
    while block_col > block_row {
        block_row++;
        block_col -= block_row;
    }
    let corner = window_corner(cells[cell].pixel);
    var sum = Block();
    for (var row = 0u; row < part.window_rows; row++) {
        let mask = masks[row * cell_count() + cell];
        for (var col = 0u; col < part.window_cols; col += 32u) {
            for (var bits = select(mask.x, mask.y, col > 0u); bits != 0u; bits &= bits - 1u) {
                let start = (corner + row * part.cols + col + firstTrailingBit(bits)) * blocks_across();
                let later = mat2x4(series[2u * (start + block_row)], series[2u * (start + block_row) + 1u]);
                let earlier = mat2x4(series[2u * (start + block_col)], series[2u * (start + block_col) + 1u]);
                sum[0] = add_row(sum[0], later[0].xy, earlier);
                sum[1] = add_row(sum[1], later[0].zw, earlier);
                sum[2] = add_row(sum[2], later[1].xy, earlier);
                sum[3] = add_row(sum[3], later[1].zw, earlier);
            }
        }
    }
    sums[item(id)] = sum;
}
