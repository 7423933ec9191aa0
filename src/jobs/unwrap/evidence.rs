//! Whether a pair of linked dates has any coherence of its own.
//!
//! Linking makes even noise smooth, and one temporal coherence stands for all pairs. So a date of snow, or
//! a winter's gap, would unwrap as if it were good ground. The SLCs themselves tell the two apart.

use std::sync::Arc;

use ndarray::{Array2, Zip, s};
use swathflow_insar::{Boxes, Complex32, Fringe, InstructionSet, is_data};
use swathflow_kernels::interferogram::interfere;
use swathflow_raster::source::{Stack, StackReader};
use swathflow_tiles::{Grid, Rect, Result, Shape, Tile};

/// The input pixels that are looked at at once.
const PART: Shape = Shape::square(512);

/// The two SLCs that a pair was linked from.
pub struct Evidence {
    pub slcs: [Arc<Stack>; 2],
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
        let (Boxes { looks, window }, mut readers) =
            (self.boxes, self.slcs.each_ref().map(|slc| StackReader::new(slc, 1)));
        let noise = (window.times(looks).area() as f32).sqrt().recip();
        let mut weighed = linked.crop(core).expect("it holds its core").plane_view(0).to_owned();
        let parts = Grid::new(core.shape(), PART.over(looks));
        for part in parts.ids().map(|id| parts.rect(id)) {
            let own = Rect::at(core.top + part.top, core.left + part.left, part.shape());
            let around = linked.crop(own.grow(self.reach())).expect("it holds its core");
            let (phases, pixels) = (around.plane_view(0), around.rect().times(looks));
            let (first, second) = (readers[0].read(pixels)?, readers[1].read(pixels)?);
            let mut turned = Array2::zeros(first.plane_view(0).dim());
            for (row, col) in Rect::whole(looks).positions() {
                let look = s![row..; looks.rows, col..; looks.cols];
                Zip::from(turned.slice_mut(look))
                    .and(first.plane_view(0).slice(look))
                    .and(phases)
                    .for_each(|turned, sample, fringe| {
                        *turned = if is_data(fringe.value) {
                            sample * fringe.value.conj()
                        } else {
                            Complex32::ZERO
                        }
                    });
            }
            let (_, coherence) = interfere(
                simd,
                [turned.view(), second.plane_view(0)],
                own.relative_to(&around.rect()),
                &self.boxes,
            );
            weighed.slice_mut(s![part.rows(), part.cols()]).zip_mut_with(
                &coherence,
                |fringe, &own| {
                    let above_noise = (own / noise - 1.3) / 1.7;
                    fringe.coherence *= if above_noise > 0.0 { above_noise.min(1.0) } else { 0.0 };
                },
            );
        }
        Ok(Tile::from_plane(core, weighed))
    }
}
