//! SHPs, filtering and linking. Each shader is named after the CPU kernel that it follows.

mod filter;
mod link;
mod neighbours;
mod part;

pub(crate) use filter::filter;
pub(crate) use link::link;
pub(crate) use neighbours::{count_shp, mask_shp};

/// Builds the [`Shader`](crate::shader::Shader) with the `entry` point from `part.wgsl` and these
/// files.
macro_rules! shader {
    ($entry:literal in $($file:literal),+) => {
        $crate::shader::Shader::new(
            $entry,
            &[include_str!("shaders/part.wgsl"), $(include_str!(concat!("shaders/", $file, ".wgsl"))),+],
        )
    };
}
use shader;
