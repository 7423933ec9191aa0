//! The commands as steps, and the executor that skips, resumes or runs them.
//!
//! A [`Job`] is one typed set of parameters. Planning opens its inputs and gives a [`Step`]: what will
//! be written, from what, and in how much memory. A plan is a list of jobs, each planned once those
//! before it have run, so that it can read their outputs.

mod advice;
mod choice;
mod command;
mod coregister;
mod decompose;
mod device;
mod displacement;
mod events;
mod executor;
mod export;
mod features;
mod geocode;
mod gnss;
mod interfere;
mod invert;
mod masking;
mod merge;
mod neighbourhoods;
mod network;
mod options;
mod paint;
mod products;
mod ramps;
mod reading;
mod regions;
mod run;
mod run_executor;
mod scene_options;
mod score;
mod segment;
mod series;
mod side_by_side;
mod simulate;
mod stack;
mod stack_step;
mod step;
mod unwrap;

/// The names that the modules of every job use.
mod prelude {
    pub use std::path::{Path, PathBuf};
    pub use std::sync::Arc;

    pub use serde::Serialize;
    pub use swathflow_formats::layers::radar_tags;
    pub use swathflow_raster::output::{
        Contents, Destination, Layer, Output, Rasters, file_name, raster_name,
    };
    pub use swathflow_tiles::prelude::*;
    pub use swathflow_tiles::text::{as_flag, as_optional_text};

    pub(crate) use crate::options::{Options, Resources, manifest};
    pub use crate::run::Run;
    pub use crate::step::{Job, Step};
}

pub use choice::{Duplicates, ImageChoice, StackChoice};
pub use command::Command;
pub use coregister::CoregisterJob;
pub use decompose::DecomposeJob;
pub use displacement::DisplacementJob;
pub use events::{Event, Summary};
pub use executor::{Existing, examine, execute, execute_over, plan, plan_unchecked, preview};
pub use export::ExportJob;
pub use features::FeaturesJob;
pub use geocode::{GeocodeJob, MapOptions, Spacing};
pub use gnss::{GnssJob, LengthUnit};
pub use interfere::{InterfereJob, PhaseJob};
pub use invert::{
    CorrectionKind, CorrectionOptions, CorrectionSign, FitJob, InvertJob, InvertOptions,
    PairChoice, Troposphere,
};
pub use masking::{MaskOptions, NodataOption};
pub use merge::MergeJob;
pub use neighbourhoods::{FilterJob, LinkJob, NeighboursJob, ShpJob};
pub use network::{NetworkOptions, PairsJob};
pub use options::{DeviceChoice, Options, Resources};
pub use paint::PaintJob;
pub use products::ProductOptions;
pub use reading::LookOptions;
pub use regions::Extras;
pub use run::Run;
pub use scene_options::SceneOptions;
pub use score::ScoreJob;
pub use segment::SegmentJob;
pub use series::SeriesJob;
pub use side_by_side::{count_side_by_side, side_by_side};
pub use simulate::{SimulateProducts, SimulateScene, SimulateStack};
pub use stack::{StackOptions, own_baselines};
pub use step::{Job, Step};
pub use swathflow_insar::options::{LinkOptions, ShpOptions};
pub use swathflow_raster::output::{Contents, Output};
pub use unwrap::UnwrapJob;

/// The commands that run a [`Job`], in the order of `--help`. The command line, its man pages and completions,
/// workflows and the console's forms all read this table.
pub const COMMANDS: &[Command] = &[
    Command::of::<SegmentJob>("segment"),
    Command::of::<MergeJob>("merge"),
    Command::of::<FeaturesJob>("features"),
    Command::of::<PaintJob>("paint"),
    Command::of::<PhaseJob>("phase"),
    Command::of::<CoregisterJob>("coregister"),
    Command::of::<InterfereJob>("interfere"),
    Command::of::<NeighboursJob>("shp"),
    Command::of::<FilterJob>("filter"),
    Command::of::<LinkJob>("link"),
    Command::of::<UnwrapJob>("unwrap"),
    Command::of::<InvertJob>("invert"),
    Command::of::<DisplacementJob>("displacement"),
    Command::of::<FitJob>("fit"),
    Command::of::<GeocodeJob>("geocode"),
    Command::of::<DecomposeJob>("decompose"),
    Command::of::<SeriesJob>("series"),
    Command::of::<GnssJob>("gnss"),
    Command::of::<ExportJob>("export"),
    Command::of::<SimulateScene>("simulate scene"),
    Command::of::<SimulateStack>("simulate stack"),
    Command::of::<SimulateProducts>("simulate sentinel1"),
];

/// The first word of each command of two words in [`COMMANDS`], with its help line.
pub const COMMAND_GROUPS: &[(&str, &str)] =
    &[("simulate", "Make seeded inputs of any size, with their truth")];
