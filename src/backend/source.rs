//! Templating: a file from `kernels/` and its compile-time constants make one kernel's source.

use std::fmt::{Display, Write};

use super::Capabilities;
use crate::scalar::Precision;

/// The text of a file in `kernels/`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Template {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! template {
    ($name:literal) => {
        $crate::backend::Template {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name)),
        }
    };
}
pub(crate) use template;

const PRELUDE: Template = template!("prelude.h");

/// One kernel with all its constants. Constants precede the prelude; templates follow it in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(super) entry: &'static str,
    pub(super) precision: Precision,
    pub group_size: usize,
    pub(super) workspace: usize,
    pub(super) prefers_cache: bool,
    constants: String,
    body: String,
}

impl Source {
    /// The kernel `entry`. `ENTRY_<entry>` is defined, so a file can leave its other kernels out.
    pub fn new(entry: &'static str, precision: Precision, group_size: usize) -> Self {
        Self {
            entry,
            precision,
            group_size,
            workspace: 0,
            prefers_cache: false,
            constants: String::new(),
            body: String::new(),
        }
    }

    pub fn define(mut self, name: impl Display, value: impl Display) -> Self {
        // Writing to a string cannot fail.
        let _ = writeln!(self.constants, "#define {name} {value}");
        self
    }

    pub fn flag(self, name: impl Display, on: bool) -> Self {
        self.define(name, u8::from(on))
    }

    pub fn include(self, template: Template) -> Self {
        self.append(&format!("#line 1 \"{}\"\n{}", template.name, template.text))
    }

    /// Adds generated code.
    pub fn append(mut self, code: &str) -> Self {
        self.body += code;
        self
    }

    /// Adds the code of `inner` in a C++ namespace, outside which its constants do not hold. Only CUDA compiles that.
    pub fn namespace(mut self, name: &str, inner: &Self) -> Self {
        let _ = writeln!(
            self.body,
            "namespace {name} {{\n{}{}}}",
            inner.constants, inner.body
        );
        for constant in inner
            .constants
            .lines()
            .filter_map(|line| line.split([' ', '(']).nth(1))
        {
            let _ = writeln!(self.body, "#undef {constant}");
        }
        self.workspace = self.workspace.max(inner.workspace);
        self
    }

    /// Sizes the local array that the kernel declares with `WORKSPACE`.
    pub fn workspace(mut self, bytes: usize) -> Self {
        self.workspace = bytes;
        self
    }

    /// If so, CUDA keeps more than half of the on-chip memory as a cache, even if fewer work-groups then fit.
    pub fn preferring_cache(mut self, prefers_cache: bool) -> Self {
        self.prefers_cache = prefers_cache;
        self
    }

    pub(super) fn entry_flag(&self) -> String {
        format!("#define ENTRY_{} 1\n", self.entry)
    }

    /// Whether one program with both entry flags has both kernels.
    pub(super) fn is_in_program_of(&self, other: &Self) -> bool {
        let entry = other.entry;
        Self {
            entry,
            ..self.clone()
        } == *other
    }

    /// Of its text, which is a rough measure of the time that it takes to compile.
    pub(super) fn len(&self) -> usize {
        self.constants.len() + self.body.len()
    }

    pub fn render(&self, capabilities: &Capabilities) -> String {
        let full = Self {
            body: String::new(),
            ..self.clone()
        }
        .flag("FP64", self.precision == Precision::Double)
        .define("GROUP_SIZE", self.group_size)
        .define("WORKSPACE_BYTES", self.workspace)
        .define("NVIDIA_ARCH", capabilities.nvidia_arch)
        .include(PRELUDE);
        [
            &self.entry_flag(),
            full.constants.as_str(),
            &full.body,
            &with_waits(&self.body),
        ]
        .concat()
    }
}

/// Begins each kernel with `AWAIT_EARLIER_KERNELS`, which `prelude.h` explains.
fn with_waits(code: &str) -> String {
    const KERNEL: &str = "\nKERNEL ";
    let mut parts = code.split(KERNEL);
    let before = parts.next().unwrap_or_default().to_owned();
    parts.fold(before, |code, kernel| {
        code + KERNEL + &kernel.replacen('{', "{ AWAIT_EARLIER_KERNELS", 1)
    })
}

impl Precision {
    /// `value` as a kernel constant that loses nothing and holds no double in f32 code.
    pub(crate) fn literal(self, value: f64) -> String {
        match self {
            Self::Single => format!("{:e}f", value as f32),
            Self::Double => format!("{value:e}"),
        }
    }
}

/// A kernel without the wait would race with the one before it.
#[test]
fn every_kernel_waits_for_the_earlier_ones() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let text = format!("\n{}", std::fs::read_to_string(&path).unwrap());
        let kernels = text.matches("KERNEL ").count() - text.matches("#define KERNEL ").count();
        let waits = with_waits(&text)
            .matches(") { AWAIT_EARLIER_KERNELS\n")
            .count();
        assert_eq!(waits, kernels, "{path:?}");
    }
}

/// Otherwise a program with several entries would compile one of them differently.
#[test]
fn an_entry_flag_only_adds_its_own_kernel() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let mut open: Vec<&str> = Vec::new();
        for line in text.lines() {
            let entry = line.strip_prefix("#ifdef ENTRY_");
            assert_eq!(line.contains("ENTRY_"), entry.is_some(), "{path:?}: {line}");
            if let Some(entry) = entry {
                assert_eq!(
                    text.matches(&format!("{line}\n")).count(),
                    1,
                    "{path:?}: {line}"
                );
                assert!(text.contains(&format!(" {entry}(")), "{path:?}: {line}");
            }
            if line.starts_with("#if") {
                open.push(line);
            } else if line.starts_with("#endif") {
                open.pop();
            } else if line.starts_with("#el") {
                assert!(!open[open.len() - 1].contains("ENTRY_"), "{path:?}: {line}");
            }
        }
    }
}
