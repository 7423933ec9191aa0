//! The pages of objects that were read last.

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) const PAGE_BYTES: u64 = 16 << 10;
const MOST_PAGES: usize = 512;

/// The number of an object's version, and that of a page within it.
pub(crate) type PageKey = (u64, u64);

/// Up to 8 MiB of pages, of which the least recently used goes first.
#[derive(Default)]
pub(crate) struct PageCache {
    /// Each page, with the time of its last use.
    pages: BTreeMap<PageKey, (Arc<[u8]>, u64)>,
    by_use: BTreeMap<u64, PageKey>,
    clock: u64,
}

impl PageCache {
    pub fn get(&mut self, key: PageKey) -> Option<Arc<[u8]>> {
        let page = Arc::clone(&self.pages.get(&key)?.0);
        self.insert(key, Arc::clone(&page));
        Some(page)
    }

    pub fn insert(&mut self, key: PageKey, page: Arc<[u8]>) {
        self.clock += 1;
        self.by_use.insert(self.clock, key);
        if let Some((_, used)) = self.pages.insert(key, (page, self.clock)) {
            self.by_use.remove(&used);
        } else if self.pages.len() > MOST_PAGES {
            self.by_use.pop_first().and_then(|(_, oldest)| self.pages.remove(&oldest));
        }
    }
}

#[test]
fn a_page_in_use_outlasts_any_number_of_others() {
    let mut cache = PageCache::default();
    cache.insert((0, 0), Arc::new([7]));
    for page in 0..3 * MOST_PAGES as u64 {
        cache.insert((1, page), Arc::new([]));
        assert_eq!(cache.get((0, 0)).as_deref(), Some(&[7][..]));
    }
    assert_eq!((cache.pages.len(), cache.by_use.len()), (MOST_PAGES, MOST_PAGES));
    assert_eq!(cache.get((1, 0)), None);
}
