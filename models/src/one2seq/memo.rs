//! Remembers what the stock backbone made of documents. That is the same for every prefix LM on
//! it, and training meets a document many times: to label it, in each epoch, at each validation.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::Encoded;

/// All that decides an encoder's results, and a document's pieces.
type Key = (Arc<str>, Vec<u32>);

#[derive(Default)]
struct Memo {
    documents: FxHashMap<Key, Arc<Encoded>>,
    bytes: usize,
    limit: usize,
}

fn memo() -> MutexGuard<'static, Memo> {
    static MEMO: LazyLock<Mutex<Memo>> = LazyLock::new(Mutex::default);
    MEMO.lock().expect("no thread panics with the lock")
}

/// Lets this process keep up to so many `bytes` of documents' states. Until then it keeps none.
/// It changes no result.
pub fn remember_documents(bytes: usize) {
    memo().limit = bytes;
}

pub(super) fn recall(encoder: &Arc<str>, pieces: &[u32]) -> Option<Arc<Encoded>> {
    memo()
        .documents
        .get(&(encoder.clone(), pieces.to_vec()))
        .cloned()
}

/// The first documents stay: when epochs cycle through more than fit, replacing would miss always.
pub(super) fn offer(encoder: &Arc<str>, pieces: &[u32], encoded: &Arc<Encoded>) {
    let mut memo = memo();
    if memo.bytes + encoded.bytes() <= memo.limit {
        memo.bytes += encoded.bytes();
        memo.documents
            .insert((encoder.clone(), pieces.to_vec()), encoded.clone());
    }
}
