//! Holds One2Seq's training and inference together, and its BART to Transformers'.

use std::path::Path;

use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::{DecoderGraphs, Encoder, One2Seq, Token};
use kpindex_models::runtime::{Device, Session};

use super::{assert_close, assert_gradients_predict, fixture, shake, zeros};
use crate::gradient::Evaluation;
use crate::lessons::{self, Lesson};
use crate::one2seq::initialise;
use crate::one2seq::objective::{Objective, PROBABILITIES};
use crate::one2seq::sample::Sample;
use crate::recipe::Recipe;
use crate::schedule::{self, MicroBatch};
use crate::{Job, LabelledDocument};

const PREFIX_LM: &str = "backbone = 'bert'\nmodel = { window = 32, frozen_layers = 1 }";
const WHOLE_PREFIX_LM: &str = "backbone = 'bert'\nmodel.window = 32";
const BART: &str = "backbone = 'bart'\nmodel.window = 32";
const FACTOR: f32 = 0.2;

struct Setup {
    recipe: Recipe,
    model: One2Seq,
    part: MicroBatch<Lesson>,
}

impl Setup {
    fn new(model: &str, training: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fixture::write_backbone(&folder.path().join("bert"));
        fixture::write_bart(&folder.path().join("bart"));
        let mut recipe: Recipe = toml::from_str(&format!(
            "{model}\ntraining = {{ shuffles = 1, {training} }}"
        ))
        .unwrap();
        recipe.folder = folder.path().into();
        let documents = fixture::documents(4, 1)
            .into_iter()
            .map(serde_json::from_value);
        let documents: Vec<LabelledDocument> = documents.map(Result::unwrap).collect();
        let job = Job {
            recipe: &recipe,
            start: None,
            teacher: None,
            train: &documents,
            valid: &[],
            output: Path::new(""),
            checkpoints: Path::new(""),
            device: Device::Cpu,
            stop_after: None,
            deadline: None,
        };
        let model = initialise::model(&job).unwrap();
        let mut rng = schedule::rng(&recipe.training, 1);
        let samples = lessons::draw(&documents, &recipe, &mut rng);
        Self {
            recipe,
            model,
            part: MicroBatch { samples, rng },
        }
    }

    /// With weights large enough that every input counts.
    fn shaken(mut self) -> Self {
        let trained = zeros(self.model.trained());
        shake(&mut self.model.backbone.weights, &trained);
        self
    }

    fn evaluator(&self) -> impl FnMut(&One2Seq) -> Evaluation {
        let objective = Objective::new(
            &self.model,
            &self.recipe.training,
            Device::Cpu,
            Precision::Fp32,
        );
        let mut session = Session::new(&objective.graph.onnx, Device::Cpu).unwrap();
        move |model| {
            objective
                .evaluate(&mut session, model, &self.part, &[FACTOR])
                .unwrap()
        }
    }

    /// Each sample's rows of probabilities, a step at a time. Beside its target, each document
    /// has a hypothesis of nonsense, which shares its cache and changes sides with it. Documents
    /// leave the batch as their targets end.
    fn decode(
        &self,
        samples: &[Sample],
        length: usize,
        precision: Precision,
    ) -> Vec<Vec<Vec<f32>>> {
        let model = &self.model;
        let pieces: Vec<&[u32]> = samples
            .iter()
            .map(|sample| &sample.source.passage.pieces[..])
            .collect();
        let encoded = Encoder::new(model, Device::Cpu, precision)
            .encode(model, &pieces, false)
            .unwrap();
        let sources: Vec<_> = samples.iter().map(|sample| &sample.source).collect();
        let mut decoder = DecoderGraphs::new(model, precision)
            .load(Device::Cpu)
            .unwrap();
        let mut decoding = decoder.begin(model, &sources, &encoded, length).unwrap();
        let (mut open, mut places) = (Vec::from_iter(0..samples.len()), Vec::new());
        let mut rows = vec![Vec::new(); samples.len()];
        for step in 0.. {
            let kept = Vec::from_iter(
                (0..open.len()).filter(|&row| step + 1 < samples[open[row]].target.len()),
            );
            if kept.is_empty() {
                break;
            }
            decoding.keep(&kept).unwrap();
            open = kept.iter().map(|&row| open[row]).collect();
            let (side, nonsense) = (step % 2, vec![9; step + 1]);
            let tokens = open.iter().flat_map(|&sample| {
                let mut pair = [&samples[sample].target[..=step], &nonsense].map(|pieces| Token {
                    pieces,
                    places: &places,
                });
                pair.rotate_left(side);
                pair
            });
            let (tokens, place) = (Vec::from_iter(tokens), decoding.next_place() + side);
            for (&sample, row) in open
                .iter()
                .zip(decoding.step(&tokens).unwrap().skip(side).step_by(2))
            {
                rows[sample].push(row.to_vec());
            }
            places.push(place);
        }
        rows
    }
}

