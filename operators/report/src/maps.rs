//! Rasters as SVG pictures with colour bars.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use ndarray::{Array2, ArrayView2, s};
use swathflow_tiles::{Context, Grid, Rect, Result, Shape, Source};

use crate::axes::ticks;
use crate::examples::{Example, VelocityMaps};
use crate::picture::{self, Colour, NO_DATA, colour};

/// The longest edge of a thumbnail that fills the page's width, and of one that fills half, in pixels.
pub const LARGE: usize = 1000;
pub const SMALL: usize = 480;

const CLASS_COLOURS: [Colour; 7] = [
    [76, 149, 108, 255],
    [209, 73, 91, 255],
    [237, 174, 73, 255],
    [48, 99, 142, 255],
    [134, 187, 216, 255],
    [125, 80, 160, 255],
    [28, 35, 48, 255],
];

/// A label at a row and column of a raster.
pub type Mark<'a> = (&'a str, (usize, usize));

/// A colour scale.
pub enum Scale<'a> {
    /// From `-limit` to `limit`. `is_toward` says that positive motion is toward the sensor.
    Diverging { limit: f32, unit: &'a str, is_toward: bool },
    /// From 0 to a value, with its unit.
    Sequential(f32, &'a str),
    /// From 0 to a percentile of the values, with their unit.
    ToPercentile(usize, &'a str),
    /// The names of the classes 1, 2 and so on.
    Classes(&'a [&'a str]),
}

impl Scale<'_> {
    fn range(&self, thumbnail: &Thumbnail) -> (f32, f32) {
        match *self {
            Self::Diverging { limit, .. } => (-limit.max(1e-3), limit.max(1e-3)),
            Self::Sequential(top, _) => (0.0, top.max(1e-3)),
            Self::ToPercentile(percent, _) => {
                let [top] = thumbnail.quantiles([10 * percent]).unwrap_or([1.0]);
                (0.0, top.max(1e-3))
            }
            Self::Classes(names) => (0.5, names.len() as f32 + 0.5),
        }
    }

    fn colour(&self, value: f32, (low, high): (f32, f32)) -> Colour {
        let position = f64::from((value - low) / (high - low));
        match self {
            // Ground that moves away is red.
            Self::Diverging { is_toward: true, .. } => colour(colorous::RED_YELLOW_BLUE, position),
            Self::Diverging { .. } => colour(colorous::RED_YELLOW_BLUE, 1.0 - position),
            Self::Sequential(..) | Self::ToPercentile(..) => colour(colorous::VIRIDIS, position),
            Self::Classes(_) => {
                *CLASS_COLOURS.get((value.round() as usize).wrapping_sub(1)).unwrap_or(&NO_DATA)
            }
        }
    }

    fn labels(&self, range: (f32, f32)) -> Vec<(f32, String)> {
        match self {
            Self::Classes(names) => {
                (1u8..).map(f32::from).zip(names.iter().map(ToString::to_string)).collect()
            }
            _ => ticks(range),
        }
    }
}

/// One band of real values to draw, with NaN for no data.
#[derive(Clone)]
pub struct Band {
    /// The rows and columns of the whole band.
    pub size: Shape,
    /// The values of any rectangle, as (row, column).
    pub source: Source<Array2<f32>>,
}

impl Band {
    /// Subsamples the band to at most `edge` pixels a side, and multiplies it by `factor`.
    pub(crate) fn thumbnail(&self, edge: usize, factor: f32) -> Result<Thumbnail> {
        let mut read = self.source.reader();
        let step = self.size.rows.max(self.size.cols).div_ceil(edge);
        let mut values =
            Array2::zeros((self.size.rows.div_ceil(step), self.size.cols.div_ceil(step)));
        for rect in Grid::new(self.size, Shape::new(128, 2048)).rects() {
            let rows = rect.top.div_ceil(step)..rect.bottom.div_ceil(step);
            let cols = rect.left.div_ceil(step)..rect.right.div_ceil(step);
            if !rows.is_empty() && !cols.is_empty() {
                let sampled =
                    s![rows.start * step - rect.top..; step, cols.start * step - rect.left..; step];
                values.slice_mut(s![rows, cols]).assign(&read(rect)?.slice(sampled));
            }
        }
        Ok(Thumbnail { values: values * factor, step })
    }

    /// Reads the values at `pixels`, times `factor`.
    pub(crate) fn values_at(
        &self,
        pixels: impl Iterator<Item = (usize, usize)>,
        factor: f32,
    ) -> Result<Vec<f32>> {
        let mut read = self.source.reader();
        pixels.map(|(row, col)| Ok(read(Rect::pixel(row, col))?[(0, 0)] * factor)).collect()
    }
}

