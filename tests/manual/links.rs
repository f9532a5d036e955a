//! The links and pictures of the README, the changelog and `docs/`.

use std::fs;
use std::path::Path;

use super::pages;

/// The text outside the blocks of code.
fn prose(page: &Path) -> std::io::Result<String> {
    Ok(fs::read_to_string(page)?.split("```").step_by(2).collect())
}

/// As GitHub names a heading.
fn anchor(heading: &str) -> String {
    let heading = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    heading.replace(' ', "-").chars().filter(is_kept).collect()
}

#[test]
fn every_link_leads_somewhere() -> std::io::Result<()> {
    let mut broken = Vec::new();
    for page in pages(".")?.into_iter().chain(pages("docs")?) {
        let text = prose(&page)?;
        for rest in text.split("](").skip(1).chain(text.split("src=\"").skip(1)) {
            let link = rest.split([')', '"']).next().unwrap();
            let (file, name) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_named = |line: &str| line.starts_with('#') && anchor(line) == name;
            let found =
                target.exists() && (name.is_empty() || prose(&target)?.lines().any(is_named));
            if !found && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}
