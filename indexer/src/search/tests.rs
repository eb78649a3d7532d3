//! Holds the fast search to a plain one that scores every document from its words.

use std::collections::HashMap;
use std::ops::Bound;

use rand::prelude::*;
use tantivy::Term;
use tantivy::collector::{Count, TopDocs};
use tantivy::fieldnorm::FieldNormReader;
use tantivy::query::{BooleanQuery, ConstScoreQuery, RangeQuery, TermQuery};
use tantivy::schema::IndexRecordOption;

use super::estimates::WINDOW;
use crate::weigh::PHRASE_WEIGHTS;
use crate::{
    BuildOptions, Document, Index, Preset, Query, Ranking, ScoredPhrase, Searcher, TermScore, build,
};

const VOCABULARY: f64 = 4000.0;

/// Low numbers are far more common than high ones, as with real words.
fn words(random: &mut StdRng, most: usize) -> String {
    let count = random.random_range(0..=most);
    let words: Vec<String> = (0..count)
        .map(|_| format!("w{}", VOCABULARY.powf(random.random()) as u32))
        .collect();
    words.join(" ")
}

fn corpus(random: &mut StdRng, documents: usize) -> Vec<Document> {
    let document = |number| Document {
        // Not in the order of the documents.
        id: format!("{}-{number}", random.random::<u8>()),
        title: words(random, 3),
        text: words(random, if number % 10 == 0 { 120 } else { 8 }),
        absent: (0..2)
            .map(|_| ScoredPhrase {
                phrase: words(random, 2),
                score: random.random(),
            })
            .collect(),
        ..Document::default()
    };
    (0..documents).map(document).collect()
}

/// BM25 from the words of each document, with no index and no estimates.
struct Exhaustive<'a> {
    documents: &'a [Document],
    with_terms: f64,
    /// The document, and the word's frequency over the length norm there.
    own: HashMap<&'a str, Vec<(usize, f32)>>,
    /// The document, and the share of its weight that the word earns there.
    added: HashMap<&'a str, Vec<(usize, f32)>>,
}

impl<'a> Exhaustive<'a> {
    fn new(documents: &'a [Document], ranking: Ranking) -> Self {
        let count = |text: &str| text.split_whitespace().count() as f32;
        let length = |document: &Document| {
            ranking.title_weight * count(&document.title) + count(&document.text)
        };
        let with_terms = documents
            .iter()
            .filter(|document| length(document) > 0.0)
            .count() as f64;
        let average = (documents
            .iter()
            .map(|document| f64::from(length(document)))
            .sum::<f64>()
            / with_terms) as f32;
        let (mut own, mut added) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (number, document) in documents.iter().enumerate() {
            let stored = FieldNormReader::id_to_fieldnorm(FieldNormReader::fieldnorm_to_id(
                length(document).round() as u32,
            ));
            let inverse_norm =
                1.0 / (ranking.k1 * ((1.0 - ranking.b) + ranking.b * stored as f32 / average));
            let mut frequencies: HashMap<&str, f32> = HashMap::new();
            for (text, weight) in [
                (&document.title, ranking.title_weight),
                (&document.text, 1.0),
            ] {
                text.split_whitespace()
                    .for_each(|word| *frequencies.entry(word).or_default() += weight);
            }
            let mut best_scores: HashMap<&str, f32> = HashMap::new();
            for phrase in document
                .absent
                .iter()
                .filter(|_| ranking.expansion_weight > 0.0)
            {
                for word in phrase.phrase.split_whitespace() {
                    let factor = if frequencies.contains_key(word) {
                        PHRASE_WEIGHTS[1]
                    } else {
                        PHRASE_WEIGHTS[0]
                    };
                    let levels = (factor * phrase.score * 64.0).round();
                    if levels == 0.0 && frequencies.contains_key(word) {
                        continue;
                    }
                    let best = best_scores.entry(word).or_default();
                    *best = best.max(levels.max(1.0) / 64.0);
                }
            }
            for (word, frequency) in frequencies {
                own.entry(word)
                    .or_default()
                    .push((number, frequency * inverse_norm));
            }
            for (word, score) in best_scores {
                added
                    .entry(word)
                    .or_default()
                    .push((number, ranking.expansion_weight * score));
            }
        }
        Self {
            documents,
            with_terms,
            own,
            added,
        }
    }