/// Every `step`th pixel of a raster.
pub struct Thumbnail {
    values: Array2<f32>,
    step: usize,
}

impl Thumbnail {
    /// Returns the values as bytes, for another process.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    /// Returns the thumbnail of this one's size that has the values in `bytes`.
    pub(crate) fn with_bytes(&self, bytes: &[u8]) -> Result<Self> {
        let values = bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect();
        let values = Array2::from_shape_vec(self.values.dim(), values);
        Ok(Self {
            values: values.context(|| "the report's layers differ in size")?,
            step: self.step,
        })
    }

    /// Returns the quantiles at these thousandths, unless no pixel has data.
    fn quantiles<const N: usize>(&self, thousandths: [usize; N]) -> Option<[f32; N]> {
        let mut sorted = Vec::from_iter(self.values.iter().copied().filter(|it| it.is_finite()));
        sorted.sort_unstable_by(f32::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        Some(thousandths.map(|rank| sorted[last.min(rank * sorted.len() / 1000)]))
    }

    /// Chooses the pixels whose series are shown, from this velocity and two thumbnails of the same size.
    pub fn examples(&self, std: &Self, coherence: &Self) -> Vec<Example> {
        let [velocity, std, coherence] = [self, std, coherence].map(|map| map.values.view());
        let mut examples = VelocityMaps { velocity, std, coherence }.examples();
        for Example { pixel, .. } in &mut examples {
            *pixel = (pixel.0 * self.step, pixel.1 * self.step);
        }
        examples
    }

    /// Returns the largest magnitude, leaving out the lowest and the highest 0.5% of the values.
    pub fn robust_limit(&self) -> f32 {
        self.quantiles([5, 995]).map_or(0.0, |[low, high]| low.abs().max(high.abs()))
    }

    /// Draws the picture with its `marks` and its colour bar.
    pub fn figure(&self, scale: &Scale, marks: &[Mark]) -> Result<Markup> {
        let (rows, cols) = (self.values.nrows() as f32, self.values.ncols() as f32);
        let full = if marks.is_empty() { 500.0 } else { 1000.0 };
        let zoom = (full / cols).min(0.75 * full / rows);
        let (width, height) = (cols * zoom, rows * zoom);
        let range @ (low, high) = scale.range(self);
        let (left, bar_left, bar_width) = ((full - width) / 2.0, 0.15 * full, 0.7 * full);
        let bar = Array2::from_shape_fn((1, 255), |(_, at)| {
            scale.colour(low + (high - low) * (at as f32 + 0.5) / 255.0, range)
        });
        let is_crowded = matches!(scale, Scale::Classes(names) if names.len() > 3);
        Ok(html! {
            svg viewBox=(format!("0 0 {full} {}", height + if is_crowded { 64.0 } else { 48.0 })) font-size="14" role="img" {
                rect x=(left) width=(width) height=(height) fill="#c9ccd1" {}
                image x=(left) width=(width) height=(height) preserveAspectRatio="none" href=(inline(self.values.mapv(|value| scale.colour(value, range)).view())?) {}
                @for (label, (row, col)) in marks {
                    @let [y, x] = [*row, *col].map(|at| (at as f32 / self.step as f32 + 0.5) * zoom);
                    @let (anchor, shift) = if x > 0.85 * width { ("end", -9.0) } else { ("start", 9.0) };
                    circle cx=(left + x) cy=(y) r="5" fill="none" stroke="#000" stroke-width="2" {}
                    text.mark x=(left + x + shift) y=((y + 5.0).max(14.0)) text-anchor=(anchor) { (label) }
                }
                image x=(bar_left) y=(height + 10.0) width=(bar_width) height="12" preserveAspectRatio="none" href=(inline(bar.view())?) {}
                @for (value, label) in scale.labels(range) {
                    @let x = bar_left + bar_width * (value - low) / (high - low);
                    line x1=(x) x2=(x) y1=(height + 22.0) y2=(height + 27.0) stroke="#1c2330" {}
                    // Many names have no room side by side, and every second one goes lower.
                    @let lower = if is_crowded && (value as usize).is_multiple_of(2) { 16.0 } else { 0.0 };
                    text x=(x) y=(height + 42.0 + lower) text-anchor="middle" { (label) }
                }
                @if let Scale::Diverging { unit, .. } | Scale::Sequential(_, unit) | Scale::ToPercentile(_, unit) = scale {
                    text x=(bar_left + bar_width + 8.0) y=(height + 21.0) { (unit) }
                }
            }
        })
    }
}

fn inline(pixels: ArrayView2<Colour>) -> Result<String> {
    let png = picture::encode(pixels).context(|| "cannot draw the report")?;
    Ok(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png)))
}
