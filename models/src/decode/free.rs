//! Absent keyphrases as in the paper: each mask takes its likeliest piece, and `[NULL]` is dropped.

use anyhow::Result;

use super::{Reading, best};
use crate::model::Model;
use crate::phrase::ScoredPhrase;
use crate::prompt::MaskVocabulary;
use crate::words;

/// A mask's likeliest class, and its log probability.
type Choice = (usize, f32);

pub(super) fn phrases(reading: &Reading, model: &Model) -> Result<Vec<ScoredPhrase>> {
    let predictor = &model.predictor;
    let (keyword_prompts, other_masks) = reading.prompts(model);
    let mut phrases = Vec::new();
    for (word, keyword_probability, masks) in keyword_prompts {
        let choices = choose(&masks);
        let (left, right) = choices.split_at(predictor.settings.prompt.side_masks);
        if let (Some(left), Some(right)) = (spell(left, model)?, spell(right, model)?) {
            let keyword = reading.passage.text[word.bytes.clone()].to_lowercase();
            phrases.extend(phrase(
                [left, vec![keyword], right].concat(),
                keyword_probability * probability(&choices),
            ));
        }
    }
    let is_separator = |(class, _): &Choice| {
        predictor
            .vocabulary
            .piece(*class)
            .is_some_and(|piece| predictor.template.separator.contains(&piece))
    };
    for choices in choose(&other_masks).split(is_separator) {
        phrases
            .extend(spell(choices, model)?.and_then(|words| phrase(words, probability(choices))));
    }
    Ok(phrases)
}

fn choose(masks: &[&[f32]]) -> Vec<Choice> {
    let choices = masks.iter().map(|mask| {
        let class = best(mask.iter().copied().enumerate(), 1)[0];
        (class, mask[class])
    });
    choices.collect()
}

fn probability(choices: &[Choice]) -> f32 {
    choices
        .iter()
        .map(|(_, log_probability)| log_probability)
        .sum::<f32>()
        .exp()
}

/// The words that the chosen pieces spell, unless one is a fragment that no known phrase has.
fn spell(choices: &[Choice], model: &Model) -> Result<Option<Vec<String>>> {
    let classes = choices
        .iter()
        .map(|(class, _)| *class)
        .filter(|&class| class != MaskVocabulary::NULL);
    let Some(pieces) = classes
        .map(|class| model.predictor.vocabulary.piece(class))
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let text = model.predictor.backbone.tokenizer.text(&pieces)?;
    Ok(text
        .split_whitespace()
        .map(|word| model.bank.knows_word(word).then(|| word.to_owned()))
        .collect())
}

/// Masks are filled independently, so neighbours often repeat a word.
fn phrase(mut words: Vec<String>, score: f32) -> Option<ScoredPhrase> {
    words.dedup_by_key(|word| words::stems(word));
    let dangles = words::is_function_word(words.first()?) || words::is_function_word(words.last()?);
    (!dangles).then(|| ScoredPhrase {
        phrase: words.join(" "),
        score,
    })
}
