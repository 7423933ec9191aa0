//! Whether a pair of linked dates has any coherence of its own.
//!
//! Linking makes even noise smooth, and one temporal coherence stands for all pairs. So a date of snow, or
//! a winter's gap, would unwrap as if it were good ground. The SLCs themselves tell the two apart.

use std::sync::Arc;

use ndarray::{Array2, ArrayViewMut2, s};
use swathflow_insar::{Boxes, Fringe, InstructionSet};
use swathflow_kernels::interferogram::interfere;
use swathflow_raster::source::{Stack, StackReader};
use swathflow_tiles::{Grid, Rect, Result, Shape, Tile};

/// The input pixels that are looked at at once.
const PART: Shape = Shape::square(512);

/// The two SLCs that a pair was linked from.
pub struct Evidence {
    /// Those of each burst, with its place among the linked pixels.
    pub bursts: Vec<(Rect, [Arc<Stack>; 2])>,
    /// The stride, and the window in linked pixels.
    pub boxes: Boxes,
}

impl Evidence {
    /// The memory that weighing takes.
    pub const BYTES: usize = 32 << 20;

    /// How many linked pixels it looks beyond those that it weighs.
    pub fn reach(&self) -> Shape {
        self.boxes.window.over(Shape::square(2))
    }

    /// The part `core` of `linked`, with its coherence lowered wherever the SLCs agree with the linked
    /// phase no better than noise would.
    pub fn weigh(
        &self,
        simd: InstructionSet,
        linked: &Tile<Fringe>,
        core: Rect,
    ) -> Result<Tile<Fringe>> {
        let mut weighed = linked.crop(core).expect("it holds its core").plane_view(0).to_owned();
        let mut trust = Array2::zeros(weighed.dim());
        for (place, slcs) in &self.bursts {
            let Some(own) = core.intersect(place) else { continue };
            let (within, part) =
                (linked.crop(*place).expect("it holds its core"), own.relative_to(&core));
            self.raise(
                simd,
                (&within, *place),
                slcs,
                own,
                trust.slice_mut(s![part.rows(), part.cols()]),
            )?;
        }
        weighed.zip_mut_with(&trust, |fringe, trust| fringe.coherence *= trust);
        Ok(Tile::from_plane(core, weighed))
    }

    /// Raises the `trust` in each pixel of `core` to what the SLCs of one burst give it.
    fn raise(
        &self,
        simd: InstructionSet,
        (linked, place): (&Tile<Fringe>, Rect),
        slcs: &[Arc<Stack>; 2],
        core: Rect,
        mut trust: ArrayViewMut2<f32>,
    ) -> Result<()> {
        let (looks, mut readers) =
            (self.boxes.looks, slcs.each_ref().map(|slc| StackReader::new(slc, 1)));
        let parts = Grid::new(core.shape(), PART.over(looks));
        for part in parts.rects() {
            let own = Rect::at(core.top + part.top, core.left + part.left, part.shape());
            let around = linked.crop(own.grow(self.reach())).expect("it holds its core");
            let (phases, pixels) =
                (around.plane_view(0), around.rect().relative_to(&place).times(looks));
            let (first, second) = (readers[0].read(pixels)?, readers[1].read(pixels)?);
            // Phases alone, or one bright target would make any window coherent.
            let [mut turned, second] = [first, second]
                .map(|slc| slc.plane_view(0).mapv(|sample| sample / sample.norm_sqr().sqrt()));
            for (row, col) in Rect::whole(looks).positions() {
                let look = s![row..; looks.rows, col..; looks.cols];
                turned
                    .slice_mut(look)
                    .zip_mut_with(&phases, |sample, fringe| *sample *= fringe.value.conj());
            }
            let (_, coherence) = interfere(
                simd,
                [turned.view(), second.view()],
                own.relative_to(&around.rect()),
                &self.boxes,
            );
            for ((row, col), &coherence) in coherence.indexed_iter() {
                // At the image's edge the window is cut, and noise has more coherence.
                let window = Rect::pixel(own.top + row, own.left + col).grow(self.reach());
                let samples = window
                    .intersect(&around.rect())
                    .map_or(0, |window| window.area() * looks.area());
                let above_noise = (coherence * (samples as f32).sqrt() - 1.3) / 1.7;
                let known = &mut trust[(part.top + row, part.left + col)];
                *known = known.max(above_noise).min(1.0);
            }
        }
        Ok(())
    }
}
