//! What each stage draws, over many seeds.

use kpindex_models::words;

use crate::lessons::{HIDDEN, Lesson, draw};
use crate::recipe::Recipe;
use crate::{LabelledDocument, schedule, spans};

const TEXT: &str = "We describe an inverted index that stores positions, and we measure the query latency \
    of a naïve search engine on real-time logs. The inverted index is rebuilt nightly, while a small cache \
    of frequent queries is kept in memory for the busiest hours of each day.";

fn lessons(settings: &str, epoch: usize) -> Vec<Lesson> {
    let recipe: Recipe = toml::from_str(&format!("training.shuffles = 1\n{settings}")).unwrap();
    let keyphrases = ["inverted index", "query latency", "Databases"]
        .map(str::to_owned)
        .into();
    let document = LabelledDocument {
        title: "Indexes".into(),
        text: TEXT.into(),
        keyphrases,
    };
    draw(
        &vec![document; 400],
        &recipe,
        &mut schedule::rng(&recipe.training, epoch),
    )
}

#[test]
fn adaptation_mixes_exactly_and_its_spans_are_new_each_epoch_and_restore_the_text() {
    let [first, second] = [1, 2].map(|epoch| lessons("stage = 'adaptation'", epoch));
    assert_eq!(first.iter().filter(|lesson| lesson.is_plain).count(), 200);
    let spans =
        |lessons: &[Lesson]| Vec::from_iter(lessons.iter().map(|lesson| lesson.spans.clone()));
    assert_ne!(spans(&first), spans(&second));
    for Lesson {
        document,
        spans,
        is_plain,
    } in first
    {
        assert_eq!(
            (document.keyphrases.len(), spans.is_empty()),
            if is_plain { (3, true) } else { (0, false) }
        );
        let restored = spans
            .iter()
            .fold(document.text, |text, span| text.replacen(HIDDEN, span, 1));
        assert!(
            words::lower_case(&restored).eq(words::lower_case(TEXT)),
            "{restored}"
        );
    }
    let uneven = lessons(
        "stage = 'adaptation'\nadaptation = { random_spans = 2.0, noun_phrases = 1.0 }",
        1,
    );
    let has_labels = |lesson: &&Lesson| lesson.document.keyphrases.contains(&"Databases".into());
    assert_eq!(uneven.iter().filter(has_labels).count(), 100);
    assert_eq!(uneven.iter().filter(|lesson| !lesson.is_plain).count(), 200);
}

#[test]
fn pre_training_counts_its_phrases_in_a_prefix_and_hides_at_the_papers_rates() {
    let drawn = lessons("stage = 'pre-training'", 1);
    for Lesson {
        document, spans, ..
    } in &drawn
    {
        assert_eq!(
            document.title,
            format!("2 present, 1 absent, {} infill. Indexes", spans.len())
        );
        assert_eq!(document.keyphrases[2], "Databases");
        // A phrase is hidden wherever it stands, or nowhere.
        assert_ne!(document.text.matches("inverted index").count(), 1);
    }
    let masked = drawn
        .iter()
        .filter(|lesson| !lesson.document.text.contains("query latency"))
        .count();
    assert!((25..55).contains(&masked), "{masked} of 400");
    let infilled = drawn
        .iter()
        .flat_map(|lesson| &lesson.spans)
        .flat_map(|span| words::spans(span))
        .count();
    let share = infilled as f32 / (400 * words::spans(TEXT).count()) as f32;
    assert!((0.04..0.08).contains(&share), "{share}");
}

#[test]
fn noun_phrases_leave_out_verbs_and_adverbs() {
    let words: Vec<_> = words::spans(TEXT).collect();
    let found: Vec<&str> = spans::noun_phrases(TEXT, &words, 8)
        .into_iter()
        .map(|span| &TEXT[span])
        .collect();
    for phrase in [
        "inverted index",
        "query latency",
        "naïve search engine",
        "real-time logs",
        "small cache",
    ] {
        assert!(found.contains(&phrase), "{phrase} in {found:?}");
    }
    assert!(!found.iter().any(|phrase| {
        ["describe", "measure", "nightly"]
            .iter()
            .any(|word| phrase.contains(word))
    }));
}
