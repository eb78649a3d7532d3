//! Expands a stream of documents on several threads, in order and in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use kpindex_models::expansion::{Expansion, Generators, Worker};
use kpindex_models::generator::Request;

use crate::Document;

/// Bounds the memory of a chunk of long documents.
const CHUNK_BYTES: usize = 4 << 20;

/// How documents are expanded.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExpandOptions {
    /// Whether documents that are already expanded pass through as they are.
    pub keep_expanded: bool,
    /// Whether keywords come from each document's own `keyphrases`, to measure an upper bound.
    pub gold_keywords: bool,
}

impl ExpandOptions {
    fn applies_to(self, document: &Document) -> bool {
        !(self.keep_expanded && document.expanded)
    }
}

type Stream = Box<dyn Iterator<Item = Result<Document>> + Send>;
type Chunk = Result<Vec<Document>>;

struct Job {
    documents: Vec<Document>,
    done: Sender<Chunk>,
}

/// Stops the workers when dropped, and waits for them: a process that exits while one is inside
/// ONNX Runtime can crash. The reader is not waited for, as it may be blocked on a pipe.
struct Crew {
    running: Option<Sender<()>>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.running.take();
        for worker in self.threads.drain(..) {
            // A worker's panic has reached the caller as an error already.
            let _ = worker.join();
        }
    }
}

/// The stream that [`expand`] returns.
pub struct Expanded {
    documents: Stream,
    cut: Arc<AtomicU64>,
}

impl Expanded {
    /// How many documents so far had text that the model did not read.
    pub fn cut(&self) -> u64 {
        self.cut.load(Ordering::Relaxed)
    }
}

impl Iterator for Expanded {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        self.documents.next()
    }
}

/// Yields `documents` with their keyphrases, in the same order. `load` is called when the first
/// document turns up that needs a model, if one does. An error in the input comes after the
/// documents before it. Dropping the iterator stops the work.
pub fn expand(
    documents: impl Iterator<Item = Result<Document>> + Send + 'static,
    load: impl FnOnce() -> Result<Generators> + Send + 'static,
    options: ExpandOptions,
    threads: usize,
) -> Expanded {
    let cut = Arc::new(AtomicU64::new(0));
    let mut waiting = Some((documents.peekable(), load, cut.clone()));
    let mut running: Stream = Box::new(std::iter::empty());
    let documents = std::iter::from_fn(move || {
        if let Some((documents, ..)) = &mut waiting
            && !documents
                .peek()?
                .as_ref()
                .is_ok_and(|document| options.applies_to(document))
        {
            return documents.next();
        }
        if let Some((documents, load, cut)) = waiting.take() {
            running = match load() {
                Ok(generator) => Box::new(run(documents, generator, options, threads, cut)),
                Err(error) => return Some(Err(error)),
            };
        }
        running.next()
    });
    Expanded {
        documents: Box::new(documents),
        cut,
    }
}

