//! Results go to standard output. Notes, warnings and progress go to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use larmor::Ranks;

pub struct Console {
    is_quiet: bool,
    warns: bool,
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
        Self {
            is_quiet,
            warns: true,
            bar,
        }
    }

    /// For work whose remarks would only confuse, or repeat those of another rank.
    pub fn silent() -> Self {
        Self {
            warns: false,
            ..Self::new(true)
        }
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
        if self.warns {
            self.remark(format_args!("warning: {text}"));
        }
    }

    /// About a team's own image, so its first rank says it even if it is otherwise silent.
    pub fn warn_for(&self, team: &Ranks, text: impl Display) {
        if team.rank() == 0 {
            self.remark(format_args!("warning: {text}"));
        }
    }

    /// Work of unknown length.
    pub fn busy(&self, work: impl Display) {
        self.show("{spinner} {msg}, {elapsed}", work);
    }

    /// `share` runs from 0 to 1.
    pub fn progress(&self, work: impl Display, share: f64) {
        const STEPS: u64 = 1000;
        self.bar.set_length(STEPS);
        self.bar.set_position((share * STEPS as f64) as u64);
        self.show("{spinner} {msg} [{bar:30}] {percent}%, {elapsed}", work);
    }

    pub fn finish(&self, result: &Result<()>) -> ExitCode {
        self.bar.finish_and_clear();
        let Err(error) = result else {
            return ExitCode::SUCCESS;
        };
        // As when `head` has read enough.
        if error
            .downcast_ref()
            .is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        self.remark(format_args!("error: {error:#}"));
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
    Vec::from_iter(lengths.into_iter().map(|length| length.to_string())).join("x")
}

/// With four significant digits.
pub fn rounded(value: f64) -> String {
    let short: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match short == 0.0 || (1e-4..1e7).contains(&short.abs()) {
        true => short.to_string(),
        false => format!("{short:e}"),
    }
}
