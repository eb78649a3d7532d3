//! All that a run needs to go on where it stopped.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpindex_models::download::write_atomically;
use kpindex_models::weights::{self, Tensor, Weights};

use crate::optimizer::Moments;

const PROGRESS: &str = "progress";

/// The state of a run, beside the network's weights. Random numbers are derived from the seed
/// and the step, so they have no state.
pub(crate) struct State {
    pub steps_done: usize,
    /// The best validation score so far.
    pub best_score: f32,
    /// The learned task weights.
    pub tasks: Weights,
    pub moments: Moments,
}

/// The folder that holds a run's checkpoint.
pub(crate) struct Checkpoints {
    folder: PathBuf,
    _lock: fs::File,
}

impl Checkpoints {
    /// Opens the folder for the run that `fingerprint` identifies.
    pub fn open(folder: &Path, fingerprint: &str) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = fs::File::create(folder.join("lock"))?;
        lock.try_lock()
            .with_context(|| format!("another run is using {}", folder.display()))?;
        let checkpoints = Self {
            folder: folder.to_owned(),
            _lock: lock,
        };
        let recorded = folder.join("fingerprint");
        if checkpoints.latest().exists() {
            ensure!(
                fs::read_to_string(&recorded).is_ok_and(|recorded| recorded == fingerprint),
                "{} holds a checkpoint of another recipe, backbone or data; delete it or name another folder",
                folder.display()
            );
        } else {
            write_atomically(&recorded, fingerprint.as_bytes())?;
        }
        Ok(checkpoints)
    }

    fn latest(&self) -> PathBuf {
        self.folder.join("latest.safetensors")
    }

    fn best(&self) -> PathBuf {
        self.folder.join("best.safetensors")
    }

    /// Replaces the checkpoint.
    pub fn save<'a>(
        &self,
        state: &State,
        trained: impl Iterator<Item = (&'a String, &'a Tensor)>,
    ) -> Result<()> {
        let progress = Tensor {
            shape: vec![2],
            data: vec![state.steps_done as f32, state.best_score],
        };
        let mut tensors = vec![(PROGRESS.to_owned(), &progress)];
        for (name, tensor) in trained {
            tensors.push((format!("weight/{name}"), tensor));
        }
        for (group, members) in [
            ("task", &state.tasks),
            ("first", &state.moments.first),
            ("second", &state.moments.second),
        ] {
            tensors.extend(
                members
                    .iter()
                    .map(|(name, tensor)| (format!("{group}/{name}"), tensor)),
            );
        }
        write_atomically(&self.latest(), &weights::write(tensors, false)?[..])
    }

    /// The state and the trained weights, if there is a checkpoint.
    pub fn load(&self) -> Result<Option<(State, Weights)>> {
        if !self.latest().exists() {
            return Ok(None);
        }
        let mut tensors = read(&self.latest())?;
        let progress = tensors
            .remove(PROGRESS)
            .context("the checkpoint does not record its step")?
            .data;
        let [trained, tasks, first, second] =
            ["weight/", "task/", "first/", "second/"].map(|group| {
                let members = tensors.extract_if(.., |name, _| name.starts_with(group));
                members
                    .map(|(name, tensor)| (name[group.len()..].to_owned(), tensor))
                    .collect()
            });
        let state = State {
            steps_done: progress[0] as usize,
            best_score: progress[1],
            tasks,
            moments: Moments { first, second },
        };
        Ok(Some((state, trained)))
    }

    /// Keeps the weights that have validated best.
    pub fn save_best<'a>(
        &self,
        trained: impl Iterator<Item = (&'a String, &'a Tensor)>,
    ) -> Result<()> {
        write_atomically(
            &self.best(),
            &weights::write(trained.map(|(name, tensor)| (name.clone(), tensor)), false)?[..],
        )
    }

    /// The weights that [`Self::save_best`] kept.
    pub fn load_best(&self) -> Result<Weights> {
        read(&self.best())
    }
}

fn read(path: &Path) -> Result<Weights> {
    let read = || weights::read(&fs::read(path)?);
    read().with_context(|| format!("cannot read the checkpoint {}", path.display()))
}
