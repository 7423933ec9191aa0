//! The stages that link and group each ministack of each burst.

use swathflow_insar::DateGrouping;
use swathflow_tiles::{Rect, Result};

use super::Stages;
use crate::displacement::bursts::Burst;
use crate::displacement::groups::GroupMinistack;
use crate::executor::Existing;
use crate::neighbourhoods::{
    LOOKS, LinkMinistack, TEMPORAL_COHERENCE, ministack_looks_name, ministack_name,
};
use crate::stack::OpenStack;
use crate::{Job, LinkJob, Options, Resources, Run, Step};

/// `link` for all the dates of one burst.
struct LinkWhole(LinkJob, OpenStack);

impl Job for LinkWhole {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self.0.plan_for(self.1.clone(), options, resources)
    }
}

impl Stages {
    /// A step of the last part, with the memory of the largest and the warnings of all bursts.
    pub fn plan_linking(&self, resources: &Resources) -> Result<Step> {
        let (last, mut memory, mut warnings, mut steps) =
            (self.parts.len() - 1, 0, Vec::new(), Vec::new());
        for burst in &self.bursts {
            let plan = |part, least| {
                let (job, options) = self.link_job(part, burst, least);
                job.plan(&options, resources)
            };
            let complete = last.checked_sub(1).map(|part| plan(part, 0.0)).transpose()?;
            let step = plan(last, burst.input.least_coverage)?;
            memory = complete.iter().chain([&step]).map(|it| it.memory).fold(memory, usize::max);
            warnings.extend(Vec::from_iter(
                step.warnings.iter().filter(|it| !warnings.contains(*it)).cloned(),
            ));
            steps.push(step);
            for ministack in self.ministacks.len().saturating_sub(2)..self.ministacks.len() {
                memory = memory.max(
                    self.group_job(ministack, burst).plan(&self.hidden_options, resources)?.memory,
                );
            }
        }
        Ok(Step { memory, warnings, ..steps.swap_remove(0) })
    }

    /// Links and groups all dates, and joins the bursts.
    pub(super) fn link(&self, run: &mut Run) -> Result<()> {
        let has_bursts = self.bursts[0].name.is_some();
        for part in 0..self.parts.len() {
            for burst in &self.bursts {
                let (job, options) = self.link_job(part, burst, 0.0);
                run.stage(&*job, &options, self.earlier())?;
            }
            if has_bursts {
                run.stage(&self.linked_mosaic(part), &self.options, self.earlier())?;
            }
        }
        for ministack in 0..self.ministacks.len() {
            for burst in &self.bursts {
                run.stage(
                    &self.group_job(ministack, burst),
                    &self.hidden_options,
                    Existing::Replace,
                )?;
            }
            if has_bursts {
                run.stage(
                    &self.grouped_mosaic(ministack),
                    &self.hidden_options,
                    Existing::Replace,
                )?;
            }
        }
        Ok(())
    }

    /// With its options. With a `least_coverage` of 0, the dates are not sampled again.
    fn link_job(
        &self,
        part: usize,
        burst: &Burst,
        least_coverage: f64,
    ) -> (Box<dyn Job + '_>, Options) {
        let (options, folders) = (
            self.options.with_crop(burst.crop()),
            Vec::from_iter((0..=part).map(|it| self.linked(it, Some(burst)))),
        );
        if self.job.keep {
            let mut link: LinkJob = self.job.link.clone();
            link.on.output = folders[0].clone();
            return (
                Box::new(LinkWhole(link, OpenStack { least_coverage, ..burst.input.clone() })),
                options,
            );
        }
        let stack = burst.input.stack.part(0..self.parts[part].end);
        let input =
            OpenStack { inputs: stack.inputs(), stack, least_coverage, ..burst.input.clone() };
        (Box::new(LinkMinistack { link: &self.job.link, input, folders }), options)
    }

    fn group_job(&self, ministack: usize, burst: &Burst) -> GroupMinistack {
        let (own, stride) = (self.ministacks[ministack].clone(), self.job.link.linking.stride);
        let grouping = DateGrouping { own: own.clone(), stride, window: self.window };
        let (mut stack, burst) = (burst.input.stack.part(grouping.seen()), Some(burst));
        let crop = stack.extent.crop;
        stack.extent.crop = Rect::at(crop.top, crop.left, crop.shape().over(stride).times(stride));
        // A kept stack of one ministack has no files by ministack.
        let quality = match self.job.keep && self.ministacks.len() == 1 {
            true => [LOOKS, TEMPORAL_COHERENCE].map(str::to_owned),
            false => {
                [ministack_looks_name, ministack_name].map(|name| name(self.dates()[own.start]))
            }
        };
        GroupMinistack {
            stack,
            linked: grouping.seen().map(|date| self.slc(date, burst)).collect(),
            earlier: (grouping.seen().start..own.start)
                .map(|date| self.groups(date, burst))
                .collect(),
            quality: quality.map(|name| self.file(own.start, burst, &name)),
            output: self.grouped(ministack, burst),
            grouping,
        }
    }
}
