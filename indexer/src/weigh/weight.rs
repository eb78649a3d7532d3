//! A term's weight in a document, and its form as a term frequency, which is all that Tantivy stores.

use serde::Serialize;

/// The levels in a share of 1.
const LEVELS: f32 = 64.0;
const ORIGINS: [Origin; 3] = [Origin::Document, Origin::Neighbours, Origin::Predictor];
/// The low bits tell the origin, or else that the weight is negative, as only a document's own
/// terms can be.
const LOWERED: u32 = ORIGINS.len() as u32;
const KINDS: u32 = LOWERED + 1;

/// Where most of a weight comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The document's own text or its generated phrases.
    Document,
    /// Its nearest documents.
    Neighbours,
    /// The terms that go with its vector throughout the corpus.
    Predictor,
}

/// What expansion adds to the share of its idf that a term earns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[expect(missing_docs)]
pub struct TermWeight {
    pub share: f32,
    pub origin: Origin,
}

impl TermWeight {
    fn level(self) -> u32 {
        (self.share.abs() * LEVELS).round() as u32
    }

    pub(super) fn is_negligible(self) -> bool {
        self.level() == 0
    }

    /// Never 0, so even the least likely phrase can be found.
    pub(crate) fn to_frequency(self) -> u32 {
        let kind = if self.share < 0.0 {
            LOWERED
        } else {
            self.origin as u32
        };
        1 + self.level().saturating_sub(1) * KINDS + kind
    }

    pub(crate) fn from_frequency(frequency: u32) -> Self {
        let kind = frequency.saturating_sub(1) % KINDS;
        Self {
            share: Self::share_of(frequency),
            origin: *ORIGINS.get(kind as usize).unwrap_or(&Origin::Document),
        }
    }

    /// Without a branch, as a search decodes millions.
    #[inline]
    pub(crate) fn share_of(frequency: u32) -> f32 {
        let code = frequency.saturating_sub(1);
        let sign = 1 - 2 * i32::from(code % KINDS == LOWERED);
        (sign * (code / KINDS + 1).cast_signed()) as f32 / LEVELS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_survives_as_a_frequency_to_within_half_a_level() {
        let raised = (1..300).flat_map(|step| {
            ORIGINS.map(|origin| TermWeight {
                share: step as f32 / 100.0,
                origin,
            })
        });
        let lowered = (1..100).map(|step| TermWeight {
            share: -step as f32 / 100.0,
            origin: Origin::Document,
        });
        for weight in raised.chain(lowered) {
            let stored = TermWeight::from_frequency(weight.to_frequency());
            assert!(
                stored.origin == weight.origin
                    && (stored.share - weight.share).abs() <= 0.5 / LEVELS,
                "{weight:?}"
            );
        }
    }
}
