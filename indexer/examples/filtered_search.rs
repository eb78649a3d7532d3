//! Searches a kpindex index from a Tantivy program, with our ranking and a filter of Tantivy's.
//!
//! `cargo run --release -p kpindex-indexer --example filtered_search`

use std::ops::Bound;

use anyhow::Result;
use kpindex_indexer::tantivy::collector::TopDocs;
use kpindex_indexer::tantivy::query::{BooleanQuery, ConstScoreQuery, RangeQuery};
use kpindex_indexer::tantivy::schema::Value;
use kpindex_indexer::tantivy::{self, TantivyDocument, Term};
use kpindex_indexer::{BuildOptions, Document, Index, Searcher, build, expand_by_default};

const RECORDS: [&str; 3] = [
    r#"{"id": "a", "year": 2009, "title": "Suggesting films from what similar viewers rated"}"#,
    r#"{"id": "b", "year": 2021, "title": "Suggesting songs from the ratings of similar users"}"#,
    r#"{"id": "c", "year": 2022, "title": "Compressing the posting lists of an inverted file"}"#,
];

fn main() -> Result<()> {
    // SAFETY: no other thread has started.
    unsafe { kpindex_indexer::disable_telemetry() };
    // As `kpindex build --filter-field year` does.
    let folder = tempfile::tempdir()?;
    let options = BuildOptions {
        filter_fields: vec!["year".into()],
        ..BuildOptions::default()
    };
    let documents = RECORDS.into_iter().map(Document::from_json);
    build(folder.path(), expand_by_default(documents), &options)?;

    let ours = Index::open(folder.path())?;
    let ranker = Searcher::new(&ours, ours.info().ranking)?;
    let ranked = ranker.tantivy_query(&ranker.query("collaborative filtering"))?;

    let index = tantivy::Index::open_in_dir(folder.path())?;
    let mut year = Term::from_field_json_path(index.schema().get_field("filters")?, "year", false);
    year.append_type_and_fast_value(2020_i64);
    let recent = RangeQuery::new(Bound::Included(year), Bound::Unbounded);
    let query = BooleanQuery::intersection(vec![
        Box::new(ranked),
        Box::new(ConstScoreQuery::new(Box::new(recent), 0.0)),
    ]);
    let (searcher, title) = (
        index.reader()?.searcher(),
        index.schema().get_field("title")?,
    );
    for (score, address) in searcher.search(&query, &TopDocs::with_limit(5).order_by_score())? {
        let record: TantivyDocument = searcher.doc(address)?;
        let title = record.get_first(title).and_then(|value| value.as_str());
        println!("{score:.3} {}", title.unwrap_or_default());
    }
    Ok(())
}
