use num_complex::Complex32;
use swathflow_kernels::stack::filter_masked;
use swathflow_tiles::prelude::*;

use crate::filter::FilteredTile;
use crate::neighbourhoods::Neighbourhoods;

/// The averaging of existing interferograms over SHPs that were found before.
pub trait FilterWithMasks<'scope, T: ImageTime> {
    /// Filters partitions that have a plane for each interferogram. `masks` is asked for each one's core, and
    /// gives what [`mask_shp`](crate::CountShp::mask_shp) made for it with the same window. Of the SHP
    /// settings, only the window and the least count matter.
    ///
    /// A pixel without data in one interferogram is left out of that one only. The coherence is the
    /// modulus of the sum over the sum of the moduli.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::kernels::simulate::Stack;
    ///
    /// let size = Shape::new(20, 40);
    /// let samples = Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size));
    /// let flat = Tile::whole(samples.mapv(|_| Complex32::I)).plane(0);
    /// let settings = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp::default());
    /// let (stack, first) = (Tile::whole(samples), settings.clone());
    /// let masks = run_locally(1, move |scope, status| {
    ///     (first.grid.split(&stack, 0, 1).to_stream(scope))
    ///         .exchange_halo(&first.grid, first.shp.halo(), status)
    ///         .mask_shp(&first, status)
    /// })?;
    /// let tiles = run_locally(2, move |scope, status| {
    ///     let masks = Tile::mosaic(Rect::whole(size), &masks);
    ///     (settings.grid.split(&flat, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.grid, settings.shp.halo(), status)
    ///         .filter_with_masks(&settings, status, move |core| Ok(masks.crop(core).unwrap()))
    /// })?;
    /// assert!(tiles[0].interferograms.view().iter().all(|&mean| mean == Complex32::I));
    /// # Ok::<(), Error>(())
    /// ```
    fn filter_with_masks(
        self,
        settings: &Neighbourhoods,
        status: &Status,
        masks: impl FnMut(Rect) -> Result<Tile<u8>> + 'static,
    ) -> StreamVec<'scope, T, FilteredTile>;
}

impl<'scope, T: ImageTime> FilterWithMasks<'scope, T>
    for StreamVec<'scope, T, Partition<Complex32>>
{
    fn filter_with_masks(
        self,
        settings: &Neighbourhoods,
        status: &Status,
        mut masks: impl FnMut(Rect) -> Result<Tile<u8>> + 'static,
    ) -> StreamVec<'scope, T, FilteredTile> {
        let simd = settings.simd;
        settings.map("Filter", self, settings.shp.halo(), status, move |_, stack, shp| {
            let (core, window, masks) = (stack.core, shp.window, masks(stack.core)?);
            if (masks.rect(), masks.planes()) != (core, window.area().div_ceil(8)) {
                bail!("the masks given are not those of {core} with a {window} window");
            }
            Ok(FilteredTile::new(
                core,
                filter_masked(simd, stack, masks.view(), window, shp.min_count),
            ))
        })
    }
}
