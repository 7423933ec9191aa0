use swathflow_kernels::points::Joins;
use swathflow_tiles::Result;

use crate::passes::SolvedPoints;
use crate::series::TimeSeriesModel;

/// One of the two rounds in which pairs are unwrapped and points are solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// The network's pairs, and those that the gaps of distributed scatterers call for.
    First,
    /// The pairs that only the persistent scatterers' gaps call for, if there are any.
    Second,
}

/// A place where the stages before the inversion run and keep their [layers](crate::layers).
///
/// [`Displacement`](crate::Displacement) keeps them in memory. The `swathflow` program keeps them in files,
/// and skips a stage whose files are up to date. Each method runs the [pass](crate::passes) of its name.
#[expect(clippy::missing_errors_doc, reason = "each fails as its pass does")]
pub trait Workspace {
    /// Links the phases of all dates, and groups each ministack's dates.
    fn link(&mut self) -> Result<()>;

    /// Returns the longer pairs that the gaps in the groups call for.
    fn find_gaps(&mut self) -> Result<Vec<(usize, usize)>>;

    /// Unwraps the interferogram of each of `pairs` of linked dates.
    fn unwrap(&mut self, pairs: &[(usize, usize)], round: Round) -> Result<()>;

    /// Solves the network of persistent scatterers over all the pairs of `model`.
    fn solve_points(&mut self, model: &TimeSeriesModel, round: Round) -> Result<SolvedPoints>;
}

/// Runs all stages before the inversion in `workspace`. With `crosses_gaps`, longer pairs are added to
/// those of `model` where runs of bad dates call for them.
///
/// Returns the model with all its pairs, and their joins, for [`InversionInput::of_points`](crate::InversionInput::of_points).
///
/// # Errors
///
/// Fails if a stage does.
pub fn link_unwrap_and_join(
    workspace: &mut impl Workspace,
    model: &TimeSeriesModel,
    crosses_gaps: bool,
) -> Result<(TimeSeriesModel, Vec<Joins>)> {
    workspace.link()?;
    let model =
        model.with_gap_pairs(&if crosses_gaps { workspace.find_gaps()? } else { Vec::new() });
    workspace.unwrap(model.pairs(), Round::First)?;
    // Only the network shows the dates on which a point stays bright and loses its phase.
    let SolvedPoints { joins, mut gap_pairs } = workspace.solve_points(&model, Round::First)?;
    gap_pairs.retain(|pair| crosses_gaps && !model.pairs().contains(pair));
    if gap_pairs.is_empty() {
        return Ok((model, joins));
    }
    let model = model.with_gap_pairs(&gap_pairs);
    workspace.unwrap(&gap_pairs, Round::Second)?;
    let joins = workspace.solve_points(&model, Round::Second)?.joins;
    Ok((model, joins))
}
