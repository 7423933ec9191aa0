//! Small systems of linear equations.

/// Solves `matrix x = right` by Gauss-Jordan elimination. The matrix must be positive definite, so no pivot is chosen.
pub(crate) fn solve<const N: usize>(mut matrix: [[f64; N]; N], mut right: [f64; N]) -> [f64; N] {
    for pivot in 0..N {
        for row in (0..N).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / matrix[pivot][pivot];
            matrix[row] = std::array::from_fn(|col| matrix[row][col] - factor * matrix[pivot][col]);
            right[row] -= factor * right[pivot];
        }
    }
    std::array::from_fn(|row| right[row] / matrix[row][row])
}
