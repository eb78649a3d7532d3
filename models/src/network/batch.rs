//! The tensors that a graph is fed. Embeddings are looked up here, so that no session holds a
//! copy of the tables.

use std::fmt::Debug;

use super::inference::Precision;
use crate::prompt::Prompt;
use crate::runtime::{Input, Inputs};
use crate::weights::{Tensor, Weights};

/// The input for summed embeddings.
pub const EMBEDDINGS: &str = "embeddings";
/// The input that hides tokens from attention.
pub const BIAS: &str = "bias";
/// The input that averages a document's tokens.
pub const POOLING: &str = "pooling";
/// The input that says where the masks are.
pub const MASKS: &str = "masks";

/// The bias that gives a weight of exactly 0, and fits in fp16.
pub const HIDDEN: f32 = -10_000.0;

/// An embedding table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Table {
    Piece,
    Position,
    Segment,
    /// Which mask of its prompt a token is. Ours, not the backbone's.
    Slot,
    /// A token's place in One2Seq's target.
    Step,
}

impl Table {
    /// Every table, each at the index of its discriminant.
    pub const ALL: [Self; 5] = [
        Self::Piece,
        Self::Position,
        Self::Segment,
        Self::Slot,
        Self::Step,
    ];

    /// The name of its weight.
    pub fn name(self) -> &'static str {
        match self {
            Self::Piece => "embeddings.word_embeddings.weight",
            Self::Position => "embeddings.position_embeddings.weight",
            Self::Segment => "embeddings.token_type_embeddings.weight",
            Self::Slot => "head.slot_embeddings.weight",
            Self::Step => "decoder.position_embeddings.weight",
        }
    }
}

/// A document's piece, with its position in a text that has more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Placed {
    pub piece: u32,
    pub position: u32,
}

/// What a document is a list of: [`Placed`] pieces, or plain ones that follow each other.
pub trait Token: Copy + Debug + Sync {
    /// The token at `index` of its list.
    fn placed(self, index: usize) -> Placed;
}

impl Token for Placed {
    fn placed(self, _: usize) -> Placed {
        self
    }
}

impl Token for u32 {
    fn placed(self, index: usize) -> Placed {
        Placed {
            piece: self,
            position: index as u32,
        }
    }
}

/// One term of the sum that is a token's embedding.
#[expect(missing_docs)]
pub struct Lookup {
    /// Counted through the whole batch.
    pub token: usize,
    pub table: Table,
    pub row: usize,
    pub factor: f32,
}

/// The embeddings of a batch, as a sum that training can also follow backwards.
pub struct Lookups {
    /// The terms of the sum.
    pub terms: Vec<Lookup>,
    sequences: usize,
    length: usize,
}

impl Lookups {
    /// Documents, each padded to `length`.
    pub fn documents(documents: &[&[impl Token]], length: usize) -> Self {
        let mut lookups = Self {
            terms: Vec::new(),
            sequences: documents.len(),
            length,
        };
        for (sequence, pieces) in documents.iter().enumerate() {
            for (index, &token) in pieces.iter().enumerate() {
                lookups.add_token(sequence, index, token, 0);
            }
        }
        lookups
    }

    /// Prompts, each padded to `length`. They are BERT's second segment, and count their
    /// positions from 0, so that a model can read longer documents than it was trained on.
    pub fn prompts(prompts: &[&Prompt], length: usize) -> Self {
        let mut lookups = Self {
            terms: Vec::new(),
            sequences: prompts.len(),
            length,
        };
        for (sequence, prompt) in prompts.iter().enumerate() {
            for (position, &piece) in prompt.pieces.iter().enumerate() {
                lookups.add_token(sequence, position, piece, 1);
            }
            for mask in &prompt.masks {
                let token = sequence * length + mask.position;
                lookups.terms.push(Lookup {
                    token,
                    table: Table::Slot,
                    row: mask.slot,
                    factor: 1.0,
                });
                let factor = 1.0 / mask.hint.len() as f32;
                let hint = prompt.pieces[mask.hint.clone()].iter();
                lookups.terms.extend(hint.map(|&piece| Lookup {
                    token,
                    table: Table::Piece,
                    row: piece as usize,
                    factor,
                }));
            }
        }
        lookups
    }

    /// One2Seq's target tokens, each a piece and its step. The sequences are of one length.
    pub(crate) fn targets(tokens: impl Iterator<Item = (u32, usize)>, sequences: usize) -> Self {
        let terms = tokens.enumerate().flat_map(|(token, (piece, step))| {
            [(Table::Piece, piece as usize), (Table::Step, step)].map(|(table, row)| Lookup {
                token,
                table,
                row,
                factor: 1.0,
            })
        });
        let terms: Vec<Lookup> = terms.collect();
        Self {
            length: terms.len() / 2 / sequences,
            terms,
            sequences,
        }
    }

