//! The strategies on awkward images and tilings.

use std::collections::BTreeSet;

use ndarray::{Array2, Array3, Axis, s};
use proptest::prelude::{Strategy, *};
use proptest::test_runner::RngSeed;
use swathflow_kernels::simulate::Scene;
use swathflow_kernels::walls::find_walls;
use swathflow_slic::prelude::*;
use swathflow_slic::{InstructionSet, SegmentCounts, Strategy as Kind, Survey, survey_tile};

const ALL: [Kind; 4] = [Kind::Seamless, Kind::Checkerboard, Kind::Independent, Kind::Recompute];

#[derive(Clone, Debug)]
struct Case {
    scene: Scene,
    step: usize,
    iterations: usize,
    /// A low one shatters the centres' pixels into many orphans.
    compactness: Option<f64>,
    /// Values below this are no data, which leaves speckle, islands and pixels that lack some bands.
    floor: u8,
}

impl Case {
    fn build(&self) -> (Tile<f32>, Slic) {
        let pixels = self.scene.pixels(Rect::whole(self.scene.size));
        let image = Tile::whole(
            pixels.mapv(|value| if value < self.floor { f32::NAN } else { value.into() }),
        );
        let mut survey = Survey::new(self.step, self.scene.bands);
        survey_tile(&mut survey, &image.clone().into());
        (image, Slic { iterations: self.iterations, ..Slic::new(survey.metric(self.compactness)) })
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let edge = || prop_oneof![1 => 1..6usize, 6 => 6..190usize];
    let scene = (edge(), edge(), 1..8usize, any::<u64>())
        .prop_map(|(rows, cols, bands, seed)| Scene { size: Shape::new(rows, cols), bands, seed });
    let step = prop_oneof![6 => 2..14usize, 2 => 14..45usize, 1 => Just(300)];
    let compactness = prop_oneof![Just(None), Just(Some(1e-3)), Just(Some(3.0)), Just(Some(1e6))];
    (scene, step, 1..7usize, compactness, prop_oneof![Just(0), 60..130u8]).prop_map(
        |(scene, step, iterations, compactness, floor)| Case {
            scene,
            step,
            iterations,
            compactness,
            floor,
        },
    )
}

/// The image arrives in tiles that have nothing to do with the grid.
fn run(image: &Tile<f32>, slic: &Slic, tile: Shape, workers: usize, strategy: Kind) -> Array2<u32> {
    let (image, slic, size) = (image.clone(), slic.clone(), image.rect().shape());
    let mut labels: Vec<Array3<u32>> = run_locally(workers, move |scope, status| {
        let arriving = Grid::new(size, Shape::new(37, 53));
        let tiles = arriving.split(&image, scope.index(), scope.peers()).to_stream(scope);
        let grid = Grid::new(size, tile);
        let labels = strategy.apply(tiles, &grid, &slic, status);
        labels.collect_image(size, status)
    })
    .unwrap();
    labels.remove(0).index_axis_move(Axis(0), 0)
}

/// Labels run from 1 without gaps, each is one region, and 0 is exactly the no data.
fn assert_valid(image: &Tile<f32>, labels: &Array2<u32>) {
    let has_data =
        image.view().map_axis(Axis(0), |pixel| pixel.iter().any(|value| value.is_finite()));
    assert_eq!(labels.mapv(|label| label > 0), has_data);
    let (mut unvisited, mut seen) = (labels.clone(), BTreeSet::new());
    for (start, &label) in labels.indexed_iter() {
        if unvisited[start] != 0 {
            assert!(seen.insert(label), "label {label} is in two places");
            let mut pending = vec![start];
            while let Some((row, col)) = pending.pop() {
                if unvisited.get((row, col)) == Some(&label) {
                    unvisited[(row, col)] = 0;
                    pending.extend([row.wrapping_sub(1), row + 1].map(|row| (row, col)));
                    pending.extend([col.wrapping_sub(1), col + 1].map(|col| (row, col)));
                }
            }
        }
    }
    assert_eq!(seen.last().copied().unwrap_or(0) as usize, seen.len(), "labels have gaps");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn seamless_equals_the_whole_image_reference(case in cases(), tile in 1..120usize, workers in 1..5usize) {
        let (image, slic) = case.build();
        let expected = slic.reference(&image.clone().into()).unwrap();
        assert_valid(&image, &expected);
        for simd in InstructionSet::available() {
            let slic = Slic { simd, ..slic.clone() };
            prop_assert!(run(&image, &slic, Shape::square(tile), workers, Kind::Seamless) == expected);
        }
    }

    #[test]
    fn no_segment_crosses_a_wall(case in cases(), tile in 1..120usize, width in 1..40usize) {
        let ((image, slic), size) = (case.build(), case.scene.size);
        let zone = |(row, col): (usize, usize)| ((row + col / 2) / width % 3 + 3 * (col / (width + 3))) as u32;
        let (zones, whole) = (Array2::from_shape_fn(size.dim(), zone), Rect::whole(size));
        let mask = Some(Tile::from_plane(whole, find_walls(whole, whole, zones.view()) | 1));
        let (walled, slic) = (ImageTile { mask, ..image.clone().into() }, Slic { has_walls: true, ..slic });
        let expected = slic.reference(&walled).unwrap();
        assert_valid(&image, &expected);
        let pairs = BTreeSet::from_iter(expected.iter().zip(&zones).filter(|(label, _)| **label > 0));
        prop_assert_eq!(pairs.len() as u32, expected.fold(0, |most, &label| most.max(label)));
        let labels = run_locally(2, move |scope, status| {
            let grid = Grid::new(size, Shape::square(tile));
            let own = grid.owned_by(scope.index(), scope.peers()).filter_map(|id| walled.crop(grid.rect(id)));
            Vec::from_iter(own).to_stream(scope).slic_seamless(&grid, &slic, status).collect_image(size, status)
        });
        prop_assert!(labels.unwrap()[0].iter().eq(&expected));
    }

    #[test]
    fn the_others_are_valid_and_depend_only_on_their_tiles(case in cases(), cells in 1..9usize, workers in 2..5usize) {
        let (image, slic) = case.build();
        let tile = Shape::square(cells * case.step);
        let first = image.crop(Rect::whole(tile)).unwrap();
        let alone = slic.reference(&first.clone().into()).unwrap();
        for &strategy in &ALL[1..] {
            let labels = run(&image, &slic, tile, 1, strategy);
            assert_valid(&image, &labels);
            prop_assert!(run(&image, &slic, tile, workers, strategy) == labels);
            if strategy != Kind::Recompute {
                // The first tile is segmented by itself, and is final.
                let ours = labels.slice(s![first.rect().rows(), first.rect().cols()]);
                let matches = BTreeSet::from_iter(alone.iter().zip(&ours)).len();
                prop_assert_eq!([BTreeSet::from_iter(&alone).len(), BTreeSet::from_iter(&ours).len()], [matches; 2]);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 20, ..Default::default() })]

    #[test]
    fn the_counts_of_a_stopped_run_give_the_rest_of_its_labels(
        mut case in cases(), step in 2..13usize, cells in 1..6usize, wanted in 900..1400usize, noted in 0.6..1.0f64,
    ) {
        (case.scene.size, case.step) = (Shape::new(1400, case.scene.size.cols.min(50)), step);
        let ((image, slic), tiles) = (case.build(), Grid::new(case.scene.size, Shape::square(cells * step)));
        for strategy in ALL {
            let (unit, rounds) = (strategy.units(&tiles, step).tile(), strategy.rounds(case.iterations));
            let all = SegmentCounts::default();
            let whole = run(&image, &Slic { counts: Some(all.clone()), ..slic.clone() }, tiles.tile(), 1, strategy);
            let all = all.to_vec();
            let counts = SegmentCounts::from(all[..(noted * all.len() as f64) as usize].to_vec());
            let first_row = counts.first_row(wanted, unit.rows, rounds);
            let (image, grid) = (image.clone(), tiles.clone().from_row(first_row));
            let slic = Slic { counts: Some(counts.clone()), ..slic.clone() };
            let rest = run_locally(2, move |scope, status| {
                let pixels = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
                strategy.apply(pixels, &grid, &slic, status)
            });
            let rect = Rect { top: wanted, ..Rect::whole(case.scene.size) };
            let rest = Vec::from_iter(rest.unwrap().iter().filter_map(|tile| tile.crop(rect)));
            prop_assert!(Tile::mosaic(rect, &rest).plane_view(0) == whole.slice(s![wanted.., ..]));
            prop_assert_eq!(counts.to_vec(), all);
        }
    }
}

#[test]
fn a_missing_tile_is_an_error_and_not_a_hang() {
    let size = Shape::square(120);
    let image =
        Tile::whole(Scene { size, bands: 1, seed: 0 }.pixels(Rect::whole(size)).mapv(f32::from));
    for strategy in ALL {
        let (image, slic) = (image.clone(), Slic::for_image(&image.clone().into(), 10));
        let outcome = run_locally(2, move |scope, status| {
            let grid = Grid::new(size, Shape::square(40));
            let own = grid.split(&image, scope.index(), scope.peers());
            let tiles = own.into_iter().skip(scope.index()).to_stream(scope);
            strategy.apply(tiles, &grid, &slic, status)
        });
        assert!(outcome.unwrap_err().to_string().contains("incomplete"));
    }
}

#[test]
fn each_image_in_a_stream_is_segmented_with_its_own_metric() {
    use timely::dataflow::channels::pact::Pipeline;
    use timely::dataflow::operators::Operator;

    let size = Shape::new(70, 90);
    let pixels = |seed| Scene { size, bands: 2, seed }.pixels(Rect::whole(size)).mapv(f32::from);
    let images = [pixels(1), pixels(2) * 1e3, pixels(3) * f32::NAN].map(Tile::whole);
    let expected = images.clone().map(ImageTile::from);
    let expected = expected.map(|image| Slic::for_image(&image, 8).reference(&image).unwrap());
    let segment = |parameters: Parameters| {
        let images = images.clone();
        run_locally(2, move |scope, status| {
            let grid = Grid::new(size, Shape::square(32));
            let own = images.iter().map(|image| grid.split(image, scope.index(), scope.peers()));
            let timed: StreamVec<_, (u64, Vec<Tile<f32>>)> =
                Vec::from_iter((0..).zip(own)).to_stream(scope);
            let tiles: StreamVec<_, Tile<f32>> = timed.unary(Pipeline, "Images", |_, _| {
                |input, output| {
                    input.for_each(|start, images| {
                        for (time, tiles) in images.drain(..) {
                            output
                                .session(&start.delayed(&time, 0))
                                .give_iterator(tiles.into_iter());
                        }
                    })
                }
            });
            tiles.segment_image(&grid, 2, &parameters, status).collect_image(size, status)
        })
    };
    let usual = Parameters { step: 8, ..Parameters::default() };
    let labels = segment(usual).unwrap();
    assert!(expected.iter().all(|image| labels.iter().any(|labels| labels.iter().eq(image))));
    assert_eq!(segment(Parameters { min_size: Some(50), ..usual }).unwrap().len(), 3);
    let misfit = Parameters { step: 7, strategy: Kind::Checkerboard, ..usual };
    let invalid = [Parameters { step: 0, ..usual }, Parameters { lab: true, ..usual }, misfit];
    assert!(invalid.into_iter().all(|parameters| segment(parameters).is_err()));
}
