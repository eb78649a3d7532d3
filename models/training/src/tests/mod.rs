//! Holds training and inference together, on a tiny random backbone.

mod fixture;
mod lessons;
mod one2seq;
mod wikitext;

use kpindex_models::network::TAGS;
use kpindex_models::network::batch::{self, Table};
use kpindex_models::network::inference::Precision;
use kpindex_models::passes::PassGraphs;
use kpindex_models::predictor::Predictor;
use kpindex_models::runtime::{Device, Session};
use kpindex_models::weights::{Tensor, Weights, dot};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::example::Example;
use crate::gradient::Evaluation;
use crate::objective::{Drawn, Objective, PerTask};
use crate::recipe::Recipe;
use crate::schedule::MicroBatch;
use crate::stock::{StockOutputs, StockPass};
use crate::{Monitor, initialise, schedule};

const FACTORS: PerTask = [0.3, 0.2, 0.1, 2.0];

struct Silent;

impl Monitor for Silent {
    fn start(&mut self, _: &'static str, _: &'static str, _: usize) {}
    fn skip(&mut self, _: usize) {}
    fn advance(&mut self, _: usize) {}
    fn log(&mut self, _: &str) {}
}

struct Setup {
    recipe: Recipe,
    predictor: Predictor,
    examples: Vec<Example>,
    stock: StockOutputs,
    _folder: tempfile::TempDir,
}

impl Setup {
    fn new(frozen_layers: usize, dropout: f32) -> Self {
        use kpindex_models::{backbone::Backbone, download::Source};
        let folder = tempfile::tempdir().unwrap();
        fixture::write_backbone(folder.path());
        let backbone =
            Backbone::load(&Source::Folder(folder.path().into()), &Default::default()).unwrap();
        let recipe: Recipe = toml::from_str(&format!(
            "data = {{ train = '', valid = '' }}
             model = {{ window = 32, skim = {{ share = 0.5, least = 12 }}, frozen_layers = {frozen_layers}, prompt.keyword_hints = true }}
             training = {{ dropout = {dropout:?}, shuffles = 1 }}"
        ))
        .unwrap();
        let label = |document| {
            Example::new(
                &serde_json::from_value(document).unwrap(),
                &backbone.tokenizer,
                &recipe.model,
                &Default::default(),
            )
            .unwrap()
        };
        let examples: Vec<Example> = fixture::documents(8, 1).into_iter().map(label).collect();
        let pass = StockPass {
            backbone: &backbone,
            frozen_layers,
            precision: Precision::Fp32,
            device: Device::Cpu,
            threads: 1,
        };
        let tokens: Vec<&[_]> = examples.iter().map(|example| &example.tokens[..]).collect();
        let stock = pass.run(&tokens, folder.path(), &mut Silent).unwrap();
        let mut predictor =
            initialise::predictor(backbone, &recipe, &examples, Default::default()).unwrap();
        // Away from the stock weights, where the anchor's gradient is 0.
        let trained = zeros(predictor.trained());
        shake(&mut predictor.backbone.weights, &trained);
        Self {
            recipe,
            predictor,
            examples,
            stock,
            _folder: folder,
        }
    }

    fn micro_batch(&self) -> MicroBatch<Drawn<'_>> {
        schedule::epoch(
            &self.examples,
            &self.predictor.template,
            &self.recipe.training,
            1,
        )
        .remove(0)
    }

    fn evaluator(&self) -> impl FnMut(&Predictor) -> Evaluation {
        let objective = Objective::new(&self.predictor, &self.recipe.training);
        let mut session = Session::new(&objective.graph.onnx, Device::Cpu).unwrap();
        move |predictor| {
            objective
                .evaluate(
                    &mut session,
                    predictor,
                    &self.stock,
                    &self.micro_batch(),
                    &FACTORS,
                )
                .unwrap()
        }
    }
}

fn zeros<'a>(tensors: impl Iterator<Item = (&'a String, &'a Tensor)>) -> Weights {
    tensors
        .map(|(name, tensor)| (name.clone(), Tensor::zeros(&tensor.shape)))
        .collect()
}

/// Adds noise to those of the `weights` that are `trained`.
fn shake(weights: &mut Weights, trained: &Weights) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for name in trained.keys() {
        let numbers = &mut weights.get_mut(name).unwrap().data;
        numbers
            .iter_mut()
            .for_each(|x| *x += rng.random_range(-0.1..0.1));
    }
}

