//! The stages that join the linked and the grouped files of several bursts.

use std::path::PathBuf;

use super::{QUALITY, SHP_COUNT, Stages};
use crate::displacement::bursts::Burst;
use crate::displacement::mosaic::{BurstFiles, Mosaic};
use crate::memberships::MembershipFile;
use crate::neighbourhoods::{TEMPORAL_COHERENCE, slc_name};

impl Stages {
    pub(super) fn linked_mosaic(&self, part: usize) -> Mosaic<'_> {
        let dates = self.parts[part].clone();
        let of_all =
            [TEMPORAL_COHERENCE].into_iter().chain(QUALITY.into_iter().rev()).map(str::to_owned);
        let names = self.dates()[dates.clone()].iter().copied().map(slc_name).chain(of_all);
        self.mosaic_job(
            part,
            names.collect(),
            |burst, name| self.file(dates.start, Some(burst), name),
            self.linked(part, None),
        )
    }

    pub(super) fn grouped_mosaic(&self, ministack: usize) -> Mosaic<'_> {
        let dates = self.ministacks[ministack].clone();
        let names = self.dates()[dates.clone()].iter().copied().map(MembershipFile::name);
        // With the linked mosaic's counts, each pixel comes from the same burst as there.
        let file = |burst: &Burst, name: &str| match name {
            SHP_COUNT => self.file(dates.start, Some(burst), name),
            _ => self.grouped(ministack, Some(burst)).join(name),
        };
        let names = names.chain([TEMPORAL_COHERENCE, SHP_COUNT].map(str::to_owned));
        self.mosaic_job(
            dates.start / self.parts[0].len(),
            names.collect(),
            file,
            self.grouped(ministack, None),
        )
    }

    /// Joins the bursts' files of these `names` for the dates of `part`, which `file` finds, into `output`.
    fn mosaic_job(
        &self,
        part: usize,
        names: Vec<String>,
        file: impl Fn(&Burst, &str) -> PathBuf,
        output: PathBuf,
    ) -> Mosaic<'_> {
        let of_burst = |burst: &Burst| BurstFiles {
            name: burst.name.clone().unwrap_or_default(),
            place: burst.place,
            files: names.iter().map(|name| file(burst, name)).collect(),
            slcs: self.parts[part].clone().map(|date| self.slc(date, Some(burst))).collect(),
        };
        Mosaic {
            bursts: self.bursts.iter().map(of_burst).collect(),
            frame: &self.frame,
            names,
            reach: self.reach,
            output,
        }
    }
}
