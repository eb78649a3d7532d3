//! An evaluation as one HTML page that needs no other file and runs no script.

mod plot;

use std::collections::HashMap;
use std::fmt::{self, Write};

use htmlescape::encode_minimal as escape;

use crate::significance::differences;
use crate::{Comparison, Evaluation, RunScores, Topic};

const TOPICS_LISTED: usize = 10;
const QUERY_CHARACTERS: usize = 160;

/// The page for an evaluation. `topics` puts the queries beside their ids, and may be empty.
pub fn html_report(evaluation: &Evaluation, topics: &[Topic]) -> String {
    let queries = topics
        .iter()
        .map(|topic| (topic.id.as_str(), topic.text.as_str()))
        .collect();
    let mut report = Report {
        evaluation,
        queries,
        page: String::new(),
    };
    report.write().expect("writing to a string cannot fail");
    report.page
}

struct Report<'a> {
    evaluation: &'a Evaluation,
    queries: HashMap<&'a str, &'a str>,
    page: String,
}

impl Report<'_> {
    fn write(&mut self) -> fmt::Result {
        let evaluation = self.evaluation;
        self.page.push_str(concat!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
            "<title>Retrieval evaluation</title>\n<style>\n",
            include_str!("style.css"),
            "</style>\n<h1>Retrieval evaluation</h1>\n",
        ));
        let bold = if evaluation.runs.len() > 1 {
            " Rows in bold have p &lt; 0.05."
        } else {
            ""
        };
        writeln!(self.page, "<p>{}{bold}</p>", evaluation.method())?;
        for run in evaluation
            .runs
            .iter()
            .filter(|run| !run.unanswered.is_empty())
        {
            let (name, count) = (escape(&run.name), run.unanswered.len());
            writeln!(
                self.page,
                "<p>{name} has no hits for {count} of them, which score 0.</p>"
            )?;
        }
        for (position, metric) in evaluation.metrics.iter().enumerate() {
            writeln!(self.page, "<h2>{metric}</h2>")?;
            self.write_means(position)?;
            for run in evaluation.runs.iter().skip(1) {
                self.write_differences(run, position)?;
            }
        }
        Ok(())
    }

    fn write_means(&mut self, metric: usize) -> fmt::Result {
        let runs = &self.evaluation.runs;
        let compared = if runs.len() > 1 {
            &Comparison::HEADINGS[..]
        } else {
            &[]
        };
        let headings = [&["Run", "Mean"], compared].concat().join("<th>");
        writeln!(self.page, "<div class=\"scroll\"><table><tr><th>{headings}")?;
        for run in runs {
            let scores = &run.scores[metric];
            let comparison = scores.comparison.as_ref();
            let class = if comparison.is_some_and(Comparison::is_significant) {
                " class=\"significant\""
            } else {
                ""
            };
            write!(
                self.page,
                "<tr{class}><td>{}<td>{:.4}",
                escape(&run.name),
                scores.mean
            )?;
            let cells =
                comparison.map(|comparison| comparison.cells(|value| format!("{value:+.4}")));
            for cell in &cells.unwrap_or_default()[..compared.len()] {
                write!(self.page, "<td>{}", escape(cell))?;
            }
        }
        writeln!(self.page, "</table></div>")
    }

    fn write_differences(&mut self, run: &RunScores, metric: usize) -> fmt::Result {
        let Evaluation { topics, runs, .. } = self.evaluation;
        let (before, after) = (
            &runs[0].scores[metric].per_topic,
            &run.scores[metric].per_topic,
        );
        let mut changes: Vec<(usize, f64)> =
            differences(before, after).into_iter().enumerate().collect();
        changes.sort_by(|one, other| other.1.total_cmp(&one.1));
        let open = if metric == 0 { " open" } else { "" };
        writeln!(
            self.page,
            "<details{open}><summary>{} against {}, by topic</summary>",
            escape(&run.name),
            escape(&runs[0].name)
        )?;
        let bars: Vec<_> = changes
            .iter()
            .map(|&(topic, change)| (topics[topic].as_str(), change))
            .collect();
        plot::write_plot(&mut self.page, &bars)?;

        let helped: Vec<_> = changes
            .iter()
            .take_while(|(_, change)| *change > 0.0)
            .collect();
        let hurt: Vec<_> = changes
            .iter()
            .rev()
            .take_while(|(_, change)| *change < 0.0)
            .collect();
        for (caption, listed) in [("Most helped", helped), ("Most hurt", hurt)] {
            writeln!(
                self.page,
                "<div class=\"scroll\"><table><caption>{caption}</caption><tr><th>Topic<th>Baseline<th>Run<th>Difference"
            )?;
            if listed.is_empty() {
                writeln!(self.page, "<tr><td colspan=\"4\">None")?;
            }
            for &(topic, change) in listed.into_iter().take(TOPICS_LISTED) {
                let label = self.topic_label(&topics[topic]);
                writeln!(
                    self.page,
                    "<tr><td>{label}<td>{:.4}<td>{:.4}<td>{change:+.4}",
                    before[topic], after[topic]
                )?;
            }
            writeln!(self.page, "</table></div>")?;
        }
        writeln!(self.page, "</details>")
    }

    fn topic_label(&self, id: &str) -> String {
        let Some(query) = self.queries.get(id) else {
            return escape(id);
        };
        let shown: String = query.chars().take(QUERY_CHARACTERS).collect();
        let ellipsis = if shown.len() < query.len() { "…" } else { "" };
        format!(
            "{}<span class=\"query\">{}{ellipsis}</span>",
            escape(id),
            escape(&shown)
        )
    }
}
