// A thread for each cell chooses its pixel: the point target with the lowest dispersion, or else
// the middle.

@group(0) @binding(1) var<storage> surveys: array<Survey>;
@group(0) @binding(2) var<storage> scatterers: array<Scatterer>;
@group(0) @binding(3) var<storage, read_write> cells: array<Cell>;

@compute @workgroup_size(GROUP)
fn find_centres(@builtin(global_invocation_id) id: vec3<u32>) {
    let cell = item(id);
    if cell >= cell_count() {
        return;
    }
    let top = part.core_top + cell / part.cell_cols * part.stride_rows;
    let left = part.core_left + cell % part.cell_cols * part.stride_cols;
    var centre = (top + part.stride_rows / 2u) * part.cols + left + part.stride_cols / 2u;
    var least = MAX_DISPERSION;
    for (var row = top; row < top + part.stride_rows; row++) {
        for (var col = left; col < left + part.stride_cols; col++) {
            let pixel = row * part.cols + col;
            if scatterers[pixel].is_target != 0u && surveys[pixel].dispersion < least {
                centre = pixel;
                least = surveys[pixel].dispersion;
            }
        }
    }
    cells[cell].pixel = centre;
}
