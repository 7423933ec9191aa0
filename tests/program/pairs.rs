use crate::prelude::*;

/// Days 0, 12, 24, 60 and 72, listed out of order.
fn stack() -> Folder {
    let folder = Folder::new();
    folder.create_dir("run_20240101");
    for name in
        ["b_20200301.tif", "a_2020-03-13.TIF", "20200101.slc.tif", "20200113.tif", "20200125.tiff"]
    {
        folder.put(&format!("run_20240101/{name}"), "");
    }
    for other in [
        "20200206.tif.aux.xml",
        "20200101_20200113.int.tif",
        "._20200218.tif",
        "dem.tif",
        "20200206.txt",
    ] {
        folder.put(&format!("run_20240101/{other}"), "");
    }
    folder
}

/// Returns the pairs as indices of the dates.
fn pairs(folder: &Folder, options: &str) -> String {
    let text = folder.run(&format!("pairs run_20240101 {options}"));
    let dates = ["20200101", "20200113", "20200125", "20200301", "20200313"];
    let short = dates
        .iter()
        .enumerate()
        .fold(text, |text, (index, date)| text.replace(date, &index.to_string()));
    short.replace('_', "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_network_option_chooses_its_pairs() {
    let folder = stack();
    folder.put("baselines.csv", "\u{feff}date;bperp\r\n2020-01-01;0\r\n2020-01-13;80,5\r\n2020-01-25;-30\r\n\r\n2020-03-01;10\r\n2020-03-13;200\r\n");
    folder.put("list.txt", "20200313_20200101\n20200101_20200113\n20200101_20200113\n");
    for (options, expected) in [
        ("", "01 02 03 12 13 14 23 24 34"),
        ("-n 2 -w 2", "01 02 03 12 13 14 23 24 34"),
        ("--nearest 1", "01 12 23 34"),
        ("--all", "01 02 03 04 12 13 14 23 24 34"),
        ("--max-days 72", "01 02 03 04 12 13 14 23 24 34"),
        ("--max-days 24", "01 02 12 34"),
        ("--max-days 36 --nearest 1", "01 12 23 34"),
        ("--max-baseline 40 --baselines baselines.csv", "02 03 23"),
        ("--pairs list.txt", "01 04"),
        ("--pairs list.txt --exclude 2020-01-13", "04"),
        ("--nearest 1 --exclude 20200113,20200301", "02 24"),
    ] {
        assert_eq!(pairs(&folder, options), expected, "{options}");
    }
    assert_eq!(folder.json("pairs run_20240101 --max-days 12")["pairs"][0], "20200101_20200113");
}

#[test]
fn two_passes_on_one_day_keep_their_times() {
    let folder = stack();
    let files = ["20200101T180000.tif", "20200102T060000.tif", "20200101T060000.tif"];
    files.iter().for_each(|name| folder.put(name, ""));
    assert_eq!(
        folder.run(&format!("pairs {} --nearest 1", files.join(" "))),
        "20200101T060000_20200101T180000\n20200101T180000_20200102\n"
    );
}

#[test]
fn what_does_not_fit_the_stack_is_named() {
    let folder = stack();
    folder.put("list.txt", "20200101_20200113\n20200101_20200114\n");
    folder.put("baselines.txt", "20200101 0\n");
    folder.refuses("pairs run_20240101 --pairs list.txt", &["list.txt", "line 2", "20200114"]);
    folder.refuses(
        "pairs run_20240101 --max-baseline 9 --baselines baselines.txt",
        &["baselines.txt", "20200113"],
    );
    let piped = folder.start_after("mkfifo pipe", "pairs run_20240101 --pairs pipe");
    failed(piped, 1, &["pipe is a pipe"]);
    folder.refuses("pairs run_20240101 --exclude 20200102", &["20200102"]);
    folder
        .refuses("pairs run_20240101/20200113.tif 20200107.tif", &["20200107.tif", "No such file"]);
    folder.rejects_usage("pairs run_20240101 -n 2 -p 2", &["-p"]);
}
