//! trec_eval's measures of one ranking.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::qrels::Grades;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    Recall,
    Precision,
    AveragePrecision,
    Ndcg,
    ReciprocalRank,
}

/// A measure and the rank at which it stops. It parses from and prints as trec_eval's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Metric {
    measure: Measure,
    cutoff: Option<usize>,
}

impl Metric {
    /// The last rank that counts, unless all do.
    pub fn cutoff(self) -> Option<usize> {
        self.cutoff
    }

    /// The value for one topic. A grade of 1 or more is relevant.
    pub(crate) fn score(self, ranking: &[String], grades: &Grades) -> f64 {
        let cutoff = self.cutoff.unwrap_or(usize::MAX);
        let mut ideal: Vec<i64> = grades
            .values()
            .copied()
            .filter(|&grade| grade > 0)
            .collect();
        let relevant = ideal.len() as f64;
        let found: Vec<(usize, i64)> = (1..)
            .zip(ranking.iter().take(cutoff))
            .filter_map(|(rank, id)| Some((rank, *grades.get(id).filter(|&&grade| grade > 0)?)))
            .collect();
        let Some(&(first_rank, _)) = found.first() else {
            return 0.0;
        };
        match self.measure {
            Measure::Recall => found.len() as f64 / relevant,
            Measure::Precision => found.len() as f64 / cutoff as f64,
            Measure::ReciprocalRank => 1.0 / first_rank as f64,
            Measure::AveragePrecision => {
                let precisions = (1..)
                    .zip(&found)
                    .map(|(count, &(rank, _))| f64::from(count) / rank as f64);
                precisions.sum::<f64>() / relevant
            }
            Measure::Ndcg => {
                ideal.sort_unstable_by(|one, other| other.cmp(one));
                discounted_gain(found) / discounted_gain((1..).zip(ideal).take(cutoff))
            }
        }
    }
}

fn discounted_gain(ranked: impl IntoIterator<Item = (usize, i64)>) -> f64 {
    ranked
        .into_iter()
        .map(|(rank, grade)| grade as f64 / (rank as f64 + 1.0).log2())
        .sum()
}

impl FromStr for Metric {
    type Err = anyhow::Error;

    /// Also reads the forms `recall_10` and `recall@10`.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_lowercase();
        let (name, cutoff) = match text.rsplit_once(['.', '_', '@']) {
            Some((name, digits)) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                let cutoff = digits.parse().ok().filter(|&cutoff| cutoff > 0);
                (
                    name,
                    Some(cutoff.context("the cutoff must be a rank from 1")?),
                )
            }
            _ => (text.as_str(), None),
        };
        let measure = match (name, cutoff) {
            ("recall" | "r", Some(_)) => Measure::Recall,
            ("p" | "precision", Some(_)) => Measure::Precision,
            ("map", _) | ("map_cut", Some(_)) => Measure::AveragePrecision,
            ("ndcg", _) | ("ndcg_cut", Some(_)) => Measure::Ndcg,
            ("recip_rank" | "mrr", _) => Measure::ReciprocalRank,
            _ => bail!(
                "expected recall.K, P.K, map, map_cut.K, ndcg, ndcg_cut.K, recip_rank or recip_rank.K, with a rank for K"
            ),
        };
        Ok(Self { measure, cutoff })
    }
}

impl TryFrom<String> for Metric {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match (self.measure, self.cutoff) {
            (Measure::Recall, _) => "recall",
            (Measure::Precision, _) => "P",
            (Measure::AveragePrecision, None) => "map",
            (Measure::AveragePrecision, Some(_)) => "map_cut",
            (Measure::Ndcg, None) => "ndcg",
            (Measure::Ndcg, Some(_)) => "ndcg_cut",
            (Measure::ReciprocalRank, _) => "recip_rank",
        })?;
        self.cutoff
            .map_or(Ok(()), |cutoff| write!(formatter, ".{cutoff}"))
    }
}