    fn search(&self, query: &Query) -> Vec<(&'a str, f32)> {
        let mut sums: Vec<Option<f64>> = vec![None; self.documents.len()];
        for (term, boost) in query.terms() {
            let [own, added] = [&self.own, &self.added]
                .map(|lists| lists.get(term.as_str()).map_or(&[][..], Vec::as_slice));
            let frequency = own.len() as f64;
            let weight =
                boost * (1.0 + (self.with_terms - frequency + 0.5) / (frequency + 0.5)).ln() as f32;
            let mut divisors: HashMap<usize, f32> = own
                .iter()
                .map(|&(number, frequency)| (number, 1.0 + frequency))
                .collect();
            for &(number, share) in added {
                let share = divisors
                    .get(&number)
                    .map_or(0.0, |divisor| 1.0 - 1.0 / divisor)
                    + share;
                divisors.insert(number, 1.0 / (1.0 - share.max(1.0 / 1024.0)));
            }
            for (number, divisor) in divisors {
                *sums[number].get_or_insert(0.0) += f64::from(weight - weight / divisor);
            }
        }
        let scored = self.documents.iter().zip(sums);
        let mut ranked: Vec<_> = scored
            .filter_map(|(document, sum)| Some((document.id.as_str(), sum? as f32)))
            .collect();
        ranked.sort_unstable_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(other.0)));
        ranked
    }
}

#[test]
fn the_fast_search_equals_the_exhaustive_one() {
    let mut random = StdRng::seed_from_u64(3);
    let documents = corpus(&mut random, 2 * WINDOW + 777);
    let folder = tempfile::tempdir().unwrap();
    let several_segments = BuildOptions {
        memory: 4 << 20,
        ..BuildOptions::default()
    };
    build(
        folder.path(),
        documents.iter().cloned().map(Ok),
        &several_segments,
    )
    .unwrap();
    let index = Index::open(folder.path()).unwrap();
    for ranking in [
        Preset::Paper.ranking(),
        Preset::Default.ranking(),
        Ranking {
            k1: 0.0,
            b: 1.0,
            title_weight: 2.0,
            expansion_weight: 2.0,
        },
        Ranking {
            k1: 100.0,
            b: 1.0,
            title_weight: 0.5,
            expansion_weight: 0.01,
        },
    ] {
        let (searcher, exhaustive) = (
            Searcher::new(&index, ranking).unwrap(),
            Exhaustive::new(&documents, ranking),
        );
        let every_word: String = (0..3000).map(|number| format!("w{number} ")).collect();
        let texts: Vec<String> = (0..90)
            .map(|number| words(&mut random, [2, 6, 80][number % 3]))
            .collect();
        for (number, text) in texts.iter().chain([&every_word]).enumerate() {
            let mut query = searcher.query(text);
            if number % 2 == 1 {
                // As after feedback, but far more uneven.
                query
                    .terms
                    .iter_mut()
                    .for_each(|(_, boost)| *boost *= 1e-5_f32.powf(random.random()));
            }
            let expected = exhaustive.search(&query);
            for hits in [1, 10, 1000] {
                let found = searcher.search(&query, hits).unwrap();
                let found: Vec<_> = found
                    .iter()
                    .map(|hit| (index.id(hit.document), hit.score))
                    .collect();
                assert_eq!(
                    found,
                    expected[..hits.min(expected.len())],
                    "{hits} hits for {text:?} under {ranking}"
                );
            }
        }
    }
}

