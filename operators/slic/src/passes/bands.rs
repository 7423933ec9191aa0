//! The division of an image into one band of columns for each process.

/// The widest band, over the mean width. [`Budget::needed`](swathflow_tiles::Budget::needed) allows as much.
const WIDEST: f64 = 1.5;

/// Speeds within this factor of the median count as equal, since one short pass measures them no better.
const NOISE: f64 = 1.3;

/// Returns the edges of the bands of processes with these relative `speeds`, in an image of `cols` columns.
///
/// Edges are multiples of `unit`, and a very slow process gets no columns. There are no bands for one
/// process, or if the image is too narrow to share in this way.
pub(super) fn band_edges(cols: usize, unit: usize, speeds: &[f64]) -> Option<Vec<usize>> {
    let (units, processes) = (cols.div_ceil(unit), speeds.len());
    let most = (WIDEST * cols as f64 / (processes * unit) as f64) as usize;
    if processes < 2 || units < processes || most * processes < units {
        return None;
    }
    let mut sorted = speeds.to_vec();
    sorted.sort_by(f64::total_cmp);
    let median = sorted[processes / 2];
    let speed = |process: usize| match speeds[process] {
        own if own <= median * NOISE && median <= own * NOISE => median,
        // Any band takes as many messages, and one that lags holds up all. So the slow get less than their share.
        own if own < median => own * (own / median).sqrt(),
        own => own,
    };
    let mut widths = vec![0; processes];
    for _ in 0..units {
        let time = |process: usize| (widths[process] + 1) as f64 / speed(process);
        // Ties go to the last band, whose last unit may be narrow.
        let with_room = (0..processes).rev().filter(|&process| widths[process] < most);
        let soonest = with_room.min_by(|&one, &other| time(one).total_cmp(&time(other)))?;
        widths[soonest] += 1;
    }
    let edge = |band: usize| (widths[..band].iter().sum::<usize>() * unit).min(cols);
    Some((0..=processes).map(edge).collect())
}

/// Returns the edges of tiles that divide each band evenly, in whole cells of `step` and at most `widest`.
pub(super) fn tile_edges(bands: &[usize], step: usize, widest: usize) -> Vec<usize> {
    let cols = bands[bands.len() - 1];
    let cell =
        |edge: usize| if edge == cols { cols.div_ceil(step) } else { (edge + step / 2) / step };
    let starts = bands.windows(2).flat_map(|band| {
        let first = cell(band[0]);
        let cells = cell(band[1]) - first;
        let count = cells.div_ceil(widest / step);
        (0..count).map(move |tile| (first + tile * cells / count) * step)
    });
    starts.chain([cols]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_follow_the_speeds_within_the_memory_of_a_process() {
        let edges = |cols, speeds: &[f64]| band_edges(cols, 10, speeds);
        assert_eq!(edges(118, &[1.0, 0.9, 1.1]), Some(vec![0, 40, 80, 118]));
        assert_eq!(edges(130, &[1.0, 0.25, 1.0, 1.0]), Some(vec![0, 40, 50, 90, 130]));
        assert_eq!(edges(120, &[1.0, 0.0, 1.0]), Some(vec![0, 60, 60, 120]));
        assert_eq!(edges(120, &[1.0, 0.01]), Some(vec![0, 90, 120]));
        assert_eq!([edges(120, &[1.0]), edges(20, &[1.0; 3])], [None, None]);
    }

    #[test]
    fn tiles_end_at_the_cell_nearest_to_a_band_s_edge() {
        assert_eq!(tile_edges(&[0, 256, 256, 768, 770], 25, 300), [0, 250, 500, 770]);
    }
}
