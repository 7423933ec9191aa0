//! Changes of the radar's path that are not the motion sought: solid Earth tides, and delays of the atmosphere.
//!
//! A delay is in metres, one way, and positive for a longer path.

mod delay_cube;
mod differences;
mod height_cells;
mod lon_lat_grid;
mod sky;
mod stratification;
mod tides;
mod timing_table;

pub use delay_cube::{DelayCube, GroundPoints};
pub use height_cells::{HeightCells, HeightSample};
pub use lon_lat_grid::LonLatGrid;
pub use stratification::Stratification;
pub use tides::SolidEarthTide;
pub use timing_table::TimingTable;
