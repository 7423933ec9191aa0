//! Cuts the unwrapping of many images into the units that workers take in turn.
//!
//! Units follow the order of the images, so that few are unfinished at any time. They are large, since each reads its
//! own halo, and shrink toward the end, so that all workers finish together.

use std::ops::Range;

use swathflow_kernels::unwrap::BLOCK;
use swathflow_tiles::prelude::*;

use super::image::WrappedImage;

/// A worker that is this many times slower than the others still finishes with them.
const CAUTION: usize = 4;
/// The fewest pairs in a run, unless the images end: those of one date with the three before it.
pub const SHORTEST_RUN: usize = 3;
/// The blocks, over all images of its run, that a unit may have even where that is more than a worker's share.
const SMALL_UNIT: usize = 16;

/// A rectangle of whole blocks, in a run of images that are read together.
#[derive(Clone, Debug)]
pub struct Unit {
    pub run: Range<usize>,
    pub rect: Rect,
}

/// The limits on the units.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The most pairs of linked dates in a run. Any other image is a run by itself.
    pub longest_run: usize,
    /// The most blocks in a row whose storage blocks stay decoded until the next row needs them.
    pub span: usize,
    /// The number of workers in all processes.
    pub peers: usize,
}

/// Returns the rows and columns of blocks in `image`.
pub fn blocks_in(image: &WrappedImage) -> Shape {
    Grid::new(image.extent.size(), BLOCK).shape()
}

impl Schedule {
    /// Lists the units of `images` in the order of work.
    pub fn units(&self, images: &[WrappedImage]) -> Vec<Unit> {
        let mut left: usize = images.iter().map(|image| blocks_in(image).area()).sum();
        let (mut units, mut first) = (Vec::new(), 0);
        while let Some(image) = images.get(first) {
            let run = first..first + self.run_length(images, first);
            let rects = self.cut(image, run.len(), left);
            let in_pixels = |rect: Rect| rect.times(BLOCK).clip(image.extent.size());
            units
                .extend(rects.into_iter().map(|it| Unit { run: run.clone(), rect: in_pixels(it) }));
            left -= run.len() * blocks_in(image).area();
            first = run.end;
        }
        units
    }

    /// Returns the most blocks in a unit, over all images of its run, if each image has so many `blocks`.
    pub fn largest_unit(&self, blocks: usize, run: usize) -> usize {
        (blocks * run / self.peers).max(SMALL_UNIT)
    }

    fn run_length(&self, images: &[WrappedImage], first: usize) -> usize {
        let (rest, size) = (&images[first..], images[first].extent.size());
        let is_alike = |it: &&WrappedImage| it.linked_dates().is_some() && it.extent.size() == size;
        let alike = rest.iter().take(self.longest_run).take_while(is_alike).count().max(1);
        if self.peers == 1 {
            return alike;
        }
        // The runs that follow must outlast a slow worker's block, and a lost host takes a run with it.
        let blocks = blocks_in(&rest[0]).area();
        let most = (rest.len() * blocks / (CAUTION * self.peers + blocks)).min(images.len() / 3);
        alike.min(most.max(SHORTEST_RUN))
    }

    /// Cuts a `run` of images like `image` into rectangles, in units of blocks, with so many blocks `left` in all.
    fn cut(&self, image: &WrappedImage, run: usize, mut left: usize) -> Vec<Rect> {
        let Shape { rows, cols } = blocks_in(image);
        let is_striped = image.extent.striped;
        let largest = self.largest_unit(rows * cols, run);
        let area = |left: usize| match (self.peers, is_striped) {
            (1, _) => rows * cols,
            (_, false) => ((left / (CAUTION * self.peers)).min(largest) / run).max(1),
            // Each part of a row decodes all of its strips.
            (_, true) => {
                let most = (2 * left / (CAUTION * self.peers)).min(largest.max(cols * run));
                (most / run).max(cols.div_ceil(8))
            }
        };
        let widest = if is_striped || self.span == 1 { cols } else { self.span.min(cols) };
        let (mut rects, mut top) = (Vec::new(), 0);
        while top < rows {
            let least_across =
                |down: usize| if is_striped || self.span == 1 { cols } else { down.min(widest) };
            let fits = |&down: &usize| down * least_across(down) <= area(left - down * cols * run);
            let down = (1..=rows - top).take_while(fits).last().unwrap_or(1);
            let mut start = 0;
            while start < cols {
                let parts = (cols - start).div_ceil((area(left) / down).clamp(1, widest));
                let shape = Shape::new(down, (cols - start).div_ceil(parts));
                rects.push(Rect::at(top, start, shape));
                start += shape.cols;
                left -= shape.area() * run;
            }
            top += down;
        }
        rects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(count: usize, size: Shape, block: Shape) -> Vec<WrappedImage> {
        let unread = Source::from_fn(|_| Err(Error::failed("it is never read")));
        vec![WrappedImage::new(0, Extent::stored(size, block), unread, None); count]
    }

    fn pairs(size: Shape) -> Vec<WrappedImage> {
        let extent = Extent::stored(size, Shape::square(128));
        vec![WrappedImage::of_linked(&MemorySink::new(size), (0, 1), 30, extent); 54]
    }

    #[test]
    fn the_units_cover_each_image_once() {
        for seed in 1..200 {
            let size = Shape::new(1 + seed * 577 % 7000, 1 + seed * 911 % 9000);
            let block = if seed % 3 == 0 { Shape::new(1, size.cols) } else { Shape::square(128) };
            let images = [files(seed % 3, size, block), pairs(size)[..seed % 50].to_vec()].concat();
            let schedule = Schedule { longest_run: 15, span: 1 + seed % 7, peers: 1 + seed % 11 };
            let (blocks, mut met) = (Grid::new(size, BLOCK), Vec::new());
            for Unit { run, rect } in schedule.units(&images) {
                assert!(blocks.cover(rect) == rect && (run.len() == 1 || run.start >= seed % 3));
                met.extend(run.flat_map(|at| blocks.overlapping(rect).map(move |id| (at, id))));
            }
            met.sort_unstable();
            let all = (0..images.len()).flat_map(|at| blocks.ids().map(move |id| (at, id)));
            assert_eq!(met, Vec::from_iter(all), "{seed}");
        }
    }

    #[test]
    fn eight_workers_finish_together_although_one_is_slow() {
        let tile = Shape::square(128);
        let jobs = [
            pairs(Shape::square(2400)),
            files(8, Shape::square(8000), tile),
            files(1, Shape::square(20_000), tile),
        ];
        for images in jobs {
            let units = Schedule { longest_run: 15, span: usize::MAX, peers: 8 }.units(&images);
            let pixels = images.len() * images[0].extent.size().area();
            for slow in 0..8 {
                let mut clocks = [0; 8];
                for Unit { run, rect } in &units {
                    let free = (0..8).min_by_key(|&worker| clocks[worker]).unwrap();
                    clocks[free] += run.len() * rect.area() * if free == slow { 4 } else { 1 };
                }
                let speed_up = pixels as f64 / clocks.into_iter().max().unwrap() as f64;
                assert!(speed_up > 0.94 * 7.25, "{speed_up} for {} images", images.len());
            }
        }
    }
}
