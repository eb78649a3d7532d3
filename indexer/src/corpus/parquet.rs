//! Parquet files, a row at a time.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use anyhow::{Context, Result, anyhow, ensure};
use parquet::basic::{Compression, LogicalType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::Value;

use super::input::Input;
use super::limits::{EXCERPT_BYTES, MAX_DEPTH, MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE};
use super::reader::{Next, Reader, Record};

pub const MAGIC: &[u8] = b"PAR1";
/// Rows decoded at once. The default of 1,024 would hold gigabytes of long documents.
const BATCH_ROWS: usize = 64;

pub struct ParquetReader {
    name: String,
    rows: RowIter<'static>,
    uuid_columns: Vec<bool>,
    row: Option<Row>,
    number: usize,
    bytes_a_row: f64,
    bytes_read: Arc<AtomicU64>,
}

impl ParquetReader {
    pub fn new(mut input: Input, path: &Path, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let name = input.name.clone();
        let is_seekable = !input.is_compressed && path != Path::new("-") && path.is_file();
        let open = || {
            let file = if is_seekable {
                File::open(path)?
            } else {
                // The table of contents is at the end.
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut input.reader, &mut copy)?;
                copy
            };
            let unread = file.metadata()?.len() * u64::from(is_seekable);
            let file = SerializedFileReader::new(file)?;
            check_support(&file)?;
            let table = file.metadata().file_metadata();
            let columns = table.schema().get_fields().iter();
            let types = columns.map(|column| column.get_basic_info().logical_type_ref());
            Ok(Self {
                name: input.name,
                uuid_columns: types.map(|kind| kind == Some(&LogicalType::Uuid)).collect(),
                bytes_a_row: unread as f64 / table.num_rows().max(1) as f64,
                rows: RowIter::from_file_into(Box::new(file)).with_batch_size(BATCH_ROWS),
                row: None,
                number: 0,
                bytes_read,
            })
        };
        without_panic(open).with_context(|| format!("{name}: cannot read this as Parquet"))
    }

    fn record(&self) -> Record {
        let columns = self.row.iter().flat_map(Row::get_column_iter);
        (columns.zip(&self.uuid_columns))
            .map(|((name, field), &is_uuid)| (name.clone(), to_json(field, is_uuid)))
            .collect()
    }
}

fn check_support(file: &impl FileReader) -> Result<()> {
    let groups = file.metadata().row_groups().iter();
    for column in groups.flat_map(|group| group.columns()) {
        ensure!(column.column_path().parts().len() <= MAX_DEPTH, TOO_DEEP);
        ensure!(
            matches!(
                column.compression(),
                Compression::UNCOMPRESSED
                    | Compression::SNAPPY
                    | Compression::GZIP(_)
                    | Compression::ZSTD(_)
            ),
            "it is compressed with LZ4, LZO or Brotli; write it with Snappy, gzip or zstd"
        );
    }
    Ok(())
}

fn to_json(field: &Field, is_uuid: bool) -> Value {
    let Field::Bytes(bytes) = field else {
        return field.to_json_value();
    };
    if let (true, Ok(uuid)) = (is_uuid, bytes.data().try_into()) {
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32];
        return groups.map(|digits| &hex[digits]).join("-").into();
    }
    // Hive and Impala do not mark their strings as such.
    str::from_utf8(bytes.data()).map_or_else(|_| field.to_json_value(), Value::from)
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 1,
    }
}

impl Reader for ParquetReader {
    fn next_record(&mut self) -> Next {
        let bytes_before = |rows: usize| (rows as f64 * self.bytes_a_row) as u64;
        let bytes = bytes_before(self.number + 1) - bytes_before(self.number);
        self.number += 1;
        let record = without_panic(|| {
            self.row = self.rows.next().transpose()?;
            Ok(self.row.is_some().then(|| self.record()))
        });
        let place = || format!("{}: cannot read the file at row {}", self.name, self.number);
        Ok(record.with_context(place)?.map(|record| {
            self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
            let size: usize = record.values().map(text_bytes).sum();
            ensure!(size <= MAX_RECORD_BYTES, TOO_LARGE);
            Ok(record)
        }))
    }

    fn line(&self) -> usize {
        self.number
    }

    fn source(&self) -> String {
        let mut json = Value::Object(self.record()).to_string();
        if json.len() > MAX_RECORD_BYTES {
            json.truncate(json.floor_char_boundary(EXCERPT_BYTES));
        }
        json
    }
}

/// The parquet crate panics on some damaged files and on types that it does not know.
fn without_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                report(panic);
            }
        }));
    });
    IS_READING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    match result {
        // Its messages can quote a whole value.
        Ok(result) => result.map_err(|error| anyhow!("{:.200}", error.to_string())),
        Err(_) => Err(anyhow!(
            "it is damaged, or has a column of a type that cannot be read, such as INTERVAL"
        )),
    }
}
