//! `bench scaling` on tiny inputs. Nothing here depends on how long they take.

use crate::prelude::*;

#[test]
fn every_job_is_measured_on_every_split_and_plotted() {
    let folder = Folder::new();
    let line = "bench scaling -o out --scale 0.01 --sea -w 1 -n 2 --tiles 4 --items 30,60";
    let table = folder.run(line);
    let results = folder.read_json("out/scaling.json");
    let runs = results["runs"].as_array().unwrap();
    // Nine jobs and two hand-written baselines at two sizes, each on one process and on two.
    assert_eq!([runs.len(), table.lines().count() - 1], [(9 + 2 * 2) * 2; 2]);
    let number = |run: &Value, key: &str| run[key].as_f64().unwrap();
    for pair in runs.chunks(2) {
        let (alone, both) = (&pair[0], &pair[1]);
        let speed_up = number(alone, "seconds") / number(both, "seconds");
        assert_eq!(
            [number(both, "speed_up"), number(both, "efficiency")],
            [speed_up, speed_up / 2.0]
        );
        assert!(alone["bytes_exchanged"] == 0, "{both}");
        assert!(number(both, "bytes_exchanged") > 1000.0, "{both}");
        assert!((1.0..=2.0).contains(&number(both, "busiest")));
        assert!(number(both, "peak_memory") > 1e7);
    }
    assert!(runs[0]["job"] == "segment" && runs[0]["tiles"] == 4);
    let link = runs.iter().find(|run| run["job"] == "link" && run["processes"] == 2).unwrap();
    let [read, written] = ["bytes_read", "bytes_written"]
        .map(|key| serde_json::from_value::<[u64; 2]>(link[key].clone()).unwrap());
    // The land of 16 dates of 103 x 103 pixels is read, and a byte or more of each is written.
    let samples = 16 * 103 * 51;
    assert!(read.iter().sum::<u64>() > 8 * samples && written.iter().sum::<u64>() > samples);

    let product: u64 = (0..60)
        .flat_map(|first| (first + 1..60).take(3).map(move |second| first * second * 1024))
        .sum();
    let baselines = runs.iter().filter(|run| run["items"] == 60);
    assert_eq!(
        BTreeSet::from_iter(baselines.map(|run| run["checksum"].as_u64())),
        [Some(product)].into()
    );

    let plot = folder.text("out/scaling.svg");
    assert!(plot.contains("unwrap, -n 2, 4 tiles"));
    assert!(plot.contains("cartesian, -n 2 -w 1"));
    assert!(!plot.contains("NaN"));
    folder.refuses(line, &["scaling.json exists", "--overwrite"]);
}
