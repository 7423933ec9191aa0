//! TODO
/// TODO
pub struct SimulatedProducts;
