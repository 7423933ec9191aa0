use std::collections::BTreeMap;
use std::convert::Infallible;

use swathflow_tiles::{Gathering, Result};
use timely::ExchangeData;

/// Collects the messages of each image or pair until every block has sent one.
pub(crate) struct Counted<M> {
    blocks: usize,
    key: fn(&M) -> usize,
    /// The word for a key, in messages.
    kind: &'static str,
    come: BTreeMap<usize, Vec<M>>,
}

impl<M> Counted<M> {
    pub fn new(blocks: usize, key: fn(&M) -> usize, kind: &'static str) -> Self {
        Self { blocks, key, kind, come: BTreeMap::new() }
    }
}

impl<M: ExchangeData> Gathering for Counted<M> {
    type Local = Infallible;
    type Message = M;
    type Output = (usize, Vec<M>);

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, message: M, ready: &mut Vec<Self::Output>) -> Result<()> {
        let key = (self.key)(&message);
        let come = self.come.entry(key).or_default();
        come.push(message);
        if come.len() == self.blocks {
            ready.extend(self.come.remove_entry(&key));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        let (key, come) = self.come.first_key_value()?;
        Some(format!("{} of the blocks of {} {key}", self.blocks - come.len(), self.kind))
    }
}
