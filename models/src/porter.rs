//! The Porter stemmer as Lucene has it.
//!
//! This is Martin Porter's reference program, which departs from the 1980 paper (and so from
//! Snowball's "porter") three times: words of one or two characters are untouched, `bli` becomes
//! `ble`, and `logi` becomes `log`.

/// Returns the stem of a lower-cased word.
pub fn stem(word: &str) -> String {
    let mut word = word.to_owned();
    stem_in_place(&mut word);
    word
}

/// Replaces a lower-cased word by its stem, without allocating when the word is ASCII.
pub fn stem_in_place(word: &mut String) {
    if word.is_ascii() {
        let mut bytes = std::mem::take(word).into_bytes();
        Word(&mut bytes).stem();
        *word = String::from_utf8(bytes).expect("the rules write only ASCII");
    } else {
        // Lucene counts and compares UTF-16 units, which decides what is short or doubled.
        let mut units: Vec<u16> = word.encode_utf16().collect();
        Word(&mut units).stem();
        *word = String::from_utf16_lossy(&units);
    }
}

/// Suffixes and their replacements. Only the first suffix that matches is considered.
type Rules = &'static [(&'static str, &'static str)];

const DOUBLE_SUFFIXES: Rules = &[
    ("ational", "ate"),
    ("tional", "tion"),
    ("enci", "ence"),
    ("anci", "ance"),
    ("izer", "ize"),
    ("bli", "ble"),
    ("alli", "al"),
    ("entli", "ent"),
    ("eli", "e"),
    ("ousli", "ous"),
    ("ization", "ize"),
    ("ation", "ate"),
    ("ator", "ate"),
    ("alism", "al"),
    ("iveness", "ive"),
    ("fulness", "ful"),
    ("ousness", "ous"),
    ("aliti", "al"),
    ("iviti", "ive"),
    ("biliti", "ble"),
    ("logi", "log"),
];

const DERIVED_SUFFIXES: Rules = &[
    ("icate", "ic"),
    ("ative", ""),
    ("alize", "al"),
    ("iciti", "ic"),
    ("ical", "ic"),
    ("ful", ""),
    ("ness", ""),
];

const FINAL_SUFFIXES: &[&str] = &[
    "al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ion", "ou",
    "ism", "ate", "iti", "ous", "ive", "ize",
];

/// A word being stemmed, as bytes or as UTF-16 units.
struct Word<'a, Unit>(&'a mut Vec<Unit>);

