//! The labels that stand for the values of a column.

use crate::prelude::*;

/// A numbering of a column's values. Whole numbers keep their value, and texts are counted in their order.
pub(super) struct Keys {
    /// The amount that is added to a whole number: 1 if the column has 0.
    pub shift: u32,
    /// The text of each label from 1, unless all values are whole numbers.
    pub names: Option<Arc<[String]>>,
}

/// Parses a number that fits a label. A code such as `007` is text.
fn whole_number(value: &str) -> Option<u32> {
    value.parse().ok().filter(|number: &u32| *number < u32::MAX && number.to_string() == value)
}

impl Keys {
    pub fn of<'a>(values: impl Iterator<Item = &'a str> + Clone) -> Self {
        if values.clone().all(|value| whole_number(value).is_some()) {
            return Self { shift: values.into_iter().any(|it| it == "0").into(), names: None };
        }
        let names = BTreeSet::from_iter(values).into_iter().map(str::to_owned);
        Self { shift: 0, names: Some(names.collect()) }
    }

    /// Returns the label of one of the column's values.
    pub fn label(&self, value: &str) -> u32 {
        match &self.names {
            Some(names) => names.partition_point(|name| name.as_str() <= value) as u32,
            None => whole_number(value).expect("all values are whole") + self.shift,
        }
    }
}