    fn add_token(&mut self, sequence: usize, index: usize, token: impl Token, segment: usize) {
        let Placed { piece, position } = token.placed(index);
        let token = sequence * self.length + index;
        let rows = [
            (Table::Piece, piece as usize),
            (Table::Position, position as usize),
            (Table::Segment, segment),
        ];
        self.terms.extend(rows.map(|(table, row)| Lookup {
            token,
            table,
            row,
            factor: 1.0,
        }));
    }

    /// The sum, `[sequences, length, width]`.
    pub fn sum(&self, weights: &Weights) -> Tensor {
        let tables = Table::ALL.map(|table| weights.get(table.name()));
        let width = weights[Table::Piece.name()].width();
        let mut sum = Tensor::zeros(&[self.sequences, self.length, width]);
        for term in &self.terms {
            let table = tables[term.table as usize].expect("tables are checked on loading");
            sum.add_to_row(term.token, table.row(term.row), term.factor);
        }
        sum
    }
}

/// The prefix LM's attention. Keys are `padded` document tokens and then `prompt` prompt tokens;
/// `queries` count through the same. Every token sees the document, and a prompt token also sees
/// the prompt up to itself.
pub fn attention_bias(
    documents: &[&[impl Token]],
    padded: usize,
    prompt: usize,
    queries: std::ops::Range<usize>,
) -> Tensor {
    let mut bias = Tensor::zeros(&[documents.len(), 1, queries.len(), padded + prompt]);
    let rows = documents
        .iter()
        .flat_map(|pieces| queries.clone().map(|query| (pieces.len(), query)));
    for (row, (length, query)) in bias.data.chunks_mut(padded + prompt).zip(rows) {
        row[length..padded].fill(HIDDEN);
        row[padded.max(query + 1)..].fill(HIDDEN);
    }
    bias
}

/// Weights that average each document's tokens among `length`.
pub fn pooling(documents: &[&[impl Token]], length: usize) -> Tensor {
    let mut weights = Tensor::zeros(&[documents.len(), 1, length]);
    for (row, pieces) in weights.data.chunks_mut(length).zip(documents) {
        row[..pieces.len()].fill(1.0 / pieces.len() as f32);
    }
    weights
}

/// Where the masks are, in sequences of `length` whose prompts begin at `offset`.
pub fn mask_indices(prompts: &[&Prompt], offset: usize, length: usize) -> Vec<i64> {
    let masks = prompts.iter().enumerate().flat_map(|(sequence, prompt)| {
        prompt
            .masks
            .iter()
            .map(move |mask| (sequence * length + offset + mask.position) as i64)
    });
    masks.collect()
}

/// The inputs of a pass over documents alone.
pub struct DocumentBatch {
    embeddings: Tensor,
    bias: Option<Tensor>,
    pooling: Tensor,
    /// Tokens a document, with padding.
    pub length: usize,
}

impl DocumentBatch {
    /// Takes one of the batches that [`batches`] forms.
    pub fn new(documents: &[&[impl Token]], weights: &Weights, precision: Precision) -> Self {
        let length = precision.padded_length(documents[0].len());
        Self {
            embeddings: Lookups::documents(documents, length).sum(weights),
            bias: precision
                .pads()
                .then(|| attention_bias(documents, length, 0, 0..length)),
            pooling: pooling(documents, length),
            length,
        }
    }

    /// The tensors by name.
    pub fn inputs(&self) -> Inputs<'_> {
        let mut inputs = vec![
            (EMBEDDINGS, Input::Tensor(&self.embeddings)),
            (POOLING, Input::Tensor(&self.pooling)),
        ];
        inputs.extend(self.bias.as_ref().map(|bias| (BIAS, Input::Tensor(bias))));
        inputs
    }
}

/// Groups documents, given by their token counts, into batches of one padded length and at most
/// `token_budget` tokens. Returns the documents' indices.
pub fn batches(lengths: &[usize], precision: Precision, token_budget: usize) -> Vec<Vec<usize>> {
    let padded = |&document: &usize| precision.padded_length(lengths[document]);
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by_key(padded);
    order
        .chunk_by(|a, b| padded(a) == padded(b))
        .flat_map(|alike| alike.chunks((token_budget / padded(&alike[0])).max(1)))
        .map(Vec::from)
        .collect()
}
