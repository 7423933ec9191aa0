//! The ways to split unwrapping, and their memory.

use std::collections::BTreeSet;

use swathflow_kernels::unwrap::{BLOCK, GROW_BYTES, HALO, IfgSample, MergedBlock, Merger};
use swathflow_tiles::prelude::*;

use super::holder::Room;
use super::image::WrappedImage;
use super::schedule::{SHORTEST_RUN, Schedule, blocks_in};

/// A block's summary while all are merged. Single looks at a coherence of 0.3 break the ground up most.
const SUMMARY_BYTES: usize = 512 << 10;
/// The memory that the allocator keeps of earlier blocks' votes.
const FREED_BYTES: usize = 64 << 20;
/// The decoders and buffers of one linked date's open files.
const OPEN_DATE_BYTES: usize = 1 << 20;
/// One pixel of a linked date's phase and group, or of a ministack's coherence.
const DATE_BYTES: usize = 4;
/// The pixels of smooth ground in one byte of a packed block.
const PACKED_PIXELS: usize = 4;
/// Longer runs read hardly less.
const LONGEST_RUN: usize = 15;

#[derive(Clone, Copy, Debug)]
pub enum Split {
    /// Each image is whole on one worker, and so many workers of each process take part.
    Whole { workers: usize },
    /// The images are cut into blocks.
    Blocks(Schedule, Room),
}

fn largest(images: &[WrappedImage]) -> &WrappedImage {
    images.iter().max_by_key(|image| image.extent.size().area()).expect("there is an image")
}

/// Returns the most linked dates in any `run` of `images`.
fn most_dates(images: &[WrappedImage], run: usize) -> usize {
    let mut pairs = Vec::from_iter(images.iter().filter_map(WrappedImage::linked_dates));
    pairs.sort_by_key(|&(first, second)| (second, first));
    let dates =
        |run: &[_]| BTreeSet::from_iter(run.iter().flat_map(|&it| <[_; 2]>::from(it))).len();
    pairs.windows(run.clamp(1, pairs.len().max(1))).map(dates).max().unwrap_or(0)
}

/// Lists the splits for region growing, from the fastest to the smallest.
pub fn whole(images: &[WrappedImage], budget: &Budget) -> Vec<(Split, Footprint)> {
    let pixels = largest(images).extent.size().area();
    let linked = most_dates(images, 1) * DATE_BYTES * 3 / 2;
    let workspace = images.iter().map(|image| Merger::bytes(image.extent.size())).max();
    // For each pixel: the input, any dates that it was formed from, the regions and the result.
    let each = pixels * (size_of::<IfgSample>() + linked + GROW_BYTES + 8) + workspace.unwrap_or(0);
    let split = |workers| {
        let (fixed, cache) = (each * workers * 9 / 8, (4 + 4 * budget.workers) << 20);
        (Split::Whole { workers }, Footprint { fixed, cache, ..Footprint::default() })
    };
    (1..=budget.workers.min(images.len())).rev().map(split).collect()
}

/// Lists the splits for region merging, from the fastest to the smallest.
///
/// Each asks for the room to hold its blocks whole or packed, and takes more if `budget` has any to spare.
pub fn in_blocks(images: &[WrappedImage], budget: &Budget) -> Vec<(Split, Footprint)> {
    let image = largest(images);
    let (pixels, blocks) = (image.extent.size().area(), blocks_in(image).area());
    let choices = [
        (LONGEST_RUN, usize::MAX, true),
        (LONGEST_RUN, 4, true),
        (LONGEST_RUN, 4, false),
        (LONGEST_RUN, 1, false),
        (2 * SHORTEST_RUN, 1, false),
        (SHORTEST_RUN, 1, false),
    ];
    let split = |(longest_run, span, holds_whole): (usize, _, _)| {
        let schedule = Schedule { longest_run, span, peers: budget.peers() };
        let run = if image.linked_dates().is_some() { longest_run.min(images.len()) } else { 1 };
        let mut footprint = footprint(images, run, span, budget);
        let share = (run * pixels).div_ceil(budget.processes);
        let whole = |pixels: usize| pixels * (MergedBlock::PIXEL_BYTES + 1);
        let least = if holds_whole { whole(share) } else { share / PACKED_PIXELS };
        // While a slow worker ends its unit, each of the others takes a few more.
        let units = 4 * (budget.peers() - 1).min(budget.workers);
        let ahead = units * schedule.largest_unit(blocks, run) * BLOCK.area();
        let wanted = whole((share + ahead).min(images.len() * pixels));
        let bytes = (budget.left_by(&footprint) / 9 * 8).clamp(least, wanted.max(least));
        footprint.fixed += bytes * 9 / 8;
        let room = Room { bytes: bytes / budget.workers, reserved: share / budget.workers };
        (Split::Blocks(schedule, room), footprint)
    };
    choices.map(split).into()
}

/// Estimates the memory for runs of so many images, without the blocks that are held.
fn footprint(images: &[WrappedImage], run: usize, span: usize, budget: &Budget) -> Footprint {
    let dates = most_dates(images, run);
    let stored_bytes = if dates > 0 { (dates + 1) * DATE_BYTES } else { size_of::<IfgSample>() };
    let of_image = |image: &WrappedImage| {
        let (size, blocks) = (image.extent.size(), blocks_in(image));
        let window = Rect::at(HALO.rows, HALO.cols, BLOCK).grow(HALO).shape().within(size);
        let dates = dates * OPEN_DATE_BYTES + (dates + dates.min(2)) * window.area() * DATE_BYTES;
        // A window as it is read and as samples. A block's results take less, and at another time.
        let in_work = window.area() * 2 * size_of::<IfgSample>();
        // Of each run a process solves at most twice its share.
        let solved = run.min(2 * run.div_ceil(budget.processes));
        Footprint {
            in_flight: 0,
            working: Merger::bytes(size) + dates + in_work,
            cache: (4 << 20) + budget.workers * decoded_pixels(&image.extent, span) * stored_bytes,
            fixed: solved * blocks.area() * SUMMARY_BYTES + (size.area() * 64).min(FREED_BYTES),
        }
    };
    images.iter().map(of_image).max_by_key(|it| budget.needed(it)).expect("there is an image")
}

/// Returns the pixels of the storage blocks that a row of `span` blocks touches, with some for a mask and the cache's
/// own records.
fn decoded_pixels(extent: &Extent, span: usize) -> usize {
    let touched = |length: usize, block: usize, end: usize| {
        (length.next_multiple_of(block) + block).min(end.next_multiple_of(block))
    };
    let Extent { crop, block, striped } = *extent;
    let across = span.saturating_mul(BLOCK.cols).min(crop.right) + 2 * HALO.cols;
    let cols = if striped { block.cols } else { touched(across, block.cols, crop.right) };
    touched(BLOCK.rows + 2 * HALO.rows, block.rows, crop.bottom) * cols * 5 / 4
}
