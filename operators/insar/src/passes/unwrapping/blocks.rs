//! Region merging of any number of images, in one dataflow over all workers.
//!
//! Whoever is free takes the next unit, and merges its blocks. Each image's summaries meet on one worker, which solves
//! their cycle offsets. Those return to the blocks' holders, which store the results. No worker waits for an image.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::unwrap::{BLOCK, BlockSummary, CycleOffsets, Merger, solve_cycle_offsets};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatcher, Gathering, gather};

use super::holder::{BlockTask, Held, Holder, Room};
use super::image::{UnwrappedLayers, WrappedImage};
use super::schedule::{Unit, blocks_in};
use super::turns::{Turns, store};
use crate::counted::Counted;

/// The dataflow, as all workers share it.
pub struct InBlocks {
    pub images: Arc<[WrappedImage]>,
    pub units: Arc<[Unit]>,
    /// The queue of the units' numbers.
    pub dispatcher: Dispatcher,
    pub room: Room,
    pub looks: Option<f32>,
    pub simd: InstructionSet,
    pub layers: UnwrappedLayers,
    pub sink: Arc<dyn Sink>,
}

/// A block's message to the worker that solves its image.
#[derive(Clone, Serialize, Deserialize)]
struct Merged {
    summary: BlockSummary,
    has_data: bool,
    /// The worker that holds the block, and the first image of its run.
    holder: usize,
    run: usize,
    blocks_in_image: usize,
}

impl InBlocks {
    pub fn build<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let merger = Merger::new(self.simd, self.looks);
        let holder = Holder::new(Arc::clone(&self.images), merger, self.room);
        let (holder, turns) = (Rc::new(RefCell::new(holder)), Turns::default());
        let (held, merged) = self.merge(scope, Rc::clone(&holder), &turns, status).fork(|it| it);
        let ready = gather("Await", held, self.solve(merged, status), status, Waiting::default);

        // This queue goes before that of merging, so that finished images free their room and are safe soon.
        let ready = turns.queue(ready, status);
        let (images, layers, totals) = (Arc::clone(&self.images), self.layers, status.clone());
        let results = ready.work("ApplyOffsets", status, move |(task, held, offsets)| {
            let unwrapped = holder.borrow_mut().finish(&task, held, &offsets)?;
            Ok((task.rect, images[task.image].layers(task.rect, unwrapped, layers, &totals)?))
        });
        store(results, &*self.sink, status, move || turns.end())
    }

    fn merge<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        holder: Rc<RefCell<Holder>>,
        turns: &Turns,
        status: &Status,
    ) -> StreamVec<'scope, u64, (Option<HeldBlock>, Option<Merged>)> {
        let (numbers, dispatch) = Dispatch::new(scope, &self.dispatcher, 1, status);
        let units = Arc::clone(&self.units);
        let tasks = turns.queue(numbers.flat_map(move |at| tasks_of(&units[at.top])), status);
        let (images, turns, totals) = (Arc::clone(&self.images), turns.clone(), status.clone());
        let worker = scope.index();
        tasks.work("Merge", status, move |(task, ends_unit)| {
            let (held, summary, has_data) = holder.borrow_mut().merge(&task, &totals)?;
            turns.end();
            ends_unit.then(|| dispatch.release_one());
            let blocks_in_image = blocks_in(&images[task.image]).area();
            let run = task.run.start;
            let merged = Merged { summary, has_data, holder: worker, run, blocks_in_image };
            Ok((Some((task, held)), Some(merged)))
        })
    }

    /// Returns each block's holder, with the first image of its run and its offsets.
    fn solve<'scope>(
        &self,
        merged: StreamVec<'scope, u64, Merged>,
        status: &Status,
    ) -> StreamVec<'scope, u64, (usize, (usize, CycleOffsets))> {
        let (peers, images) = (merged.scope().peers(), Arc::clone(&self.images));
        let (nothing, merged) = merged.fork(move |block| {
            let is_alone = block.blocks_in_image == 1;
            let solver =
                if is_alone { block.holder } else { solver_of(block.summary.image, peers) };
            (None, Some((solver, block)))
        });
        let key = |block: &Merged| block.summary.image;
        let begin = move || Counted::by(|block: &Merged| block.blocks_in_image, key, "image");
        let solved = gather("Summaries", nothing, merged, status, begin);
        let solved = solved.work("Place", status, move |(image, mut blocks)| {
            images[image].check_has_data(blocks.iter().any(|block| block.has_data))?;
            blocks.sort_by_key(|block| block.summary.rect);
            let (holders, summaries): (Vec<_>, Vec<_>) =
                blocks.into_iter().map(|block| ((block.holder, block.run), block.summary)).unzip();
            let all = holders.into_iter().zip(solve_cycle_offsets(summaries));
            Ok(Vec::from_iter(all.map(|((holder, run), offsets)| (holder, (run, offsets)))))
        });
        solved.flat_map(|all| all)
    }
}

/// Returns the worker that solves `image`. Bits are reversed, so that neighbouring images go to other processes.
fn solver_of(image: usize, peers: usize) -> usize {
    let share = ((image % peers.next_power_of_two()) as u32).reverse_bits();
    ((u64::from(share) * peers as u64) >> 32) as usize
}

/// Lists the blocks of `unit` row by row, each for all images in turn, and tells of each whether it is the last.
fn tasks_of(Unit { run, rect }: &Unit) -> Vec<(BlockTask, bool)> {
    let mut tasks = Vec::new();
    for block in rect.shape().squares(BLOCK.rows) {
        let rect = Rect::at(rect.top + block.top, rect.left + block.left, block.shape());
        tasks.extend(run.clone().map(|image| (BlockTask { image, run: run.clone(), rect }, false)));
    }
    tasks.last_mut().expect("a unit has a block").1 = true;
    tasks
}

type HeldBlock = (BlockTask, Held);

/// A worker's blocks and their offsets, by the first image of their run and their pixels.
///
/// A block goes on for all images of its run together, since it may have to read their dates again.
#[derive(Default)]
struct Waiting(HashMap<(usize, Rect), (Vec<HeldBlock>, Vec<CycleOffsets>)>);

impl Waiting {
    fn release(&mut self, key: (usize, Rect), ready: &mut Vec<(BlockTask, Held, CycleOffsets)>) {
        let (blocks, offsets) = &self.0[&key];
        let Some((task, _)) = blocks.first() else { return };
        if [blocks.len(), offsets.len()] == [task.run.len(); 2] {
            let (blocks, mut offsets) = self.0.remove(&key).expect("it was just found");
            offsets.sort_by_key(|offsets| offsets.image);
            let both = blocks.into_iter().zip(offsets);
            ready.extend(both.map(|((task, held), offsets)| (task, held, offsets)));
        }
    }
}

impl Gathering for Waiting {
    type Local = HeldBlock;
    type Message = (usize, CycleOffsets);
    type Output = (BlockTask, Held, CycleOffsets);

    fn keep(&mut self, block: HeldBlock, ready: &mut Vec<Self::Output>) -> Result<()> {
        let key = (block.0.run.start, block.0.rect);
        self.0.entry(key).or_default().0.push(block);
        self.release(key, ready);
        Ok(())
    }

    fn receive(
        &mut self,
        (run, offsets): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        let key = (run, offsets.rect);
        self.0.entry(key).or_default().1.push(offsets);
        self.release(key, ready);
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.0.keys().min().map(|(_, rect)| rect.to_string())
    }
}
