//! Results go to standard output. Notes, warnings and progress go to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use larmor::Note;
use larmor::scan::Event;

use crate::flags;

pub struct Console {
    is_quiet: bool,
    /// It draws only on a terminal.
    bar: ProgressBar,
}

/// Names come from files, and must not steer the terminal.
fn write_line(mut stream: impl Write, text: impl Display) -> io::Result<()> {
    let is_unsafe = |letter: char| letter.is_control() && letter != '\n';
    writeln!(
        stream,
        "{}",
        text.to_string().replace(is_unsafe, "\u{fffd}")
    )
}

impl Console {
    pub fn new(is_quiet: bool) -> Self {
        let bar = if is_quiet {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length()
        };
        Self { is_quiet, bar }
    }

    pub fn print(&self, text: impl Display) -> Result<()> {
        Ok(self.bar.suspend(|| write_line(io::stdout(), text))?)
    }

    /// What was found or chosen, in the columns of a reconstruction's summary.
    pub fn note(&self, topic: &str, text: impl Display) {
        self.summary(format_args!("{topic:8} {text}"));
    }

    pub fn summary(&self, text: impl Display) {
        if !self.is_quiet {
            self.remark(text);
        }
    }

    pub fn warn(&self, text: impl Display) {
        self.remark(format_args!("warning: {text}"));
    }

    pub fn notes(&self, notes: &[Note]) {
        for note in notes {
            let text = flags::with_flags(&note.message);
            if note.is_warning {
                self.warn(text);
            } else {
                self.note(&note.topic.to_string(), text);
            }
        }
    }

    /// The observer of a reconstruction.
    pub fn observe(&self, event: Event<'_>) -> ControlFlow<()> {
        match event {
            Event::Note(note) => self.notes(std::slice::from_ref(note)),
            Event::Progress(0.0) => self.busy("preparing"),
            Event::Progress(fraction) => self.progress("reconstructing", fraction),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Work of unknown length.
    pub fn busy(&self, work: impl Display) {
        self.show("{spinner} {msg}, {elapsed}", work);
    }

    /// `fraction` runs from 0 to 1.
    pub fn progress(&self, work: impl Display, fraction: f64) {
        const STEPS: u64 = 1000;
        self.bar.set_length(STEPS);
        self.bar.set_position((fraction * STEPS as f64) as u64);
        self.show("{spinner} {msg} [{bar:30}] {percent}%, {elapsed}", work);
    }

    pub fn finish(&self, result: &Result<()>) -> ExitCode {
        self.bar.finish_and_clear();
        let Err(error) = result else {
            return ExitCode::SUCCESS;
        };
        // As when `head` has read enough.
        let cause = error.downcast_ref::<io::Error>();
        if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        self.remark(format_args!("error: {}", flags::describe(error)));
        ExitCode::FAILURE
    }

    fn show(&self, template: &str, work: impl Display) {
        if !self.bar.is_hidden() {
            let style =
                ProgressStyle::with_template(template).expect("the templates are constants");
            self.bar.set_style(style.progress_chars("=> "));
            self.bar.set_message(work.to_string());
            self.bar.enable_steady_tick(Duration::from_millis(100));
        }
    }

    fn remark(&self, text: impl Display) {
        // A failure here could be reported nowhere.
        let _ = self.bar.suspend(|| write_line(io::stderr(), text));
    }
}

/// Such as `256x256`.
pub fn joined<T: ToString>(lengths: impl IntoIterator<Item = T>) -> String {
    let words: Vec<_> = lengths
        .into_iter()
        .map(|length| length.to_string())
        .collect();
    words.join("x")
}

/// With four significant digits.
pub fn rounded(value: f64) -> String {
    let short: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if short == 0.0 || (1e-4..1e7).contains(&short.abs()) {
        short.to_string()
    } else {
        format!("{short:e}")
    }
}
