//! The bytes that `unwrap` and `displacement` read, store and exchange.

#![cfg(target_os = "linux")]

use crate::prelude::*;

/// The bytes of one run, in multiples of its input's.
#[derive(Debug)]
struct Traffic {
    read: f64,
    exchanged: f64,
    hidden: f64,
}

/// Runs `command` from the folder `input` to the folder `out`.
fn traffic(folder: &Folder, command: &str, input: &str, out: &str) -> Traffic {
    // A shell's counts include those of the children that it has waited for.
    let script =
        format!(r#""$0" {command} {input} -o {out} --json >summary && cat /proc/$$/io; exit"#);
    let counts = folder.run_after(&script, "");
    let read = counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap();
    let summary = folder.read_json("summary");
    let received = summary["bytes_received"].as_array().unwrap().iter();
    let listing = folder.listing();
    let bytes = |wanted: &dyn Fn(&Path) -> bool| {
        listing.iter().filter(|(path, _)| wanted(path.as_ref())).map(|it| *it.1).sum::<u64>() as f64
    };
    let input = bytes(&|path| path.parent() == Some(input.as_ref()) && path.extension().is_some());
    Traffic {
        read: read.parse::<f64>().unwrap() / input,
        exchanged: received.map(|bytes| bytes.as_f64().unwrap()).sum::<f64>() / input,
        hidden: bytes(&|path| path.starts_with(format!("{out}/.swathflow"))) / input,
    }
}

#[test]
fn displacement_reads_its_input_a_few_times_whatever_its_blocks() {
    let folder = Folder::with_stack("512x1024", 12);
    for name in folder.rasters_in("stack") {
        let date = folder.read_complex(&format!("stack/{name}"));
        folder.write_envi(&format!("raw/{}.slc", &name[..8]), date.view(), "");
        let tiles = "COMPRESS=ZSTD ZSTD_LEVEL=1 TILED=YES BLOCKXSIZE=512 BLOCKYSIZE=512";
        folder.write_complex(&format!("tiled/{name}"), &date, tiles);
    }
    // A complete ministack also keeps what later ones build on. The sample that checks the
    // coverage is a large part of so small a stack, and is bounded with the dry run.
    let command = "displacement --ministack 12 --min-coverage 0 --wavelength 0.05 -w 1";
    for (input, processes) in [("stack", 2), ("raw", 1), ("tiled", 1)] {
        let out = format!("of-{input}");
        let bytes = traffic(&folder, &format!("{command} -n {processes}"), input, &out);
        assert!(
            bytes.read < 7.0 && bytes.hidden < 2.0 && bytes.exchanged < 0.2,
            "{input}: {bytes:?}"
        );
        folder.assert_same_series("of-stack", &out);
    }
}

#[test]
fn unwrap_reads_little_twice_and_exchanges_only_summaries() {
    let folder = Folder::new();
    let phase = |(row, col)| Complex32::cis(0.3 * row as f32 + 1e-4 * (col * col) as f32);
    let image = Array2::from_shape_fn((1100, 2100), phase);
    for name in ["one", "two"] {
        folder.write_complex(&format!("strips/{name}.int.tif"), &image, "");
        folder.write_complex(&format!("tiles/{name}.int.tif"), &image, "TILED=YES");
    }
    for input in ["strips", "tiles"] {
        let alone = traffic(&folder, "unwrap -w 1", input, &format!("{input}-alone"));
        assert!(alone.read < 1.2, "{input}: {alone:?}");
        let spread = traffic(&folder, "unwrap -n 2 -w 1", input, &format!("{input}-spread"));
        assert!(spread.read < 3.0 && spread.exchanged < 0.05, "{input}: {spread:?}");
        folder.assert_same_bits("strips-alone", &format!("{input}-spread"));
    }
}
