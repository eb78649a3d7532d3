//! What each stage makes of its documents in one epoch, after Meng et al. (2023).

use std::ops::Range;

use kpindex_models::words::{self, StemmedText};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::recipe::{Recipe, Stage};
use crate::{LabelledDocument, spans};

/// What stands for hidden words. One2Seq reads it as the backbone's mask.
pub(crate) const HIDDEN: &str = "|";
/// The most categories and related articles in a target. An article has many, and few of them fit
/// any one passage.
const MAX_ABSENT: usize = 2;

/// A source and its target.
pub(crate) struct Lesson {
    pub document: LabelledDocument,
    /// Random spans that are hidden in the text, in order. They follow the keyphrases.
    pub spans: Vec<String>,
    /// Whether the source is the document as it is, and so may come again.
    pub is_plain: bool,
}

/// One lesson for each document and shuffle.
pub(crate) fn draw(
    documents: &[LabelledDocument],
    recipe: &Recipe,
    rng: &mut impl Rng,
) -> Vec<Lesson> {
    let mut order: Vec<_> = documents
        .iter()
        .cycle()
        .take(documents.len() * recipe.training.shuffles)
        .collect();
    order.shuffle(rng);
    let (mix, count) = (&recipe.adaptation, order.len() as f32);
    let total = mix.transfer_labels + mix.random_spans + mix.noun_phrases;
    let lessons = order.into_iter().enumerate().map(|(number, document)| {
        // By its place in the shuffled order, so that the shares are exact.
        let place = (number as f32 + 0.5) / count * total;
        let draft = Draft::new(document, recipe);
        match recipe.stage {
            Stage::PreTraining => draft.of_wikipedia(rng),
            Stage::FineTuning => draft.plain(document.keyphrases.clone(), rng),
            Stage::Adaptation if place < mix.transfer_labels => {
                draft.plain(document.keyphrases.clone(), rng)
            }
            Stage::Adaptation if place < mix.transfer_labels + mix.random_spans => {
                draft.corrupted(Vec::new(), Vec::new(), rng)
            }
            Stage::Adaptation => draft.of_noun_phrases(rng),
        }
    });
    lessons.collect()
}

struct Draft<'a> {
    document: &'a LabelledDocument,
    recipe: &'a Recipe,
    /// Those of the text that the model will see.
    words: Vec<Range<usize>>,
}

impl<'a> Draft<'a> {
    fn new(document: &'a LabelledDocument, recipe: &'a Recipe) -> Self {
        let room = recipe
            .window_words()
            .saturating_sub(words::spans(&document.title).count());
        Self {
            document,
            recipe,
            words: words::spans(&document.text).take(room).collect(),
        }
    }

    fn plain(&self, keyphrases: Vec<String>, rng: &mut impl Rng) -> Lesson {
        let keyphrases = sample(keyphrases, self.recipe.lessons.max_phrases, rng);
        Lesson {
            document: LabelledDocument {
                keyphrases,
                ..self.document.clone()
            },
            spans: Vec::new(),
            is_plain: true,
        }
    }

    fn of_noun_phrases(&self, rng: &mut impl Rng) -> Lesson {
        let text = &self.document.text;
        let found = spans::noun_phrases(text, &self.words, self.recipe.lessons.max_phrase_words);
        let phrases = found.into_iter().map(|span| text[span].to_owned());
        self.plain(
            sample(phrases.collect(), self.recipe.adaptation.max_labels, rng),
            rng,
        )
    }

    fn of_wikipedia(&self, rng: &mut impl Rng) -> Lesson {
        let (
            LabelledDocument {
                title,
                text,
                keyphrases,
            },
            settings,
        ) = (self.document, &self.recipe.lessons);
        let stemmed = StemmedText::new(title, text);
        let short = keyphrases
            .iter()
            .filter(|phrase| words::spans(phrase).count() <= settings.max_phrase_words);
        let (present, absent) = short
            .cloned()
            .partition(|phrase| stemmed.contains(&words::stems(phrase)));
        let present = sample(present, settings.max_phrases.div_ceil(2), rng);
        let absent = sample(
            absent,
            MAX_ABSENT.min(settings.max_phrases - present.len()),
            rng,
        );
        if rng.random::<f32>() < settings.plain_share {
            self.plain([present, absent].concat(), rng)
        } else {
            self.corrupted(present, absent, rng)
        }
    }

    /// Hides random spans and some of the `present` phrases, and says in a prefix how many
    /// phrases of each kind are wanted.
    fn corrupted(&self, present: Vec<String>, absent: Vec<String>, rng: &mut impl Rng) -> Lesson {
        let (LabelledDocument { title, text, .. }, settings) =
            (self.document, &self.recipe.lessons);
        let mut hidden = Vec::new();
        let mut random = spans::random(
            text,
            &self.words,
            settings.random_span_rate,
            settings.max_phrase_words,
            rng,
        );
        for phrase in &present {
            let places = spans::occurrences(text, &self.words, phrase);
            random.retain(|span| {
                places
                    .iter()
                    .all(|place| place.end <= span.start || span.end <= place.start)
            });
            if rng.random::<f32>() < settings.phrase_masking_rate {
                hidden.extend(places);
            }
        }
        random.truncate(settings.max_phrases - present.len() - absent.len());
        hidden.extend(random.iter().cloned());
        hidden.sort_by_key(|span| span.start);
        let (mut shown, mut read) = (String::new(), 0);
        for span in hidden
            .into_iter()
            .chain(std::iter::once(text.len()..text.len()))
        {
            if span.start >= read {
                shown += text[read..span.start].replace(HIDDEN, " ").trim();
                if !span.is_empty() {
                    shown += &format!(" {HIDDEN} ");
                }
            }
            read = read.max(span.end);
        }
        let title = format!(
            "{} present, {} absent, {} infill. {title}",
            present.len(),
            absent.len(),
            random.len()
        );
        Lesson {
            document: LabelledDocument {
                title,
                text: shown,
                keyphrases: [present, absent].concat(),
            },
            spans: random
                .into_iter()
                .map(|span| text[span].to_owned())
                .collect(),
            is_plain: false,
        }
    }
}

/// Up to `most` of the phrases, in random order, no two with the same stems.
fn sample(mut phrases: Vec<String>, most: usize, rng: &mut impl Rng) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::from_iter([String::new()]);
    phrases.retain(|phrase| seen.insert(words::stems(phrase)));
    phrases.shuffle(rng);
    phrases.truncate(most);
    phrases
}