#[test]
fn tantivy_itself_can_search_the_segments_that_we_write() {
    let documents = corpus(&mut StdRng::seed_from_u64(4), 500);
    let folder = tempfile::tempdir().unwrap();
    build(
        folder.path(),
        documents.iter().cloned().map(Ok),
        &BuildOptions::default(),
    )
    .unwrap();
    let index = tantivy::Index::open_in_dir(folder.path()).unwrap();
    assert!(index.validate_checksum().unwrap().is_empty());
    let term = Term::from_field_text(index.schema().get_field("contents").unwrap(), "w1");
    let query = TermQuery::new(term, IndexRecordOption::WithFreqs);
    let expected = Exhaustive::new(&documents, Preset::Paper.ranking()).own["w1"].len();
    assert_eq!(
        index
            .reader()
            .unwrap()
            .searcher()
            .search(&query, &Count)
            .unwrap(),
        expected
    );
}

/// An index of several segments, with vectors and a field to filter by.
fn expanded_index(folder: &std::path::Path) -> Index {
    let mut random = StdRng::seed_from_u64(6);
    let mut documents = corpus(&mut random, 1500);
    for (number, document) in documents.iter_mut().enumerate() {
        document.fields.insert("year".into(), (number % 10).into());
        document.vector = (0..8).map(|_| random.random()).collect();
        document.present = document.absent.split_off(1);
        document.expanded = true;
    }
    let options = BuildOptions {
        memory: 1 << 20,
        filter_fields: vec!["year".into()],
        ..BuildOptions::default()
    };
    build(folder, documents.into_iter().map(Ok), &options).unwrap();
    Index::open(folder).unwrap()
}

#[test]
fn a_tantivy_query_under_a_filter_scores_as_our_search_does() {
    let folder = tempfile::tempdir().unwrap();
    let index = expanded_index(folder.path());
    let searcher = Searcher::new(&index, index.info().ranking).unwrap();
    let query = searcher.query("w1 w2 w30 w400");
    let mut expected = searcher.search(&query, 1500).unwrap();
    expected.retain(|hit| index.document(hit.document).unwrap().fields["year"] == 7);
    let expected: Vec<f32> = expected.iter().map(|hit| hit.score).collect();

    let open = || {
        tantivy::Index::open_in_dir(folder.path())
            .unwrap()
            .reader()
            .unwrap()
            .searcher()
    };
    let mut year =
        Term::from_field_json_path(open().schema().get_field("filters").unwrap(), "year", false);
    year.append_type_and_fast_value(7_i64);
    let filter = RangeQuery::new(Bound::Included(year.clone()), Bound::Included(year));
    let both = BooleanQuery::intersection(vec![
        Box::new(searcher.tantivy_query(&query).unwrap()),
        Box::new(ConstScoreQuery::new(Box::new(filter), 0.0)),
    ]);
    let found = open()
        .search(&both, &TopDocs::with_limit(1500).order_by_score())
        .unwrap();
    assert!(index.segments().len() > 1 && expected.len() > 20);
    assert_eq!(
        found.iter().map(|&(score, _)| score).collect::<Vec<_>>(),
        expected
    );
    expanded_index(folder.path());
    assert!(open().search(&both, &Count).is_err());
}

#[test]
fn a_documents_term_scores_add_up_to_its_score() {
    let folder = tempfile::tempdir().unwrap();
    let index = expanded_index(folder.path());
    let searcher = Searcher::new(&index, index.info().ranking).unwrap();
    let query = searcher.query("w2 w1 w3 w30 w400");
    let mut sums = Vec::new();
    let add = |_, scores: &[TermScore]| {
        let is_asked = |score: &&TermScore| query.terms.iter().any(|(term, _)| term == score.term);
        let scores = scores.iter().filter(is_asked);
        sums.push(
            scores
                .map(|score| score.text + score.expansion)
                .sum::<f32>(),
        );
        Ok(())
    };
    index.expansion_scores(add).unwrap();
    let hits = searcher.search(&query, 1500).unwrap();
    assert_eq!(hits.len(), sums.iter().filter(|&&sum| sum > 0.0).count());
    assert!(
        hits.iter()
            .all(|hit| (hit.score - sums[hit.document as usize]).abs() < 1e-4)
    );
}
