// A thread for each pixel lists the other regions that would accept it.

struct Shared {
    at: u32,
    own: u32,
    other: u32,
    cycles: i32,
}

// The number of shared pixels, including any that do not fit the list.
@group(0) @binding(5) var<storage, read_write> count: atomic<u32>;
@group(0) @binding(6) var<storage, read_write> found: array<Shared>;

@compute @workgroup_size(GROUP)
fn find_shared(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = item(id);
    if at >= image.length || labels[at] >= WRAPPED {
        return;
    }
    for (var claim = first_claim(at, 0u); claim.region < WRAPPED; claim = first_claim(at, claim.region + 1u)) {
        let place = atomicAdd(&count, 1u);
        if place < arrayLength(&found) {
            found[place] = Shared(at, labels[at], claim.region, claim.cycles);
        }
    }
}
