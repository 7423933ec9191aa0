use serde::{Deserialize, Serialize};

/// One part of one item. Parts, such as tiles, pair only with the same part of other items, so no
/// item need fit in memory. An item that is not split has the one part 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Indexed<V> {
    /// Which item.
    pub index: usize,
    /// Which part of it.
    pub part: usize,
    /// Cloned once for each pair, so put anything large in an `Arc`.
    pub value: V,
}

/// The same part of two items.
pub type Pair<V> = (Indexed<V>, Indexed<V>);
