// Applies the host's decisions on the regions that met.

// The region that each one is now part of, and the cycles to add to it.
@group(0) @binding(5) var<storage, read_write> roots: array<Claim>;
@group(0) @binding(6) var<storage, read_write> dropped: Ring;

// A thread for each pixel that is dropped.
@compute @workgroup_size(GROUP)
fn drop_shared(@builtin(global_invocation_id) id: vec3<u32>) {
    if item(id) < atomicLoad(&dropped.length) {
        labels[dropped.pixels[item(id)]] = DROPPED;
    }
}

// A thread for each pixel.
@compute @workgroup_size(GROUP)
fn raise(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = item(id);
    if at < image.length && labels[at] < WRAPPED {
        let root = roots[labels[at]];
        labels[at] = root.region;
        phase[at] += TAU * f32(root.cycles);
    }
}
