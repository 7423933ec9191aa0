// The estimation of one ministack's phases, with a workgroup for each cell.

const EVD = 1u;
const PTA = 2u;

// Fills `matrix` with the weighted coherences. The known rows are merged into the first, at their
// known phases. Each diagonal entry balances its row.
fn build_matrix() {
    let row = min(own_row, SIZE - 1u);
    var to_known = ZERO;
    var balance = 0.0;
    for (var col = 0u; col < KNOWN; col++) {
        let entry = coherence(row, col);
        to_known = add_product(to_known, entry * -weight(col), phases[col]);
        balance = fma(weight(col), length(entry), balance);
    }
    for (var col = KNOWN; col < SIZE; col++) {
        let entry = coherence(row, col);
        matrix[1u + col - KNOWN] = entry * -weight(col);
        balance = fma(weight(col), length(entry), balance);
    }
    balance = select(balance, 0.0, METHOD == EVD);
    for (var col = KNOWN; col < SIZE; col++) {
        matrix[1u + col - KNOWN].x = select(matrix[1u + col - KNOWN].x, balance, col == row);
    }
    let among_known = total(select(ZERO, Complex(dot(phases[row], to_known) + balance, 0.0), own_row < KNOWN));
    matrix[0] = select(to_known * inverseSqrt(f32(KNOWN)), among_known / f32(KNOWN), row < KNOWN);
}

fn weight(col: u32) -> f32 {
    return select(weights[col], 1.0, METHOD == EVD);
}

// Estimates the `phases` that are not known. A date on which the eigenvector is zero keeps its
// `own`.
fn estimate(own: Complex) {
    if METHOD != EVD {
        find_weights(cells[cell].noise);
    }
    build_matrix();
    var entry = least_eigenvector();
    if METHOD == PTA {
        build_matrix();
        entry = descend(entry);
    }
    let reference = conj(unit(total(select(ZERO, entry, matrix_row() == 0u))));
    if KNOWN <= own_row && own_row < SIZE {
        phases[own_row] = select(own, product(unit(entry), reference), is_normal(dot(entry, entry)));
    }
    workgroupBarrier();
}

@compute @workgroup_size(WIDTH)
fn link(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    cell = group.x;
    thread = index;
    own_row = SIZE - 1u - thread;
    let found = cells[cell];
    let is_date = EXTRA <= own_row && own_row < SIZE;
    let used = ministack.compressed + select(0u, own_row - EXTRA, is_date);
    let date = used_date(used);
    let stored = estimate_plane(used) * cell_count() + cell;

    var slc = ZERO;
    var linked = ZERO;
    var measured = 0.0;
    if found.count > 0u {
        let sample = samples[date * pixel_count() + found.pixel];
        let own = select(product(unit(sample), conj(unit(samples[found.pixel]))), ONE, date == 0u);
        if own_row < SIZE {
            phases[own_row] = own;
        }
        load_scales();
        if keeps_own_value(found) {
            measured = quality_of_own();
        }
        if !keeps_own_value(found) || ministack.is_stored != 0u {
            if own_row < KNOWN {
                phases[own_row] = select(ONE, estimates[stored], is_date && date < ministack.first);
            }
            workgroupBarrier();
            estimate(own);
            linked = phases[min(own_row, SIZE - 1u)];
        }
        if !keeps_own_value(found) {
            measured = quality_of_linked();
        }
        slc = select(linked, own, keeps_own_value(found)) * length(sample);
    }
    if is_date && date >= ministack.first {
        slcs[(ministack.first_plane + date - ministack.first) * cell_count() + cell] = slc;
        if ministack.is_stored != 0u {
            estimates[stored] = linked;
        }
    }
    if thread == 0u {
        let looks = select(max(1.0 / found.noise, 2.0), 1.0, keeps_own_value(found));
        quality[ministack.number * cell_count() + cell] = vec2(min(measured, 1.0), select(0.0, looks, found.count > 0u));
    }
}