#[test]
fn every_gradient_predicts_the_change_in_the_loss() {
    for (model, training) in [
        (PREFIX_LM, "dropout = 0.0"),
        (WHOLE_PREFIX_LM, "label_smoothing = 0.1"),
        (BART, "label_smoothing = 0.1"),
    ] {
        let setup = Setup::new(model, training).shaken();
        let mut evaluate = setup.evaluator();
        let mut gradients = zeros(setup.model.trained());
        evaluate(&setup.model)
            .add_gradients(&mut gradients)
            .unwrap();
        assert_eq!(
            gradients.keys().any(|name| name.starts_with("encoder.")),
            model == BART
        );
        assert_gradients_predict(&gradients, |name, direction, step| {
            let mut moved = setup.model.clone();
            moved
                .backbone
                .weights
                .get_mut(name)
                .unwrap()
                .add_to_row(0, direction, step);
            FACTOR * evaluate(&moved).losses[0]
        });
    }
}

#[test]
fn cached_steps_compute_what_training_does_on_whole_targets() {
    for model in [PREFIX_LM, WHOLE_PREFIX_LM, BART] {
        let setup = Setup::new(model, "dropout = 0.0").shaken();
        let samples = setup
            .part
            .samples
            .iter()
            .map(|lesson| Sample::new(lesson, &setup.model).unwrap());
        let samples: Vec<Sample> = samples.collect();
        let length = samples
            .iter()
            .map(|sample| sample.source.passage.pieces.len())
            .max()
            .unwrap();
        let whole = setup.evaluator()(&setup.model).outputs;
        let whole = whole.floats(PROBABILITIES).unwrap();
        for (precision, tolerance) in [
            (Precision::Fp32, 1e-3),
            (Precision::Fp16, 0.01),
            (Precision::Int8, 0.1),
        ] {
            let stepped = setup.decode(&samples, length, precision);
            for (expected, rows) in whole.chunks(whole.len() / samples.len()).zip(stepped) {
                let found = rows.concat();
                assert_close(expected[..found.len()].iter().copied(), &found, tolerance);
            }
        }
    }
}

/// The file holds what `BartForConditionalGeneration` gives for the fixture's checkpoint.
#[test]
fn bart_gives_the_log_probabilities_that_transformers_does() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("bart-reference.json")).unwrap();
    let setup = Setup::new(BART, "dropout = 0.0");
    let keyphrases = vec!["neural network".into(), "retrieval".into()];
    let document = LabelledDocument {
        title: "We study".into(),
        text: "a new neural network".into(),
        keyphrases,
    };
    let sample = Sample::new(
        &Lesson {
            document,
            spans: Vec::new(),
            is_plain: true,
        },
        &setup.model,
    )
    .unwrap();
    assert_eq!(
        serde_json::json!([sample.source.passage.pieces, sample.target]),
        reference["pieces"]
    );
    let expected: Vec<Vec<f32>> =
        serde_json::from_value(reference["log_probabilities"].clone()).unwrap();
    let found: Vec<f32> = setup.decode(&[sample], 16, Precision::Fp32)[0]
        .concat()
        .iter()
        .map(|x| x.ln())
        .collect();
    assert_close(expected.concat(), &found, 2e-3);
}
