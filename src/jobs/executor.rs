use std::sync::Arc;
use std::time::Instant;

use swathflow_raster::output::{Staging, Verdict, check_creation_options};
use swathflow_raster::set_cache_bytes;
use swathflow_runner::Cluster;
use swathflow_tiles::Result;

use super::{Event, Job, Options, Resources, Run, Step, Summary};

/// What [`execute`] would do with `job`, or the error that it would stop at. Writes nothing.
pub fn preview(job: &dyn Job, options: &Options, resources: &Resources) -> Result<Summary> {
    let step = job.plan(options, resources)?;
    Ok(Summary::of(&step, resources, examine(&step, options)?))
}

/// Skips, resumes or runs each job of `plan` in turn. Every process of `cluster` calls this, and
/// process 0 hears the events.
pub fn execute(
    plan: &[&dyn Job],
    options: &Options,
    resources: &Resources,
    cluster: &Cluster,
    observer: &dyn Fn(Event),
) -> Result<()> {
    let observer = |event| (cluster.process() == 0).then(|| observer(event)).unwrap_or_default();
    let outcome = (|| {
        // All must split the work alike, so the smallest budget holds for all.
        let memory =
            cluster.gather(resources.memory)?.into_iter().min().unwrap_or(resources.memory);
        let resources = Resources { memory, ..*resources };
        for job in plan {
            let started = Instant::now();
            let step = job.plan(options, &resources)?;
            cluster.agree("the job", &step.outline())?;
            let mut staging = None;
            let outcome = execute_step(step, options, &resources, cluster, &observer, &mut staging);
            // Workers stop first, so that none writes to what is being removed.
            cluster.status().accept(outcome.as_ref().map_err(Clone::clone));
            staging.inspect(|staging| staging.tidy());
            observer(Event::Finished(Summary {
                seconds: Some(started.elapsed().as_secs_f64()),
                ..outcome?
            }));
        }
        Ok(())
    })();
    outcome.inspect_err(|error: &swathflow_tiles::Error| cluster.status().fail(error.clone()))
}

fn examine(step: &Step, options: &Options) -> Result<Verdict> {
    check_creation_options(&step.rasters, &options.creation_options)?;
    let names: Vec<_> = step.rasters.layers.iter().map(|layer| &layer.name[..]).collect();
    step.destination.examine(&step.manifest, &names, options.overwrite)
}

fn execute_step(
    step: Step,
    options: &Options,
    resources: &Resources,
    cluster: &Cluster,
    observer: &dyn Fn(Event),
    staging: &mut Option<Arc<Staging>>,
) -> Result<Summary> {
    let verdict = cluster.share(|| {
        if examine(&step, options)? == Verdict::UpToDate {
            return Ok(Verdict::UpToDate);
        }
        *staging = Some(Arc::new(Staging::claim(&step.destination)?));
        // Another run may have finished before the lock was ours.
        examine(&step, options)
    })?;
    let summary = Summary::of(&step, resources, verdict);
    if verdict == Verdict::UpToDate {
        return Ok(summary);
    }
    set_cache_bytes(step.cache);
    let fingerprint = step.resumable.then(|| step.fingerprint());
    let mut run = Run {
        cluster,
        observer,
        staging: staging.clone(),
        fingerprint,
        rasters: step.rasters,
        summary,
    };
    run.tag("SWATHFLOW_VERSION", &step.manifest.version);
    run.tag("SWATHFLOW_COMMAND", &step.manifest.command);
    run.tag("SWATHFLOW_PARAMETERS", serde_json::json!(step.manifest.parameters));
    (step.work)(&mut run)?;
    cluster.share(|| {
        staging
            .as_ref()
            .expect("process 0 claimed it")
            .commit(&options.creation_options, &step.manifest)
    })?;
    step.warnings.into_iter().for_each(|message| observer(Event::Warning { message }));
    Ok(run.summary)
}
