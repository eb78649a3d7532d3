//! A lesson in pieces.

use anyhow::Result;
use kpindex_models::one2seq::{One2Seq, Source};
use kpindex_models::words::{self, StemmedText};

use crate::LabelledDocument;
use crate::lessons::{HIDDEN, Lesson};

/// The most pieces in a target, as in the paper.
const MAX_TARGET: usize = 128;

pub(crate) struct Sample {
    pub source: Source,
    /// From the start markers to the end marker.
    pub target: Vec<u32>,
}

impl Sample {
    /// The target has the phrases that the model can see, spelt as they are there so that they
    /// can be copied; then the others; then the hidden spans.
    pub fn new(lesson: &Lesson, model: &One2Seq) -> Result<Self> {
        let (
            LabelledDocument {
                title,
                text,
                keyphrases,
            },
            tokenizer,
        ) = (&lesson.document, &model.backbone.tokenizer);
        // After a space, as a word within a text is.
        let pieces = |phrase: &str| tokenizer.pieces(&format!(" {phrase}"));
        let mut passage = tokenizer.passage(title, text, model.settings.window)?;
        if !lesson.is_plain {
            let hidden = pieces(HIDDEN)?;
            let masked = passage
                .pieces
                .iter_mut()
                .filter(|piece| hidden.last() == Some(piece));
            masked.for_each(|piece| *piece = tokenizer.mask);
        }
        let (mut seen, mut unseen) = (Vec::new(), Vec::new());
        for phrase in keyphrases {
            match passage.spelling(&words::stems(phrase)) {
                Some(spelling) => seen.push(spelling.to_owned()),
                None => unseen.push(phrase.to_lowercase()),
            }
        }
        let mut target = model.markers.start.clone();
        for phrase in seen.iter().chain(&unseen).chain(&lesson.spans) {
            let phrase = pieces(phrase)?;
            if target.len() + phrase.len() < model.steps().min(MAX_TARGET) {
                target.extend(phrase.into_iter().chain([model.markers.separator]));
            }
        }
        if target.len() > model.markers.start.len() {
            target.pop();
        }
        target.push(model.markers.end);
        Ok(Self {
            source: Source::new(passage, &StemmedText::new(title, text)),
            target,
        })
    }
}
