//! Figures as PNG files, in a font that is built in, so that every host draws the same.

use ndarray::ArrayView2;
use resvg::tiny_skia::{Color, Pixmap, Transform};
use resvg::usvg::{
    Font, FontData, FontKey, FontResolver, ImageRendering, Options, Resolvers, Tree,
};
use swathflow_tiles::{Context, Result};

use crate::picture;

/// The least width of a picture, in pixels.
const WIDTH: f32 = 1000.0;

struct OneFont;

impl FontResolver for OneFont {
    fn select_font(&self, _: &Font) -> Option<FontKey> {
        Some(FontKey(0))
    }

    fn select_fallback(&self, _: char, _: &Font, _: &[FontKey]) -> Option<FontKey> {
        None
    }

    fn load(&self, _: FontKey) -> Option<FontData> {
        Some(FontData::new(dejavu::sans::regular(), 0))
    }
}

/// Draws one `<svg>` element on white, at least 1,000 pixels wide, and encodes that as a PNG file.
///
/// # Errors
///
/// Fails if `svg` is not well formed, or has no size.
pub fn svg_to_png(svg: &str) -> Result<Vec<u8>> {
    let options = Options { image_rendering: ImageRendering::OptimizeSpeed, ..Options::default() };
    let resolvers = Resolvers { font: &OneFont, ..Resolvers::default() };
    let failure = || "cannot draw a figure";
    let tree = Tree::from_str(svg, &options, &resolvers).context(failure)?;
    let zoom = (WIDTH / tree.size().width()).max(1.0);
    let [rows, cols] =
        [tree.size().height(), tree.size().width()].map(|it| (it * zoom).ceil() as usize);
    let mut canvas = Pixmap::new(cols as u32, rows as u32).ok_or("it is empty").context(failure)?;
    canvas.fill(Color::WHITE);
    resvg::render(&tree, Transform::from_scale(zoom, zoom), &mut canvas.as_mut());
    let pixels =
        ArrayView2::from_shape((rows, cols), canvas.data().as_chunks().0).context(failure)?;
    picture::encode(pixels).context(failure)
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_drawn_without_a_font_of_the_system() {
        let png = |text| {
            super::svg_to_png(&format!(
                r#"<svg viewBox="0 0 100 20"><text y="15">{text}</text></svg>"#
            ))
        };
        assert!(png("±5 mm").unwrap().len() > 2 * png("").unwrap().len());
    }
}
