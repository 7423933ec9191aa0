//! From one tile's fragments to the pieces of the whole image.
//!
//! Tiles' windows overlap by a line of pixels, and fragments that share a pixel are one piece. A
//! centre's pixels span three cells, so where tiles are at least that large, all tiles that see a
//! centre are neighbours and one exchange of [`RimFragments`]s tells each of them all its pieces.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::fragments::{Fragment, Fragments, NO_DATA_FRAGMENT, pixel_id};
use crate::disjoint_sets::DisjointSets;

/// The fragments of a tile that its neighbours need to find their centres' largest pieces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RimFragments {
    /// The fragments on the window's rim, and each centre's largest other one.
    fragments: Vec<Fragment>,
    /// Pixels on the rim, each with its index in `fragments`.
    rim_pixels: Vec<(u64, u32)>,
}

impl RimFragments {
    /// Returns the part that the tile with `window` needs.
    pub fn toward(&self, window: Rect, step: usize) -> Self {
        let seen = centres_seen(window, step);
        let mut part = Self::default();
        let mut places = vec![None; self.fragments.len()];
        for (place, fragment) in places.iter_mut().zip(&self.fragments) {
            if seen.contains(fragment.centre().0, fragment.centre().1) {
                *place = Some(part.fragments.len() as u32);
                part.fragments.push(*fragment);
            }
        }
        let renumbered = |&(pixel, at): &(u64, u32)| Some((pixel, places[at as usize]?));
        part.rim_pixels.extend(self.rim_pixels.iter().filter_map(renumbered));
        part
    }
}

/// Returns the centres that pixels in `window` can have.
pub(super) fn centres_seen(window: Rect, step: usize) -> Rect {
    window.cells(step).grow(Shape::square(1))
}

/// Ranks a centre's pieces. The greatest is kept.
fn rank(fragment: &Fragment) -> (u32, Reverse<u64>) {
    (fragment.size, Reverse(fragment.first))
}

/// A tile's fragments, before they are joined with those of its neighbours into whole pieces.
pub struct Pieces {
    pub(super) fragments: Fragments,
    rim: RimFragments,
    /// The tile's own number for each fragment of `rim`.
    listed: Vec<u32>,
    /// The number of listed fragments, from the first, that lie on the rim.
    on_rim: usize,
}

/// The result of joining a tile's fragments with its neighbours'.
pub(super) struct Joined {
    /// The fragments that belong to their centre's largest piece.
    pub kept: Vec<u32>,
    /// The other fragments on the rim, each with the first pixel of its whole piece.
    pub shared: Vec<(u32, u64)>,
    /// The centres that have any pixel, among those that the window sees.
    pub occupied: Vec<super::Cell>,
}

impl Pieces {
    /// Selects the fragments that neighbouring tiles need.
    pub fn new(fragments: Fragments) -> Self {
        const UNLISTED: u32 = u32::MAX;
        let (mut listed, mut rim_pixels) = (Vec::new(), Vec::new());
        let mut places = vec![UNLISTED; fragments.list.len()];
        fragments.for_each_on_rim(|fragment, row, col, length| {
            if fragment != NO_DATA_FRAGMENT {
                let place = &mut places[fragment as usize];
                if *place == UNLISTED {
                    *place = listed.len() as u32;
                    listed.push(fragment);
                }
                rim_pixels.push((pixel_id(row, col), *place));
                // The tile to the right starts at this run's last pixel.
                if length > 1 && col + length == fragments.window.right {
                    rim_pixels.push((pixel_id(row, col + length - 1), *place));
                }
            }
        });
        let on_rim = listed.len();
        let seen = centres_seen(fragments.window, fragments.step);
        let mut largest = vec![0u64; seen.area()];
        for (index, fragment) in fragments.list.iter().enumerate().skip(1) {
            // Fragments are listed by their first pixels, so this orders them as `rank` does.
            let order = u64::from(fragment.size) << 32 | u64::from(!(index as u32));
            let best = &mut largest[seen.index_of(fragment.centre().0, fragment.centre().1)];
            *best = (*best).max(if places[index] == UNLISTED { order } else { 0 });
        }
        listed.extend(largest.iter().filter(|&&order| order != 0).map(|&order| !(order as u32)));
        let on_list = listed.iter().map(|&at| fragments.list[at as usize]).collect();
        let rim = RimFragments { fragments: on_list, rim_pixels };
        Self { fragments, rim, listed, on_rim }
    }

    /// Returns the fragments to send to neighbouring tiles.
    pub fn rim(&self) -> &RimFragments {
        &self.rim
    }

    pub(super) fn join(&self, neighbours: &[RimFragments]) -> Joined {
        let rims = || std::iter::once(&self.rim).chain(neighbours);
        let mut pieces: Vec<Fragment> = rims().flat_map(|rim| &rim.fragments).copied().collect();
        let mut sets = DisjointSets::new(pieces.len());
        let mut at_pixel = FxHashMap::default();
        at_pixel.reserve(rims().map(|rim| rim.rim_pixels.len()).sum());
        let mut offset = 0;
        for rim in rims() {
            for &(pixel, at) in &rim.rim_pixels {
                sets.join(*at_pixel.entry(pixel).or_insert(offset + at), offset + at);
            }
            offset += rim.fragments.len() as u32;
        }
        let roots: Vec<_> = (0..offset).map(|at| sets.root(at) as usize).collect();
        for (at, &root) in roots.iter().enumerate().filter(|&(at, &root)| at != root) {
            pieces[root].size += pieces[at].size;
            pieces[root].first = pieces[root].first.min(pieces[at].first);
        }
        let seen = centres_seen(self.fragments.window, self.fragments.step);
        let slot = |piece: &Fragment| seen.index_of(piece.centre().0, piece.centre().1);
        let mut largest: Vec<Option<usize>> = vec![None; seen.area()];
        for &root in &roots {
            let best = &mut largest[slot(&pieces[root])];
            if best.is_none_or(|best| rank(&pieces[root]) > rank(&pieces[best])) {
                *best = Some(root);
            }
        }
        let occupied = largest.iter().flatten().map(|&root| pieces[root].centre()).collect();
        let mut joined = Joined { kept: Vec::new(), shared: Vec::new(), occupied };
        for (at, (&fragment, &root)) in self.listed.iter().zip(&roots).enumerate() {
            if largest[slot(&pieces[root])] == Some(root) {
                joined.kept.push(fragment);
            } else if at < self.on_rim {
                joined.shared.push((fragment, pieces[root].first));
            }
        }
        joined
    }
}
