//! The time to turn a tile of 1 MiB into bytes and back into pixels that the receiver owns.
//! It prints a line for each format: its name, the milliseconds and the bytes, between tabs.

#![expect(unsafe_code, reason = "abomonation's interface is unsafe")]

use std::hint::black_box;
use std::time::{Duration, Instant};

use ndarray::Array3;
use swathflow_tiles::Tile;

/// As in the program. The system's allocator would map each tile afresh, and that would be all the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SHAPE: (usize, usize, usize) = (8, 128, 128);
const TRIES: usize = 2000;

/// Times `cross`, which serialises `value` into an empty buffer and reads it back.
fn measure<V: PartialEq>(name: &str, value: &V, cross: impl Fn(&V, &mut Vec<u8>) -> V) {
    let (mut bytes, mut best) = (Vec::new(), Duration::MAX);
    for _ in 0..TRIES {
        bytes.clear();
        let started = Instant::now();
        let arrived = black_box(cross(black_box(value), &mut bytes));
        best = best.min(started.elapsed());
        assert!(arrived == *value, "{name} changed the pixels");
    }
    println!("{name}\t{}\t{}", best.as_secs_f64() * 1e3, bytes.len());
}

fn by_bincode<V: serde::Serialize + serde::de::DeserializeOwned>(
    value: &V,
    bytes: &mut Vec<u8>,
) -> V {
    bincode::serialize_into(&mut *bytes, value).expect("it is plain data");
    bincode::deserialize(bytes).expect("it was just written")
}

fn main() {
    let pixels =
        Array3::from_shape_fn(SHAPE, |(plane, row, col)| [(plane * row) as f32, col as f32]);
    let samples = Vec::from_iter(pixels.iter().map(|&[re, im]| (re, im)));
    measure("ours: rows as byte strings", &Tile::whole(pixels), by_bincode);
    measure("bincode, sample by sample", &samples, by_bincode);
    measure("abomonation", &samples, |samples, bytes| {
        // SAFETY: the type has no padding, and what is decoded was just encoded into a fresh allocation,
        // which is aligned for it.
        unsafe {
            abomonation::encode(samples, bytes).expect("a vector takes any bytes");
            abomonation::decode::<Vec<(f32, f32)>>(bytes).expect("it is whole").0.clone()
        }
    });
}
