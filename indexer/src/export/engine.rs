//! The bulk format of OpenSearch and Elasticsearch, with the mapping and the query that go with it.
//!
//! The engine's own BM25 scores the text. What expansion adds stands in a second field, as analysed
//! terms, and a term's frequency there encodes its score. Neither engine's feature fields would do:
//! OpenSearch cannot analyse a query for them. Nor do the two share a filter that sets frequencies.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::parts::PartKind;
use super::{ExportFormat, appended_phrases};
use crate::{Document, IndexInfo, Stemmer, TermScore};

pub const MAPPING: &str = "mapping.json";
pub const TEMPLATE: &str = "template.json";
/// Under the 10 MB to which small hosted clusters limit a request.
pub const PARTS: PartKind = PartKind {
    prefix: "bulk-",
    suffix: ".ndjson",
    most_bytes: 8 << 20,
};

/// A term that is repeated n times scores n² times this, so that large scores need few repeats.
const SCORE_STEP: f64 = 0.02;
/// Expansion also lowers terms, and Lucene has no negative scores. So this share of each term's
/// BM25 score moves to the second field, where it can be taken from.
const MOVED_SHARE: f32 = 0.25;
const MAX_ID_BYTES: usize = 512;
/// At three clauses a term, that stays within the engines' limit of 1,024.
const MAX_QUERY_TERMS: usize = 340;
/// Stands between the terms of a pair. The tokenizer leaves it in no term.
const PAIR_JOINER: &str = "+";

pub fn mapping(info: &IndexInfo, format: ExportFormat) -> Result<Value> {
    let stemmer = info.analyzer.stemmer;
    let mut filters = vec!["kpindex_possessive", "lowercase"];
    if matches!(stemmer, Stemmer::Porter | Stemmer::English) {
        filters.push("stop");
    }
    filters.push("kpindex_stemmer");
    let query_filters = [&filters[..], &["kpindex_limit"]].concat();
    // Our pairs reach across stop words, and a shingle has an empty place for each. So shingles of
    // up to five places are made, and those with a term at each end and none between are kept.
    let pair_steps = ["kpindex_shingles", "kpindex_pair", "kpindex_is_pair"];
    let pair_filters = [&query_filters[..], &pair_steps].concat();
    let stemmer = match stemmer {
        Stemmer::Porter => json!({"type": "porter_stem"}),
        language => json!({"type": "snowball", "language": format!("{language:?}")}),
    };
    // The variant with the factor k1 + 1, the only one that older engines have. They do not know
    // OpenSearch 3's name for it, and so refuse a mapping under which they would rank wrongly.
    let bm25 = match format {
        ExportFormat::OpenSearch => "LegacyBM25",
        _ => "BM25",
    };
    let script = format!("return query.boost * {SCORE_STEP} * doc.freq * doc.freq;");
    let part_of_contents = json!({"type": "text", "index": false, "copy_to": "contents"});
    Ok(json!({
        "settings": {
            "similarity": {
                "kpindex_bm25": {"type": bm25, "k1": short(info.ranking.k1)?, "b": short(info.ranking.b)?},
                "kpindex_expansion": {"type": "scripted", "script": {"source": script}},
            },
            "analysis": {
                "filter": {
                    "kpindex_possessive": {"type": "stemmer", "language": "possessive_english"},
                    "kpindex_stemmer": stemmer,
                    "kpindex_limit": {"type": "limit", "max_token_count": MAX_QUERY_TERMS},
                    "kpindex_shingles": {
                        "type": "shingle", "max_shingle_size": 5, "output_unigrams": false, "filler_token": "",
                    },
                    "kpindex_pair": {
                        "type": "pattern_replace",
                        "pattern": r"^(\S+) +(\S+)$|^.+$", "replacement": format!("$1{PAIR_JOINER}$2"),
                    },
                    "kpindex_is_pair": {"type": "length", "min": PAIR_JOINER.len() + 1},
                },
                "analyzer": {
                    "kpindex": {"tokenizer": "standard", "filter": filters},
                    "kpindex_query": {"tokenizer": "standard", "filter": query_filters},
                    "kpindex_pairs": {"tokenizer": "standard", "filter": pair_filters},
                },
            },
        },
        "mappings": {
            "dynamic": false,
            "properties": {
                "title": part_of_contents,
                "text": part_of_contents,
                "appended": part_of_contents,
                "contents": {
                    "type": "text", "similarity": "kpindex_bm25",
                    "analyzer": "kpindex", "search_analyzer": "kpindex_query",
                },
                "expansion": {
                    "type": "text", "similarity": "kpindex_expansion", "index_options": "freqs",
                    "analyzer": "whitespace", "search_analyzer": "kpindex_query",
                },
                "present": {"type": "keyword", "ignore_above": 256},
                "absent": {"type": "keyword", "ignore_above": 256},
                // Untidy values, such as a year that is sometimes text, must not stop the load.
                "fields": {"type": "object", "enabled": false},
            },
        },
    }))
}

/// Without the digits that widening to 64 bits would add.
fn short(number: f32) -> Result<f64> {
    Ok(number.to_string().parse()?)
}

/// A `match` query has no syntax, and the engine escapes what it puts between the quotes.
pub fn template(info: &IndexInfo) -> Value {
    let text_boost = format!("{:.3}", 1.0 - moved_share(info));
    let boost = format!("{:.3}", info.ranking.k1 + 1.0);
    json!({"script": {"lang": "mustache", "source": {
        "from": "{{from}}{{^from}}0{{/from}}",
        "size": "{{size}}{{^size}}10{{/size}}",
        "_source": {"excludes": ["appended", "expansion"]},
        "query": {"bool": {"should": [
            {"match": {"contents": {"query": "{{query}}", "boost": text_boost}}},
            {"match": {"expansion": {"query": "{{query}}", "boost": boost}}},
            {"match": {"expansion": {"query": "{{query}}", "boost": boost, "analyzer": "kpindex_pairs"}}},
        ]}},
    }}})
}

pub fn bulk_lines(document: &Document, scores: &[TermScore], info: &IndexInfo) -> Result<String> {
    ensure!(
        document.id.len() <= MAX_ID_BYTES,
        "its id is longer than {MAX_ID_BYTES} bytes, which the engine would refuse"
    );
    // Repeating the title weighs it just as we do, in the frequencies and in the length.
    let title_repeats = (info.ranking.title_weight.round() as usize).saturating_sub(1);
    let mut appended = vec![document.title.as_str(); title_repeats];
    appended.extend(appended_phrases(document, info)?);
    let mut expansion = String::new();
    for score in scores {
        let token = score.term.replace(' ', PAIR_JOINER) + " ";
        expansion.extend(std::iter::repeat_n(
            token.as_str(),
            repeats(score.expansion + moved_share(info) * score.text),
        ));
    }
    let [present, absent] = [&document.present, &document.absent]
        .map(|phrases| Value::from_iter(phrases.iter().map(|phrase| phrase.phrase.as_str())));
    let source = json!({
        "title": document.title, "text": document.text, "fields": document.fields,
        "present": present, "absent": absent,
        "appended": appended, "expansion": expansion.trim_end(),
    });
    Ok(format!(
        "{}\n{source}\n",
        json!({"index": {"_id": document.id}})
    ))
}

fn moved_share(info: &IndexInfo) -> f32 {
    match info.has_weighted_terms() && info.ranking.expansion_weight > 0.0 {
        true => MOVED_SHARE,
        false => 0.0,
    }
}

fn repeats(score: f32) -> usize {
    (f64::from(score.max(0.0)) / SCORE_STEP).sqrt().round() as usize
}