impl<Unit: Copy + Eq + From<u8>> Word<'_, Unit> {
    fn stem(&mut self) {
        if self.0.len() <= 2 {
            return;
        }
        self.remove_plural();
        self.remove_participle();
        if let Some(stem) = self.before("y").filter(|&stem| self.has_vowel(stem)) {
            self.replace_from(stem, "i");
        }
        self.apply(DOUBLE_SUFFIXES);
        self.apply(DERIVED_SUFFIXES);
        self.remove_final_suffix();
        self.tidy_ending();
    }

    fn remove_plural(&mut self) {
        if let Some(stem) = self.before("sses") {
            self.replace_from(stem, "ss");
        } else if let Some(stem) = self.before("ies") {
            self.replace_from(stem, "i");
        } else if self.ends_with("s") && !self.ends_with("ss") {
            self.0.pop();
        }
    }

    fn remove_participle(&mut self) {
        if let Some(stem) = self.before("eed") {
            if self.measure(stem) > 0 {
                self.0.pop();
            }
            return;
        }
        let stem = self.before("ed").or_else(|| self.before("ing"));
        let Some(stem) = stem.filter(|&stem| self.has_vowel(stem)) else {
            return;
        };
        self.0.truncate(stem);
        if self.ends_with("at") || self.ends_with("bl") || self.ends_with("iz") {
            self.replace_from(stem, "e");
        } else if self.ends_in_double_consonant() {
            if !self.is_one_of(stem - 1, b"lsz") {
                self.0.pop();
            }
        } else if self.measure(stem) == 1 && self.is_short_syllable(stem) {
            self.replace_from(stem, "e");
        }
    }

    fn apply(&mut self, rules: Rules) {
        let rule = rules
            .iter()
            .find_map(|(suffix, replacement)| Some((self.before(suffix)?, replacement)));
        if let Some((stem, replacement)) = rule
            && self.measure(stem) > 0
        {
            self.replace_from(stem, replacement);
        }
    }

    fn remove_final_suffix(&mut self) {
        let Some(stem) = FINAL_SUFFIXES.iter().find_map(|suffix| self.before(suffix)) else {
            return;
        };
        if self.measure(stem) > 1 && (!self.ends_with("ion") || self.is_one_of(stem - 1, b"st")) {
            self.0.truncate(stem);
        }
    }

    fn tidy_ending(&mut self) {
        if let Some(stem) = self.before("e") {
            let measure = self.measure(stem);
            if measure > 1 || (measure == 1 && !self.is_short_syllable(stem)) {
                self.0.pop();
            }
        }
        if self.ends_with("ll") && self.measure(self.0.len()) > 1 {
            self.0.pop();
        }
    }

    /// The length of what precedes `suffix`, if the word ends with it.
    fn before(&self, suffix: &str) -> Option<usize> {
        let stem = self.0.len().checked_sub(suffix.len())?;
        let mut pairs = self.0[stem..].iter().zip(suffix.bytes()).rev();
        pairs
            .all(|(&unit, byte)| unit == byte.into())
            .then_some(stem)
    }

    fn ends_with(&self, suffix: &str) -> bool {
        self.before(suffix).is_some()
    }

    fn replace_from(&mut self, stem: usize, suffix: &str) {
        self.0.truncate(stem);
        self.0.extend(suffix.bytes().map(Unit::from));
    }

    fn is_one_of(&self, position: usize, letters: &[u8]) -> bool {
        letters.iter().any(|&byte| self.0[position] == byte.into())
    }

    /// Whether each of the first `length` units is a vowel; `y` is one after a consonant.
    fn vowels(&self, length: usize) -> impl Iterator<Item = bool> {
        (0..length).scan(true, |previous, position| {
            *previous = self.is_one_of(position, b"aeiou")
                || (self.is_one_of(position, b"y") && !*previous);
            Some(*previous)
        })
    }

    fn has_vowel(&self, length: usize) -> bool {
        self.vowels(length).any(|vowel| vowel)
    }

    /// Porter's m: how often a consonant follows a vowel in the first `length` units.
    fn measure(&self, length: usize) -> usize {
        let (count, _) = self
            .vowels(length)
            .fold((0, false), |(count, last), vowel| {
                (count + usize::from(last && !vowel), vowel)
            });
        count
    }

    fn ends_in_double_consonant(&self) -> bool {
        matches!(self.0[..], [.., first, second] if first == second)
            && self.vowels(self.0.len()).last() == Some(false)
    }

    /// Whether the first `length` units end consonant, vowel, consonant other than w, x or y.
    fn is_short_syllable(&self, length: usize) -> bool {
        length >= 3
            && self
                .vowels(length)
                .skip(length - 3)
                .eq([false, true, false])
            && !self.is_one_of(length - 1, b"wxy")
    }
}

#[cfg(test)]
mod tests {
    use super::stem;

    fn assert_stems(pairs: &str) {
        for pair in pairs.split_whitespace() {
            let (word, expected) = pair.split_once('>').unwrap();
            assert_eq!(stem(word), expected, "stem of {word}");
        }
    }

    #[test]
    fn follows_each_step_of_the_algorithm() {
        assert_stems(
            "caresses>caress ponies>poni caress>caress cats>cat feed>feed agreed>agre bled>bled
             motoring>motor sing>sing conflated>conflat troubled>troubl sized>size hopping>hop
             falling>fall fizzed>fizz filing>file failing>fail happy>happi sky>sky
             relational>relat conditional>condit rational>ration digitizer>digit operator>oper
             hopefulness>hope sensibility>sensibl triplicate>triplic formative>form goodness>good
             allowance>allow replacement>replac adoption>adopt opinion>opinion cement>cement
             probate>probat rate>rate cease>ceas controlling>control roll>roll syzygy>syzygi",
        );
    }

    #[test]
    fn departs_from_snowball_where_lucene_does() {
        assert_stems(
            "us>us possibly>possibl technology>technolog trekking>trek generalization>gener
             news>new dying>dy quickly>quickli",
        );
    }

    #[test]
    fn other_characters_are_consonants_counted_in_utf16() {
        assert_stems("i.e>i. cafés>café és>és 𝐀s>𝐀 aééing>aé 1990s>1990");
    }

    #[test]
    fn words_that_are_all_suffix_survive() {
        assert_stems("> ies>i ing>ing eed>eed ion>ion sses>ss aed>a eing>e");
    }
}
