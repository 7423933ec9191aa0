//! Merged objects against a serial search, and on awkward tilings.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ndarray::{Array2, Array3, Axis};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_kernels::simulate::Scene;
use swathflow_slic::prelude::*;
use swathflow_slic::regions::{Criterion, Cut, Hierarchy, MergeSettings};

const WARD: Criterion = Criterion::Ward { shape: 0.0, weights: Vec::new() };

/// Returns a scene in which no two costs are equal, with NaN below `floor`, and its segments.
fn segmented(size: Shape, seed: u64, step: usize, floor: u8) -> (Tile<f32>, Array2<u32>) {
    let pixels = Scene { size, bands: 3, seed }.pixels(Rect::whole(size));
    let image = Tile::whole(Array3::from_shape_fn(pixels.dim(), |at| match pixels[at] {
        dark if dark < floor => f32::NAN,
        value => f32::from(value) + ((at.1 * 131 + at.2 * 71) % 997) as f32 / 997.0,
    }));
    let labels = Slic::for_image(&image.clone().into(), step).reference(&image.clone().into());
    (image, labels.unwrap())
}

/// Merges in blocks of `block`, from tiles of `tile` on so many `workers`.
fn merge(
    (image, labels): &(Tile<f32>, Array2<u32>),
    criterion: &Criterion,
    cuts: &[Cut],
    (block, tile, workers): (usize, usize, usize),
) -> Array3<u32> {
    let size = image.rect().shape();
    let grid = Grid::new(size, Shape::new(tile, tile + 5));
    let mut settings = MergeSettings { block, ..MergeSettings::new(&grid, criterion.clone()) };
    loop {
        let (image, own) = (image.clone(), settings.clone());
        let segments = Tile::from_plane(Rect::whole(size), labels.clone());
        let logs = run_locally(workers, move |scope, status| {
            let image = own.grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
            let labels = own.grid.split(&segments, scope.index(), scope.peers()).to_stream(scope);
            labels.attach_image(image, &own.grid, status).merge_regions(&own, status).1
        });
        match Hierarchy::new(logs.unwrap()) {
            Ok(hierarchy) => return hierarchy.cut(cuts).relabel(labels.view()),
            Err(scattered) if settings.scattered.is_empty() => {
                settings.scattered = scattered.into()
            }
            Err(scattered) => panic!("{scattered:?} are still taken to be whole"),
        }
    }
}

/// Returns the sum of squared deviations from each label's mean, over the values that exist.
fn squared_error(image: &Tile<f32>, labels: &Array2<u32>) -> f64 {
    let mut sums = BTreeMap::<_, [f64; 3]>::new();
    for ((band, row, col), &value) in image.view().indexed_iter().filter(|it| it.1.is_finite()) {
        let [count, sum, squares] = sums.entry((band, labels[[row, col]])).or_default();
        (*count, *sum) = (*count + 1.0, *sum + f64::from(value));
        *squares += f64::from(value).powi(2);
    }
    sums.values().map(|[count, sum, squares]| squares - sum * sum / count).sum()
}

fn neighbours(labels: &Array2<u32>) -> BTreeSet<(u32, u32)> {
    let pairs = [(1, 2), (2, 1)].into_iter().flat_map(|shape| labels.windows(shape));
    let pairs = pairs.map(|pair| (pair[[0, 0]], *pair.last().unwrap()));
    pairs.map(|(a, b)| (a.min(b), a.max(b))).filter(|(a, b)| a != b && *a > 0).collect()
}

/// Tries every pair of neighbours on the pixels themselves, and joins the best, until `count` are left.
fn serial_ward(image: &Tile<f32>, mut labels: Array2<u32>, count: usize) -> Array2<u32> {
    while BTreeSet::from_iter(labels.iter().filter(|label| **label > 0)).len() > count {
        let joined = |(a, b)| labels.mapv(|label| if label == b { a } else { label });
        let tried =
            neighbours(&labels).into_iter().map(|it| (squared_error(image, &joined(it)), it));
        let (_, best) = tried.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
        labels = joined(best);
    }
    labels
}

fn count_of<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    BTreeSet::from_iter(items).len()
}

#[test]
fn one_block_makes_the_merges_of_a_serial_search() {
    for (seed, has_gaps) in [(1, false), (2, false), (3, true)] {
        let (image, labels) = segmented(Shape::new(30, 42), seed, 6, 0);
        let mut pixels = image.view().to_owned();
        let gaps =
            pixels.indexed_iter_mut().filter(|(at, _)| has_gaps && at.0 > 0 && at.2 / 9 == at.0);
        gaps.for_each(|(_, value)| *value = f32::NAN);
        let scene = (Tile::whole(pixels), labels);
        let levels = merge(&scene, &WARD, &[Cut::Count(4), Cut::Count(12)], (64, 11, 2));
        for (ours, count) in levels.outer_iter().zip([12, 4]) {
            let expected = serial_ward(&scene.0, scene.1.clone(), count);
            assert_eq!([count_of(ours), count_of(ours.iter().zip(&expected))], [count; 2]);
        }
    }
}

