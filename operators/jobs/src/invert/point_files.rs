//! What the network of points has found, which amends the unwrapped pairs as they are read.

use std::path::Path;
use std::sync::Arc;

use ndarray::Array2;
use swathflow_insar::{Joins, PointPhase, Role};
use swathflow_raster::source::{LabelReader, Labels, PairWindow};
use swathflow_raster::vsi;
use swathflow_tiles::{Context, Rect, Result, Tile};

pub struct PointFiles {
    roles: Arc<Labels>,
    /// For each pair.
    points: Vec<Arc<Labels>>,
    joins: Vec<Joins>,
}

impl PointFiles {
    pub const ROLES: &str = "roles.tif";
    pub const JOINS: &str = "joins.bin";

    pub fn name(pair: &str) -> String {
        format!("{pair}.points.tif")
    }

    /// Opens those in `folder`, for the pairs of these names.
    pub fn open(folder: &Path, pairs: impl Iterator<Item = String>) -> Result<Self> {
        let (open, joins) = (
            |name: &str| Labels::open(&folder.join(name), None).map(Arc::new),
            folder.join(Self::JOINS),
        );
        Ok(Self {
            roles: open(Self::ROLES)?,
            points: pairs.map(|pair| open(&Self::name(&pair))).collect::<Result<_>>()?,
            joins: bincode::deserialize(&vsi::read(&joins, u64::MAX)?)
                .context(|| format!("{} is damaged; delete its folder", joins.display()))?,
        })
    }

    /// Reads each pixel's [`Role`].
    pub fn roles(&self, rect: Rect) -> Result<Array2<u8>> {
        Ok(LabelReader::new(&self.roles).read(rect)?.plane_view(0).mapv(|role| role as u8))
    }

    /// Amends the `window` of one `pair`, whose pixels have `roles`.
    pub fn amend(&self, pair: usize, roles: &Array2<u8>, window: &mut PairWindow) -> Result<()> {
        let Some(components) = &mut window.components else { return Ok(()) };
        let (rect, mut joined) = (components.rect(), components.plane_view(0).to_owned());
        let has_points = roles.iter().any(|&role| role == Role::Point as u8);
        let points =
            has_points.then(|| LabelReader::new(&self.points[pair]).read(rect)).transpose()?;
        let points = points.map(|all| all.plane_view(0).mapv(PointPhase));
        self.joins[pair].apply(
            rect,
            roles.view(),
            points.as_ref().map(|it| it.view()),
            window.phase.view_mut(),
            joined.view_mut(),
        );
        *components = Tile::from_plane(rect, joined);
        Ok(())
    }
}
