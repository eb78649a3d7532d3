//! Adds generated keyphrases to a Tantivy index of your own design.
//!
//! `cargo run --release -p kpindex-indexer --example own_index -- sample/corpus.jsonl "recommender systems"`

use anyhow::{Result, bail};
use kpindex_indexer::tantivy::collector::TopDocs;
use kpindex_indexer::tantivy::query::QueryParser;
use kpindex_indexer::tantivy::schema::{STORED, Schema, TEXT, Value};
use kpindex_indexer::tantivy::{Index, TantivyDocument, doc};
use kpindex_indexer::{Corpus, expand_by_default};

fn main() -> Result<()> {
    // SAFETY: no other thread has started.
    unsafe { kpindex_indexer::disable_telemetry() };
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [corpus, query] = &arguments[..] else {
        bail!("usage: own_index CORPUS QUERY");
    };

    let mut schema = Schema::builder();
    let title = schema.add_text_field("title", TEXT | STORED);
    let text = schema.add_text_field("text", TEXT);
    let keyphrases = schema.add_text_field("keyphrases", TEXT);
    let index = Index::create_in_ram(schema.build());
    let mut writer = index.writer(50_000_000)?;
    for document in expand_by_default(Corpus::open(&[corpus])?) {
        let document = document?;
        let mut record = doc!(title => document.title, text => document.text);
        for scored in document.absent.iter().filter(|scored| scored.score >= 0.05) {
            record.add_text(keyphrases, &scored.phrase);
        }
        writer.add_document(record)?;
    }
    writer.commit()?;

    let mut parser = QueryParser::for_index(&index, vec![title, text, keyphrases]);
    parser.set_field_boost(keyphrases, 0.3);
    let (query, _) = parser.parse_query_lenient(query);
    let searcher = index.reader()?.searcher();
    for (score, address) in searcher.search(&query, &TopDocs::with_limit(5).order_by_score())? {
        let record: TantivyDocument = searcher.doc(address)?;
        let title = record.get_first(title).and_then(|value| value.as_str());
        println!("{score:.3} {}", title.unwrap_or_default());
    }
    Ok(())
}
