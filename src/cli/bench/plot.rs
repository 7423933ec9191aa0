//! The results as SVG: speed-up against workers, and time against items. Both axes are logarithmic.

use swathflow_report::log_charts::{Lines, draw};

use super::results::Row;

/// Draws the results of a host with so many `cores`.
pub fn plot(rows: &[Row], cores: u32) -> String {
    let (mut speed_ups, mut times) = (Lines::new(), Lines::new());
    for Row { job, items, split, speed_up, measured, .. } in rows {
        let name = format!(", -n {}", split.processes);
        let (lines, detail, point) = match (items, split.tiles_asked) {
            (Some(items), _) => {
                let point = [f64::from(*items), measured.seconds];
                (&mut times, format!(" -w {}", split.workers), point)
            }
            (None, tiles) => {
                let detail = tiles.map(|tiles| format!(", {tiles} tiles")).unwrap_or_default();
                (&mut speed_ups, detail, [split.peers(), *speed_up])
            }
        };
        lines.entry((job.to_string(), name + &detail)).or_default().push(point);
    }
    if let Some(most) = speed_ups.values().flatten().map(|[peers, _]| *peers).reduce(f64::max) {
        let limit = most.min(cores.into());
        let name = (String::new(), format!("the limit on {cores} core(s)"));
        speed_ups.insert(name, vec![[1.0; 2], [limit; 2], [most, limit]]);
    }
    draw(&[(speed_ups, ["workers in all", "speed-up"]), (times, ["items", "seconds"])])
}
