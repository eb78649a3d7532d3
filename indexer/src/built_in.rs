//! Expansion with nothing to configure.

use anyhow::Result;
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::{Kind, ModelFiles};
use kpindex_models::runtime::DeviceChoice;

use crate::{Document, ExpandOptions, expand};

/// Expands `documents` as `kpindex build` does by default: with the built-in model, on the best
/// device and on rayon's threads. [`expand`] takes any model.
pub fn expand_by_default(
    documents: impl Iterator<Item = Result<Document>> + Send + 'static,
) -> impl Iterator<Item = Result<Document>> + Send {
    let load = || {
        let (device, _) = DeviceChoice::Auto.resolve()?;
        let model = ModelFiles::built_in(Kind::MaskPredict).load_any()?;
        Generators::new(vec![model], device, Settings::default())
    };
    let options = ExpandOptions {
        keep_expanded: true,
        ..ExpandOptions::default()
    };
    expand(documents, load, options, rayon::current_num_threads())
}