#[test]
fn small_blocks_explain_as_much_as_one() {
    let scene = segmented(Shape::square(300), 5, 4, 0);
    for count in [1500, 200, 30] {
        let error = |block| {
            let levels = merge(&scene, &WARD, &[Cut::Count(count)], (block, 100, 2));
            squared_error(&scene.0, &levels.index_axis_move(Axis(0), 0))
        };
        let (whole, in_blocks) = (error(300), error(40));
        assert!(in_blocks < 1.02 * whole, "{count}: {in_blocks} against {whole}");
    }
}

#[test]
fn a_sea_takes_its_islands_in_order_and_not_in_quadratic_time() {
    let is_island = |row: usize, col: usize| row % 2 == 1 && col % 2 == 1;
    let label = |(row, col)| if is_island(row, col) { (row * 800 + col) as u32 } else { 1 };
    let labels = Array2::from_shape_fn((800, 800), label);
    let height = |label: u32| if label == 1 { 0.0 } else { (label % 7 + 1) as f32 };
    let image = Tile::from_plane(Rect::whole(Shape::square(800)), labels.mapv(height));
    let (done, wait) = std::sync::mpsc::channel();
    let scene = (image, labels.clone());
    std::thread::spawn(move || done.send(merge(&scene, &WARD, &[Cut::Scale(3.0)], (512, 300, 1))));
    // Costing every island after each merge would take hours.
    let objects = wait.recv_timeout(Duration::from_secs(120)).unwrap();
    assert!(
        objects.iter().zip(&labels).all(|(&object, &label)| (object == 1) == (height(label) < 3.5))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 20, ..Default::default() })]

    #[test]
    fn levels_are_nested_and_do_not_depend_on_the_split(
        (rows, cols, seed) in (1..90usize, 1..90usize, any::<u64>()), floor in prop_oneof![Just(0), 90..140u8],
        block in 3..50usize, tile in 1..60usize, workers in 2..5usize, shape in prop_oneof![Just(0.0), 0.0..1.0],
        is_scattered in any::<bool>(),
    ) {
        let mut scene = segmented(Shape::new(rows, cols), seed, 4, floor);
        if is_scattered {
            scene.1.mapv_inplace(|label| if label > 0 { label % 50 * 1000 + 7 } else { 0 });
        }
        let (criterion, cuts) = (Criterion::Ward { shape, weights: Vec::new() }, [Cut::Scale(60.0), Cut::Count(3)]);
        let levels = merge(&scene, &criterion, &cuts, (block, 100, 1));
        prop_assert!(levels == merge(&scene, &criterion, &cuts, (block, tile, workers)));
        let mut finer = scene.1.view();
        for level in levels.outer_iter() {
            prop_assert_eq!(count_of(finer.iter().zip(level)), count_of(finer));
            prop_assert!(level.iter().zip(finer).all(|(object, segment)| (*object == 0) == (*segment == 0)));
            let objects = BTreeSet::from_iter(level.iter().copied().filter(|object| *object > 0));
            prop_assert_eq!(objects.last().copied().unwrap_or(0) as usize, objects.len());
            finer = level;
        }
        let islands = merge(&scene, &criterion, &[Cut::Count(1)], (block, tile, 1));
        prop_assert!(neighbours(&islands.index_axis_move(Axis(0), 0)).is_empty());
    }

    #[test]
    fn only_islands_stay_under_the_least_size(
        seed in any::<u64>(), floor in prop_oneof![Just(0), 90..140u8], block in 3..50usize, least in 2..200u64,
    ) {
        let (scene, criterion) = (segmented(Shape::new(70, 90), seed, 4, floor), Criterion::MinSize(least));
        let levels = merge(&scene, &criterion, &[Cut::Count(0)], (block, 100, 1));
        prop_assert!(levels == merge(&scene, &criterion, &[Cut::Count(0)], (block, 13, 3)));
        let objects = levels.index_axis_move(Axis(0), 0);
        let size = |object: u32| objects.iter().filter(|it| **it == object).count() as u64;
        prop_assert!(neighbours(&objects).into_iter().all(|(a, b)| size(a).min(size(b)) >= least));
    }
}
