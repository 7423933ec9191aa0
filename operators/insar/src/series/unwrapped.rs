//! Reads the pairs that the unwrapping pass has stored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use swathflow_kernels::groups::rebuild_phase;
use swathflow_kernels::series::UnwrappedPair;
use swathflow_tiles::Reader;
use swathflow_tiles::ndarray::Array2;
use swathflow_tiles::prelude::*;

use crate::layers::{COARSE_PHASE, COMPONENTS, PHASE, UNWRAPPED, pair_index};

/// One window of each pair of a network in turn. Each is read as it is asked for, so only one is held.
pub type PairWindows = Box<dyn Iterator<Item = Result<UnwrappedPair>>>;

type PlaneReader<P> = Reader<Array2<P>>;

/// The phase of a pair, as it is stored.
enum Stored<Whole, Coarse> {
    Whole(Whole),
    Coarse(Coarse, [usize; 2]),
}

/// One worker's readers of all pairs.
struct Readers {
    phases: Vec<Stored<PlaneReader<f32>, PlaneReader<i16>>>,
    components: Vec<PlaneReader<u32>>,
    /// The rounded phase of each date, with the place of the last pair that needs it.
    dates: BTreeMap<usize, (PlaneReader<u16>, usize)>,
}

/// Returns the source of `pairs`. A coarse phase is rebuilt from its dates, each of which is read once for a window.
pub(super) fn unwrapped_pairs(
    store: &impl LayerStore,
    pairs: &[(usize, usize)],
) -> Source<PairWindows> {
    let (mut phases, mut components, mut dates) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (place, &pair) in pairs.iter().enumerate() {
        let index = pair_index(pair);
        components.push(store.plane(COMPONENTS.at(index)));
        if store.has(COARSE_PHASE.at(index)) {
            phases.push(Stored::Coarse(store.plane(COARSE_PHASE.at(index)), pair.into()));
            dates.extend([pair.0, pair.1].map(|date| (date, (store.plane(PHASE.at(date)), place))));
        } else {
            phases.push(Stored::Whole(store.plane(UNWRAPPED.at(index))));
        }
    }
    Source::new(move || {
        let open = |stored: &Stored<Source<_>, Source<_>>| match stored {
            Stored::Whole(phase) => Stored::Whole(phase.reader()),
            Stored::Coarse(phase, dates) => Stored::Coarse(phase.reader(), *dates),
        };
        let readers = Rc::new(RefCell::new(Readers {
            phases: phases.iter().map(open).collect(),
            components: components.iter().map(Source::reader).collect(),
            dates: dates.iter().map(|(&date, (it, last))| (date, (it.reader(), *last))).collect(),
        }));
        let count = phases.len();
        Ok(move |rect| {
            let (readers, mut held) = (Rc::clone(&readers), BTreeMap::new());
            let read = move |place| readers.borrow_mut().read(place, rect, &mut held);
            Ok(Box::new((0..count).map(read)) as PairWindows)
        })
    })
}

impl Readers {
    /// Reads `rect` of the pair at `place`. `held` keeps that window of the dates which later pairs need.
    fn read(
        &mut self,
        place: usize,
        rect: Rect,
        held: &mut BTreeMap<usize, Array2<u16>>,
    ) -> Result<UnwrappedPair> {
        let phase = match &mut self.phases[place] {
            Stored::Whole(read) => read(rect)?,
            Stored::Coarse(read, dates) => {
                for date in *dates {
                    if let (false, Some((read, _))) =
                        (held.contains_key(&date), self.dates.get_mut(&date))
                    {
                        held.insert(date, read(rect)?);
                    }
                }
                rebuild_phase(read(rect)?.view(), dates.map(|date| held[&date].view()))
            }
        };
        held.retain(|date, _| self.dates[date].1 > place);
        Ok(UnwrappedPair {
            phase,
            coherence: None,
            components: Some(self.components[place](rect)?),
        })
    }
}