fn run(
    documents: impl Iterator<Item = Result<Document>> + Send + 'static,
    generator: Generators,
    options: ExpandOptions,
    threads: usize,
    cut: Arc<AtomicU64>,
) -> impl Iterator<Item = Result<Document>> + Send {
    let (workers, chunk_size) = (
        generator.device().workers(threads),
        generator.device().chunk_size(),
    );
    let (job_sender, jobs) = bounded(2 * workers);
    // Each chunk has a channel of its own, and those queue up here in the input's order.
    let (turn_sender, turns) = bounded::<Receiver<Chunk>>(4 * workers);
    let generator = Arc::new(generator);
    let (running, stopped) = bounded(0);
    let threads = (0..workers).map(|_| {
        let (jobs, stopped, generator) = (jobs.clone(), stopped.clone(), generator.clone());
        let cut = cut.clone();
        thread::spawn(move || work(&jobs, &stopped, generator, options, &cut))
    });
    let crew = Crew {
        running: Some(running),
        threads: threads.collect(),
    };
    let reader = thread::spawn(move || {
        for chunk in chunks(documents, chunk_size, workers) {
            let (done, turn) = bounded(1);
            if turn_sender.send(turn).is_err() {
                return;
            }
            // Sending fails only if a worker has died, which the closed `turn` reports.
            match chunk {
                Ok(documents) => drop(job_sender.send(Job { documents, done })),
                Err(error) => return drop(done.send(Err(error))),
            }
        }
    });
    let died = || anyhow!("a thread of the generator stopped unexpectedly");
    let chunks = turns
        .into_iter()
        .map(move |turn| turn.recv().unwrap_or_else(|_| Err(died())));
    // Without this, a reader that died would look like the end of the input.
    let ending =
        std::iter::once_with(move || reader.join().map(|()| Vec::new()).map_err(|_| died()));
    chunks.chain(ending).flat_map(move |chunk| {
        let _lives_as_long_as_the_iterator = &crew;
        match chunk {
            Ok(documents) => documents.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    })
}

/// Chunks start small and grow to `full_size`, so that even a few documents use every core.
fn chunks(
    documents: impl Iterator<Item = Result<Document>>,
    full_size: usize,
    workers: usize,
) -> impl Iterator<Item = Chunk> {
    let mut documents = documents.peekable();
    let mut read = 0;
    std::iter::from_fn(move || {
        let first = match documents.next()? {
            Ok(document) => document,
            Err(error) => return Some(Err(error)),
        };
        let size = (read / (2 * workers)).clamp(4, full_size);
        let mut bytes = first.text.len();
        let mut chunk = vec![first];
        while chunk.len() < size
            && bytes < CHUNK_BYTES
            && let Some(Ok(document)) = documents.next_if(Result::is_ok)
        {
            bytes += document.text.len();
            chunk.push(document);
        }
        read += chunk.len();
        Some(Ok(chunk))
    })
}

fn work(
    jobs: &Receiver<Job>,
    stopped: &Receiver<()>,
    generator: Arc<Generators>,
    options: ExpandOptions,
    cut: &AtomicU64,
) {
    // Loaded on first use: a thread may get no job, or only expanded documents.
    let mut worker = std::cell::LazyCell::new(move || generator.worker());
    let next_job = || {
        select_biased! {
            recv(stopped) -> _ => None,
            recv(jobs) -> job => job.ok(),
        }
    };
    while let Some(Job {
        mut documents,
        done,
    }) = next_job()
    {
        let mut pending: Vec<&mut Document> = documents
            .iter_mut()
            .filter(|document| options.applies_to(document))
            .collect();
        let result = match pending.is_empty() {
            true => Ok(()),
            false => match &mut *worker {
                Ok(worker) => add_keyphrases(&mut pending, worker, options, cut),
                Err(error) => Err(anyhow!("{error:#}")),
            },
        };
        if done.send(result.map(|()| documents)).is_err() {
            return;
        }
    }
}

fn add_keyphrases(
    documents: &mut [&mut Document],
    worker: &mut Worker,
    options: ExpandOptions,
    cut: &AtomicU64,
) -> Result<()> {
    let gold = documents.iter().map(|document| {
        options
            .gold_keywords
            .then(|| document.keyphrases())
            .transpose()
    });
    let gold: Vec<Option<Vec<String>>> = gold.collect::<Result<_>>()?;
    let requests: Vec<Request> = (documents.iter().zip(&gold))
        .map(|(document, gold)| Request {
            title: &document.title,
            text: &document.text,
            gold_keyphrases: gold.as_deref(),
        })
        .collect();
    let found = worker.expand(&requests)?;
    for (document, expansion) in documents.iter_mut().zip(found) {
        cut.fetch_add(expansion.is_cut(&document.text).into(), Ordering::Relaxed);
        document.set_expansion(expansion);
    }
    Ok(())
}

impl Document {
    /// Takes what a model made of it.
    pub fn set_expansion(&mut self, expansion: Expansion) {
        let Expansion {
            keyphrases, vector, ..
        } = expansion;
        (self.present, self.absent) = (keyphrases.present, keyphrases.absent);
        let largest = vector
            .iter()
            .fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
        self.vector = vector
            .iter()
            .map(|x| (x / largest * f32::from(i8::MAX)).round() as i8)
            .collect();
        self.expanded = true;
    }
}
