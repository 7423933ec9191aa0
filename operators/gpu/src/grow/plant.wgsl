// A thread for each seed starts its region, if the seed's pixel is free and coherent enough.

@group(0) @binding(5) var<storage, read_write> seeds: array<u32>;

@compute @workgroup_size(GROUP)
fn plant(@builtin(global_invocation_id) id: vec3<u32>) {
    let region = item(id);
    // The buffer ends in zeros, and place 0 has no data.
    if region < arrayLength(&seeds) && is_wanted(seeds[region]) {
        labels[seeds[region]] = region;
        atomicOr(&marks[seeds[region]], IS_SEED);
    }
}
