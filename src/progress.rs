//! Progress on standard error: a bar in a terminal, and a line now and then in a log.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use kpindex_indexer::Corpus;

use crate::output::note;

const BAR_STEPS: u64 = 1000;
const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// The share of the work that is done, given how many items are.
type Gauge = Box<dyn Fn(u64) -> f64 + Send + Sync>;

/// Counts the items of a long job. The bar disappears when this is dropped.
pub struct Progress {
    activity: &'static str,
    items: &'static str,
    gauge: Option<Gauge>,
    done: u64,
    /// Items that an earlier run did, which say nothing of the rate.
    skipped: u64,
    started: Instant,
    shown: Instant,
    bar: ProgressBar,
}

impl Progress {
    /// For `total` items, such as `Progress::counting("searching", "topics", 300)`.
    pub fn counting(activity: &'static str, items: &'static str, total: usize) -> Self {
        Self::new(
            activity,
            items,
            Some(Box::new(move |done| done as f64 / total as f64)),
        )
    }

    /// For the documents of a corpus, whose number is not known but whose size usually is.
    pub fn reading(activity: &'static str, corpus: &Corpus) -> Self {
        let gauge = corpus
            .share_read()
            .map(|share| Box::new(move |_| share()) as Gauge);
        Self::new(activity, "documents", gauge)
    }

    fn new(activity: &'static str, items: &'static str, gauge: Option<Gauge>) -> Self {
        let template = if gauge.is_some() {
            "{bar:24} {wide_msg}"
        } else {
            "{spinner} {wide_msg}"
        };
        let style = ProgressStyle::with_template(template).expect("a valid template");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style);
        let started = Instant::now();
        Self {
            activity,
            items,
            gauge,
            done: 0,
            skipped: 0,
            started,
            shown: started,
            bar,
        }
    }

    /// Records that an earlier run did `items`.
    pub fn skip(&mut self, items: usize) {
        self.done += items as u64;
        self.skipped += items as u64;
    }

    /// Prints a line above the bar.
    pub fn note(&self, line: &str) {
        self.bar.suspend(|| note(line));
    }

    /// Records that `items` more are done.
    pub fn advance(&mut self, items: usize) {
        self.done += items as u64;
        if self.shown.elapsed()
            < if self.bar.is_hidden() {
                LOG_INTERVAL
            } else {
                BAR_INTERVAL
            }
        {
            return;
        }
        self.shown = Instant::now();
        let mut status = format!(
            "{}: {} {}, {}",
            self.activity,
            HumanCount(self.done),
            self.items,
            self.rate()
        );
        let share = self.gauge.as_ref().map_or(0.0, |gauge| gauge(self.done));
        if share > 0.0 && share < 1.0 {
            let items_left = self.done as f64 * (1.0 - share) / share;
            let left = HumanDuration(Duration::from_secs(
                (items_left / self.items_a_second()) as u64,
            ));
            status += &format!(", {:.0}%, {left} left", (100.0 * share).floor());
        }
        if self.bar.is_hidden() {
            note(status);
        } else {
            self.bar.set_message(status);
            self.bar.set_position((share * BAR_STEPS as f64) as u64);
        }
    }

    /// Clears the bar and returns the seconds since the start.
    pub fn finish(&self) -> f64 {
        self.bar.finish_and_clear();
        self.started.elapsed().as_secs_f64()
    }

    fn items_a_second(&self) -> f64 {
        (self.done - self.skipped) as f64 / self.started.elapsed().as_secs_f64()
    }

    /// Items a second so far, such as "1,250/s".
    pub fn rate(&self) -> String {
        match self.items_a_second() {
            rate if rate < 100.0 => format!("{rate:.1}/s"),
            rate => format!("{}/s", HumanCount(rate as u64)),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
