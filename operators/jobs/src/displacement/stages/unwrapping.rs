//! The stages that unwrap pairs of linked dates.

use std::path::PathBuf;
use std::sync::Arc;

use swathflow_raster::source::{DatedSlc, Wrapped};
use swathflow_tiles::Result;

use super::Stages;
use crate::invert::Model;
use crate::memberships::MembershipFile;
use crate::unwrap::PairMask;
use crate::{
    InterfereJob, Job, NetworkOptions, Options, Resources, Run, StackOptions, Step, UnwrapJob,
};

/// Linked noise has about the coherence of noise at so many looks.
const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

impl Stages {
    /// Unwraps each pair in the part of its later date, where the dates' `groups` say that it is data. Returns their files.
    pub(super) fn unwrap(
        &self,
        run: &mut Run,
        model: &Model,
        groups: &[MembershipFile],
    ) -> Result<Vec<PathBuf>> {
        if self.job.keep {
            run.stage(&self.interfere_job(model), &self.options, self.earlier())?;
        }
        let mut phases = Vec::new();
        for (part, dates) in self.parts.iter().enumerate() {
            let pairs = Vec::from_iter(
                model.pairs().iter().copied().filter(|pair| dates.contains(&pair.1)),
            );
            let output = self.folder(part).join("unwrap");
            phases.extend(
                pairs.iter().map(|&pair| {
                    output.join(self.options.format.rename(&self.unwrapped_name(pair)))
                }),
            );
            if !pairs.is_empty() {
                run.stage(
                    &UnwrapLinked { stages: self, pairs, groups, output },
                    &self.options,
                    self.earlier(),
                )?;
            }
        }
        Ok(phases)
    }

    pub(super) fn unwrapped_name(&self, (first, second): (usize, usize)) -> String {
        format!("{}_{}.unw.tif", self.dates()[first], self.dates()[second])
    }

    fn interfere_job(&self, model: &Model) -> InterfereJob {
        InterfereJob {
            output: self.folder(0).join("interfere"),
            stack: StackOptions { inputs: vec![self.linked(0, None)], ..StackOptions::default() },
            network: NetworkOptions {
                chosen: Some(model.pairs().iter().copied().collect()),
                chosen_among: None,
                ..self.job.network.clone()
            },
            ..InterfereJob::default()
        }
    }
}

/// `unwrap` on pairs of linked dates, which need no files of their own.
pub(super) struct UnwrapLinked<'a> {
    pub stages: &'a Stages,
    pub pairs: Vec<(usize, usize)>,
    pub groups: &'a [MembershipFile],
    pub output: PathBuf,
}

impl Job for UnwrapLinked<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let stages = self.stages;
        let slc = |date: usize| DatedSlc::new(stages.dates()[date], &stages.slc(date, None));
        let pair = |&(first, second): &(usize, usize)| {
            Wrapped::of_pair(&[slc(first), slc(second)], &stages.temporal_coherence(second))
                .map(Arc::new)
        };
        let mask = |&(first, second): &(usize, usize)| {
            PairMask([first, second].map(|date| self.groups[date].clone()))
        };
        let unwrap = UnwrapJob {
            output: self.output.clone(),
            method: stages.job.unwrap_method,
            nlooks: Some(LOOKS_OF_LINKED_NOISE),
            ..UnwrapJob::default()
        };
        let (inputs, masks) = (self.pairs.iter().map(pair), self.pairs.iter().map(mask));
        unwrap.plan_for(
            inputs.collect::<Result<_>>()?,
            masks.collect(),
            &unwrap,
            options,
            resources,
        )
    }
}
