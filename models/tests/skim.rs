//! What the network reads of a passage.

use anyhow::Result;
use kpindex_models::backbone::{Backbone, DEFAULT};
use kpindex_models::download::Source;
use kpindex_models::skim::{Excerpt, Rarity, Skim};
use kpindex_models::tokenizer::Tokenizer;

const FILLER: &str = "In this paper we show that the results of our approach are good. ";

fn tokenizer() -> Result<Tokenizer> {
    let source = Source::resolve(DEFAULT, "".as_ref())?;
    Ok(Backbone::without_weights(&source, &Default::default())?.tokenizer)
}

#[test]
fn it_is_the_start_and_the_telling_later_words_each_once() -> Result<()> {
    let tokenizer = tokenizer()?;
    let common = tokenizer.pieces(&format!("{FILLER} more data"))?;
    let rarity = Rarity::count([&common[..]].into_iter());
    let text = FILLER.repeat(4) + "More data on the malaria of birds, and on malaria in 1999.";
    let passage = tokenizer.passage("", &text, 384)?;
    let skim = Skim {
        share: 0.01,
        least: 8,
    };
    let excerpt = Excerpt::new(&passage, Some(skim), &rarity);
    let pieces: Vec<u32> = excerpt.tokens.iter().map(|token| token.piece).collect();
    assert_eq!(
        tokenizer.text(&pieces)?,
        "[CLS] in this paper malaria birds 1999 [SEP]"
    );
    assert_eq!(excerpt.lead_words, 3);
    Ok(())
}

#[test]
fn it_fills_its_budget_exactly_and_keeps_each_piece_in_its_place() -> Result<()> {
    let tokenizer = tokenizer()?;
    let parts = [
        FILLER,
        "hyperparameterisation ",
        "🙂 \u{301} ",
        "… ",
        "C++ 3.14 ",
    ];
    for seed in 0..400 {
        let text: String = (0..seed % 67)
            .map(|at| parts[(at * at + seed) % 5])
            .collect();
        let passage = tokenizer.passage(parts[seed % 5], &text, 384)?;
        let skim = Skim {
            share: [0.1, 0.36, 0.9, 1.0][seed % 4],
            least: 8 + seed % 33,
        };
        let excerpt = Excerpt::new(&passage, Some(skim), &Rarity::default());
        let (length, read) = (passage.pieces.len(), excerpt.tokens.len());
        let wanted = (skim.share * length.min(256) as f32).max(skim.least as f32);
        assert!(
            (read as f32 - wanted.min(length as f32)).abs() <= 4.0,
            "{seed}"
        );
        assert!(excerpt.tokens.is_sorted_by(|a, b| a.position < b.position));
        let (end, others) = excerpt.tokens.split_last().unwrap();
        assert_eq!(end.piece, passage.pieces[length - 1]);
        for token in others {
            assert_eq!(token.piece, passage.pieces[token.position as usize]);
        }
        for (number, word) in passage.words.iter().enumerate() {
            let first = excerpt
                .token_of(word)
                .map(|at| others[at].position as usize);
            assert!(first.map_or(number >= excerpt.lead_words, |at| at == word.pieces.start));
        }
    }
    Ok(())
}
