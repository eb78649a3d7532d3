//! From wikitext to passages.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::wikitext::passages;

const ARTICLE: &str = r#"{{Infobox bird
| name = [[Not this]] {{nested|{{{1|}}}}}
|}}
[[File:Tern.jpg|thumb|A [[caption link]] here]]
The '''grey tern''' ({{IPA|tɜːn}}) is a [[seabird]] of the [[Tern (family)|tern family]], known as ''Sterna grisea''<ref name=a>See [[Other]].</ref> or the "sea swallow".<ref name=a /> It has eaten [[sand eel]]s &amp; shrimps<!-- [[no]] --> since [[1 May]] [[1901]], says [http://example.org a survey].
{| class="wikitable"
| [[In a table]]
|}
== See also ==
* [[Gull (bird)]], a [[relative]]
== References ==
A long line of references, which has well over fifteen words in it, and even a [[link]] to go with them.
[[Category:Birds of Europe|Tern]]
[[de:Seeschwalbe]]"#;

#[test]
fn an_article_gives_its_prose_and_the_four_kinds_of_marked_phrase() {
    let [passage] = &passages("Grey tern", ARTICLE, 80, 9)[..] else {
        panic!("expected one passage");
    };
    assert_eq!(
        passage.text,
        "The grey tern is a seabird of the tern family, known as Sterna grisea or the \"sea swallow\". \
         It has eaten sand eels & shrimps since 1 May 1901, says a survey."
    );
    assert_eq!(
        passage.keyphrases,
        [
            "grey tern",
            "seabird",
            "tern family",
            "Sterna grisea",
            "sea swallow",
            "sand eels",
            "Gull",
            "Birds of Europe"
        ]
    );
    assert!(
        passages(
            "Sea swallow",
            &format!(" #Redirect [[Grey tern]]\n{ARTICLE}"),
            80,
            9
        )
        .is_empty()
    );
}

#[test]
fn a_long_article_is_cut_at_sentences_up_to_the_limit() {
    let article = "This sentence of exactly ten words has one [[good link]]. ".repeat(20);
    let found = passages("", &article, 35, usize::MAX);
    assert_eq!(
        Vec::from_iter(
            found
                .iter()
                .map(|passage| passage.text.matches('.').count())
        ),
        [3, 3, 3, 3, 3, 3, 2]
    );
    assert_eq!(passages("", &article, 35, 2).len(), 2);
}

#[test]
fn broken_markup_gives_only_phrases_of_the_text() {
    let parts = "[[ ]] {{ }} {| |} | '' ''' \" “ <ref> </ref> <!-- --> &#0; &#1; &#2; &amp; \u{1} \u{2} == \n \n File: é 中 . . word other";
    let parts: Vec<&str> = parts.split(' ').chain([" two words "; 30]).collect();
    let (mut rng, mut found) = (ChaCha8Rng::seed_from_u64(3), 0);
    for _ in 0..2000 {
        let count = rng.random_range(0..80);
        let article: String = (0..count)
            .map(|_| *parts.choose(&mut rng).unwrap())
            .collect();
        for passage in passages("", &article, 30, 5) {
            assert!(
                passage
                    .keyphrases
                    .iter()
                    .all(|phrase| passage.text.contains(phrase)),
                "{article:?}"
            );
            found += 1;
        }
    }
    assert!(found > 50, "{found}");
}
