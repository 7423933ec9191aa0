use std::collections::BTreeMap;
use std::convert::Infallible;

use swathflow_tiles::{Gathering, Result};
use timely::ExchangeData;

/// Collects the messages of each image or pair until every block has sent one.
pub(crate) struct Counted<M> {
    blocks: Box<dyn Fn(&M) -> usize>,
    key: fn(&M) -> usize,
    /// The word for a key, in messages.
    kind: &'static str,
    come: BTreeMap<usize, Vec<M>>,
}

impl<M> Counted<M> {
    pub fn new(blocks: usize, key: fn(&M) -> usize, kind: &'static str) -> Self {
        Self::by(move |_| blocks, key, kind)
    }

    /// Creates it for messages that each tell the number of `blocks` with their key.
    pub fn by(
        blocks: impl Fn(&M) -> usize + 'static,
        key: fn(&M) -> usize,
        kind: &'static str,
    ) -> Self {
        Self { blocks: Box::new(blocks), key, kind, come: BTreeMap::new() }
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
        let (key, blocks) = ((self.key)(&message), (self.blocks)(&message));
        let come = self.come.entry(key).or_default();
        come.push(message);
        if come.len() == blocks {
            ready.extend(self.come.remove_entry(&key));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        let (key, come) = self.come.first_key_value()?;
        let missing = (self.blocks)(&come[0]) - come.len();
        Some(format!("{missing} of the blocks of {} {key}", self.kind))
    }
}
