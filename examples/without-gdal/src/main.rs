//! Segments a simulated scene in tiles on three workers, and checks the labels against those of the whole.

use swathflow_kernels::simulate::Scene;
use swathflow_slic::{Slic, SlicSeamless};
use swathflow_tiles::timely::dataflow::operators::ToStream;
use swathflow_tiles::{CollectImage, Grid, Rect, Result, Shape, Tile, run_locally};

fn main() -> Result<()> {
    let size = Shape::new(300, 400);
    let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    let slic = Slic::for_image(&image.clone().into(), 20);
    let whole = slic.reference(&image.clone().into())?;
    let labels = run_locally(3, move |scope, status| {
        let grid = Grid::new(size, Shape::square(100));
        (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
            .slic_seamless(&grid, &slic, status)
            .collect_image(size, status)
    })?;
    assert!(labels[0].iter().eq(&whole));
    println!("{} segments", whole.iter().max().unwrap_or(&0));
    Ok(())
}
