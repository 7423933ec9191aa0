// A ring is judged by what was unwrapped before it, and only then accepted. So the order of its pixels,
// which threads race for, does not matter.

@group(0) @binding(5) var<storage, read_write> ring: Ring;
@group(0) @binding(6) var<storage, read_write> next_ring: Ring;
@group(0) @binding(7) var<storage, read_write> claims: array<Claim>;

// A thread for each pixel.
@compute @workgroup_size(GROUP)
fn find_ring(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = item(id);
    if at >= image.length || !is_wanted(at) {
        return;
    }
    var least = WRAPPED;
    for (var number = 0u; number < 8u; number++) {
        least = min(least, labels[at + direction(number)]);
    }
    if least < WRAPPED {
        ring.pixels[atomicAdd(&ring.length, 1u)] = at;
    }
}

@compute @workgroup_size(GROUP)
fn judge(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x == 0u {
        atomicStore(&next_ring.length, 0u);
    }
    let length = atomicLoad(&ring.length);
    for (var place = id.x; place < length; place += image.threads) {
        let at = ring.pixels[place];
        atomicAnd(&marks[at], ~IS_QUEUED);
        claims[place] = Claim(WRAPPED, 0);
        // It may have been queued while another thread accepted it.
        if is_wanted(at) {
            claims[place] = first_claim(at, 0u);
        }
    }
}

@compute @workgroup_size(GROUP)
fn accept(@builtin(global_invocation_id) id: vec3<u32>) {
    let length = atomicLoad(&ring.length);
    for (var place = id.x; place < length; place += image.threads) {
        let at = ring.pixels[place];
        if claims[place].region == WRAPPED {
            continue;
        }
        labels[at] = claims[place].region;
        phase[at] += TAU * f32(claims[place].cycles);
        for (var number = 0u; number < 8u; number++) {
            let next = at + direction(number);
            if is_wanted(next) && (atomicOr(&marks[next], IS_QUEUED) & IS_QUEUED) == 0u {
                next_ring.pixels[atomicAdd(&next_ring.length, 1u)] = next;
            }
        }
    }
}
