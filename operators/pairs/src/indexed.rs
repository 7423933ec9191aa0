use serde::{Deserialize, Serialize};

/// One part of one item. Parts, such as tiles, pair only with the same part of other items, so no
/// item need fit in memory. An item that is not split has the one part 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Indexed<V> {
    /// The item's index, as the table of pairs names it.
    pub index: usize,
    /// The number of this part of the item.
    pub part: usize,
    /// The payload. It is cloned once for each pair, so put anything large in an `Arc`.
    pub value: V,
}

/// The matching parts of two items, as (first, second).
pub type Pair<V> = (Indexed<V>, Indexed<V>);
