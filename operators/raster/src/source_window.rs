//! The place of a raster without a map in the image that it was cropped and multilooked from.

use swathflow_tiles::{GeoTransform, Rect, Shape};

/// The place of a raster in the image that it was cropped and multilooked from, which lets a result
/// use the SLCs' geometry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SourceWindow {
    /// The size of the original image.
    pub source: Shape,
    /// The raster's corner and pixel size, in the original's rows and columns.
    corner: [f64; 2],
    step: [f64; 2],
}

impl SourceWindow {
    pub const TAG: &str = "SOURCE_WINDOW";

    pub fn whole(source: Shape) -> Self {
        Self { source, corner: [0.0; 2], step: [1.0; 2] }
    }

    pub fn cropped(self, crop: Rect) -> Self {
        let moved = |axis: usize, by: usize| self.corner[axis] + by as f64 * self.step[axis];
        Self { corner: [moved(0, crop.top), moved(1, crop.left)], ..self }
    }

    pub fn scaled(self, down: f64, across: f64) -> Self {
        Self { step: [self.step[0] * down, self.step[1] * across], ..self }
    }

    /// Writes the tag for a raster of `size`, unless that is the whole image.
    pub fn as_tag(&self, size: Shape) -> Option<String> {
        let Self { source, corner: [top, left], step: [down, across] } = self;
        (*self != Self::whole(size))
            .then(|| format!("{size} of {source} from {top},{left} by {down},{across}"))
    }

    /// Parses the tag of a raster of `size`. Another program may have cut the raster since, and
    /// kept the tag.
    pub fn from_tag(tag: &str, size: Shape) -> Option<Self> {
        let words = Vec::from_iter(tag.split(' '));
        let [own, "of", source, "from", corner, "by", step] = words[..] else { return None };
        let pair = |text: &str| {
            let (one, other) = text.split_once(',')?;
            Some([one.parse().ok()?, other.parse().ok()?])
        };
        let window =
            Self { source: source.parse().ok()?, corner: pair(corner)?, step: pair(step)? };
        (own.parse() == Ok(size)).then_some(window)
    }

    /// Maps our (column, row) to those of `other`, if one original image is the other with whole looks.
    pub fn transform_to(&self, other: &Self) -> Option<GeoTransform> {
        let [ours, theirs] = [self.source, other.source].map(|size| [size.rows, size.cols]);
        let is_finer = self.source.area() >= other.source.area();
        let along = |axis: usize| {
            let factor = match is_finer {
                true => 1.0 / looks(ours[axis], theirs[axis])?,
                false => looks(theirs[axis], ours[axis])?,
            };
            let corner = self.corner[axis] * factor - other.corner[axis];
            Some([corner, self.step[axis] * factor].map(|it| it / other.step[axis]))
        };
        let ([top, down], [left, across]) = (along(0)?, along(1)?);
        Some(GeoTransform::axis_aligned(left, across, top, down))
    }
}

/// Returns the one number of looks that makes `coarse` pixels of `fine` ones. Those left over are dropped.
fn looks(fine: usize, coarse: usize) -> Option<f64> {
    let most = fine / coarse;
    let fits = |looks: usize| looks > 0 && fine / looks == coarse;
    (fits(most) && !fits(most - 1)).then_some(most as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crop_with_strides_finds_its_place_in_geometry_with_other_looks() {
        let whole = |rows, cols| SourceWindow::whole(Shape::new(rows, cols));
        let ours = whole(100, 203).cropped(Rect::at(10, 20, Shape::square(60))).scaled(2.0, 6.0);
        let size = Shape::new(30, 10);
        assert_eq!(SourceWindow::from_tag(&ours.as_tag(size).unwrap(), size), Some(ours));
        assert_eq!(SourceWindow::from_tag(&ours.as_tag(size).unwrap(), Shape::square(9)), None);
        assert_eq!(
            ours.transform_to(&whole(50, 50)),
            Some(GeoTransform([5.0, 1.5, 0.0, 5.0, 0.0, 1.0]))
        );
        assert_eq!(
            whole(50, 50).transform_to(&whole(100, 203)),
            Some(GeoTransform([0.0, 4.0, 0.0, 0.0, 0.0, 2.0]))
        );
        for wrong in [whole(99, 203), whole(100, 150), whole(200, 101), whole(4, 203)] {
            assert_eq!(ours.transform_to(&wrong), None);
        }
    }
}
