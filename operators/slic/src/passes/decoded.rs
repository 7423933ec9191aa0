use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use swathflow_tiles::{ImageTile, Placed, Rect};

/// The windows that the survey has decoded, which labelling need not read again. Clones share them.
#[derive(Clone)]
pub(super) struct DecodedWindows(Arc<Mutex<Kept>>);

struct Kept {
    windows: HashMap<Rect, ImageTile>,
    /// The bytes that may still be kept.
    room: usize,
}

impl DecodedWindows {
    pub fn with_room_for(bytes: usize) -> Self {
        Self(Arc::new(Kept { windows: HashMap::new(), room: bytes }.into()))
    }

    /// Keeps `window`, if there is room.
    pub fn keep(&self, window: &ImageTile) {
        let mut kept = self.lock();
        if let Some(room) = kept.room.checked_sub(window.bytes()) {
            kept.room = room;
            kept.windows.insert(window.rect(), window.clone());
        }
    }

    pub fn take(&self, rect: Rect) -> Option<ImageTile> {
        self.lock().windows.remove(&rect)
    }

    /// Frees the windows that went to another process's band.
    pub fn clear(&self) {
        self.lock().windows.clear();
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
