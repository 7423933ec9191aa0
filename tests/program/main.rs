//! The program, driven as a user drives it.

#![expect(unsafe_code, reason = "the tests send signals and call GDAL")]

mod advice;
mod bands;
mod bench;
mod cluster;
#[cfg(feature = "console")]
mod console;
mod coregister;
mod corrections;
mod damage;
mod device;
mod displacement;
mod embedding;
mod envi;
mod failures;
mod features;
mod fills;
mod fit;
mod flatten;
mod formats;
mod ground;
mod handing_on;
mod hard_ground;
mod hosts;
mod inputs;
mod interfere;
mod invert;
mod linking;
mod longitudes;
mod looking;
mod manual;
mod meanings;
mod needless_stops;
mod neighbours;
mod network;
mod outputs;
mod pair_bytes;
mod pairs;
mod prelude;
mod products;
mod radar;
mod scenes;
mod segment;
mod sentinel1;
mod short_dates;
mod speckle;
mod storage;
mod support;
mod traffic;
mod trials;
mod unwrap;
mod watch;
mod workflows;