/// Checks each gradient in a random direction, against the `loss` after a weight has moved so.
#[track_caller]
fn assert_gradients_predict(gradients: &Weights, mut loss: impl FnMut(&str, &[f32], f32) -> f32) {
    const STEP: f32 = 2e-3;
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (name, gradient) in gradients {
        let direction: Vec<f32> = gradient
            .data
            .iter()
            .map(|_| rng.random_range(-1.0..1.0))
            .collect();
        let [above, below] = [STEP, -STEP].map(|step| loss(name, &direction, step));
        let (measured, predicted) = (
            (above - below) / (2.0 * STEP),
            dot(&gradient.data, &direction),
        );
        assert!(
            (measured - predicted).abs() < 0.02 + 0.01 * predicted.abs(),
            "{name}: {measured} against {predicted}"
        );
    }
}

#[test]
fn every_gradient_predicts_the_change_in_the_loss() {
    for (frozen_layers, dropout) in [(0, 0.1), (1, 0.0)] {
        let setup = Setup::new(frozen_layers, dropout);
        let mut evaluate = setup.evaluator();
        let mut gradients = zeros(setup.predictor.trained());
        evaluate(&setup.predictor)
            .add_gradients(&mut gradients)
            .unwrap();
        assert_eq!(
            gradients.contains_key(Table::Piece.name()),
            frozen_layers == 0
        );
        assert_gradients_predict(&gradients, |name, direction, step| {
            let mut moved = setup.predictor.clone();
            moved
                .backbone
                .weights
                .get_mut(name)
                .unwrap()
                .add_to_row(0, direction, step);
            dot(&evaluate(&moved).losses, &FACTORS)
        });
    }
}

fn log_softmax(logits: &[f32]) -> impl Iterator<Item = f32> {
    let total = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    logits.iter().map(move |logit| logit - total)
}

#[track_caller]
fn assert_close(expected: impl IntoIterator<Item = f32>, found: &[f32], tolerance: f32) {
    let expected: Vec<f32> = expected.into_iter().collect();
    assert_eq!(expected.len(), found.len());
    let worst = expected
        .iter()
        .zip(found)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f32::max);
    assert!(
        worst < tolerance && found.iter().all(|x| x.is_finite()),
        "off by {worst}"
    );
}

/// Training reads document and prompt as one padded sequence, as the paper's second pass does.
/// Inference reads the document once, and the prompt against its cached keys and values.
#[test]
fn cached_inference_computes_what_training_does_on_the_joined_sequence() {
    for frozen_layers in [0, 1] {
        let setup = Setup::new(frozen_layers, 0.0);
        let (predictor, samples) = (&setup.predictor, setup.micro_batch().samples);
        let joined = setup.evaluator()(predictor).outputs;
        let part = |name: &str, sample: usize| {
            let all = joined.floats(name).unwrap();
            all.chunks(all.len() / samples.len()).nth(sample).unwrap()
        };
        let classes = predictor.vocabulary.size();
        let mut mask_rows = joined.floats("mask").unwrap().chunks(classes);
        let masks: Vec<Vec<f32>> = samples
            .iter()
            .map(|(_, _, sample)| {
                mask_rows
                    .by_ref()
                    .take(sample.fill.len())
                    .flat_map(log_softmax)
                    .collect()
            })
            .collect();

        for (precision, tolerance) in [
            (Precision::Fp32, 2e-3),
            (Precision::Fp16, 0.03),
            (Precision::Int8, 0.2),
        ] {
            let mut passes = PassGraphs::new(predictor, precision)
                .load(Device::Cpu)
                .unwrap();
            let lengths: Vec<usize> = samples
                .iter()
                .map(|(_, example, _)| example.tokens.len())
                .collect();
            for numbers in batch::batches(&lengths, precision, 128) {
                let documents: Vec<&[_]> = numbers
                    .iter()
                    .map(|&number| &samples[number].1.tokens[..])
                    .collect();
                let prompts: Vec<_> = numbers
                    .iter()
                    .map(|&number| &samples[number].2.prompt)
                    .collect();
                let encoded = passes.encode(predictor, documents).unwrap();
                let filled = passes.fill(predictor, &encoded, &prompts).unwrap();
                for (row, &number) in numbers.iter().enumerate() {
                    for (name, tags) in [
                        ("present", encoded.present(row)),
                        ("keyword", encoded.keyword(row)),
                    ] {
                        let expected = part(name, number)
                            .chunks(TAGS)
                            .take(lengths[number])
                            .flat_map(log_softmax)
                            .map(f32::exp);
                        assert_close(
                            expected,
                            tags.unwrap()[..lengths[number]].as_flattened(),
                            tolerance,
                        );
                    }
                    assert_close(
                        part("anchor", number).iter().copied(),
                        encoded.vector(row).unwrap(),
                        tolerance,
                    );
                    assert_close(masks[number].iter().copied(), &filled[row], tolerance);
                }
            }
        }
    }
}
