//! A raster as a picture with a colour bar.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use ndarray::{Array2, ArrayView2, s};
use swathflow_raster::source::RealRaster;
use swathflow_tiles::{Context, Grid, Result, Shape};

use super::charts::{number, ticks};
use super::examples::{Example, Layers};
use swathflow_report::picture::{self, Colour, NO_DATA, colour};

const CLASS_COLOURS: [Colour; 7] = [
    [76, 149, 108, 255],
    [209, 73, 91, 255],
    [237, 174, 73, 255],
    [48, 99, 142, 255],
    [134, 187, 216, 255],
    [125, 80, 160, 255],
    [28, 35, 48, 255],
];

pub enum Scale<'a> {
    /// Up to this either way, in a unit; and whether what is positive moves toward the sensor.
    Diverging(f32, &'a str, bool),
    /// From 0 to this, in a unit.
    Rising(f32, &'a str),
    /// The names of 1, 2 and so on.
    Classes(&'a [&'a str]),
}

impl Scale<'_> {
    fn range(&self) -> (f32, f32) {
        match *self {
            Self::Diverging(limit, ..) => (-limit.max(1e-3), limit.max(1e-3)),
            Self::Rising(top, _) => (0.0, top.max(1e-3)),
            Self::Classes(names) => (0.5, names.len() as f32 + 0.5),
        }
    }

    fn colour(&self, value: f32) -> Colour {
        let (low, high) = self.range();
        let position = f64::from((value - low) / (high - low));
        match self {
            // Ground that moves away is red.
            Self::Diverging(.., toward) => {
                colour(colorous::RED_YELLOW_BLUE, if *toward { position } else { 1.0 - position })
            }
            Self::Rising(..) => colour(colorous::VIRIDIS, position),
            Self::Classes(_) => CLASS_COLOURS
                .get((value.round() as usize).wrapping_sub(1))
                .copied()
                .unwrap_or(NO_DATA),
        }
    }

    fn labels(&self) -> Vec<(f32, String)> {
        match self {
            Self::Classes(names) => names
                .iter()
                .zip(1u8..)
                .map(|(name, class)| (class.into(), (*name).to_owned()))
                .collect(),
            _ => ticks(self.range()).into_iter().map(|tick| (tick, number(tick))).collect(),
        }
    }
}

/// Every `step`th pixel of a raster.
pub struct Map {
    values: Array2<f32>,
    step: usize,
}

impl Map {
    /// At most `edge` pixels a side, each times `factor`.
    pub fn read(path: &Path, edge: usize, factor: f32) -> Result<Self> {
        let raster = RealRaster::open(path, "a result")?;
        let (size, reader) = (raster.frame().size, raster.reader()?);
        let step = size.rows.max(size.cols).div_ceil(edge);
        let mut values = Array2::zeros((size.rows.div_ceil(step), size.cols.div_ceil(step)));
        let windows = Grid::new(size, Shape::new(128, 2048));
        for rect in windows.rects() {
            let (rows, cols) = (
                rect.top.div_ceil(step)..rect.bottom.div_ceil(step),
                rect.left.div_ceil(step)..rect.right.div_ceil(step),
            );
            if !rows.is_empty() && !cols.is_empty() {
                let sampled =
                    s![rows.start * step - rect.top..; step, cols.start * step - rect.left..; step];
                values.slice_mut(s![rows, cols]).assign(&reader.read(rect)?.slice(sampled));
            }
        }
        Ok(Self { values: values * factor, step })
    }

    /// Its values with data, rising, each with its pixel in the raster.
    pub fn ranked(&self) -> Vec<(f32, (u32, u32))> {
        let known = self.values.indexed_iter().filter(|(_, value)| value.is_finite());
        let mut ranked = Vec::from_iter(known.map(|((row, col), &value)| {
            (value, ((row * self.step) as u32, (col * self.step) as u32))
        }));
        ranked.sort_unstable_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
        ranked
    }

    /// Chooses the pixels whose series are shown, from a velocity and two more maps that were read alike.
    pub fn examples(&self, std: &Self, coherence: &Self) -> Vec<Example> {
        let [velocity, std, coherence] = [self, std, coherence].map(|map| map.values.view());
        let mut examples = Layers { velocity, std, coherence }.examples();
        for Example { pixel, .. } in &mut examples {
            *pixel = (pixel.0 * self.step, pixel.1 * self.step);
        }
        examples
    }

    /// How far its values reach from 0, but for the few that are furthest.
    pub fn reach(&self) -> f32 {
        let ranked = self.ranked();
        let ends = [5, 995].into_iter().filter_map(|rank| ranked.get(rank * ranked.len() / 1000));
        ends.map(|(value, _)| value.abs()).fold(0.0, f32::max)
    }

    /// With `marks`, each a label at a pixel of the raster.
    pub fn figure(&self, scale: &Scale, marks: &[(&str, (usize, usize))]) -> Result<Markup> {
        let (rows, cols) = (self.values.nrows() as f32, self.values.ncols() as f32);
        let full = if marks.is_empty() { 500.0 } else { 1000.0 };
        let zoom = (full / cols).min(0.75 * full / rows);
        let (width, height, (low, high)) = (cols * zoom, rows * zoom, scale.range());
        let (left, bar_left, bar_width) = ((full - width) / 2.0, 0.15 * full, 0.7 * full);
        let bar = Array2::from_shape_fn((1, 255), |(_, at)| {
            scale.colour(low + (high - low) * (at as f32 + 0.5) / 255.0)
        });
        let is_crowded = matches!(scale, Scale::Classes(names) if names.len() > 3);
        Ok(html! {
            svg viewBox=(format!("0 0 {full} {}", height + if is_crowded { 64.0 } else { 48.0 })) font-size="14" role="img" {
                rect x=(left) width=(width) height=(height) fill="#c9ccd1" {}
                image x=(left) width=(width) height=(height) preserveAspectRatio="none" href=(inline(self.values.mapv(|value| scale.colour(value)).view())?) {}
                @for (label, (row, col)) in marks {
                    @let [y, x] = [*row, *col].map(|at| (at as f32 / self.step as f32 + 0.5) * zoom);
                    @let (anchor, shift) = if x > 0.85 * width { ("end", -9.0) } else { ("start", 9.0) };
                    circle cx=(left + x) cy=(y) r="5" fill="none" stroke="#000" stroke-width="2" {}
                    text.mark x=(left + x + shift) y=((y + 5.0).max(14.0)) text-anchor=(anchor) { (label) }
                }
                image x=(bar_left) y=(height + 10.0) width=(bar_width) height="12" preserveAspectRatio="none" href=(inline(bar.view())?) {}
                @for (value, label) in scale.labels() {
                    @let x = bar_left + bar_width * (value - low) / (high - low);
                    line x1=(x) x2=(x) y1=(height + 22.0) y2=(height + 27.0) stroke="#1c2330" {}
                    // Many names have no room side by side, and every second one goes lower.
                    @let lower = if is_crowded && (value as usize).is_multiple_of(2) { 16.0 } else { 0.0 };
                    text x=(x) y=(height + 42.0 + lower) text-anchor="middle" { (label) }
                }
                @if let Scale::Diverging(_, unit, _) | Scale::Rising(_, unit) = scale {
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
