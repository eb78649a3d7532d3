//! Chooses BM25's parameters on judged topics, and estimates honestly what that gains.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, ensure};
use kpindex_indexer::{Index, IndexInfo, Ranking, Searcher};

use crate::evaluation::{check_overlap, score_topics};
use crate::significance::mean;
use crate::{Comparison, Metric, Qrels, Retrieval, Run, Test, Topic};

const K1: [f32; 7] = [0.6, 0.9, 1.2, 1.6, 2.0, 3.0, 4.0];
const B: [f32; 5] = [0.2, 0.4, 0.6, 0.75, 0.9];
const TITLE_WEIGHTS: [f32; 4] = [1.0, 2.0, 3.0, 5.0];
const EXPANSION_WEIGHTS: [f32; 5] = [0.0, 0.3, 0.6, 1.0, 2.0];

/// The outcome of tuning.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// How many topics took part.
    pub topics: usize,
    /// The mean score under the first candidate.
    pub before: f64,
    /// The best candidate on all topics.
    pub best: Ranking,
    /// Its mean score, which flatters it, since these topics chose it.
    pub fitted: f64,
    /// The mean score when each fold is ranked by the candidate that the other folds chose.
    pub cross_validated: f64,
    /// Those held-out scores against the first candidate's.
    pub gain: Comparison,
}

/// The index's own ranking, then a grid around the usual values.
pub fn candidate_rankings(info: &IndexInfo) -> Vec<Ranking> {
    let expansion_weights: &[f32] = if info.has_weighted_terms() {
        &EXPANSION_WEIGHTS
    } else {
        &[info.ranking.expansion_weight]
    };
    let mut candidates = vec![info.ranking];
    for k1 in K1 {
        for b in B {
            for title_weight in TITLE_WEIGHTS {
                let rankings = expansion_weights.iter().map(|&expansion_weight| Ranking {
                    k1,
                    b,
                    title_weight,
                    expansion_weight,
                });
                candidates.extend(rankings.filter(|ranking| *ranking != info.ranking));
            }
        }
    }
    candidates
}

/// Tries every candidate on the judged `topics`. Among equals the earliest wins.
pub fn tune(
    index: &Index,
    topics: &[Topic],
    qrels: &Qrels,
    metric: Metric,
    folds: usize,
    candidates: impl IntoIterator<Item = Ranking>,
) -> Result<Tuning> {
    let topics = qrels.judged(topics)?;
    let mut qrels = qrels.clone();
    let asked: HashSet<&String> = topics.iter().map(|topic| &topic.id).collect();
    qrels.topics.retain(|id, _| asked.contains(id));
    let count = topics.len();
    ensure!(
        (2..=count).contains(&folds),
        "cross-validation needs from 2 folds to one for each judged topic, but has {folds} folds and {count} topics"
    );
    let retrieval = Retrieval {
        hits: metric.cutoff().unwrap_or(Retrieval::RUN_DEPTH),
        rm3: None,
    };
    let mut tried: Vec<(Ranking, Vec<f64>)> = Vec::new();
    for ranking in candidates {
        let answers = retrieval.answer_all(&Searcher::new(index, ranking)?, &topics)?;
        let run = Run::from_answers("the index", index, &topics, &answers);
        if tried.is_empty() {
            check_overlap(&qrels, &run)?;
        }
        tried.push((ranking, score_topics(&qrels, &run, metric)));
    }
    ensure!(!tried.is_empty(), "there is no ranking to try");
    // Folds are runs of consecutive ids, because related topics tend to have neighbouring ids.
    let held_out: Vec<f64> = (0..folds)
        .map(|fold| fold * count / folds..(fold + 1) * count / folds)
        .flat_map(|fold| best_without(&tried, fold.clone()).1[fold].to_vec())
        .collect();
    let (best, fitted) = best_without(&tried, 0..0);
    Ok(Tuning {
        topics: count,
        before: mean(&tried[0].1),
        best: *best,
        fitted: mean(fitted),
        cross_validated: mean(&held_out),
        gain: Comparison::new(&tried[0].1, &held_out, Test::T),
    })
}

fn best_without(tried: &[(Ranking, Vec<f64>)], fold: Range<usize>) -> &(Ranking, Vec<f64>) {
    let total = |scores: &[f64]| {
        scores[..fold.start]
            .iter()
            .chain(&scores[fold.end..])
            .sum::<f64>()
    };
    let is_better = |new: &[f64], old: &[f64]| total(new) > total(old) + 1e-9;
    tried.iter().fold(&tried[0], |best, next| {
        if is_better(&next.1, &best.1) {
            next
        } else {
            best
        }
    })
}
