//! Paired comparisons of two systems over the same topics.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// Differences are rounded to this, so that 0.3 − 0.2 and 0.2 − 0.1 count as equal.
const RESOLUTION: f64 = 1e-12;
/// Up to this many differences, Wilcoxon's test uses the exact distribution.
const EXACT_WILCOXON: usize = 50;
/// The randomisation test tries 2 to the power of this many sign patterns: all, or a sample.
const PATTERN_BITS: usize = 17;

/// A two-sided test of whether paired differences centre on 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    /// Student's paired t-test.
    #[default]
    T,
    /// Wilcoxon's signed-rank test, which leaves out the tied topics.
    Wilcoxon,
    /// Fisher's randomisation test of the mean, with a fixed seed.
    Randomisation,
}

impl FromStr for Test {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "t" | "t-test" => Ok(Self::T),
            "wilcoxon" => Ok(Self::Wilcoxon),
            "randomisation" | "randomization" => Ok(Self::Randomisation),
            _ => bail!("expected t, wilcoxon or randomisation"),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::T => "paired t-test",
            Self::Wilcoxon => "Wilcoxon signed-rank test",
            Self::Randomisation => "paired randomisation test",
        })
    }
}

/// How a system differs from a baseline. One topic alone gives no interval and no p-value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The mean of the system's scores less the baseline's.
    pub difference: f64,
    /// Student's 95% interval for that difference.
    pub interval: Option<[f64; 2]>,
    /// The test's p-value.
    pub p: Option<f64>,
    /// The same, after Holm's correction for the other systems compared with this baseline.
    pub p_holm: Option<f64>,
    /// Topics on which the system is better.
    pub wins: usize,
    /// Topics on which the two are equal.
    pub ties: usize,
    /// Topics on which the system is worse.
    pub losses: usize,
}

impl Comparison {
    /// Compares two systems' scores, topic by topic.
    pub fn new(baseline: &[f64], system: &[f64], test: Test) -> Self {
        let differences = differences(baseline, system);
        let changed: Vec<f64> = differences
            .iter()
            .copied()
            .filter(|&change| change != 0.0)
            .collect();
        let wins = changed.iter().filter(|&&change| change > 0.0).count();
        let difference = mean(&differences);
        let freedom = differences.len() as f64 - 1.0;
        let student = StudentsT::new(0.0, 1.0, freedom).ok();
        let squares: f64 = differences
            .iter()
            .map(|change| (change - difference).powi(2))
            .sum();
        let standard_error = (squares / freedom / differences.len() as f64).sqrt();
        let p = student.map(|student| match test {
            _ if changed.is_empty() => 1.0,
            Test::T => 2.0 * student.sf((difference / standard_error).abs()),
            Test::Wilcoxon => wilcoxon(&changed),
            Test::Randomisation => randomisation(&changed),
        });
        let reach = student.map(|student| student.inverse_cdf(0.975) * standard_error);
        Self {
            difference,
            interval: reach.map(|reach| [difference - reach, difference + reach]),
            p,
            p_holm: p,
            wins,
            ties: differences.len() - changed.len(),
            losses: changed.len() - wins,
        }
    }

    /// Whether the corrected p-value is under 0.05.
    pub fn is_significant(&self) -> bool {
        self.p_holm.is_some_and(|p| p < 0.05)
    }

    /// The difference, interval, corrected p-value, and wins, ties and losses, as cells of a
    /// table. `format` writes a difference.
    pub fn cells(&self, format: impl Fn(f64) -> String) -> [String; 4] {
        let interval = |[low, high]: [f64; 2]| format!("[{}, {}]", format(low), format(high));
        let p = |p: f64| {
            if p < 1e-4 {
                "<0.0001".to_owned()
            } else {
                format!("{p:.4}")
            }
        };
        [
            format(self.difference),
            self.interval.map_or("n/a".to_owned(), interval),
            self.p_holm.map_or("n/a".to_owned(), p),
            format!("{}/{}/{}", self.wins, self.ties, self.losses),
        ]
    }

    /// The headings of [`cells`](Self::cells).
    pub const HEADINGS: [&str; 4] = ["Difference", "95% interval", "p", "Wins/ties/losses"];
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub(crate) fn differences(baseline: &[f64], system: &[f64]) -> Vec<f64> {
    let pairs = system.iter().zip(baseline);
    pairs
        .map(|(new, old)| ((new - old) / RESOLUTION).round() * RESOLUTION + 0.0)
        .collect()
}

/// Holm's step-down correction over one family of comparisons.
pub(crate) fn correct(mut family: Vec<&mut Comparison>) {
    family.sort_by(|one, other| one.p.unwrap_or(1.0).total_cmp(&other.p.unwrap_or(1.0)));
    let mut highest = 0.0_f64;
    for (remaining, comparison) in (1..=family.len()).rev().zip(family) {
        comparison.p_holm = comparison.p.map(|p| {
            highest = highest.max(p * remaining as f64).min(1.0);
            highest
        });
    }
}

fn wilcoxon(changes: &[f64]) -> f64 {
    let mut changes = changes.to_vec();
    changes.sort_by(|one, other| one.abs().total_cmp(&other.abs()));
    // Equal changes share their mean rank, which is doubled to keep it whole.
    let mut ranks: Vec<usize> = Vec::new();
    for equal in changes.chunk_by(|one, other| one.abs() == other.abs()) {
        ranks.extend(std::iter::repeat_n(
            2 * ranks.len() + equal.len() + 1,
            equal.len(),
        ));
    }
    let total: usize = ranks.iter().sum();
    let positive: usize = ranks
        .iter()
        .zip(&changes)
        .filter(|(_, change)| **change > 0.0)
        .map(|(rank, _)| rank)
        .sum();
    let smaller = positive.min(total - positive);
    let tail = if ranks.len() <= EXACT_WILCOXON {
        let mut chance_of_sum = vec![0.0; smaller + 1];
        chance_of_sum[0] = 1.0;
        for &rank in &ranks {
            for sum in (0..=smaller).rev() {
                let with_rank = sum
                    .checked_sub(rank)
                    .map_or(0.0, |rest| chance_of_sum[rest]);
                chance_of_sum[sum] = (chance_of_sum[sum] + with_rank) / 2.0;
            }
        }
        chance_of_sum.iter().sum()
    } else {
        let variance = ranks.iter().map(|&rank| (rank as f64).powi(2)).sum::<f64>() / 4.0;
        Normal::standard().cdf((smaller as f64 - total as f64 / 2.0) / variance.sqrt())
    };
    (2.0 * tail).min(1.0)
}

fn randomisation(changes: &[f64]) -> f64 {
    let observed = changes.iter().sum::<f64>().abs() - RESOLUTION * changes.len() as f64;
    let signed_sum = |changes: &[f64], signs: u64| -> f64 {
        let signed = changes.iter().enumerate();
        signed
            .map(|(bit, change)| change * (1.0 - 2.0 * (signs >> bit & 1) as f64))
            .sum()
    };
    let patterns = 1 << changes.len().min(PATTERN_BITS);
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let as_extreme = (0..patterns).filter(|&pattern| {
        // Pattern 0 is the observed one, which a sample must include too.
        let sum: f64 = if changes.len() <= PATTERN_BITS || pattern == 0 {
            changes
                .chunks(64)
                .map(|chunk| signed_sum(chunk, pattern))
                .sum()
        } else {
            changes
                .chunks(64)
                .map(|chunk| signed_sum(chunk, random.random()))
                .sum()
        };
        sum.abs() >= observed
    });
    as_extreme.count() as f64 / patterns as f64
}
