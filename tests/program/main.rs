//! The program, driven as a user drives it.

mod bench;
mod cluster;
#[cfg(feature = "console")]
mod console;
mod coregister;
mod device;
mod displacement;
mod envi;
mod export;
mod failures;
mod features;
mod flatten;
mod formats;
mod ground;
mod hard_ground;
mod hosts;
mod inputs;
mod interfere;
mod invert;
mod linking;
mod looking;
mod manual;
mod neighbours;
mod outputs;
mod pairs;
mod products;
mod radar;
mod scenes;
mod segment;
mod speckle;
mod storage;
mod support;
mod trials;
mod unwrap;
mod watch;
mod workflows;
