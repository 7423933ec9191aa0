//! Simple matrix algorithms, independent of those in the fast kernels.

use ndarray::Array2;
use num_complex::Complex64;

/// Inverts a symmetric matrix, if it is positive definite.
pub(super) fn positive_inverse(mut matrix: Array2<f64>) -> Option<Array2<f64>> {
    let mut inverse = Array2::eye(matrix.nrows());
    for pivot in 0..matrix.nrows() {
        let (factors, divisor) = (matrix.column(pivot).to_owned(), matrix[(pivot, pivot)]);
        if divisor <= 0.0 {
            return None;
        }
        for side in [&mut matrix, &mut inverse] {
            let pivot_row = &side.row(pivot) / divisor;
            for (mut row, factor) in side.rows_mut().into_iter().zip(&factors) {
                row.scaled_add(-factor, &pivot_row);
            }
            side.row_mut(pivot).assign(&pivot_row);
        }
    }
    Some(inverse)
}

/// Returns the eigenvector with the largest eigenvalue, by shifting all eigenvalues above 0 and
/// squaring the matrix until only that one is left.
pub(super) fn greatest_eigenvector(mut matrix: Array2<Complex64>) -> Vec<Complex64> {
    let norm = |matrix: &Array2<Complex64>| {
        matrix.iter().map(|entry| entry.norm_sqr()).sum::<f64>().sqrt()
    };
    let shift = norm(&matrix);
    matrix.diag_mut().mapv_inplace(|entry| entry + shift);
    for _ in 0..30 {
        matrix = matrix.dot(&matrix) / norm(&matrix).powi(2);
    }
    let best = (0..matrix.nrows()).max_by(|&a, &b| matrix[(a, a)].re.total_cmp(&matrix[(b, b)].re));
    matrix.column(best.expect("there are dates")).to_vec()
}
